"""An attended deploy of the whole fleet publishes its commits, and `status` shows who lacks them."""

import json
import os
import sys
import time

import pytest

from afleet.deploy.freshness import FleetComparison
from afleet.deploy.status import MachineStatus
from afleet.repo import git, model
from tests.deploy.stat_cache_helpers import builds_full_plan
from tests.support.machine import Machine
from tests.support.sample_secrets import TOKEN

NOTE_SOURCE = "overlays/all/claude/note.md"
SHORT_TIMEOUT_MAIN = (
    "from afleet.cli.main import main; from afleet.sync import publish; "
    "publish.TIMEOUT_SECONDS = 1; raise SystemExit(main())"
)


def commit_file(machine, text, path=NOTE_SOURCE):
    machine.write_repo_file(path, text)
    machine.commit()


def is_published(machine, remote):
    return machine.run_git("rev-parse", "main", cwd=remote) == machine.run_git("rev-parse", "HEAD")


@pytest.mark.slow
def test_only_a_whole_fleet_deploy_publishes(machine, second_machine, remote):
    commit_file(machine, "one\n")
    for arguments in (["--dry-run"], ["laptop", "--files-only"]):
        machine.run_afleet("deploy", *arguments)
    assert not is_published(machine, remote)
    output = machine.run_afleet("deploy", "--files-only").stdout
    assert "laptop: up to date" in output
    assert "Pushed 1 commit." in output
    assert "desk: 1 commit behind (last report" in output
    assert "catches up by itself" in output
    assert is_published(machine, remote)

    remote.rename(remote.with_name("gone"))
    assert not builds_full_plan(machine, "deploy", "--files-only")
    machine.write_repo_file(NOTE_SOURCE, "draft\n")
    for _ in ("planned", "cached"):
        assert "Uncommitted changes are not published" in machine.run_afleet("deploy", "--files-only").stdout


@pytest.mark.slow
def test_deploy_merges_a_diverged_remote_and_deploys_the_merge(machine, second_machine, remote):
    commit_file(second_machine, "from the desk\n", "overlays/all/claude/other.md")
    second_machine.run_git("push", "-q")
    commit_file(machine, "one\n")
    process = machine.run_afleet("deploy", "--json")
    [result] = json.loads(process.stdout)
    assert {"note.md", "other.md"} <= {change["path"].rpartition("/")[2] for change in result["changes"]}
    assert "Merged 1 commit." in process.stderr
    assert (machine.claude / "other.md").read_text() == "from the desk\n"
    assert is_published(machine, remote)

    second_machine.run_git("pull", "-q")
    commit_file(second_machine, "the desk's\n")
    second_machine.run_git("push", "-q")
    commit_file(machine, "the laptop's\n")
    assert f"conflict in: {NOTE_SOURCE}" in machine.run_afleet("deploy", expected_exit_code=1).stderr
    assert (machine.claude / "note.md").read_text() == "the laptop's\n"


@pytest.mark.slow
def test_failed_publication_keeps_the_deploy_result_and_exits_1(machine, remote):
    def assert_not_published(process, cause):
        assert "1 machine: 1 " in process.stdout
        assert "Pushed" not in process.output
        assert "Not published" in process.stderr
        assert cause in process.stderr

    commit_file(machine, "one\n")
    hook = machine.write(remote / "hooks/pre-receive", "#!/bin/sh\nexit 1\n", 0o755)
    assert_not_published(machine.run_afleet("deploy", expected_exit_code=1), "refuses this push")
    assert (machine.claude / "note.md").read_text() == "one\n"
    hook.write_text("#!/bin/sh\nexec sleep 600\n")
    process = machine.run(sys.executable, "-c", SHORT_TIMEOUT_MAIN, "deploy", expected_exit_code=1)
    assert_not_published(process, "no answer in 1 s")
    hook.unlink()
    moved_remote = remote.rename(remote.with_name("gone"))
    assert_not_published(machine.run_afleet("deploy", expected_exit_code=1), "Check the URL")
    moved_remote.rename(remote)
    commit_file(machine, "projects: [", "inventory/projects.yaml")
    machine.write_repo_file("inventory/projects.yaml", "projects: {}\n")
    assert_not_published(machine.run_afleet("deploy", expected_exit_code=1), "is not valid")
    assert not is_published(machine, remote)


def get_status_row(machine, name):
    return next(row for row in machine.run_json("status") if row["machine"] == name)


@pytest.mark.slow
def test_status_shows_a_machine_that_lacks_a_rotated_secret(machine, second_machine, remote):
    machine.run_afleet("secret", "set", "PRIVATE", "--machines", "laptop", input="value")
    commit_file(machine, "notes\n", "README.md")
    commit_file(machine, "only here\n", "overlays/laptop/claude/note.md")
    assert "desk: is not affected" in machine.run_afleet("deploy").stdout
    assert "2 machines: 2 up to date." in machine.run_afleet("status", "--require-current").stdout

    machine.run_afleet("secret", "set", "TOKEN", input="rotated")
    machine.run_afleet("deploy", "laptop")
    row = get_status_row(machine, "desk")
    assert (row["state"], row["ok"], row["unpublished_commits"]) == ("behind", False, 1)
    assert "Run `afleet deploy` here" in row["advice"]
    machine.run_afleet("deploy")
    output = machine.run_afleet("status").stdout
    assert "1 up to date, 1 behind (desk)." in output
    assert "desk: 4 commits behind, without the change to the secret named TOKEN (last report" in output
    output = second_machine.run_afleet("status", "desk", "--require-current", expected_exit_code=1).stdout
    assert (
        "desk: behind the remote, without the change to the secret named TOKEN. Run `afleet sync`" in output
    )

    second_machine.run_afleet("sync", "--unattended")
    assert get_status_row(machine, "desk")["state"] == "current"
    remote.rename(remote.with_name("gone"))
    output = machine.run_afleet("status").stdout
    assert "1 unknown (laptop)" in output
    assert "The remote was not checked" in output


