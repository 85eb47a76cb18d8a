import json
import re
import shutil
import subprocess

import pytest

from afleet.membership import starter
from afleet.pack import files
from afleet.sync.remote_access import LOCK_FILE
from tests.support.machine import BIN
from tests.support.sample_secrets import TOKEN


def parse_fingerprint(result):
    return re.search(r"fingerprint is ([0-9a-f ]{39})", result.output)[1]


def list_request_refs(machine, remote):
    return machine.run_git("ls-remote", remote, "refs/afleet/join/*").splitlines()


@pytest.mark.slow
def test_a_machine_waits_until_its_fingerprint_is_approved(machine, remote, new_machine):
    machine.run_afleet("secret", "set", "TOKEN", input="a value")
    machine.run_afleet("sync")
    second_machine = new_machine("desk")
    (second_machine.home / ".gitconfig").unlink()
    displayed = parse_fingerprint(
        second_machine.run_afleet("join", remote, second_machine.repo, "--machine", "desk")
    )
    assert parse_fingerprint(second_machine.run_afleet("join", remote, second_machine.repo)) == displayed
    assert "waiting for approval" in second_machine.run_afleet("sync", expected_exit_code=1).stdout
    assert "afleet machine approve desk" in second_machine.run_afleet("deploy", expected_exit_code=1).stderr
    assert not second_machine.claude.exists()
    second_machine.run_afleet("secret", "get", "TOKEN", expected_exit_code=1)

    assert '"desk" asks to join' in machine.run_afleet("sync").stdout
    assert (
        parse_fingerprint(machine.run_afleet("machine", "approve", "desk", expected_exit_code=2)) == displayed
    )
    machine.run_afleet("machine", "approve", "desk", "--yes")
    assert list_request_refs(machine, remote) == []
    second_machine.run_afleet("sync")
    second_machine.run_afleet("doctor")
    assert second_machine.run_afleet("secret", "get", "TOKEN").stdout.strip() == "a value"


@pytest.mark.slow
def test_two_requests_of_one_name_need_a_fingerprint(machine, remote, new_machine):
    first = new_machine("first")
    second = new_machine("second")
    displayed = [
        parse_fingerprint(m.run_afleet("join", remote, m.repo, "--machine", "laptop"))
        for m in (first, second)
    ]
    assert "waiting for approval" in first.run_afleet("sync", expected_exit_code=1).stdout
    assert (
        "More than one"
        in machine.run_afleet("machine", "approve", "laptop", "--yes", expected_exit_code=1).stderr
    )
    machine.run_afleet("machine", "approve", "laptop", "--decline", "--fingerprint", displayed[0])
    asked = machine.run_afleet("machine", "approve", "laptop", expected_exit_code=2)
    assert parse_fingerprint(asked) == displayed[1]
    assert "take its place" in asked.stdout


@pytest.mark.slow
def test_malformed_requests_are_passed_over(machine, remote):
    tree = machine.run_git("mktree")
    for number, sent in enumerate([[], {"format": 1, "name": "../x\033", "key": "k"}, {"name": "desk"}]):
        commit = machine.run_git("commit-tree", "-m", json.dumps(sent), tree)
        machine.run_git("push", "-q", remote, f"{commit}:refs/afleet/join/{number}")
    assert "asks to join" not in machine.run_afleet("sync").stdout
    assert (
        "has asked to join"
        in machine.run_afleet("machine", "approve", "desk", "--yes", expected_exit_code=1).stderr
    )


def test_a_bad_url_or_directory_leaves_nothing_behind(new_machine, tmp_path):
    second_machine = new_machine("desk")
    second_machine.run_git("init", "-q", "--bare", tmp_path / "empty.git", cwd=tmp_path)
    second_machine.run_afleet("join", "--", "--bare", second_machine.repo, expected_exit_code=2)
    assert (
        "Check the URL"
        in second_machine.run_afleet(
            "join", tmp_path / "absent", second_machine.repo, expected_exit_code=1
        ).stderr
    )
    assert (
        "holds no fleet repo"
        in second_machine.run_afleet(
            "join", tmp_path / "empty.git", second_machine.repo, expected_exit_code=1
        ).stderr
    )
    assert (
        "not empty"
        in second_machine.run_afleet(
            "join", tmp_path / "empty.git", second_machine.home, expected_exit_code=1
        ).stderr
    )
    assert [path.name for path in second_machine.home.iterdir()] == [".gitconfig"]


