"""Print the results of `afleet deploy` and `afleet status`."""

import sys

from afleet.cli.output import colorize, print_table
from afleet.deploy import stat_cache
from afleet.formatting import format_age, format_count
from afleet.profiles.selection import add_profile_option
lazy from afleet.deploy import report, status
lazy from afleet.deploy.result import Options, Result
lazy from afleet.deploy.status import MachineStatus
lazy from afleet.repo.loader import load_fleet
lazy from afleet.sync.fleet_status import FleetStatus, get_fleet_status, is_stale

ONE_MACHINE_TOTALS = "1 machine: 1 up to date."


def print_cached_result(command: list[str]) -> int | None:
    """Print the output of the command line `command` and return 0, if the stat cache shows it has no work.

    Otherwise print nothing and return None: the command needs a full plan.
    """
    cache = stat_cache.load_current_cache(command)
    if cache is None:
        return None
    print_warnings(cache.warnings)
    print(f"{colorize(cache.machine, 'bold')}: up to date")
    if command[0] == "status":
        _print_cached_status(cache)
        return 0
    print_skipped_machines(cache.unreachable_machines)
    print(colorize(ONE_MACHINE_TOTALS, "green"))
    for note in cache.publish_notes:
        print(colorize(add_profile_option(note)))
    return 0


def _print_cached_status(cache: stat_cache.StatCache) -> None:
    # The stat cache covers only the local machine's files, so the table is read from the ledger.
    names = [cache.machine, *cache.unreachable_machines]
    if cache.has_remote or cache.unreachable_machines:
        fleet_status = get_fleet_status(
            cache.root, load_fleet(cache.root), names, [], is_local_up_to_date=True
        )
        print_fleet_status(fleet_status, [Result(cache.machine, [])])
    else:
        print(colorize(ONE_MACHINE_TOTALS, "green"))
        _print_status_table(status.list_machine_statuses(names, is_local_up_to_date=True), {})


def print_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        print(colorize("warning:", "yellow"), colorize(warning, ""), file=sys.stderr)


def print_progress(text: str, to_stderr: bool) -> None:
    print(colorize(add_profile_option(text)), file=sys.stderr if to_stderr else sys.stdout, flush=True)


def print_publish_error(error: str) -> None:
    sys.stdout.flush()
    headline = "Not published: the machines that sync do not get these commits."
    advice = "After that, `afleet deploy` or `afleet sync` publishes them."
    print(
        colorize(headline, "red"),
        colorize(add_profile_option(f"{error}\n{advice}")),
        sep="\n",
        file=sys.stderr,
    )


def print_result(result: Result, options: Options) -> None:
    lines = report.format_result(result, options, colorize)
    # A diff quotes the user's own text, which must stay as it is.
    print(*(lines if options.diff else map(add_profile_option, lines)), sep="\n", flush=True)


def print_skipped_machines(names: list[str]) -> None:
    for name in names:
        print(f"{colorize(name, 'bold')}: skipped, as it has no `ssh:`")


def print_totals(
    results: list[Result],
    dry_run: bool,
    states: dict[str, str] | None = None,
    has_doubtful_report: bool = False,
) -> None:
    """Print one line that counts machines by outcome: that in `results`, or else the state in `states`."""
    failed = [result.machine for result in results if not result.ok]
    pending = [result.machine for result in results if result.ok and result.has_pending_changes]
    changed = [
        result.machine for result in results if result.changes and result.machine not in failed + pending
    ]
    names = [
        name
        for name in states or [result.machine for result in results]
        if name not in failed + pending + changed
    ]
    behind = [name for name in names if states and states[name] == status.BEHIND]
    unknown = [name for name in names if states and states[name] == status.UNKNOWN]
    counts = {
        "up to date": len(names) - len(behind) - len(unknown),
        "to change" if dry_run else "changed": len(changed),
        f"behind ({', '.join(behind)})": len(behind),
        f"unknown ({', '.join(unknown)})": len(unknown),
        f"with something pending ({', '.join(pending)})": len(pending),
        f"to look at ({', '.join(failed)})": len(failed),
    }
    breakdown = ", ".join(f"{count} {outcome}" for outcome, count in counts.items() if count)
    text = f"{format_count(sum(counts.values()), 'machine')}: {breakdown}."
    if dry_run and (changed or pending):
        text += add_profile_option(" Nothing was written; `afleet deploy` does that.")
    if failed:
        colour = "red"
    elif pending or behind or unknown or has_doubtful_report:
        colour = "yellow"
    else:
        colour = "green"
    print(colorize(text, colour))


def print_fleet_status(fleet_status: FleetStatus, results: list[Result]) -> None:
    """Print the totals, the table, and the next step for each machine that is not current."""
    states = {name: freshness.state for name, freshness in fleet_status.freshness.items()}
    has_doubtful_report = any(is_stale(item) or item.failing_hooks for item in fleet_status.statuses)
    print_totals(results, dry_run=True, states=states, has_doubtful_report=has_doubtful_report)
    _print_status_table(fleet_status.statuses, states)
    lines = [f"{name}: {item.advice}" for name, item in fleet_status.freshness.items() if item.advice]
    if lines := lines + fleet_status.notes:
        print("", *(colorize(add_profile_option(line), "yellow") for line in lines), sep="\n")


def _print_status_table(statuses: list[MachineStatus], states: dict[str, str]) -> None:
    rows = (
        (
            machine_status.machine,
            _format_last_contact(machine_status),
            _format_commit(machine_status),
            machine_status.version or "-",
            _format_drift(machine_status.drift),
            _format_failing_hooks(machine_status.failing_hooks),
            states.get(machine_status.machine, status.CURRENT),
        )
        for machine_status in statuses
    )
    print()
    print_table(("MACHINE", "LAST CONTACT", "DEPLOYED", "AFLEET", "DRIFT", "HOOKS", "STATE"), rows, "")


def _format_last_contact(machine_status: MachineStatus) -> str:
    if machine_status.reached:
        return "now"
    return format_age(machine_status.last_contact) if machine_status.last_contact else "never"


def _format_commit(machine_status: MachineStatus) -> str:
    commit = (machine_status.commit or "-")[:10]
    return f"{commit} + uncommitted" if machine_status.dirty else commit


def _format_drift(drift: int | None) -> str:
    if drift is None:
        return "-"
    return str(drift) if drift else "none"


def _format_failing_hooks(names: list[str] | None) -> str:
    if names is None:
        return "-"
    return f"failed: {', '.join(names)}" if names else "ok"
