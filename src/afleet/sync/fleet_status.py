"""What `afleet status` shows beside the plans: which machines are behind, and what is not published."""

from typing import NamedTuple

from afleet.deploy import status
from afleet.deploy.freshness import UNCOMMITTED_NOTE, FleetComparison, Freshness, is_report_stale
from afleet.deploy.status import CURRENT, UNKNOWN
from afleet.formatting import format_count
from afleet.repo import machine_config
from afleet.repo.model import Fleet
lazy from afleet.deploy import ancestry
lazy from afleet.deploy.result import Result
lazy from afleet.sync import remote_access


class FleetStatus(NamedTuple):
    statuses: list[status.MachineStatus]
    freshness: dict[str, Freshness]  # by machine name
    unpublished_count: int
    notes: list[str]  # about the clone and the remote
    has_uncommitted_changes: bool  # which a machine that was not reached cannot have

    @property
    def is_current(self) -> bool:
        is_published = not (self.unpublished_count or self.has_uncommitted_changes)
        return is_published and all(item.state == CURRENT for item in self.freshness.values())


def get_fleet_status(
    root: str, fleet: Fleet, names: list[str], results: list[Result], is_local_up_to_date: bool = False
) -> FleetStatus:
    """Return the status of the machines in `names`, after a fetch if other machines share a remote.

    `results` and `is_local_up_to_date` are as for `list_machine_statuses`.
    """
    url = fleet.settings.get("remote")
    fetch_error = remote_access.fetch_reports(root, url) if url and len(fleet.machines) > 1 else None
    return assess_fleet(root, fleet, names, results, fetch_error, is_local_up_to_date)


def assess_fleet(
    root: str,
    fleet: Fleet,
    names: list[str],
    results: list[Result],
    fetch_error: str | None,
    is_local_up_to_date: bool = False,
) -> FleetStatus:
    """As `get_fleet_status`, without the network. `fetch_error` is that of the caller's last fetch."""
    comparison = FleetComparison(root, fleet)
    statuses = status.list_machine_statuses(names, results, is_local_up_to_date)
    freshness = comparison.assess_machines(statuses, results)
    local_name = machine_config.get_machine_name()
    if fetch_error and len(fleet.machines) > 1 and freshness.get(local_name) == Freshness(CURRENT):
        freshness[local_name] = Freshness(
            UNKNOWN, "matches this clone, but the remote may have newer commits."
        )

    notes = [f"The remote was not checked. {fetch_error}"] if fetch_error else []
    unpublished_count, unpulled_count = comparison.divergence
    if unpublished_count:
        notes.append(
            f"This clone has {format_count(unpublished_count, 'unpublished commit')}. Run `afleet deploy`."
        )
    if unpulled_count:
        notes.append(describe_unpulled_commits(unpulled_count))
    has_uncommitted_changes = (
        bool(comparison.url)
        and not all(machine_status.reached for machine_status in statuses)
        and ancestry.read_origin(ancestry.start_git_status(root))["dirty"]
    )
    if has_uncommitted_changes:
        notes.append(UNCOMMITTED_NOTE)
    return FleetStatus(statuses, freshness, unpublished_count, notes, has_uncommitted_changes)


def is_stale(machine_status: status.MachineStatus) -> bool:
    return not machine_status.reached and is_report_stale(machine_status.last_contact)


def describe_unpulled_commits(count: int) -> str:
    return f"The remote has {format_count(count, 'commit')} that this clone lacks. Run `afleet sync`."
