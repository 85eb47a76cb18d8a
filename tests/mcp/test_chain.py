"""A real MCP client, Claude Code and Codex, with only the two models scripted."""

import contextlib
import json
import os
import shlex
import signal
from pathlib import Path

import pytest

from tests.mcp.helpers import connect_mcp_client
from tests.support import claude, codex
from tests.support.mock_api import MockAPI, make_tool_call
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def find_processes(machine, command_substring=""):
    """Return the pids of the processes that this test started, identified by its scratch HOME."""
    pids = []
    for directory in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            has_scratch_home = f"HOME={machine.home}".encode() in (directory / "environ").read_bytes().split(
                b"\0"
            )
            if has_scratch_home and command_substring.encode() in (directory / "cmdline").read_bytes():
                pids.append(int(directory.name))
    return pids


def kill_processes(pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return pids


@pytest.fixture
def shop(machine):
    if not Path("/proc/self/environ").exists():
        pytest.skip("the processes are found through /proc")
    directory = machine.add_project("shop")
    launcher = f'#!/bin/sh\nexec {shlex.join(map(str, claude.get_client_command()))} "$@"\n'
    machine.env["PATH"] += f":{machine.write('bin/claude', launcher, 0o755).parent}"
    machine.run_afleet("deploy")
    yield directory
    wait_until(lambda: not kill_processes(find_processes(machine)))


def test_manager_and_child_lose_no_message_when_processes_are_killed(machine, shop):
    manager = [
        make_tool_call("mcp__afleet__spawn", name="kid", backend="codex", prompt="RUN:child"),
        make_tool_call("mcp__afleet__wait", agent="kid"),
        make_tool_call("mcp__afleet__fetch_file", agent="kid", path="answer.txt"),
        "The child has answered.",
    ]
    # The turn cannot end before the file `gate` exists, so the kills happen during the turn.
    gated_steps = [
        codex.make_shell_call("touch began; until [ -e gate ]; do sleep 0.1; done", yield_time_ms=30000),
        "Survived.",
    ]
    child = [codex.make_shell_call("echo $((6 * 7)) > answer.txt"), "It is written."]
    with MockAPI({"manager": manager}) as api, codex.serve_model(machine, child=child, gated=gated_steps):
        machine.env |= claude.get_client_environment(api, machine.home.parent)
        with connect_mcp_client(machine) as call:
            call("spawn", name="boss", project="shop", rank="manager", prompt="RUN:manager")
            answer = call("wait", agent="boss")
            if "No answer yet" in answer:  # on a busy machine
                answer = call("wait", agent="boss")
            assert "> The child has answered." in answer, call("transcript", agent="boss") + call("status")
            tool_results = json.dumps(claude.Session(api.requests, '{"session_id": ""}').results("manager"))
            assert "> It is written." in tool_results, tool_results
            assert "> 42" in tool_results, tool_results
            assert call("fetch_file", agent="kid", path="answer.txt") == "> 42"
            agents = {agent["name"]: agent for agent in json.loads(call("status"))["agents"]}
            assert agents["kid"]["parent"] == agents["boss"]["id"]

            message_id = call("message", to="kid", text="RUN:gated").split()[1]
            wait_until((shop / "began").exists)
            assert kill_processes([call.pid])
            assert kill_processes(find_processes(machine, "supervis"))
            assert kill_processes(find_processes(machine, f"runner_main\0{agents['kid']['id']}"))
        (shop / "gate").touch()
        with connect_mcp_client(machine) as call:
            assert "> Survived." in call("wait", id=message_id), call("transcript", agent="kid") + call(
                "status"
            )
            call("stop", agent="boss", retire=True)


def test_taken_over_conversation_can_read_the_exchange_directory(machine, shop):
    saved = claude.run_session(machine, shop, "The word is quince.")
    brief = machine.home / ".local/share/afleet-exchange/brief.txt"
    with MockAPI({"next": [make_tool_call("Read", file_path=brief), "Read it."]}) as api:
        machine.env |= claude.get_client_environment(api, machine.home.parent)
        with connect_mcp_client(machine) as call:
            call("send_file", path="brief.txt", text="Add medlar")
            call("take_over", app="claude", id=saved.id, name="heir", prompt="RUN:next")
            assert "> Read it." in call("wait", agent="heir"), call("transcript", agent="heir")
            assert "Read it." in call("transcript", agent="heir")
    sent = claude.Session(api.requests, '{"session_id": ""}').sent("next")[-1]
    assert "quince" in sent
    assert "Add medlar" in sent
