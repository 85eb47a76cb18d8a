"""Check the fleet repo, and whether this machine matches it."""

import os

from afleet.deploy import report
from afleet.deploy.local_context import Finding, Findings, LocalContext
from afleet.deploy.plugin_plan import is_plugin_change
from afleet.pack.converge.compare import BLOCKED_ACTIONS
from afleet.pack.converge.held_settings import is_held_setting
from afleet.sync.fleet_status import assess_fleet


def check_repo(context: LocalContext) -> Findings:
    root = context.paths.shorten_path(context.planner.root)
    yield Finding("ok", f'The fleet repo {root} is valid, and this is machine "{context.machine.name}".')
    for warning in context.planner.warnings:
        yield Finding("note", warning)


def check_drift(context: LocalContext) -> Findings:
    result = context.plan_result
    result = result._replace(changes=[change for change in result.changes if not is_plugin_change(change)])
    if not result.changes:
        yield Finding("ok", "The deployed files match the fleet repo.")
    for change in filter(is_held_setting, result.changes):
        yield Finding("fail", f"The setting {change['key']} is {change['note']}")
    if changes := [change for change in result.changes if not is_held_setting(change)]:
        summary = report.summarize_changes(changes, dry_run=True)
        is_blocked = any(change["action"] in BLOCKED_ACTIONS for change in changes)
        advice = "`afleet status` says what to do." if is_blocked else "See `afleet status`, then deploy."
        yield Finding("fail", f"This machine differs from the fleet repo: {summary}. {advice}")


def check_fleet_status(context: LocalContext) -> Findings:
    """Note what `afleet status` says about this machine and the remote, as of the last fetch."""
    planner = context.planner
    name = context.machine.name
    assessment = assess_fleet(planner.root, planner.fleet, [name], [context.plan_result], fetch_error=None)
    if advice := assessment.freshness[name].advice:
        yield Finding("note", f"This machine is {advice}")
    for note in assessment.notes:
        yield Finding("note", note)


def check_projects(context: LocalContext) -> Findings:
    missing = [
        project.name
        for project in context.planner.fleet.projects.values()
        if not os.path.isdir(context.paths.expand_path(project.get_path(context.machine.name)))
    ]
    if missing:
        yield Finding(
            "note",
            f"Projects with no directory on this machine: {', '.join(missing)}. "
            "If you moved one, run `afleet project move NAME NEW_PATH`.",
        )
