"""Mail wakes the real Codex from its idle interactive screen."""

import json
import tempfile

import pytest

from tests.render.apps.test_codex import deploy_and_trust_hooks, shop  # noqa: F401
from tests.support import codex
from tests.support.machine import require_program
from tests.support.waiting import wait_until


@pytest.mark.slow
def test_mail_wakes_an_idle_codex_session(machine, shop):  # noqa: F811
    deploy_and_trust_hooks(machine)
    config = machine.home / ".codex/config.toml"
    config.write_text(f'{config.read_text()}\n[projects."{shop}"]\ntrust_level = "trusted"\n')
    with (
        codex.serve_model(machine, main=["MK_IDLE"]) as api,
        tempfile.TemporaryDirectory(dir="/tmp") as directory,
    ):

        def run_tmux(*arguments):
            return machine.run(
                require_program("tmux"), "-S", directory + "/tmux", *arguments, cwd=shop
            ).stdout

        command = ["codex", "--no-daemon", "--model", "mock", "RUN:main"]
        run_tmux("new-session", "-d", "-x", "150", "-y", "50", *command)
        try:
            wait_until(lambda: "MK_IDLE" in run_tmux("capture-pane", "-p"), timeout=25)
            message_id = machine.run_json("send", "shop", "MK_MAIL")["id"]
            wait_until(lambda: "MK_MAIL" in json.dumps(api.requests[-1]), timeout=25)
        except AssertionError as error:
            error.add_note(run_tmux("capture-pane", "-p"))
            raise
        finally:
            run_tmux("kill-server")
    assert machine.run_json("inbox", message_id)[0]["state"] == "received"
