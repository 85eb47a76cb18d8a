"""A stand-in for a Claude Code session that runs the deployed hooks and records wakeups."""

import contextlib
import json
import socket
import subprocess
import tempfile

from tests.support.hooks import list_hook_commands


class FakeClient:
    """Has a process and a messaging socket of its own, which `stack` closes."""

    def __init__(self, machine, directory, session_id, stack):
        self.machine = machine
        self.directory = directory
        self.session_id = session_id
        self.process = stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE))
        socket_path = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")) + "/socket"
        self.socket = stack.enter_context(socket.create_server(socket_path, family=socket.AF_UNIX))
        self.socket.setblocking(False)
        self.env = {
            "CLAUDE_PROJECT_DIR": str(directory),
            "CLAUDE_PID": str(self.process.pid),
            "CLAUDE_CODE_MESSAGING_SOCKET": socket_path,
            "CLAUDE_CODE_MESSAGING_TOKEN": f"wakeup-token-of-{session_id}",
        }
        self.start_context = self.run_hook("SessionStart", source="startup")

    def run_hook(self, event="UserPromptSubmit", **fields):
        """Run the hook for `event`, and return the context that it adds."""
        payload = json.dumps({"session_id": self.session_id, "cwd": str(self.directory), **fields})
        command = list_hook_commands(self.machine, event)[0]
        result = self.machine.run("/bin/sh", "-c", command, input=payload, env=self.env)
        reply = json.loads(result.stdout or "{}")
        system_message = reply.get("systemMessage", "")
        assert "doctor" not in system_message, system_message
        return reply.get("hookSpecificOutput", {}).get("additionalContext", "")

    def read_wakeups(self):
        """Return the wakeups that arrived since the last call."""
        wakeups = []
        with contextlib.suppress(BlockingIOError):
            while True:
                with self.socket.accept()[0] as connection:
                    wakeups.append(connection.recv(9999).decode())
        return wakeups

    def kill(self):
        self.process.kill()
        self.process.wait()
