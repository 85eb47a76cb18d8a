"""Capture changes to Claude Code's auto-memory, and at session start also write the received ones.

The client reads MEMORY.md after the SessionStart hook has finished.
"""

from __future__ import annotations

import os

from ...auto_memory import location
from ...auto_memory.state import load_state, scan_directory
from ...hook_protocol import HookRequest, HookResponse


def handle_event(request: HookRequest, response: HookResponse) -> None:
    project = request.project
    if request.app != "claude" or not project or not request.config["projects"][project.name]["share"]:
        return
    directory, reason = location.find_directory(request.config, project.name)
    if reason:
        return
    state = load_state(directory, request.project_id)
    is_unchanged = state["signatures"] == scan_directory(directory)
    is_start = request.event == "SessionStart"
    if is_unchanged and not is_start:
        return
    from ...auto_memory import topic

    ledger = request.ledger
    # The state can be that of a removed project, which had the same directory.
    is_registered = state["project"] in map(request.get_project_id, request.config["projects"])
    if (
        is_unchanged
        and is_registered
        and state["ledger_signature"] == topic.get_signature(ledger, state["project"])
    ):
        return
    from ...auto_memory import service

    directory = os.path.realpath(directory)
    if owner := location.assign_directories(request.config)[0].get(directory):
        try:
            service.sync_directory(ledger, request.get_project_id(owner), directory, blocking=is_start)
        except BlockingIOError:
            pass  # another process is synchronizing; the next hook or exchange captures the change
