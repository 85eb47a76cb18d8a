"""Commands that go through pyinfra write nothing to stderr when the interpreter exits."""

import pytest

from tests.deploy.remote.helpers import NOTE_PATH, add_operations, write_machine_inventory
from tests.support.machine import BIN
from tests.support.sshd import find_free_port


@pytest.mark.slow
def test_afleet_commands_leave_stderr_empty(machine, serve):
    (server,) = serve(1)
    write_machine_inventory(machine, server="host1")
    machine.run_afleet("deploy", "server")
    machine.write_repo_file("overlays/all/claude/note.md", "second\n")
    commands = [
        "deploy --dry-run",
        "deploy server",
        "status server",
        "machine key server",
        "rollback server --dry-run",
        "rollback server --yes",
        "uninstall server --yes",
    ]
    stderr_by_command = {command: machine.run_afleet(*command.split()).stderr for command in commands}
    assert stderr_by_command == dict.fromkeys(commands, "")
    assert not (server.home / NOTE_PATH).exists()


def test_unknown_machine_reports_only_the_name_error(machine):
    lines = machine.run_afleet("rollback", "server", "--yes", expected_exit_code=1).stderr.splitlines()
    assert lines == ['inventory/machines.yaml has no machine "server".', "Known machines: laptop."]


def test_unreachable_machine_reports_only_the_connection_error(machine):
    write_machine_inventory(machine, server=f"127.0.0.1:{find_free_port('127.0.0.1')}")
    lines = machine.run_afleet("rollback", "server", "--yes", expected_exit_code=1).stderr.splitlines()
    assert len(lines) == 2, lines
    assert "Connection refused" in lines[0], lines


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "last_line"),
    [
        ("afleet deploy", "Success"),
        ("afleet-pyinfra inventory deploy/ -y", "Disconnecting from hosts..."),
        ("afleet-pyinfra inventory exec -- true", "Disconnecting from hosts..."),
        ("pyinfra inventory/hosts.py deploy/site.py -y", "Disconnecting from hosts..."),
    ],
)
def test_stderr_ends_with_the_progress_log(machine, serve, command, last_line):
    serve(1)
    write_machine_inventory(machine, server="host1")
    add_operations(machine, "server.shell('true')")
    executable, *arguments = command.split()
    stderr = machine.run(BIN / executable, *arguments, cwd=machine.repo).stderr
    assert stderr.rstrip().endswith(last_line), stderr
    assert "Traceback" not in stderr, stderr


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["--data", "force=maybe"], ["--limit", "labtop"], []])
def test_early_failure_under_pyinfra_prints_no_traceback(machine, flags):
    if not flags:
        machine.write_repo_file("inventory/machines.yaml", "machines: [\n")
    stderr = machine.run(
        BIN / "afleet-pyinfra", "inventory", "deploy", *flags, cwd=machine.repo, expected_exit_code=1
    ).stderr
    assert "Traceback" not in stderr, stderr
    assert "Exception ignored" not in stderr, stderr
