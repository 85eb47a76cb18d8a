"""Print the status line below Claude Code's prompt. It runs after every message, so it reads few files."""

from __future__ import annotations

import json
import os
import sys

from .. import hook_failures
from ..hook_protocol import HookRequest
from ..mail import flags as mail_flags
from .handlers import context_reminder

# ANSI SGR codes.
BOLD = 1
DIM = 2
RED = 31
YELLOW = 33
MAGENTA = 35


def main(plugin: str) -> None:
    try:
        with open(plugin + "/machine.json", "rb", buffering=0) as file:
            request = HookRequest("", json.loads(sys.stdin.buffer.read()), json.loads(file.read()))
        segments = _build_segments(request)
    except Exception as error:  # otherwise Claude Code would show nothing at all
        segments = [(f"afleet: no status ({type(error).__name__}), run afleet doctor", RED)]
    use_color = not os.environ.get("NO_COLOR")
    line = " · ".join(f"\033[{style}m{text}\033[0m" if use_color else text for text, style in segments)
    os.write(1, line.encode(errors="replace") + b"\n")
    os._exit(0)


def _build_segments(request: HookRequest) -> list[tuple[str, int]]:
    """Return the text and style of each segment, and update the context reminder's marker."""
    state_directory = request.paths["state"]
    machine = request.config["machine"]
    request.start_directory = (request.payload.get("workspace") or {}).get(
        "project_dir"
    ) or request.start_directory
    project = request.project.name if request.project else ""
    segments = [(project, BOLD) if project else ("no project", DIM), (machine, DIM)]

    used_percent = (request.payload.get("context_window") or {}).get("used_percentage")
    if used_percent is not None:  # it is null before the first turn
        style = YELLOW if used_percent >= context_reminder.REMINDER_PERCENT else DIM
        segments.append((f"context {used_percent:.0f}%", style))
    context_reminder.update_marker(request, used_percent)

    mail_counts = mail_flags.read_unacknowledged_counts(state_directory)
    if count := mail_counts.get(f"project:{request.project_id}", 0) + mail_counts.get(
        f"machine:{machine}", 0
    ):
        segments.append((f"mail {count}", MAGENTA))
    if count := mail_counts.get("operator", 0):
        segments.append((f"{count} for you", MAGENTA))
    if failing_hooks := hook_failures.list_failing_hooks(state_directory):
        names = "".join(filter(str.isprintable, ", ".join(failing_hooks)))
        segments.append((f"hooks degraded ({names[:40]}): run afleet doctor", RED))
    return segments
