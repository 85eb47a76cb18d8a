"""The picker, in a real tmux on a socket of its own."""

import os
import shlex
import tempfile
import time

import pytest

from tests.support import claude
from tests.support.machine import require_program
from tests.support.mock_api import MockAPI


class Terminal:
    def __init__(self, machine, socket):
        self.machine = machine
        self.socket = socket

    def tmux(self, *arguments):
        return self.machine.run(
            require_program("tmux"), "-u", "-f", os.devnull, "-S", self.socket, *arguments
        ).stdout

    def start(self):
        self.tmux("new-session", "-d", "-x", "100", "-y", "30", 'afleet; echo "exit $?"; read -r line')

    def shows(self, text):
        deadline = time.monotonic() + 30
        while text not in (screen := self.tmux("capture-pane", "-p", "-J")):
            assert time.monotonic() < deadline, screen
            time.sleep(0.05)
        return screen


@pytest.fixture
def terminal(machine, client):
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:  # a socket's path must be short
        terminal = Terminal(machine, directory + "/socket")
        yield terminal
        terminal.tmux("kill-server")


@pytest.mark.slow
def test_typing_narrows_the_list_and_enter_opens_the_project(machine, terminal):
    for name in ("blog", "shop-api", "shop-admin-ui"):
        machine.write(machine.add_project(name) / "new.txt", "")
    terminal.start()
    terminal.shows("main *1")
    terminal.tmux("send-keys", "sai")
    assert "blog" not in terminal.shows("2/4")
    terminal.tmux("send-keys", "Tab", "Up", "Down", "Enter")
    assert f"started in {machine.home}/code/shop-admin-ui" in terminal.shows("exit 7")


@pytest.mark.slow
def test_new_fleet_skips_the_picker_and_starts_the_onboarding(machine, terminal):
    terminal.start()
    assert f"started in {machine.repo} with config unset\n[/fleet:onboarding]" in terminal.shows("exit 7")
    machine.run_afleet("uninstall", "--yes")
    assert "Run `afleet deploy`" in machine.run_afleet("open", "fleet", expected_exit_code=1).stderr
    assert not machine.plugin.exists()


def test_picker_lists_the_fleet_repo_last_unless_the_onboarding_is_unfinished(machine, terminal):
    machine.add_project("shop")
    terminal.start()
    terminal.shows("the fleet repo")
    terminal.tmux("send-keys", "Down", "Enter")
    assert f"started in {machine.repo} " in terminal.shows("exit 7")

    machine.run_afleet("onboarding", "skip", "remote")
    terminal.start()
    assert "resume the first setup" in terminal.shows("> fleet")


def test_a_git_that_hangs_holds_up_nothing(machine, terminal):
    machine.add_project("shop")
    machine.write("bin/git", "#!/bin/sh\nexec sleep 100\n", 0o755)
    terminal.start()
    assert "…" in terminal.shows("> shop")
    terminal.tmux("send-keys", "Escape")
    assert "started" not in terminal.shows("exit 0")


@pytest.mark.slow
def test_the_real_claude_code_opens_and_shows_the_status_line(machine, terminal, tmp_path):
    shop = machine.add_project("shop")
    machine.write(
        "bin/claude", f'#!/bin/sh\nexec {shlex.join(map(str, claude.get_client_command()))} "$@"\n', 0o755
    )
    onboarded = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": ["dummy"]},
        "projects": {str(shop): {"hasTrustDialogAccepted": True}},
    }
    machine.write(".claude.json", onboarded)
    machine.run_afleet("deploy")
    with MockAPI({"main": ["Done."]}) as api:
        machine.env |= claude.get_client_environment(api, tmp_path)
        terminal.start()
        terminal.shows("> shop")
        terminal.tmux("send-keys", "Enter")
        terminal.shows("shop · laptop")
        terminal.tmux("send-keys", "RUN:main")
        terminal.shows("RUN:main")
        terminal.tmux("send-keys", "Enter")
        terminal.shows("shop · laptop · context")
