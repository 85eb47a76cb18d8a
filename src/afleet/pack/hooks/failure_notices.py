"""Tell the user and the model that a hook fails, once per session and cause."""

from __future__ import annotations

import os
import sys

from .. import hook_failures
from ..hook_protocol import HookResponse

# Other events cannot add context, or would make the model continue its turn.
CONTEXT_EVENTS = (
    "SessionStart",
    "SubagentStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
)
USER_NOTICE = "afleet: the {hook} hook {cause}. The session goes on without it. Run `afleet doctor`."
# The cause can quote a file or a command, so the model does not receive it.
MODEL_NOTICE = (
    "afleet: a hook failed on its last run ({hooks}){effect}. Tell the user to run `afleet doctor`."
)
GUARD_EFFECT = ", so the guards may be off. Stay inside this project"


def describe_failure(component: str, error: Exception) -> str:
    """Return a masked, printable, single-line description of `error`."""
    from ..credentials import mask_credentials

    masked = mask_credentials(f"failed in {component} ({type(error).__name__}: {error})"[:4000])
    single_line = " ".join(masked.split())
    return "".join(filter(str.isprintable, single_line))[:200]


def add_failure_notices(state_directory: str, event: str, session_id: str, response: HookResponse) -> None:
    """Add notices for the exceptions in `response` and for other failing hooks.

    Each cause is reported once for `session_id`, or every time if that is empty.
    """
    current_hook = os.environ.get("AFLEET_HOOK") or event
    causes = {
        hook: hook_failures.read_cause(state_directory, hook)
        for hook in hook_failures.list_failing_hooks(state_directory)
        if hook != current_hook and event in CONTEXT_EVENTS
    }
    if response.failures:
        causes[current_hook] = "; ".join(describe_failure(*failure) for failure in response.failures)
        print("afleet-failure:", causes[current_hook], file=sys.stderr, flush=True)  # safe-run.sh logs it
    sent = set(hook_failures.read_notices(state_directory)) if session_id else set()
    unsent = {hook: cause for hook, cause in causes.items() if cause and f"{session_id} {cause}" not in sent}
    response.notices += [USER_NOTICE.format(hook=hook, cause=cause) for hook, cause in unsent.items()]
    if not unsent or event not in CONTEXT_EVENTS:
        return
    effect = GUARD_EFFECT if any(hook.endswith("PreToolUse") for hook in unsent) else ""
    response.context.append(MODEL_NOTICE.format(hooks=", ".join(unsent)[:100], effect=effect))
    if session_id:
        hook_failures.add_notices(state_directory, [f"{session_id} {cause}" for cause in unsent.values()])
