"""Decide whether a guard's question reaches a person. One that does not would let the call run."""

from __future__ import annotations

import os

from ..projects import is_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..effects import Effects
    from ..hook_protocol import HookRequest
    from . import Verdict

HIDDEN_PATH_ADVICE = (
    "In this permission mode Claude Code may skip the question for a call that changes a hidden file, so it "
    "is denied. Run that change as a separate call, or ask the user to run the command."
)


def enforce_question(reason: str, effects: Effects, request: HookRequest) -> Verdict:
    """Return "ask" with `reason` if the app is certain to show it, and otherwise "deny"."""
    if request.app == "codex":  # it cannot show a hook's question
        return "deny", reason
    if not will_prompt_user(effects, {}, request):
        return "deny", f"{reason} {HIDDEN_PATH_ADVICE}"
    return "ask", reason


def will_prompt_user(effects: Effects, protected_paths: dict[str, str], request: HookRequest) -> bool:
    """Return whether an "ask" verdict is certain to prompt a person.

    For dotfiles that Claude Code protects itself, it replaces a hook's prompt with its own, which bypass mode
    approves and auto mode delegates to a model. That list of files is not documented.
    """
    if request.payload.get("permission_mode") not in ("bypassPermissions", "auto"):
        return True
    # Below these, the prompt is known to appear for any path without a further hidden component.
    prompting_directories = (request.fleet_repo, os.path.realpath(request.paths["home"] + "/.ssh"))
    for path in effects.writes + effects.trees:
        prefix = next((root for root in prompting_directories if root and is_within(path, root)), "")
        if "/." in path[len(prefix) :] or (path in protected_paths and not prefix):
            return False
    return True
