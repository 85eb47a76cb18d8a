"""Mail between sessions of the real Claude Code."""

import json

import pytest

from tests.support.claude import open_idle_session, run_session
from tests.support.mock_api import make_tool_call

pytestmark = pytest.mark.slow


def test_send_command_from_a_denial_wakes_the_other_projects_session(machine_with_projects):
    machine_with_projects.run_afleet("deploy", "--files-only")
    target = machine_with_projects.blog / "it's new.md"
    first = run_session(
        machine_with_projects,
        machine_with_projects.shop,
        make_tool_call("Write", file_path=target, content="x"),
    )
    [refusal] = first.results()
    [line] = [line for line in refusal["content"].splitlines() if line.startswith("afleet send ")]

    with open_idle_session(machine_with_projects, machine_with_projects.blog) as (api, finish_turn):
        request_count = len(api.requests)
        # In the default mode, only the deployed rule lets the command run.
        sender = run_session(
            machine_with_projects,
            machine_with_projects.shop,
            make_tool_call("Bash", command=line),
            mode="default",
            flags=("-r", first.id),
        )
        assert "OK: message" in str(sender.results()[-1])
        assert "Please change" not in json.dumps(api.requests[:request_count])
        finish_turn()
        wakeup_request = json.dumps(api.requests[request_count]["messages"])
        [message] = machine_with_projects.run_json("inbox")

    assert f"Message {message['id']} from project shop on laptop" in wakeup_request
    assert "> Please change it's new.md" in wakeup_request
    assert (message["to"], message["state"], len(message["marks"])) == ("blog", "received", 1)
    assert not target.exists()


def test_idle_session_wakes_for_mail_from_another_machine(machine_with_projects, second_machine):
    machine_with_projects.commit()
    machine_with_projects.run_afleet("sync")
    second_machine.run_afleet("sync")
    with open_idle_session(machine_with_projects, machine_with_projects.blog) as (api, finish_turn):
        request_count = len(api.requests)
        second_machine.run_afleet("send", "blog", "Link to the new prices")
        second_machine.run_afleet("sync")
        machine_with_projects.run_afleet("sync")
        finish_turn()
        wakeup_request = json.dumps(api.requests[request_count]["messages"])
    assert "on desk" in wakeup_request
    assert "> Link to the new prices" in wakeup_request
    machine_with_projects.run_afleet("sync")
    second_machine.run_afleet("sync")
    assert [message["state"] for message in second_machine.run_json("inbox")] == ["received"]
