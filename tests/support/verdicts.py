"""The deployed guards' answer to one tool call."""

import json
import os
import pty
import subprocess

from tests.support.hooks import run_hook
from tests.support.machine import BIN


def check_tool_call(machine, project_directory, tool, **arguments):
    """Return (verdict, reason). The verdict is "pass" if the hook printed nothing."""
    [result] = run_hook(
        machine, "PreToolUse", project_directory, tool_name=tool, tool_input=arguments, session_id="s1"
    )
    if not result.output:
        return "pass", ""
    reply = json.loads(result.stdout)
    assert "systemMessage" not in reply, reply
    specific = reply["hookSpecificOutput"]
    return specific.get("permissionDecision", "pass"), specific.get("permissionDecisionReason", "")


def check_write(machine, project_directory, path):
    return check_tool_call(machine, project_directory, "Write", file_path=path, content="")


def check_command(machine, project_directory, command):
    return check_tool_call(machine, project_directory, "Bash", command=command)


def run_in_terminal(machine, *arguments, typed="", **env):
    """Run afleet as the operator does, with a terminal for its input."""
    controller_fd, terminal_fd = pty.openpty()
    os.write(controller_fd, typed.encode())
    try:
        command = [BIN / "afleet", *arguments]
        env = {**machine.env, **env}
        return subprocess.run(
            command, stdin=terminal_fd, cwd=machine.home, env=env, capture_output=True, text=True
        )
    finally:
        os.close(controller_fd)
        os.close(terminal_fd)