@pytest.mark.parametrize(
    ("report", "expected_state", "expected_advice"),
    [
        ({}, "behind", "catches up by itself"),
        ({"last_contact": 1}, "behind", "d ago). It is off, or not syncing"),
        ({"dirty": True}, "behind", "Commit or undo them there"),
        ({"sync_failed": True}, "behind", "its last sync failed"),
        ({"rolled_back": "HEAD"}, "behind", "rolled this commit back"),
        ({"commit": "HEAD~2"}, "behind", "For packages and operations"),
        ({"commit": "HEAD", "drift": 2}, "behind", "could not apply 2 changes"),
        ({"commit": "HEAD", "dirty": True}, "unknown", "deployed uncommitted changes"),
        ({"commit": "0" * 40}, "unknown", "a commit that this clone lacks"),
        ({"commit": "--output=x"}, "unknown", "a commit that this clone lacks"),
        ({"commit": None}, "unknown", "has nothing deployed"),
        ({"last_contact": None}, "unknown", "afleet join remote.git --machine desk"),
    ],
)
def test_advice_follows_from_the_last_report(tmp_path, report, expected_state, expected_advice):
    clone = Machine("laptop", tmp_path)
    clone.run("git", "init", "-q", clone.repo)
    for path in ("README.md", "overlays/all/packages.yaml", NOTE_SOURCE):
        commit_file(clone, "text\n", path)
    clone.run_git("update-ref", "refs/afleet/remote/main", "HEAD")
    fields = {"last_contact": time.time(), "commit": "HEAD~1"} | report
    if str(fields["commit"]).startswith("HEAD"):
        fields["commit"] = clone.run_git("rev-parse", fields["commit"])
    if "rolled_back" in fields:
        fields["rolled_back"] = [clone.run_git("rev-parse", "HEAD")]
    fleet = model.Fleet({"desk": model.Machine("desk", None, [], {}, None)}, {}, {"remote": "remote.git"})
    freshness = FleetComparison(str(clone.repo), fleet).assess_report(MachineStatus("desk", **fields))
    assert freshness.state == expected_state
    assert expected_advice in freshness.advice


@pytest.mark.slow
def test_token_that_passed_no_hook_is_not_published(machine, remote):
    machine.write_repo_file("notes.txt", f"first\n{TOKEN}\n")
    machine.run_git("add", "-A")
    machine.run_git("commit", "--no-verify", "-m", "Add notes")
    commit_file(machine, "first\n", "notes.txt")
    for command in ("deploy", "sync"):
        output = machine.run_afleet(command, "--files-only", expected_exit_code=1).output
        assert "token at notes.txt:2" in output
        assert TOKEN not in output
    assert not is_published(machine, remote)

    machine.run_git("reset", "--soft", "HEAD~2")
    machine.commit()
    machine.run_afleet("deploy", "--files-only")
    assert is_published(machine, remote)


@pytest.mark.slow
def test_require_current_fails_for_uncommitted_changes_and_undone_deploys(machine, second_machine, remote):
    machine.write_repo_file(NOTE_SOURCE, "draft\n")
    machine.run_afleet("deploy")
    output = machine.run_afleet("status", "--require-current", expected_exit_code=1).stdout
    assert "Uncommitted changes are not published" in output

    # An uninstalled machine has no timer and no hook that would publish its report later.
    second_machine.run_afleet("uninstall", "--yes")
    assert "desk: has nothing deployed" in machine.run_afleet("status", "desk").stdout
    remote.rename(remote.with_name("gone"))
    assert "Other machines still show" in machine.run_afleet("rollback").stdout


@pytest.mark.parametrize(
    ("terminal_streams", "environment", "expected_setting"),
    [
        (["stdin", "stderr"], {}, "1"),
        (["stdin"], {}, "0"),
        (["stderr"], {}, "0"),
        (["stdin", "stderr"], {"CLAUDECODE": "1"}, "0"),
    ],
)
def test_git_prompts_only_on_an_attended_terminal(
    tmp_path, monkeypatch, terminal_streams, environment, expected_setting
):
    controller_fd, terminal_fd = os.openpty()
    with open(controller_fd), open(terminal_fd) as terminal, monkeypatch.context() as patch:
        for stream in terminal_streams:
            patch.setattr(sys, stream, terminal)
        for name, value in environment.items():
            patch.setenv(name, value)
        command = ["-c", "alias.probe=!printenv GIT_TERMINAL_PROMPT #", "probe"]
        assert git.run_git_remote(str(tmp_path), "unused", command) == expected_setting
