"""Runs the real Claude Code in a scratch home, against a scripted model."""

import contextlib
import json
import os
import subprocess
import tempfile
import threading
from pathlib import Path

from tests.support.machine import CHECKOUT, require_program, skip_unless_ci
from tests.support.mock_api import MockAPI, find_script_position, get_content_blocks

# Only the pinned client: another one on the PATH may be a wrapper around someone's real setup.
CLAUDE = CHECKOUT / ".tools/bin/claude"


class Session:
    def __init__(self, requests, output):
        self.requests = requests
        self.events = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
        self.id = self.events[-1]["session_id"]

    def sent(self, script="main"):
        """Return the text of each request that the agent running `script` made."""
        return [
            json.dumps(request, ensure_ascii=False)
            for request in self.requests
            if find_script_position(request)[0] == script
        ]

    def results(self, script="main"):
        """Return the tool results that the agent running `script` received."""
        last_request = [request for request in self.requests if find_script_position(request)[0] == script][
            -1
        ]
        return [
            block
            for message in last_request["messages"]
            for block in get_content_blocks(message)
            if block["type"] == "tool_result"
        ]

    @property
    def hooks(self):
        return [event for event in self.events if event.get("subtype") == "hook_response"]


def get_client_command():
    if not CLAUDE.exists():
        skip_unless_ci("Claude Code is not in .tools/bin; ./check.sh installs it")
    if os.geteuid() != 0:
        return [CLAUDE]
    # Root is refused bypass mode. In a user namespace, root's files belong to the mapped user.
    return [require_program("unshare"), "-U", "--map-user=1000", "--map-group=1000", CLAUDE]


def get_client_environment(api, temporary_directory):
    return {
        "TMPDIR": str(temporary_directory),
        "ANTHROPIC_API_KEY": "dummy",
        "ANTHROPIC_BASE_URL": api.url,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }


def run_session(machine, cwd, *steps, mode="bypassPermissions", flags=(), prompt="RUN:main", **scripts):
    """Run one headless session in which the model takes `steps`. Further `scripts` are for subagents."""
    temporary_directory = machine.home.parent / "client-tmp"
    temporary_directory.mkdir(exist_ok=True)
    with MockAPI({"main": steps, **scripts}) as api:
        env = get_client_environment(api, temporary_directory)
        output = ["--output-format", "stream-json", "--verbose", "--include-hook-events"]
        result = machine.run(
            *get_client_command(), "-p", prompt, *output, "--permission-mode", mode, *flags, cwd=cwd, env=env
        )
    return Session(api.requests, result.stdout)


def run_prompted_session(machine, cwd, answer_prompt, scripts, *, mode, flags=(), prompt="RUN:main"):
    """Run a session as an SDK host does. `answer_prompt(request)` returns "allow" or "deny"."""
    with MockAPI(scripts) as api, tempfile.TemporaryDirectory(dir="/tmp") as temporary_directory:
        env = {**machine.env, **get_client_environment(api, temporary_directory)}
        streams = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        permissions = ["--permission-mode", mode, "--permission-prompt-tool", "stdio"]
        command = [*get_client_command(), "-p", *streams, *permissions, *flags]
        with subprocess.Popen(
            command, cwd=cwd, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process:
            deadline = threading.Timer(180, process.kill)
            deadline.start()
            try:
                send_message(process, type="user", message={"role": "user", "content": prompt})
                for line in process.stdout:
                    event = json.loads(line)
                    if event["type"] == "control_request":
                        send_answer(process, event, answer_prompt(event["request"]))
                    elif event["type"] == "result":
                        return Session(api.requests, line)
            finally:
                deadline.cancel()
                process.terminate()
    raise AssertionError("the session gave no result")


def send_answer(process, event, behavior):
    answer = {"behavior": behavior, "updatedInput": event["request"]["input"], "message": "Refused."}
    response = {"subtype": "success", "request_id": event["request_id"], "response": answer}
    send_message(process, type="control_response", response=response)


def send_message(process, **message):
    print(json.dumps(message), file=process.stdin, flush=True)


def run_doctor(machine):
    """Return the output of `claude doctor`."""
    with MockAPI({}) as api, tempfile.TemporaryDirectory() as temporary_directory:
        # The client exits without flushing a pipe, so long output must go to a file.
        script = 'exec "$@" >"$TMPDIR/doctor.txt"'
        machine.run(
            "sh",
            "-c",
            script,
            "sh",
            *get_client_command(),
            "doctor",
            env=get_client_environment(api, temporary_directory),
        )
        return Path(temporary_directory, "doctor.txt").read_text()


@contextlib.contextmanager
def open_idle_session(machine, cwd, *steps):
    """Start a session that stays open after one prompt. Yield the API, and a function that awaits a turn."""
    # Unix socket paths are short, and the client puts its socket in the temporary directory.
    with (
        MockAPI({"main": ["Ready.", *steps]}) as api,
        tempfile.TemporaryDirectory(dir="/tmp") as temporary_directory,
    ):
        env = {**machine.env, **get_client_environment(api, temporary_directory)}
        streams = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        command = [*get_client_command(), "-p", *streams, "--permission-mode", "default"]
        with subprocess.Popen(
            command, cwd=cwd, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process:
            deadline = threading.Timer(90, process.kill)
            deadline.start()

            def finish_turn():
                assert any(json.loads(line)["type"] == "result" for line in process.stdout), "no turn ended"

            try:
                prompt = {"type": "user", "message": {"role": "user", "content": "RUN:main"}}
                print(json.dumps(prompt), file=process.stdin, flush=True)
                finish_turn()
                yield api, finish_turn
            finally:
                deadline.cancel()
                process.kill()
