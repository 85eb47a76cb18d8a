"""The record of what this machine has posted, and of the last failure."""

import json
from typing import TypedDict

from afleet.pack import files
from afleet.pack.paths import get_local_paths

STATE_FILE = "/notifications.json"  # below the state directory
FORMAT_VERSION = 1


class NotificationState(TypedDict):
    version: int
    posted: dict[str, float | None]  # by item key: when the item first left after its post, or None
    error: str  # of the last post, if it failed


def load_state() -> NotificationState:
    stored = files.read_json_object(get_local_paths().state + STATE_FILE)
    return {"version": FORMAT_VERSION, "posted": stored.get("posted", {}), "error": stored.get("error", "")}


def save_state(state: NotificationState) -> None:
    if state != load_state():
        files.write_private(get_local_paths().state + STATE_FILE, json.dumps(state).encode())
