"""Runs the real Codex in a scratch home, against a scripted stand-in for the Responses API on loopback.

A user message that contains `RUN:<name>` selects `scripts[name]`, and the number of the model's items since
that message selects the step. A step is text, or the result of one of the `make_*_call` functions.
"""

import contextlib
import json
import os
import re
import uuid

import tomlkit

from tests.support import mock_api
from tests.support.machine import CHECKOUT, require_program, skip_unless_ci

CODEX = CHECKOUT / ".tools/bin/codex"  # only the pinned client, as with Claude Code
MODEL = "gpt-5.5"  # Codex offers apply_patch only to a model that it knows
CALLS = ("function_call", "custom_tool_call")


def make_function_call(name, /, **arguments):
    return {"type": "function_call", "name": name, "arguments": json.dumps(arguments, default=str)}


def make_shell_call(command, **options):
    # A login shell would replace the PATH that holds afleet.
    return make_function_call("exec_command", cmd=command, login=False, **options)


def make_patch_call(*lines):
    text = "\n".join(["*** Begin Patch", *lines, "*** End Patch"])
    return {"type": "custom_tool_call", "name": "apply_patch", "input": text}


def find_script_position(request):
    """Return the name of the script that `request` is in, and how many of its steps have run."""
    step_index = 0
    for item in reversed(request["input"]):
        if item.get("role") == "assistant" or item.get("type") in CALLS:
            step_index += 1
        elif item.get("role") == "user" and (names := re.findall(r"RUN:(\w+)", json.dumps(item))):
            return names[-1], step_index
    return None, 0


def format_stream(step):
    response_id = uuid.uuid4().hex
    if isinstance(step, str):
        content = [{"type": "output_text", "text": step}]
        item = {"type": "message", "role": "assistant", "id": "msg_" + response_id, "content": content}
    else:
        item = {**step, "call_id": "call_" + response_id}
    events = {
        "response.created": {"response": {"id": response_id}},
        "response.output_item.done": {"item": item},
        "response.completed": {"response": {"id": response_id}},
    }
    return mock_api.format_server_sent_events(events)


class Handler(mock_api.Handler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path != "/v1/responses":
            self.send_error(404)
            return
        request = json.loads(body)
        self.server.requests.append(request)
        name, step_index = find_script_position(request)
        steps = self.server.scripts.get(name, [])
        with contextlib.suppress(ConnectionError):  # the client may have been stopped
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.wfile.write(format_stream(steps[step_index] if step_index < len(steps) else "done").encode())


class MockResponses(mock_api.MockAPI):
    def __init__(self, scripts):
        super().__init__(scripts)
        self.RequestHandlerClass = Handler


class Session:
    def __init__(self, requests, output):
        self.requests = requests
        self.events = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
        self.id = self.events[0]["thread_id"]

    @property
    def sent(self):
        """The text of the first request."""
        return json.dumps(self.requests[0], ensure_ascii=False)

    @property
    def results(self):
        """The tool results that the model was shown."""
        items = self.requests[-1]["input"]
        return [str(item["output"]) for item in items if item.get("type", "").endswith("_call_output")]


OFFLINE_CONFIG = """\
model = "{model}"
model_provider = "mock"
check_for_update_on_startup = false

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
wire_api = "responses"

[analytics]
enabled = false

[features]
plugins = false
"""


def install_codex(machine):
    """Put `codex` on the machine's PATH."""
    if not CODEX.exists():
        skip_unless_ci("Codex is not in .tools/bin; ./check.sh installs it")
    directory = machine.home.parent / "codex-bin"
    if not directory.exists():
        directory.mkdir()
        (directory / "codex").symlink_to(CODEX)
        (directory / "node").symlink_to(require_program("node"))
    if str(directory) not in machine.env["PATH"].split(os.pathsep):
        machine.env["PATH"] += f"{os.pathsep}{directory}"


@contextlib.contextmanager
def serve_model(machine, **scripts):
    """Serve `scripts`, and point the machine's config.toml at them, for `exec` or `app-server`."""
    install_codex(machine)
    path = machine.home / machine.env.get("CODEX_HOME", ".codex") / "config.toml"
    with MockResponses(scripts) as api:
        config = tomlkit.parse(path.read_text() if path.exists() else "")
        config.update(tomlkit.parse(OFFLINE_CONFIG.format(model=MODEL, url=api.url)))
        machine.write(path, tomlkit.dumps(config))
        yield api


def run_session(machine, cwd, *steps, sandbox="danger-full-access", flags=(), prompt="RUN:main"):
    """Run one headless session in which the model takes `steps`."""
    with serve_model(machine, main=steps) as api:
        options = ["--json", "--skip-git-repo-check", "--sandbox", sandbox, *flags]
        result = machine.run("codex", "exec", *options, prompt, cwd=cwd)
    return Session(api.requests, result.stdout)
