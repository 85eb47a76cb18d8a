"""Run the deployed hooks. They fail open, so a session would continue without them."""

import os
import time

from afleet.deploy.local_context import Finding, Findings, LocalContext
from afleet.deploy.report import REPAIR_ADVICE
from afleet.pack import hook_failures
from afleet.pack.converge.receipt import ReceiptStore
from afleet.pack.files import read_json_object
from afleet.pack.verify import checks, health
from afleet.pack.verify.registered import find_hooks

TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"


def check_hooks(context: LocalContext) -> Findings:
    state = context.paths.state
    plugin = context.paths.plugin
    if not os.path.isdir(plugin):
        yield Finding("fail", "No hooks are deployed. Run `afleet deploy`.")
        return
    receipt = ReceiptStore(state).load()
    problems = checks.check_hooks(plugin, receipt["targets"] if receipt else {})
    hook_health = health.get_hook_health(state, plugin, problems)
    if problems is None:
        yield Finding("fail", "The deployed hooks are from an earlier afleet. Run `afleet deploy`.")
    if hook_health["problems"]:
        advice = [REPAIR_ADVICE] if hook_health["is_damaged"] else []
        yield Finding("fail", "\n".join(["The hooks are not in force.", *hook_health["problems"], *advice]))
    elif problems is not None and "boundary" in read_json_object(plugin + "/machine.json")["guards"]:
        yield Finding("ok", "The hooks run, and the guards deny a write into another project.")
    elif problems is not None:
        yield Finding("note", "The hooks run, but hooks/hooks.yaml turns the boundary guard off.")


def check_heartbeats(context: LocalContext) -> Findings:
    """Report when a session last ran each hook: one can pass a probe and never be called."""
    unfired_names = []
    # The other commands start safe-run.sh only when there is mail or an agent.
    hooks = [hook for hook in find_hooks(context.paths.plugin) if "exit 0;" not in hook.command]
    for name in dict.fromkeys(hook.name for hook in hooks):
        try:
            last_run_time = time.gmtime(os.stat(f"{context.paths.state}/heartbeats/{name}").st_mtime)
        except FileNotFoundError:
            unfired_names.append(name)
        else:
            yield Finding(
                "ok", f"A session last fired the {name} hook at {time.strftime(TIME_FORMAT, last_run_time)}."
            )
    if unfired_names:
        yield Finding("note", f"No session has fired these hooks yet: {', '.join(unfired_names)}.")


def check_last_runs(context: LocalContext) -> Findings:
    state = context.paths.state
    latest = {hook: (last_run_time, cause) for last_run_time, hook, cause in hook_failures.read_log(state)}
    for hook in hook_failures.list_failing_hooks(state):
        if hook in latest:
            last_run_time, cause = latest[hook]
            yield Finding("note", f"On its last run, at {last_run_time}, the {hook} hook {cause}.")
