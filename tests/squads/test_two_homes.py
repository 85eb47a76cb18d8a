"""A squad of real Claude Code agents, in two homes that share only a bare git remote."""

import json

import pytest

from afleet.pack.ledger.store import Ledger
from afleet.pack.status import agents
from tests.support import claude
from tests.support.agents import kill_agent_processes
from tests.support.mock_api import MockAPI, find_script_position, make_tool_call
from tests.support.waiting import wait_until

BLUEPRINT = """\
project: shop
roles:
  writer: {charter: Write the plan., machine: laptop}
  checker: {charter: Check the plan., machine: server}
handoffs:
  - {from: writer, to: checker, approve: true}
  - {from: checker, to: operator}
"""
# The text of each hand-off selects the mock script of the agent that receives it.
SCRIPTS = {
    name: [make_tool_call("Bash", command=f"afleet squad handoff '{text}'"), "Handed on."]
    for name, text in {"write": "first draft", "redo": "second draft RUN:check", "check": "it holds"}.items()
}


@pytest.fixture
def homes(machine, new_machine, tmp_path):
    claude.get_client_command()
    remote = tmp_path / "remote.git"
    server = new_machine("server")
    machine.run_git("init", "-q", "--bare", remote)
    machine.run_afleet("init", machine.repo, "--remote", remote)
    machine.add_project("shop")
    server.write("code/shop/README.md", "# shop\n")
    machine.write_repo_file("inventory/squads/duo.yaml", BLUEPRINT)
    machine.commit()
    machine.run_git("push", remote, "main")
    server.run_afleet("join", remote, server.repo, "--machine", "server")
    machine.run_afleet("machine", "approve", "server", "--yes")
    with MockAPI(SCRIPTS) as api:
        for home in (machine, server):
            # A supervisor that a remote request starts has none of a shell's ANTHROPIC_ variables.
            home.write(".claude/settings.json", {"env": claude.get_client_environment(api, tmp_path)})
            home.env["PATH"] = f"{claude.CLAUDE.parent}:{home.env['PATH']}"
            home.run_afleet("sync")
        try:
            yield machine, server, api
        finally:
            kill_agent_processes(machine)
            kill_agent_processes(server)


@pytest.mark.slow
def test_accepted_handoff_reaches_an_agent_on_another_machine(homes):
    laptop, server, api = homes

    def exchange_events():
        for home in (laptop, server, laptop):
            home.run_afleet("ledger", "sync")

    def get_requests(script):
        return [json.dumps(request) for request in api.requests if find_script_position(request)[0] == script]

    laptop.run_afleet("squad", "up", "duo", "--task", "RUN:write")
    assert laptop.run_afleet("squad", "up", "duo").stdout.count("unchanged") == 2
    [first] = wait_until(lambda: laptop.run_json("squad", "pending"))
    assert (first["from"], first["to"], first["text"]) == ("duo-writer-1", "checker", "first draft")
    assert "You are a writer in squad duo" in get_requests("write")[0]
    laptop.run_afleet(
        "squad", "accept", first["id"], env={"AFLEET_AGENT": first["agent"]}, expected_exit_code=1
    )

    laptop.run_afleet("squad", "retry", first["id"], "RUN:redo")
    [second] = wait_until(lambda: laptop.run_json("squad", "pending"))
    exchange_events()
    assert server.run_json("squad", "pending") == [second]
    assert not get_requests("check")

    laptop.run_afleet("squad", "accept", second["id"])
    laptop.run_afleet("squad", "retry", second["id"], "too late", expected_exit_code=1)
    [result] = wait_until(
        lambda: (
            exchange_events()
            or [message for message in laptop.run_json("inbox") if "it holds" in message["text"]]
        )
    )
    assert (result["from"], result["from_machine"]) == ("duo-checker-1", "server")
    assert "You are a checker in squad duo" in get_requests("check")[0]
    assert "second draft" in get_requests("check")[0]

    laptop.run_afleet("squad", "scale", "duo", "writer", "2")
    assert [len(role["members"]) for role in laptop.run_json("squad", "status", "duo")["roles"]] == [2, 1]
    laptop.run_afleet("squad", "down", "duo")
    assert "already down" in laptop.run_afleet("squad", "down", "duo").stdout
    wait_until(
        lambda: exchange_events() or {agent["state"] for agent in list_all_agents(server)} == {"retired"}
    )


def list_all_agents(home):
    return agents.list_agents(Ledger(str(home.state), home.name), include_retired=True)
