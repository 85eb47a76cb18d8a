"""What the handlers of all forms share."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

Form = dict[str, str]  # `action` is a key of ACTIONS, and `subject` identifies what it acts on


class Outcome(NamedTuple):
    """What a handler reports. The next page shows `message` once, with `backticks` as code."""

    message: str = ""  # by default, the action's `success_message`
    next_path: str = ""  # URL-encoded, with any query string; by default, the form's own page


class Action(NamedTuple):
    # Takes the repo, and runs once for each submission.
    handler: Callable[[str, Form], Outcome | None]
    success_message: str = ""
    is_disabled_in_demo: bool = False  # it starts a program or uses the git remote
    stores_text: bool = False  # it stores the field `text`, with credentials masked


def compute_idempotency_key(form: Form) -> str:
    """Return a key that a double click repeats. A reload changes the nonce, and with it the key."""
    if not form.get("nonce"):
        return ""
    return hashlib.sha256(repr(sorted(form.items())).encode()).hexdigest()[:32]
