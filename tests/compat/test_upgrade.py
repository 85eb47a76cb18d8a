"""Upgrade a fleet from the release, one machine at a time."""

import re
from contextlib import ExitStack, closing

import pytest

from tests.compat.endpoint import serve_completions
from tests.compat.fleet import ORIGINAL_FILES, Fleet, assert_uninstalled, write_original_files
from tests.compat.machines import Session
from tests.compat.release import read_released_file
from tests.compat.stored_formats import CHECKS, LONG_TEXT, find_record
from tests.support.machine import BIN


def test_every_released_format_has_a_check():
    section = read_released_file("docs/architecture.md").partition("## Stored formats")[2]
    _, *rows = re.findall(r"^\| (.+?) \|", section, re.MULTILINE)
    assert sorted(CHECKS) == sorted(rows)


# One test with subtests: the phases depend on their order, and xdist would build the fleet in each worker.
@pytest.mark.slow
@pytest.mark.timeout(600)
def test_fleet_upgrades_one_machine_at_a_time(create_machine, subtests):
    with ExitStack() as stack:
        fleet = Fleet(create_machine, stack.enter_context(serve_completions()))
        checks = {}
        for machine in fleet.machines:
            machine.sync()
            checks[machine] = [
                stack.enter_context(closing(check(fleet, machine)))
                for check in dict.fromkeys(CHECKS.values())
            ]
            for check in checks[machine]:
                next(check)
            machine.sync()
        fleet.laptop.sync()

        upgrade_machine(fleet.laptop, checks[fleet.laptop], subtests)
        for sender, receiver in (fleet.machines, fleet.machines[::-1]):
            with subtests.test("mixed versions", sender=sender.name):
                check_exchange(sender, receiver)
        with subtests.test("the release approves a request from the current code"):
            check_join(fleet, create_machine("newcomer", BIN), approver=fleet.desk)

        upgrade_machine(fleet.desk, checks[fleet.desk], subtests)
        with subtests.test("both upgraded"):
            check_exchange(fleet.desk, fleet.laptop, label="upgraded")
        for machine in fleet.machines:
            with subtests.test("uninstall", machine=machine.name):
                machine.wait_until_idle()
                machine.run_afleet("uninstall", "--yes")
                assert_uninstalled(machine)
                assert not (machine.home / ".npmrc").exists()


def upgrade_machine(machine, checks, subtests):
    def run_phase(phase):
        for check in checks:
            if check.gi_suspended:
                with subtests.test(check.__name__, machine=machine.name, phase=phase):
                    next(check, None)

    machine.upgrade()
    run_phase("before deploy")
    machine.sync()
    run_phase("after deploy")


def check_exchange(sender, receiver, label="mixed"):
    """Mail, a handover, a secret and a commit reach `receiver`, and its reply returns."""
    marker = f"{label}_{sender.name}"
    sender.sync()
    message_id = sender.run_json("send", f"machine:{receiver.name}", "-", input=LONG_TEXT)["id"]
    session = Session(sender, "shop", marker)
    session.start()
    session.add_note(f"Context of {marker}")
    session.end(f"Answer of {marker}")
    sender.run_afleet("secret", "set", marker, input=marker + LONG_TEXT)
    sender.write_repo_file("overlays/all/claude/shared.md", marker)
    sender.commit()
    sender.sync()

    receiver.sync()
    assert receiver.get_message(message_id)["text"] == LONG_TEXT
    assert receiver.run_afleet("secret", "get", marker).stdout == marker + LONG_TEXT
    assert (receiver.claude / "shared.md").read_text() == marker
    next_session = Session(receiver, "shop", f"after-{marker}")
    context = next_session.start()
    next_session.fire_hooks("SessionEnd", reason="other")
    assert f"Context of {marker}" in context
    assert f"Answer of {marker}" in context
    status = find_record(receiver.run_json("status", expected_exit_code=None), machine=sender.name)
    assert sender.run_git("rev-parse", "HEAD") == status["commit"]
    receiver.run_afleet("reply", message_id, f"Reply to {marker}")
    receiver.run_afleet("done", message_id)
    receiver.sync()

    sender.sync()
    request, reply = sender.run_json("inbox", message_id, "--thread")
    assert (request["state"], reply["text"]) == ("done", f"Reply to {marker}")


def check_join(fleet, clean_machine, approver):
    fleet.request_join(clean_machine)
    approver.run_afleet("machine", "approve", clean_machine.name, "--yes")
    clean_machine.sync()
    assert clean_machine.run_afleet("secret", "get", "mixed_desk").stdout == "mixed_desk" + LONG_TEXT
    # A new ledger gets the events of both versions from the remote.
    for query, count in (("quetzal", 4), ("Context of mixed_", 2)):
        assert len(clean_machine.run_json("history", query, "--all")) == count


@pytest.fixture
def deployed_machine(create_machine):
    """A machine that the release deployed twice, over the user's own files, and that is now upgraded."""
    machine = create_machine("laptop")
    write_original_files(machine)
    machine.run_afleet("init", machine.repo, "--machine", "laptop")
    for name in ("shop", "blog"):
        machine.run_afleet("project", "add", name, machine.create_repository(name))
    for version in ("first", "second"):
        deploy_version(machine, version)
    machine.upgrade()
    return machine


def deploy_version(machine, version):
    machine.write_repo_file("overlays/all/claude/commands/review.md", version)
    machine.write_repo_file("overlays/all/settings.json", {"model": version})
    machine.commit()
    machine.deploy()


@pytest.mark.slow
def test_rollback_crosses_the_upgrade(deployed_machine):
    machine, review = deployed_machine, deployed_machine.claude / "commands/review.md"
    deploy_version(machine, "third")
    for expected in ("second", "first"):
        machine.run_afleet("rollback", "--yes")
        assert (review.read_text(), machine.settings["model"]) == (expected, expected)
        assert not Session(machine, "shop", expected).is_write_allowed(machine.home / "code/blog/notes.md")
    machine.run_afleet("rollback", "--yes")
    assert review.read_text() == ORIGINAL_FILES[".claude/commands/review.md"]
    assert machine.settings == {"model": "opus", "permissions": {"allow": ["Bash(make *)"]}}


@pytest.mark.slow
def test_uninstall_without_a_new_deploy_restores_originals(deployed_machine):
    deployed_machine.run_afleet("uninstall", "--yes")
    assert_uninstalled(deployed_machine)
