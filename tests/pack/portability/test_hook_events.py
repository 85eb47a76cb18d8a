"""Each registered hook event has its effect on each supported Python, through the registered command."""

import json
import shlex

from afleet.deploy import probe
from afleet.pack.guards.test_first.state import get_last_test_run
from tests.support.hooks import list_hook_commands, read_registrations


class Session:
    """A Claude Code session whose hooks run on `python` instead of this machine's stock Python."""

    def __init__(self, machine, python, directory, session_id):
        self.machine = machine
        self.directory = directory
        self.id = session_id
        self.python = shlex.quote(str(python))
        self.stock_python = shlex.quote(
            probe.parse_probe_output(machine.run("/bin/sh", probe.PROBE_SCRIPT_PATH).stdout)["PYTHON"]
        )
        self.fired_events = set()

    def fire(self, event, **fields):
        """Return the hooks' output as one string. No hook may fail or warn."""
        self.fired_events.add(event)
        payload = {"hook_event_name": event, "session_id": self.id, "cwd": self.directory, **fields}
        env = {"CLAUDE_PROJECT_DIR": str(self.directory)}
        output = ""
        for command in list_hook_commands(self.machine, event):
            assert self.stock_python in command
            command = command.replace(self.stock_python, self.python)
            # A loaded machine exceeds SessionEnd's 1 s timeout, which is not under test here.
            command = command.replace(" SessionEnd 1 ", " SessionEnd 30 ")
            result = self.machine.run(
                "/bin/sh", "-c", command, input=json.dumps(payload, default=str), env=env
            )
            assert not result.stderr, result.output
            assert "systemMessage" not in result.stdout, result.output
            output += result.stdout
        return output

    def get_handover(self):
        return self.machine.run_json("history", "--id", self.id)[0]

    def get_agent_state(self):
        return self.machine.run_json("agent", "list")[0]["state"]

    def get_test_outcome(self):
        return get_last_test_run(str(self.machine.state), self.id)["outcome"]


def test_every_registered_event_has_its_effect(machine, python):
    shop, blog = (machine.write(f"{name}/README.md", name).parent for name in ("shop", "blog"))
    projects = {"shop": {"path": "~/shop", "test_first": True}, "blog": {"path": "~/blog"}}
    machine.write_repo_file("inventory/projects.yaml", {"projects": projects})
    machine.write_repo_file("layers/project/shop/own.md", "LAYER_TEXT\n")
    machine.run_afleet("deploy", "--files-only")
    # A deploy compiles the pack for the stock Python.
    machine.run(python, "-I", "-S", "-m", "compileall", "-q", machine.plugin / "pack")
    (shop / ".claude/rules/fleet/own.md").unlink()
    session = Session(machine, python, shop, "first")

    context = session.fire("SessionStart", source="startup")
    assert "machine laptop" in context
    assert "LAYER_TEXT" in context
    assert "LAYER_TEXT" in session.fire("SubagentStart")

    machine.run_afleet("send", "project:shop", "MAIL_TEXT")
    assert "MAIL_TEXT" in session.fire("UserPromptSubmit", prompt="Hello")

    def check_write(path):
        return session.fire("PreToolUse", tool_name="Write", tool_input={"file_path": path, "content": ""})

    assert '"deny"' in check_write(blog / "notes.txt")
    assert '"deny"' in check_write(shop / "cart.py")
    test_run = {"tool_name": "Bash", "tool_input": {"command": "pytest"}}
    session.fire("PostToolUseFailure", error="Exit code 1\n1 failed in 0.1s", **test_run)
    assert check_write(shop / "cart.py") == ""
    session.fire("PostToolUse", tool_response={"stdout": "1 passed in 0.1s"}, **test_run)
    assert session.get_test_outcome() == "passed"

    machine.write(machine.state / "context/first.md", "CONTEXT_TEXT\n")
    session.fire("PreCompact")
    assert "CONTEXT_TEXT" in session.get_handover()["text"]
    session.fire("PostCompact", compact_summary="SUMMARY_TEXT")
    assert session.get_handover()["summary"] == "SUMMARY_TEXT"
    session.fire("Stop", last_assistant_message="ANSWER_TEXT")
    assert session.get_handover()["answer"] == "ANSWER_TEXT"

    machine.run_afleet("agent", "take", "ada", cwd=shop, env={"CLAUDE_CODE_SESSION_ID": session.id})
    session.fire("PermissionRequest", tool_name="Bash")
    assert session.get_agent_state() == "blocked"

    session.fire("SessionEnd", reason="other")
    assert session.get_handover()["state"] == "ended"
    assert session.fired_events == set(read_registrations(machine))
