"""The machines as `afleet status` assesses them, for the interfaces that must not wait for the network."""

from typing import NamedTuple, TypedDict

from afleet.deploy import report, status
from afleet.deploy.freshness import is_report_stale
from afleet.deploy.result import STATUS_OPTIONS, Result
from afleet.overview import local_machine, sources
from afleet.overview.remote_fetch import FetchState, get_fetch_state
from afleet.pack.converge.compare import EDITED, ERROR, PENDING, RESTORE, UNAPPLIED_ACTIONS
from afleet.pack.credentials import mask_credentials
from afleet.sync import fleet_status

ASSESSMENT_MAX_AGE_SECONDS = 30  # its advice states the age of each report
CHANGE_CAUSES = {EDITED: "edited here", RESTORE: "missing here", ERROR: "failed", PENDING: "pending"}
REPO_CAUSE = "to deploy"  # of every other action: the fleet repo has changed


class MachineSummary(TypedDict):
    """The keys are those of `afleet status --json`. A value is None if it is unknown."""

    machine: str
    reached: bool  # whether it was measured now; otherwise the values are from its last report
    state: str
    last_contact: float | None
    stale: bool  # whether the report is too old to describe the present
    commit: str | None
    dirty: bool
    drift: int | None
    failing_hooks: list[str] | None
    hooks_checked: float | None


class ChangeRow(NamedTuple):
    cause: str
    subject: str
    note: str


class MachineState(NamedTuple):
    summary: MachineSummary
    labels: list[str]
    are_hooks_stale: bool
    changes: list[ChangeRow]
    problems: list[str]  # the hooks' problems, or the error that prevented a plan
    advice: list[str]


class FleetState(NamedTuple):
    machines: list[MachineState]
    notes: list[str]  # about unpublished and unpulled commits
    fetch: FetchState


def get_fleet_state(root: str) -> FleetState:
    """Measure this machine, and assess the others from their reports and the remote as last fetched."""
    fleet = sources.load_fleet(root)
    result, measured_at = local_machine.measure_local_machine(root)
    fetch = get_fetch_state()
    assessment = sources.get_or_compute(
        "fleet status",
        [*sources.list_repo_paths(root), *sources.list_ref_paths(root)],
        lambda: fleet_status.assess_fleet(root, fleet, list(fleet.machines), [result], fetch.error),
        key=(result, fetch.error, status.load_reported_statuses()),
        max_age_seconds=ASSESSMENT_MAX_AGE_SECONDS,
    )
    machines = []
    for machine_status in assessment.statuses:
        name = machine_status.machine
        freshness = assessment.freshness[name]
        plan = Result(name, [])
        if name == result.machine:
            plan = result
            machine_status = machine_status._replace(last_contact=measured_at, hooks_checked=measured_at)
        machines.append(
            MachineState(
                summary=_summarize_status(machine_status, freshness.state),
                labels=list(fleet.machines[name].labels),
                are_hooks_stale=not machine_status.reached and is_report_stale(machine_status.hooks_checked),
                changes=_list_changes(plan),
                problems=list(map(mask_credentials, [plan.error] if plan.error else plan.hook_problems)),
                advice=_list_advice(plan, freshness.advice),
            )
        )
    return FleetState(machines, assessment.notes, fetch)


def _summarize_status(machine_status: status.MachineStatus, state: str) -> MachineSummary:
    return {
        "machine": machine_status.machine,
        "reached": machine_status.reached,
        "state": state,
        "last_contact": machine_status.last_contact,
        "stale": fleet_status.is_stale(machine_status),
        "commit": machine_status.commit,
        "dirty": machine_status.dirty,
        "drift": machine_status.drift,
        "failing_hooks": machine_status.failing_hooks,
        "hooks_checked": machine_status.hooks_checked,
    }


def _list_changes(plan: Result) -> list[ChangeRow]:
    """Return the changes of `plan`, with those that a plain deploy would not resolve first."""
    rows = [
        ChangeRow(CHANGE_CAUSES.get(action, REPO_CAUSE), subject, mask_credentials(note))
        for action, subject, note in report.describe_changes(plan.changes)
    ]
    return sorted(rows, key=lambda row: row.cause == REPO_CAUSE)


def _list_advice(plan: Result, freshness_advice: str) -> list[str]:
    advice = [freshness_advice] if freshness_advice else []
    if not advice and any(change["action"] not in UNAPPLIED_ACTIONS for change in plan.changes):
        advice.append("Run `afleet deploy`.")
    return (
        advice
        + report.list_edit_advice(plan, STATUS_OPTIONS)
        + report.list_repair_advice(plan, STATUS_OPTIONS)
    )
