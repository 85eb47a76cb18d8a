"""Read one hook event from stdin, run its handlers, and print one reply."""

from __future__ import annotations

import json
import os
import sys

from .. import homes
from ..hook_protocol import FAILURE_MARKER_DIRECTORY, PROBE_KEY, HookRequest, HookResponse
from . import HANDLERS, REQUIRED_INPUT_TEXT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..hook_config import HookConfig

CLAUDE_SESSION_VARIABLES = (
    "CLAUDE_PROJECT_DIR",
    "CLAUDE_PID",
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_MESSAGING_TOKEN",
)


def main(plugin: str, event: str, handler: str = "", *arguments: str) -> None:
    """Run the handlers of `event`, or only the comma-separated ones in `handler`, for a separate hook."""
    app, _, event = event.rpartition(":")
    if app:
        # A Claude Code session may have started this app, which must not be mistaken for that session.
        for name in CLAUDE_SESSION_VARIABLES:
            os.environ.pop(name, None)
    # Read this before stdin: if it fails, safe-run.sh reads the session id from stdin for its report.
    with open(plugin + "/machine.json", "rb", buffering=0) as file:
        config: HookConfig = json.loads(file.read())
    state_directory = config["places"]["state"]
    _check_plugin_owner(plugin, config)
    os.environ["AFLEET_PROFILE"] = config.get("environment", {}).get("AFLEET_PROFILE", "default")
    handlers = tuple(handler.split(",")) if handler else HANDLERS[event]
    response = HookResponse()
    # The hooks for one event run in parallel, so only the main one reports the others' failures.
    response.has_failing_hook = not handler and _has_failing_hook(state_directory)
    session_id = ""
    try:
        payload = json.loads(sys.stdin.buffer.read().decode(errors="surrogateescape"))
        request = HookRequest(event, payload, config, app)
    except Exception as error:
        response.failures.append(("reading the input", error))
    else:
        if PROBE_KEY in request.payload:
            from .probe import answer_probe

            _print_and_exit(answer_probe(request, handlers))
        if request.payload.get("source") != "compact":  # compaction drops earlier notices from the context
            session_id = request.session_id
        _run_handlers(handlers, request, response, arguments)
    if response.failures or response.has_failing_hook:
        _report_failures(state_directory, event, session_id, response)
    output = response.build_output(event)
    if response.notices:
        output["systemMessage"] = "\n".join(response.notices)
    _print_and_exit(output)


def _run_handlers(
    handlers: tuple[str, ...], request: HookRequest, response: HookResponse, arguments: tuple[str, ...]
) -> None:
    for name in handlers:
        if name in REQUIRED_INPUT_TEXT and REQUIRED_INPUT_TEXT[name] not in _get_command_line(request):
            continue
        try:
            # `__import__` avoids the cost of importing importlib.
            module = __import__("handlers." + name, globals(), fromlist=["handle_event"], level=1)
            module.handle_event(request, response, *arguments)
        except Exception as error:
            response.failures.append((name, error))


def _get_command_line(request: HookRequest) -> str:
    arguments = request.payload.get("tool_input")
    return str(arguments.get("command")) if isinstance(arguments, dict) else ""


def _check_plugin_owner(plugin: str, config: HookConfig) -> None:
    """Raise if `plugin` was deployed elsewhere, and then copied here by a dotfiles repo or a file sync."""
    machine = config["machine"]
    if homes.is_same_directory(plugin, config["places"]["plugin"]):
        _, recorded_machine = homes.read_identity(config["places"]["state"])
        if recorded_machine in ("", machine):
            return
    raise RuntimeError(f"{plugin} was deployed for another machine or home ({machine})")


def _has_failing_hook(state_directory: str) -> bool:
    try:
        return bool(os.listdir(state_directory + FAILURE_MARKER_DIRECTORY))
    except OSError:
        return False


def _report_failures(state_directory: str, event: str, session_id: str, response: HookResponse) -> None:
    try:
        from .failure_notices import add_failure_notices

        add_failure_notices(state_directory, event, session_id, response)
    except Exception as error:  # a full disk or a damaged module must not discard a guard's verdict
        response.notices.append(f"afleet: a hook failed ({type(error).__name__}). Run `afleet doctor`.")


def _print_and_exit(output: dict[str, object]) -> None:
    if output:
        print(json.dumps(output), flush=True)
    os._exit(0)  # a normal interpreter shutdown takes longer than the guards do
