"""`afleet allow`: only an approved prompt, or the operator's terminal, lets a session write elsewhere."""

import json
import os

import pytest

from afleet.pack.guards import grants
from tests.support.hooks import get_denial_reason, run_hook
from tests.support.verdicts import check_command, run_in_terminal


@pytest.fixture
def blog(machine):
    machine.write_repo_file(
        "inventory/projects.yaml", "projects: {mono: {path: ~/mono}, blog: {path: ~/mono/blog}}"
    )
    directory = machine.write("mono/blog/a", "").parent
    machine.run_afleet("deploy", "--files-only")
    return directory


def fire_hook(machine, event, tool_use_id, command="afleet allow blog", **fields):
    """Fire `event` for a Bash call of session s1, which started outside all projects. Return the reply."""
    call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": tool_use_id}
    [result] = run_hook(machine, event, machine.home, session_id="s1", **call, **fields)
    reply = json.loads(result.stdout or "{}")
    assert "systemMessage" not in reply
    return reply.get("hookSpecificOutput", {})


@pytest.mark.slow
def test_allowance_needs_the_ask_the_prompt_and_the_same_tool_call(machine, blog):
    def is_allowed(session_id="s1"):
        return not get_denial_reason(machine, machine.home, blog / "a", session_id=session_id)

    reason = get_denial_reason(machine, machine.home, blog / "a", session_id="s1")
    assert "`afleet allow blog`" in reason
    assert "`may_write`" in reason
    for command in (
        "afleet allow blog; touch .bashrc",
        "afleet allow blog --session s2",
        "afleet allow blgo",
    ):
        assert check_command(machine, machine.home, command)[0] == "deny", command
    assert check_command(machine, blog, "afleet allow blog") == ("pass", "")

    # The client lost the guard's reply, and ran the call without a prompt.
    assert fire_hook(machine, "PreToolUse", "unprompted")["permissionDecision"] == "ask"
    assert "nothing was granted" in fire_hook(machine, "PostToolUse", "unprompted")["additionalContext"]
    # The prompt is refused. A script then runs the command, and so does a call that no guard checked.
    fire_hook(machine, "PreToolUse", "refused")
    fire_hook(machine, "PermissionRequest", None)
    fire_hook(machine, "PostToolUseFailure", "refused", error="Interrupted", is_interrupt=True)
    machine.run_afleet("allow", "blog", env={"CLAUDE_CODE_SESSION_ID": "s1"})
    fire_hook(machine, "PostToolUse", "script", "python3 run_afleet.py")
    fire_hook(machine, "PostToolUse", "unchecked")
    assert not is_allowed()

    # The machine has no afleet command, so the approved call fails.
    fire_hook(machine, "PreToolUse", "approved")
    fire_hook(machine, "PermissionRequest", None)
    fire_hook(machine, "PostToolUseFailure", "approved", error="Exit code 127\nafleet: command not found")
    assert is_allowed()
    assert not is_allowed("s2")
    assert 'project "mono"' in get_denial_reason(machine, machine.home, blog.parent / "a", session_id="s1")

    record_path = machine.state / "allowances/s1.json"
    os.utime(record_path, (0, 0))
    assert not is_allowed()
    record_path.write_text("[")
    assert not is_allowed()


@pytest.mark.slow
def test_operator_grants_lists_and_revokes_in_a_terminal(machine, blog, start):
    def is_allowed(session_id):
        return not get_denial_reason(machine, blog.parent, blog / "a", session_id=session_id)

    for session_id in ("ab1", "ab2"):
        start(machine, blog.parent, session_id)
    arguments = ("allow", "blog", "--session", "ab1")
    assert "terminal" in machine.run_afleet(*arguments, input="y\n", expected_exit_code=1).stderr
    assert "terminal" in run_in_terminal(machine, *arguments, typed="y\n", CLAUDECODE="1").stderr
    assert "Nothing was granted" in run_in_terminal(machine, *arguments, typed="\n").stderr
    assert "--session ab2" in run_in_terminal(machine, "allow", "blog", typed="y\n").stderr
    assert not is_allowed("ab1")

    assert run_in_terminal(machine, *arguments, typed="y\n").returncode == 0
    assert (is_allowed("ab1"), is_allowed("ab2")) == (True, False)
    rows = machine.run_json("allow", "--list")
    assert {row["session"]: row["allowed"] for row in rows} == {"ab1": ["blog"], "ab2": []}
    machine.run_afleet("allow", "--revoke", "blog")
    assert not is_allowed("ab1")
    entries = [entry for entry in machine.run_json("guard", "log") if entry["verdict"] != "deny"]
    assert [(entry["verdict"], entry["subject"], entry["session"]) for entry in entries] == [
        ("allowed", "blog", "ab1"),
        ("revoked", "blog", "ab1"),
    ]


def test_clearance_does_not_cover_the_allowance_files():
    assert grants.is_granted({"/state": 0}, "/state/afleet/logs/sync.log")
    assert not grants.is_granted({"/state": 0}, "/state/afleet/allowances/s1.json")
