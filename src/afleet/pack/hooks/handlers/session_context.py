"""SessionStart: tell the model which machine and project it is in, and whether the stock Python broke."""

from __future__ import annotations

import os

from ...hook_protocol import HookRequest, HookResponse


def handle_event(request: HookRequest, response: HookResponse) -> None:
    location = f"project {request.project.name}" if request.project else "outside any project"
    response.context.append(
        f"afleet: machine {request.config['machine']} ({request.config['platform']}), {location}."
    )
    if broken_python := os.environ.get("AFLEET_BROKEN_PYTHON"):  # set by safe-run.sh
        notice = f"afleet: {broken_python} no longer starts, so the hooks fall back to afleet's own Python."
        response.notices.append(notice + " Run `afleet deploy`.")
        response.context.append(notice + " Tell the user to run `afleet deploy`.")
