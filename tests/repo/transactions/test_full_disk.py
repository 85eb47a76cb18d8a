"""The advice that sync gives when git cannot write."""

import os
from types import SimpleNamespace

import pytest

from tests.repo.transactions.helpers import commit_note

pytestmark = pytest.mark.slow


def fail_git_command(machine, command, message):
    """Return the environment in which `git COMMAND` prints `message` and fails."""
    script = f'#!/bin/sh\ncase " $* " in *" {command} "*) echo "{message}" >&2; exit 128;; esac\n'
    path = machine.write("bin/git", script + f'PATH="{machine.env["PATH"]}" exec git "$@"\n', 0o755)
    return {"PATH": f"{path.parent}:{machine.env['PATH']}"}


def report_no_free_blocks():
    os.statvfs = lambda path: SimpleNamespace(f_bavail=0, f_blocks=9, f_frsize=4096, f_files=9, f_favail=9)


@pytest.mark.parametrize(
    ("command", "message", "prepare"),
    [
        ("fetch", "fatal: write error: No space left on device", None),
        ("fetch", "fatal: unpack-objects failed", report_no_free_blocks),
        ("checkout-index", "error: unable to write file a.md", report_no_free_blocks),
    ],
)
def test_full_local_disk_is_reported(fleet, command, message, prepare):
    commit_note(fleet.laptop, "new")
    fleet.laptop.run_git("push", "-q", "origin", "main")
    output = fleet.desktop.sync(
        expected_exit_code=1, env=fail_git_command(fleet.desktop, command, message), prepare=prepare
    )
    assert f"The disk that holds {fleet.desktop.repo} is full" in output
    assert "Commit or undo" not in output
    assert "Check the URL" not in output


def test_full_remote_disk_is_reported(fleet):
    commit_note(fleet.laptop, "new")
    env = fail_git_command(fleet.laptop, "push", "remote: fatal: write error: No space left on device")
    output = fleet.laptop.sync(expected_exit_code=1, env=env)
    assert "The remote's disk is full" in output
    assert "Check the URL" not in output
