"""A scratch home whose afleet version can be switched, driven only through commands and hooks."""

import contextlib
import json
import os
import re
import subprocess
from pathlib import Path

from tests.support.hooks import list_hook_commands
from tests.support.machine import BIN, Machine
from tests.support.waiting import wait_until


class VersionedMachine(Machine):
    def __init__(self, name, home, bin_directory):
        super().__init__(name, home)
        self.executable = home / ".local/bin/afleet"
        self.executable.parent.mkdir(parents=True)
        self.env["PATH"] = f"{self.executable.parent}:/usr/bin:/bin"
        self.install(bin_directory)

    def install(self, bin_directory):
        """Replace the afleet command at the same path, as an upgrade does. Deployed hooks stay."""
        self.bin_directory = bin_directory
        self.executable.unlink(missing_ok=True)
        self.executable.symlink_to(bin_directory / "afleet")

    def upgrade(self):
        self.wait_until_idle()
        self.install(BIN)

    def run_afleet(self, *arguments, **options):
        return self.run(self.executable, *arguments, **options)

    def sync(self):
        self.run_afleet("sync", "--files-only")

    def deploy(self, **options):
        return self.run_afleet("deploy", "--files-only", **options)

    def create_repository(self, name):
        directory = self.write(f"code/{name}/README.md", f"# {name}\n").parent
        for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
            self.run_git(*arguments, cwd=directory)
        return directory

    def wait_until_idle(self):
        """Wait for the detached syncs that hooks and commands start."""

        def is_idle():
            for process in Path("/proc").glob("[0-9]*"):
                with contextlib.suppress(OSError):
                    if b"--unattended" in (process / "cmdline").read_bytes():
                        variables = (process / "environ").read_bytes().split(b"\0")
                        if os.fsencode(f"HOME={self.home}") in variables:
                            return False
            return True

        wait_until(is_idle, description=f"background syncs on {self.name}")

    def grant_clearance(self, path):
        """`afleet clear` requires a terminal on stdin."""
        controller, terminal = os.openpty()
        with open(controller), open(terminal):
            command = [self.executable, "clear", path]
            subprocess.run(command, stdin=terminal, cwd=self.home, env=self.env, check=True)

    def get_message(self, message_id):
        [message] = self.run_json("inbox", message_id)
        return message

    def wait_for_agent(self, name, state):
        def has_state():
            return any(
                (agent["name"], agent["state"]) == (name, state) for agent in self.run_json("agent", "list")
            )

        wait_until(has_state, description=f"agent {name} to be {state}")

    def ask_agent(self, name, text):
        """Send `text` to a headless agent, and return the text of its reply."""
        message_id = self.run_json("send", f"agent:{name}", text)["id"]
        thread = wait_until(
            lambda: self.run_json("inbox", message_id, "--thread")[1:], description=f"a reply from {name}"
        )
        return thread[0]["text"]

    @contextlib.contextmanager
    def run_console(self):
        """Yield the URL of a running console."""
        command = [self.executable, "console", "--port", "0", "--no-open"]
        options = {"cwd": self.home, "env": self.env, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **options) as process:
            try:
                address = next(
                    filter(None, (re.search(r"127\.0\.0\.1:\d+", line) for line in process.stdout))
                )
                yield f"http://{address[0]}"
            finally:
                process.terminate()


class Session:
    """Calls the deployed hooks as a Claude Code session in `project` does."""

    def __init__(self, machine, project, session_id, **env):
        self.machine, self.id = machine, f"{session_id}-{machine.name}"
        self.directory = machine.home / "code" / project
        self.env = {"CLAUDE_PID": str(os.getpid()), "CLAUDE_CODE_SESSION_ID": self.id, **env}

    def fire_hooks(self, event, **fields):
        """Return the `hookSpecificOutput` of each hook for `event` that printed one."""
        fields |= {"hook_event_name": event, "cwd": self.directory, "session_id": self.id}
        options = {
            "input": json.dumps(fields, default=str),
            "env": self.env | {"CLAUDE_PROJECT_DIR": str(self.directory)},
        }
        results = [
            self.machine.run("/bin/sh", "-c", hook, **options)
            for hook in list_hook_commands(self.machine, event)
        ]
        return [
            json.loads(result.stdout).get("hookSpecificOutput", {}) for result in results if result.stdout
        ]

    def get_context(self, event, **fields):
        return "\n".join(reply.get("additionalContext", "") for reply in self.fire_hooks(event, **fields))

    def start(self):
        context = self.get_context("SessionStart", source="startup")
        self.machine.wait_until_idle()
        return context

    def submit_prompt(self):
        return self.get_context("UserPromptSubmit", prompt="Continue")

    def add_note(self, text):
        """Run outside the project, so that only the session's record can supply the project."""
        self.machine.run_afleet("note", text, env=self.env)

    def end(self, answer="Finished."):
        self.fire_hooks("Stop", last_assistant_message=answer)
        self.fire_hooks("SessionEnd", reason="other")

    def is_write_allowed(self, path):
        replies = self.fire_hooks(
            "PreToolUse", tool_name="Write", tool_input={"file_path": path, "content": ""}
        )
        return not any(reply.get("permissionDecision") in ("deny", "ask") for reply in replies)
