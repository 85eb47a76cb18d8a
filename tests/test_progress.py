"""Long work announces itself on a terminal, and nowhere else."""

import os
import pty
import sys

from afleet.cli.output import announce_work


def test_work_is_announced_only_on_a_terminal(capsys, monkeypatch):
    announce_work("Syncing")
    assert capsys.readouterr() == ("", "")

    controller_fd, terminal_fd = pty.openpty()
    with (
        open(controller_fd) as controller,
        open(terminal_fd, "w") as terminal,
        monkeypatch.context() as patch,
    ):
        patch.setattr(sys, "stderr", terminal)
        announce_work("Syncing")
        assert b"Syncing..." in os.read(controller.fileno(), 100)
    assert capsys.readouterr().out == ""
