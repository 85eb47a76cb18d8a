"""`afleet sync` between two machines that share a bare remote."""

import fcntl
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from afleet.ledger import exchange
from afleet.pack.ledger.store import Ledger
from afleet.pack.status import machines
from tests.support.hooks import run_hook
from tests.support.waiting import wait_until

NOTE_SOURCE = "overlays/all/claude/note.md"


def commit_and_sync(machine, text, path=NOTE_SOURCE):
    machine.write_repo_file(path, text)
    machine.commit()
    return machine.run_afleet("sync").stdout


def read_deployed_note(machine):
    return (machine.claude / "note.md").read_text()


def sync_unattended(machine, **options):
    return machine.run_afleet("sync", "--unattended", **options).stdout


def get_clone_state(machine):
    return [
        machine.run_git(*command.split()) for command in ("rev-parse HEAD", "status -s", "diff", "stash list")
    ]


def start_session(machine):
    return json.loads(run_hook(machine, "SessionStart", machine.home)[0].stdout)


@pytest.mark.slow
def test_sync_deploys_the_other_machines_commit(machine, second_machine):
    assert "Pushed 1 commit." in commit_and_sync(machine, "from the laptop\n")
    assert "Pulled 1 commit." in second_machine.run_afleet("sync").stdout
    assert read_deployed_note(second_machine) == "from the laptop\n"
    commit_and_sync(second_machine, "from the desk\n")
    sync_unattended(machine)
    assert read_deployed_note(machine) == "from the desk\n"
    assert second_machine.run_git("status", "-sb") == "## main...origin/main"


def test_git_origin_is_not_used_as_the_remote(machine, tmp_path):
    machine.run_git("init", "-q", "--bare", tmp_path / "other.git")
    machine.run_git("remote", "add", "origin", tmp_path / "other.git")
    assert "names no remote" in machine.run_afleet("sync").stdout
    assert machine.run_git("ls-remote", "origin") == ""
    start_session(machine)
    assert not (machine.state / "started").exists()


def test_unattended_sync_logs_its_outcome(machine):
    sync_unattended(machine)
    log = (machine.state / "logs/sync.log").read_text()
    assert "names no remote" in log
    assert "Sync finished: problem_count=0" in log


@pytest.mark.slow
def test_diverged_clones_merge_only_interactively_without_conflicts(machine, second_machine):
    commit_and_sync(machine, "one\n")
    second_machine.write_repo_file("overlays/all/claude/other.md", "two\n")
    second_machine.commit()
    initial_state = get_clone_state(second_machine)
    assert "each have commits" in sync_unattended(second_machine, expected_exit_code=1)
    assert get_clone_state(second_machine) == initial_state
    assert "Merged 1 commit." in second_machine.run_afleet("sync").stdout

    commit_and_sync(second_machine, "the desk's\n")
    machine.write_repo_file(NOTE_SOURCE, "the laptop's\n")
    machine.commit()
    initial_state = get_clone_state(machine)
    assert f"conflict in: {NOTE_SOURCE}" in machine.run_afleet("sync", expected_exit_code=1).stdout
    assert get_clone_state(machine) == initial_state


@pytest.mark.slow
def test_unattended_sync_ignores_uncommitted_changes(machine, second_machine):
    second_machine.run_git("config", "merge.autoStash", "true")
    second_machine.write(second_machine.repo / ".git/info/exclude", "private.md\n")
    second_machine.write_repo_file("overlays/all/claude/private.md", "ignored\n")
    second_machine.run_afleet("deploy")
    second_machine.write_repo_file("overlays/all/claude/draft.md", "half done\n")
    commit_and_sync(machine, "one\n")
    sync_unattended(second_machine)
    assert read_deployed_note(second_machine) == "one\n"
    assert not (second_machine.claude / "draft.md").exists()
    assert (second_machine.claude / "private.md").exists()

    second_machine.write_repo_file(NOTE_SOURCE, "mine\n")
    commit_and_sync(machine, "two\n")
    initial_state = get_clone_state(second_machine)
    sync_unattended(second_machine, expected_exit_code=1)
    assert get_clone_state(second_machine) == initial_state
    assert read_deployed_note(second_machine) == "one\n"
    assert "overwritten" in second_machine.run_afleet("doctor", expected_exit_code=1).stdout
    (second_machine.state / "started").mkdir()
    (second_machine.state / "started/sync").touch()  # so that this session starts no sync of its own
    assert "cannot take them" in start_session(second_machine)["systemMessage"]
    second_machine.run_git("restore", NOTE_SOURCE)
    sync_unattended(second_machine)
    assert read_deployed_note(second_machine) == "two\n"
    assert "systemMessage" not in start_session(second_machine)


