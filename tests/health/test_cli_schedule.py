"""The weekly timer is rendered and checked. No real unit is ever enabled."""

import plistlib

from tests.support.machine import require_program
from tests.sync.service_files import render_service_files


def write_schedule(machine, tick_settings):
    machine.write_repo_file("inventory/machines.yaml", "machines: {laptop: {}, server: {}}\n")
    machine.write_repo_file("inventory/fleet.yaml", f"format: 1\ntick: {tick_settings}\n")


def test_only_the_configured_machine_gets_a_persistent_timer(machine):
    write_schedule(machine, "{machine: server}")
    assert render_service_files(machine, machine.home, "systemd") == {}
    write_schedule(machine, "{machine: laptop}")
    units = {
        path.split("/")[-1]: text
        for path, text in render_service_files(machine, machine.home, "systemd").items()
    }
    assert b"OnCalendar=Mon 09:00\nPersistent=true\n" in units["afleet-tick.timer"]
    paths = [machine.write("units/" + name, text) for name, text in units.items()]
    assert machine.run(require_program("systemd-analyze"), "verify", "--man=no", *paths).output == ""


def test_launchd_job_runs_only_on_the_calendar_interval(machine):
    write_schedule(machine, "{machine: laptop, day: friday, hour: 0, triage: true}")
    [agent] = map(plistlib.loads, render_service_files(machine, "/Users/a", "launchd").values())
    assert agent["StartCalendarInterval"] == {"Weekday": 5, "Hour": 0, "Minute": 0}
    assert agent["ProgramArguments"][1:] == ["tick", "--triage"]
    assert not agent.keys() & {"RunAtLoad", "KeepAlive"}


def test_schedule_without_a_valid_machine_is_rejected(machine):
    write_schedule(machine, "{machine: sever}")
    assert 'Did you mean "server"' in machine.run_afleet("deploy", "--dry-run", expected_exit_code=1).output
    write_schedule(machine, "{day: friday}")
    assert "no machine to run it" in machine.run_afleet("deploy", "--dry-run", expected_exit_code=1).output
