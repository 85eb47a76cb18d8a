"""Read and record each machine's status: from a plan if it is reachable, and otherwise from the ledger."""

import os
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import NamedTuple

from afleet import __version__
from afleet.pack.converge import verification
from afleet.pack.converge.compare import BLOCKED_ACTIONS
from afleet.pack.converge.held_settings import is_held_setting
from afleet.pack.converge.messages import Origin
from afleet.pack.converge.receipt import ReceiptStore
from afleet.pack.errors import AfleetError
from afleet.pack.files import read_json_object
from afleet.pack.ledger import DIRECTORY
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.paths import get_local_paths
from afleet.pack.status import machines
from afleet.pack.verify import health
from afleet.pack.verify.checks import check_hooks, supports_probes
from afleet.pack.verify.record import is_verified
from afleet.repo import machine_config
lazy from afleet.deploy.result import Result
lazy from afleet.pack.hooks.handlers.sync import read_last_error
lazy from afleet.pack.json_types import JsonObject

# Whether a machine has every change that affects it; see freshness.py.
CURRENT = "current"
BEHIND = "behind"
UNKNOWN = "unknown"


class MachineStatus(NamedTuple):
    """A row of `afleet status`. None stands for a value that the machine has never reported."""

    machine: str
    reached: bool = False  # whether it answered during this command
    last_contact: float | None = None  # a Unix timestamp
    commit: str | None = None
    dirty: bool = False
    drift: int | None = None  # how many files and keys differ from the repo that it was compared with
    version: str | None = None
    failing_hooks: list[str] | None = None  # as in HookHealth, at its last report
    sync_failed: bool | None = None  # whether its last sync had a problem
    rolled_back: list[str] | None = None  # the commits that an unattended sync does not deploy again
    hooks_checked: float | None = None  # the Unix timestamp of `failing_hooks`


def list_machine_statuses(
    names: Iterable[str], results: Iterable[Result] = (), is_local_up_to_date: bool = False
) -> list[MachineStatus]:
    """Return the status of each machine in `names`, sorted by name. This contacts no machine.

    The dry-run `results` supersede what the ledger holds. `is_local_up_to_date` sets the local drift to 0.
    """
    state = get_local_paths().state
    statuses = load_reported_statuses()
    now = time.time()
    local_name = machine_config.get_machine_name()
    local_hooks = None
    has_local_error = False
    for result in results:
        if result.error:
            has_local_error |= result.machine == local_name
            continue
        status = statuses.get(result.machine, MachineStatus(result.machine))
        status = _mark_reached(status, now, result.deployed, len(result.changes))
        if result.hooks:
            status = status._replace(failing_hooks=result.hooks["failing"], hooks_checked=now)
            if result.machine == local_name:
                local_hooks = result.hooks
        statuses[result.machine] = status

    local_status = statuses.get(local_name, MachineStatus(local_name))._replace(
        version=__version__, failing_hooks=_list_failing_hooks(state, local_hooks), hooks_checked=now
    )
    local_drift = 0 if is_local_up_to_date else None if has_local_error else local_status.drift
    statuses[local_name] = _mark_reached(local_status, now, _read_deployed_origin(state), local_drift)
    return [statuses.get(name, MachineStatus(name)) for name in sorted(names)]


def count_drift(result: Result) -> int | None:
    """Return how many changes the deploy of `result` could not make, or None if it failed."""
    if result.error:
        return None
    return sum(change["action"] in BLOCKED_ACTIONS or is_held_setting(change) for change in result.changes)


def record_result(result: Result) -> None:
    """Record in the ledger the status of the machine that was deployed to or measured."""
    drift = count_drift(result)
    if result.machine == machine_config.get_machine_name():
        record_local_status(drift, result.hooks)
    elif result.deployed:
        probed_hooks = result.hooks["failing"] if result.hooks else None
        _append_report(result.machine, deploy=_build_deploy_report(result.deployed, drift, probed_hooks))


