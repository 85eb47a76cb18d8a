"""Detect from its imports whether a command was answered from the stat cache."""

PLANNER_MODULE = "afleet.deploy.planner"


def run_with_import_trace(machine, *arguments, **options):
    """Run afleet. The result's `modules` is the set of modules that it imported."""
    process = machine.run_afleet(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}, **options)
    lines = [line for line in process.stderr.splitlines() if line.startswith("import time:")]
    process.modules = {line.rpartition("|")[2].strip() for line in lines}
    return process


def builds_full_plan(machine, *arguments, **options):
    """Run afleet, assert its exit status (by default 0), and return whether it imported the planner."""
    return PLANNER_MODULE in run_with_import_trace(machine, *arguments, **options).modules
