"""The order of the stages. `python -m soak` starts this with the Python of the installed build."""

import sys
import time
import traceback
from contextlib import ExitStack
from pathlib import Path

from soak import incidents
from soak.fleet import SIZES, Fleet
from tests.support.processes import kill_processes_in

ROUNDS = 3


def run_routine_sessions(fleet):
    fleet.work(fleet.size.sessions // ROUNDS)


def run_session_on_each_machine(fleet):
    """Whatever the time limit, each machine has a session."""
    incidents.map_in_parallel(lambda home: fleet.session(home, fleet.projects[0]), fleet.homes)


STAGES = (
    run_session_on_each_machine,
    incidents.check_boundary_guard,
    incidents.run_on_full_disk,
    incidents.run_with_wrong_clock,
    incidents.switch_off,
    run_routine_sessions,
    incidents.recover_lost_key,
    incidents.run_squad,
    incidents.upgrade_fleet,
    run_routine_sessions,
    incidents.switch_on,
    incidents.browse_console,
    run_routine_sessions,
    incidents.audit_fleet,
)


def run_stage(stage, fleet):
    start = time.monotonic()
    before = len(fleet.expectations.faults)
    try:
        stage(fleet)
    except incidents.SkippedStageError as reason:
        print(f"skip  {stage.__name__}: {reason}")
        return True
    except Exception:
        fleet.expectations.record_fault(f"{stage.__name__}: {traceback.format_exc()}")
    passed = len(fleet.expectations.faults) == before
    print(f"{'ok  ' if passed else 'FAIL'}  {stage.__name__} ({time.monotonic() - start:.0f} s)")
    return passed


def main(base, size, minutes):
    with ExitStack() as stack:
        fleet = Fleet(Path(base), SIZES[size], float(minutes), stack)
        stack.callback(kill_processes_in, [home.home for home in fleet.homes])
        if run_stage(Fleet.set_up, fleet):
            for stage in STAGES:
                run_stage(stage, fleet)
    expectations = fleet.expectations
    print(
        f"{len(fleet.homes)} machines, {len(fleet.projects)} projects, {expectations.sessions} sessions "
        f"({fleet.routine_session_count} of {fleet.size.sessions} routine ones), "
        f"{expectations.hooks} hook runs, "
        f"{len(expectations.messages)} messages, {len(expectations.handovers)} handovers, "
        f"{len(expectations.foreign)} foreign settings: {len(expectations.faults)} faults"
    )
    return int(bool(expectations.faults))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