def record_local_status(
    drift: int | None = None, hooks: health.HookHealth | None = None, sync_failed: bool | None = None
) -> None:
    """Record in the ledger the local machine's deployed commit, `drift`, afleet version and hook health."""
    with suppress(AfleetError):  # a damaged receipt, which the deploy itself reports
        state = get_local_paths().state
        receipt = ReceiptStore(state).load()
        if sync_failed is None:
            sync_failed = bool(read_last_error(state))
        _append_report(
            machine_config.get_machine_name(),
            deploy=_build_deploy_report(receipt["origin"] if receipt else None, drift),
            health={
                "version": __version__,
                "failing_hooks": _list_failing_hooks(state, hooks),
                "sync_failed": sync_failed,
                "rolled_back": receipt.get("undone", []) if receipt else [],
            },
        )


def has_unpublished_status() -> bool:
    """Return whether the ledger holds a status report that has not been published."""
    ledger = ledger_connection.open_ledger()
    with closing(ledger.db):
        return machines.has_unpublished_contact(ledger)


def load_reported_statuses() -> dict[str, MachineStatus]:
    if not os.path.exists(f"{get_local_paths().state}{DIRECTORY}/ledger.db"):
        return {}  # opening the ledger would create it
    ledger = ledger_connection.open_ledger()
    with closing(ledger.db):
        reports = machines.get_machine_reports(ledger)
    return {name: _parse_report(name, report) for name, report in reports.items()}


def _parse_report(name: str, report: JsonObject) -> MachineStatus:
    # A deploy report is never older than the health report, which comes with one.
    is_probed = report.get("probed_hooks") is not None
    return MachineStatus(
        name,
        last_contact=report.get("last_contact"),
        commit=report.get("commit"),
        dirty=report.get("dirty", False),
        drift=report.get("drift"),
        version=report.get("version"),
        failing_hooks=report.get("probed_hooks" if is_probed else "failing_hooks"),
        sync_failed=report.get("sync_failed"),
        rolled_back=report.get("rolled_back"),
        hooks_checked=report.get("last_contact" if is_probed else "health_time"),
    )


def _mark_reached(
    status: MachineStatus, now: float, origin: Origin | None, drift: int | None
) -> MachineStatus:
    origin = origin or Origin(commit=None, dirty=False)
    return status._replace(
        reached=True, last_contact=now, commit=origin["commit"], dirty=origin["dirty"], drift=drift
    )


def _append_report(name: str, **sections: dict[str, object]) -> None:
    # The deploy is complete, so a ledger that cannot be written must not make it look failed.
    with suppress(AfleetError, OSError):
        ledger = ledger_connection.open_ledger()
        with closing(ledger.db):
            machines.record_contact(ledger, name, time.time(), **sections)


def _build_deploy_report(
    origin: Origin | None, drift: int | None, probed_hooks: list[str] | None = None
) -> dict[str, object]:
    origin = origin or Origin(commit=None, dirty=False)
    return {
        "commit": origin["commit"],
        "dirty": origin["dirty"],
        "drift": drift,
        "probed_hooks": probed_hooks,
    }


def _read_deployed_origin(state: str) -> Origin | None:
    receipt = ReceiptStore(state).load()
    return receipt["origin"] if receipt else None


def _list_failing_hooks(state: str, hooks: health.HookHealth | None) -> list[str] | None:
    """Return the names of the local machine's failing hooks, or None if there are none that can be checked.

    Without `hooks`, this runs the hooks if one of their files has changed since they last passed.
    """
    receipt = ReceiptStore(state).load()
    if not receipt:
        return hooks["failing"] if hooks else None
    plugin = verification.get_plugin_directory(receipt)
    if not hooks:
        problems = {} if is_verified(state, plugin) else check_hooks(plugin, receipt["targets"])
        hooks = health.get_hook_health(state, plugin, problems)
    is_checked = hooks["failing"] or supports_probes(read_json_object(plugin + "/machine.json"))
    return hooks["failing"] if is_checked else None
