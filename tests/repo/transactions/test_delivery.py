"""A clone that gets its commits from deploys over SSH."""

import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import afleet
from afleet.repo import git
from tests.repo.transactions.helpers import commit_note, list_remote_subjects, run_advised_command

pytestmark = pytest.mark.slow


def deliver_head(source, target):
    """Run the receiving script as a deploy does, but without SSH."""
    values = {"repo": target.repo, "branch": "main", "object_format": "sha1", "python": sys.executable}
    values |= {"config": target.home / ".config/afleet", "delivered_ref": git.DELIVERED_REF}
    script = "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in values.items())
    script += (Path(afleet.__file__).parent / "deploy/remote/repo_copy.sh").read_text()
    bundle = subprocess.check_output(["git", "-C", source.repo, "bundle", "create", "--quiet", "-", "HEAD"])
    env = target.env | {"TMPDIR": str(target.home)}
    return subprocess.run(
        ["sh", "-c", script], input=bundle, env=env, capture_output=True, start_new_session=True
    )


def test_killed_delivery_can_be_repeated_after_recovery(fleet):
    desktop = fleet.desktop
    commit = commit_note(fleet.laptop, "delivered")
    before = desktop.read_repo_state()
    script = '#!/bin/sh\n! { [ "$1" = prepared ] && grep -q refs/heads/main; } || kill -9 0\n'
    hook = desktop.write(desktop.repo / ".git/hooks/reference-transaction", script, 0o755)
    assert deliver_head(fleet.laptop, desktop).returncode == -signal.SIGKILL
    hook.unlink()
    desktop.run_afleet("machine", "list")
    assert desktop.read_repo_state() == before
    assert not desktop.list_temporary_files()
    assert b"afleet-repo:update" in deliver_head(fleet.laptop, desktop).stdout
    assert desktop.run_git("rev-parse", "HEAD") == commit
    assert desktop.run_git("status", "--porcelain") == ""


def test_delivered_commit_is_pushed_only_by_the_deploying_machine(fleet):
    commit_note(fleet.laptop, "delivered")
    deliver_head(fleet.laptop, fleet.desktop)
    assert "The deploying machine pushes them" in fleet.desktop.sync()
    commit_note(fleet.desktop, "own")
    run_advised_command(fleet.desktop, fleet.desktop.sync(expected_exit_code=1))
    fleet.desktop.sync()
    subjects = list_remote_subjects(fleet)
    assert "own" in subjects
    assert "delivered" not in subjects