@pytest.mark.slow
def test_a_deployed_starter_repo_is_replaced_and_converges_without_force(machine, remote, new_machine):
    machine.write_repo_file("overlays/all/claude/note.md", "shared\n")
    machine.commit()
    machine.run_afleet("sync")
    desk = new_machine("desk")
    desk.run_afleet("init", desk.repo, "--machine", "desk")
    desk.run_git("branch", "-m", "trunk")
    desk.run_afleet("deploy", "--files-only")
    (desk.state / "deploy/lineage").unlink()  # afleet 0.1.0 records none
    starter_commit = desk.run_git("rev-parse", "HEAD")
    desk.run_afleet("join", remote.with_name("absent"), expected_exit_code=1)
    assert desk.run_git("rev-parse", "HEAD") == starter_commit

    # An untracked file appears after the inspection, so the last step fails as if it were interrupted.
    blocker = desk.repo / "overlays"
    hook = desk.write_repo_file(".git/hooks/reference-transaction", f"#!/bin/sh\ntouch '{blocker}'\n", 0o755)
    desk.run_afleet("join", remote, expected_exit_code=1)
    hook.unlink()
    blocker.unlink()

    assert "Replaced the unchanged starter" in desk.run_afleet("join", remote, desk.repo).stdout
    assert desk.run_git("status", "--porcelain", "--branch") == "## main...origin/main"
    assert desk.run_git("rev-parse", starter.PREVIOUS_HEAD_REF) == starter_commit
    machine.run_afleet("machine", "approve", "desk", "--yes")
    # The fleet names its remote by another URL.
    desk.run_git("remote", "set-url", "origin", remote.as_uri())
    assert "in the fleet already" in desk.run_afleet("join", remote.as_uri(), "--exit-code").stdout
    desk.run_afleet("sync")
    assert (desk.claude / "note.md").read_text() == "shared\n"
    assert list_request_refs(machine, remote) == []


@pytest.mark.slow
def test_a_repo_with_own_work_is_not_a_starter(machine, tmp_path):
    scripts = [
        "echo a >>README.md",
        "echo a >notes.txt",
        "echo notes.txt >.git/info/exclude; echo a >notes.txt",
        "echo a >>README.md; git stash -q",
        "echo a >>README.md; git commit -qan --amend --no-edit",
        "git branch idea",
        "git remote add origin elsewhere",
        "echo a >>README.md; git commit -qanm 'Add machine x'",
    ]
    assert starter.find_own_work(str(machine.repo), "url") is None
    for index, script in enumerate(scripts):
        copy = shutil.copytree(machine.repo, tmp_path / f"copy{index}")
        machine.run("sh", "-ec", script, cwd=copy)
        assert starter.find_own_work(str(copy), "url"), script
    before = machine.run_git("rev-parse", "HEAD", cwd=copy)
    message = machine.run_afleet("join", "url", copy, expected_exit_code=1).stderr
    assert "commits of its own" in message
    assert f"{copy}-shared" in message
    assert machine.run_git("rev-parse", "HEAD", cwd=copy) == before


@pytest.mark.parametrize(
    "url",
    ["https://{}@127.0.0.1:1/r", " ssh://me:a/{}@127.0.0.1:1/r", "https://127.0.0.1:1/r?private_token={}"],
)
def test_a_url_with_a_token_is_refused_without_quoting_it(new_machine, url):
    desk = new_machine("desk")
    assert TOKEN not in desk.run_afleet("--debug", "join", url.format(TOKEN), expected_exit_code=2).output
    assert [path.name for path in desk.home.iterdir()] == [".gitconfig"]


@pytest.mark.slow
def test_approval_waits_for_a_fetch_and_cannot_be_declined_once_committed(machine, remote, new_machine):
    desk = new_machine("desk")
    desk.run_afleet("join", remote, desk.repo, "--machine", "desk")
    machine.write(remote / "hooks/pre-receive", "#!/bin/sh\nexit 1\n", 0o755)
    command = [BIN / "afleet", "machine", "approve", "desk", "--yes"]
    with files.Lock(str(machine.state) + LOCK_FILE):
        process = subprocess.Popen(
            command, env=machine.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        first_line = process.stdout.readline()
    assert "committed, but not pushed" in process.communicate()[1]
    assert "Waiting for it" in first_line
    result = machine.run_afleet("machine", "approve", "desk", "--decline", expected_exit_code=1)
    assert "already approved in this clone" in result.stderr