@pytest.mark.slow
def test_unattended_sync_keeps_a_dirty_deploy_until_it_is_committed(machine, second_machine):
    second_machine.write_repo_file(NOTE_SOURCE, "trying this\n")
    second_machine.run_afleet("deploy")
    assert "left alone" in sync_unattended(second_machine)
    assert read_deployed_note(second_machine) == "trying this\n"
    second_machine.commit()
    second_machine.run_git("push", "-q")
    machine.run_afleet("sync")
    commit_and_sync(machine, "later\n")
    sync_unattended(second_machine)
    assert read_deployed_note(second_machine) == "later\n"


@pytest.mark.slow
def test_unattended_sync_does_not_undo_a_rollback_or_uninstall(machine, second_machine):
    for text in ("good\n", "bad\n"):
        commit_and_sync(machine, text)
        sync_unattended(second_machine)
    second_machine.run_afleet("rollback")
    assert "rolled back" in sync_unattended(second_machine)
    assert read_deployed_note(second_machine) == "good\n"
    commit_and_sync(machine, "fixed\n")
    sync_unattended(second_machine)
    assert read_deployed_note(second_machine) == "fixed\n"
    second_machine.run_afleet("uninstall", "--yes")
    sync_unattended(second_machine)
    assert not second_machine.plugin.exists()


@pytest.mark.slow
def test_unattended_sync_runs_after_a_sync_that_fetched_earlier(machine, second_machine):
    log = second_machine.state / "logs/sync.log"
    with ThreadPoolExecutor() as executor, open(second_machine.state / "sync.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        commit_and_sync(machine, "new\n")
        queued_sync = executor.submit(sync_unattended, second_machine)
        wait_until(lambda: queued_sync.done() or (log.exists() and "Waiting" in log.read_text()))
        assert "already waiting" in sync_unattended(second_machine)
    queued_sync.result()
    assert read_deployed_note(second_machine) == "new\n"


@pytest.mark.slow
def test_blocked_pull_is_reported_to_the_other_machines(machine, second_machine):
    commit_and_sync(machine, "new\n")
    second_machine.write_repo_file(NOTE_SOURCE, "uncommitted\n")
    assert "cannot take them" in sync_unattended(second_machine, expected_exit_code=1)
    assert "its last sync failed" in machine.run_afleet("status").stdout


@pytest.mark.slow
def test_unattended_sync_does_not_wait_for_the_push_rate_limit(second_machine):
    with closing(Ledger(str(second_machine.state), second_machine.name)) as ledger:
        machines.record_contact(ledger, second_machine.name, time.time(), deploy={"drift": 7})
        ledger.set(exchange.LAST_PUSH_TIME_KEY, time.time())
    result = second_machine.run_afleet("--debug", "sync", "--unattended")
    assert "Published" in result.stdout
    assert "rate limit" not in result.stderr


@pytest.mark.slow
def test_session_start_syncs_in_the_background(machine, second_machine):
    commit_and_sync(machine, "new\n")
    start_session(second_machine)
    wait_until((second_machine.claude / "note.md").exists)
    start_time = (second_machine.state / "started/sync").stat().st_mtime_ns
    start_session(second_machine)
    assert (second_machine.state / "started/sync").stat().st_mtime_ns == start_time
    second_machine.run_afleet("sync")  # waits for the background one


@pytest.mark.slow
def test_sync_reports_an_invalid_commit_or_a_missing_remote(machine, second_machine, remote):
    machine.write_repo_file("inventory/projects.yaml", "projects: [")
    machine.commit()
    machine.run_git("push", "-q", "origin", "main")
    assert "inventory/projects.yaml" in sync_unattended(second_machine, expected_exit_code=1)
    commit_and_sync(machine, "projects: {}\n", "inventory/projects.yaml")
    sync_unattended(second_machine)
    remote.rename(remote.with_name("gone"))
    assert "Check the URL" in sync_unattended(second_machine, expected_exit_code=1)


@pytest.mark.slow
def test_sync_reports_that_the_machine_was_removed(machine, second_machine):
    machine.run_afleet("machine", "remove", "desk", "--yes")
    machine.run_afleet("sync")
    assert "was removed from the fleet" in second_machine.run_afleet("sync", expected_exit_code=1).stdout
