"""The audit log, `afleet guard check`, and the heartbeats in `afleet doctor`."""

import pytest

from afleet.pack.guards import audit
from tests.support.verdicts import check_command

TOKEN = "ghp_" + "aB3dE6gH9" * 4


@pytest.mark.slow
def test_denials_are_logged_without_secrets(machine):
    shop = machine.add_project("shop")
    blog = machine.add_project("blog")
    machine.run_afleet("deploy", "--files-only")
    for command in (f"echo hunter2 > ../blog/{TOKEN}", "ls", "echo hunter2 | afleet secret set db"):
        check_command(machine, shop, command)
    first, second = machine.run_json("guard", "log")
    assert (first["guard"], first["verdict"], first["project"]) == ("boundary", "deny", "shop")
    assert (second["guard"], second["verdict"]) == ("clearance", "ask")
    assert str(blog) in machine.run_afleet("guard", "log").stdout
    log = machine.state / "audit.log"
    assert "hunter2" not in log.read_text()
    assert TOKEN not in log.read_text()
    assert log.stat().st_mode & 0o077 == 0


def test_log_rotation_keeps_the_latest_entries_within_the_size_limit(tmp_path):
    for number in range(1500):
        audit.append_entry(str(tmp_path), "boundary", "deny", f"{number} " + "a " * 400, "b " * 400)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 2.1 * audit.MAX_LOG_BYTES
    numbers = [int(entry["subject"].split()[0]) for entry in audit.read_entries(str(tmp_path))]
    assert len(numbers) > 300
    assert numbers == list(range(numbers[0], 1500))


@pytest.mark.slow
def test_guard_check_explains_a_verdict_without_side_effects(machine):
    shop = machine.add_project("shop")
    blog = machine.add_project("blog")
    assert "afleet deploy" in machine.run_afleet("guard", "check", "ls", expected_exit_code=1).stderr
    machine.run_afleet("deploy", "--files-only")
    before = machine.snapshot(times=True)
    output = machine.run_afleet(
        "guard", "check", "echo hi | tee ../blog/a", cwd=shop, expected_exit_code=1
    ).stdout
    assert output.startswith("deny")
    assert f"writes {blog}/a" in output
    assert "boundary guard" in output
    assert machine.run_json("guard", "check", "touch a", "--cwd", shop)["verdict"] == "allow"
    result = machine.run_json("guard", "check", "--tool", "Write", "~/.bashrc", expected_exit_code=1)
    assert result["verdict"] == "ask"
    assert machine.snapshot(times=True) == before


@pytest.mark.slow
def test_guard_check_finds_a_custom_claude_directory_despite_a_broken_template(machine):
    machine.write_repo_file("inventory/machines.yaml", "machines:\n  laptop: {claude_dir: ~/moved}\n")
    machine.run_afleet("deploy", "--files-only")
    machine.write_repo_file("overlays/all/claude/notes.md.j2", "{% if")

    assert machine.run_json("guard", "check", "ls")["verdict"] == "allow"


@pytest.mark.slow
def test_doctor_counts_only_session_calls_as_heartbeats(machine):
    machine.run_afleet("deploy")
    output = machine.run_afleet("doctor", env={"CLAUDE_PROJECT_DIR": "/"}).stdout
    assert "No session has fired" in output
    assert "last fired" not in output
    check_command(machine, machine.home, "ls")
    output = machine.run_afleet("doctor").stdout
    assert "last fired the PreToolUse hook at 2" in output
    assert "last fired the SessionStart" not in output
