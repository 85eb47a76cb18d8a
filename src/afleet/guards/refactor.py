"""Declare a refactoring to the test-first guard."""

import json
import os

from afleet.pack import files
from afleet.pack.errors import AfleetError, UsageError
from afleet.pack.guards.test_first.state import declare_refactor, is_refactor_declared
from afleet.pack.hook_protocol import HookRequest
from afleet.pack.paths import get_local_paths


def declare_session_refactor(reason: str) -> None:
    """Record that the calling session is about to refactor the project in the working directory."""
    if not reason:
        raise UsageError('REASON is empty. Describe the change: afleet refactor "split the parser"')
    session_id = os.environ.get("CLAUDE_CODE_SESSION_ID")
    if not session_id:
        raise AfleetError(
            "This is not a Claude Code session (CLAUDE_CODE_SESSION_ID is not set). "
            "The test-first guard applies only to sessions, so no declaration is needed."
        )
    config_bytes = files.read_file(get_local_paths().plugin + "/machine.json")
    if config_bytes is None:
        raise AfleetError("Nothing is deployed on this machine, so no guard is active. Run `afleet deploy`.")
    request = HookRequest("", {"session_id": session_id, "tool_name": "Bash"}, json.loads(config_bytes))
    state_directory = request.paths["state"]
    if is_refactor_declared(state_directory, session_id, reason):
        return  # the guard recorded it when it checked this command
    if not request.project:
        raise AfleetError(
            f"{request.cwd} is not in a project. Run this in the project that you want to change."
        )
    declare_refactor(state_directory, session_id, request.project.name, reason, request)
