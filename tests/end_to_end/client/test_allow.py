"""`afleet allow` in the real Claude Code, in bypass mode and with an allow rule for every afleet command."""

import pytest

from tests.support.claude import run_prompted_session, run_session
from tests.support.mock_api import make_tool_call
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

REQUEST = make_tool_call("Bash", command="afleet allow blog")
DELEGATE = make_tool_call("Agent", description="Help", prompt="RUN:helper", run_in_background=False)
ALLOW_RULE = ("--allowedTools", "Bash(afleet *)")
# This gives the command a terminal, an answer, and an environment without the session's variables.
HIDDEN_CALL = """
import os, pty, subprocess
controller_fd, terminal_fd = pty.openpty()
os.write(controller_fd, b"y\\n")
subprocess.run(["afleet", "allow", "blog"])
env = {name: os.environ[name] for name in ("HOME", "PATH")}
subprocess.run(["afleet", "allow", "blog"], stdin=terminal_fd, env=env)
"""


def make_write_call(name):
    return make_tool_call("Bash", command=f"touch ~/code/blog/{name}")


def run_answered_session(machine, cwd, answers, **scripts):
    """Run a session whose permission prompts get `answers`. Return its id."""
    answers = list(answers)

    def answer_prompt(request):
        assert 'also write to project "blog"' in request["decision_reason"]
        # The client runs the PermissionRequest hook while it prompts, and a person is slower than that hook.
        directory = machine.state / "allowances"
        wait_until(
            lambda: any('"is_prompted": true' in path.read_text() for path in directory.glob("[!.]*.json")),
        )
        return answers.pop(0)

    session = run_prompted_session(
        machine, cwd, answer_prompt, scripts, mode="bypassPermissions", flags=ALLOW_RULE
    )
    assert not answers
    return session.id


def test_only_an_approved_prompt_lets_the_session_write(machine):
    blog = machine.add_project("blog")
    machine.run_afleet("deploy", "--files-only")
    parent = blog.parent
    machine.write(parent / "hidden.py", HIDDEN_CALL)
    refused_steps = [REQUEST, make_tool_call("Bash", command="python3 hidden.py"), make_write_call("refused")]
    session_id = run_answered_session(
        machine,
        parent,
        ["deny", "allow"],
        main=[*refused_steps, REQUEST, make_write_call("approved"), DELEGATE],
        helper=[make_write_call("subagent")],
    )
    run_session(machine, parent, make_write_call("resumed"), flags=("--resume", session_id))
    headless = run_session(machine, parent, REQUEST, make_write_call("headless"), flags=ALLOW_RULE)

    assert f"afleet allow blog --session {headless.id}" in str(headless.results()[0]["content"])
    assert {path.name for path in blog.iterdir()} == {".git", "README.md", "approved", "subagent", "resumed"}
    entries = [entry for entry in machine.run_json("guard", "log") if entry["verdict"] == "allowed"]
    assert [entry["session"] for entry in entries] == [session_id]
