"""Build and parse slot names. A slot is a part of a shared file that afleet can own.

A name is the JSON text of `[kind, key path, identity]`, so that it can be a key in a bundle and a receipt.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..json_types import JsonObject

ABSENT: Any = object()  # marks a missing value, because None is a valid JSON value
KEY_KINDS = ("key", "default")  # the slot kinds that refer to one key of a map
HOOK_ACTION_KEYS = ("command", "args", "url", "prompt", "tool", "if")


def _encode_slot(kind: str, key_path: Sequence[str], identity: object = None) -> str:
    return json.dumps([kind, list(key_path), identity], sort_keys=True)


def parse_slot(slot: str) -> tuple[str, list[str], Any]:
    """Return the kind, key path and identity of `slot`. The slot of a whole file, "", has the kind "file"."""
    if not slot:
        return "file", [], None
    kind, key_path, identity = json.loads(slot)
    return kind, key_path, identity


def make_key_slot(key_path: Sequence[str]) -> str:
    return _encode_slot("key", key_path)


def make_default_slot(key_path: Sequence[str]) -> str:
    """Return the slot of a key that afleet sets only while the user has not set it."""
    return _encode_slot("default", key_path)


def is_default(slot: str) -> bool:
    # Not `parse_slot`, because the comparison also passes file paths.
    return slot.startswith('["default"')


def make_item_slot(key_path: Sequence[str], value: object) -> str:
    """Return the slot of the entry `value` in the list at `key_path`."""
    return _encode_slot("item", key_path, value)


def make_container_slot(key_path: Sequence[str]) -> str:
    """Return the slot of a map or list that must exist, regardless of its content."""
    return _encode_slot("container", key_path)


def make_hook_slot(event: str, matcher: str | None, entry: JsonObject) -> str:
    """Return the slot of a hook `entry`. Hooks have no id, so event, matcher and action identify one."""
    return _encode_slot("hook", ["hooks", event], [matcher, get_hook_action(entry)])


def make_line_slot(text: str) -> str:
    return _encode_slot("line", [], text)


def get_hook_action(entry: JsonObject) -> list[object]:
    """Return the values in a hook `entry` that determine what it runs."""
    return [entry[name] for name in HOOK_ACTION_KEYS if name in entry]


def format_label(slot: str) -> str:
    """Return the display name of `slot`, such as `permissions.allow[Bash(ls)]`."""
    if not slot:
        return ""
    kind, key_path, identity = parse_slot(slot)
    dotted_path = ".".join(key_path)
    if kind == "hook":
        action = identity[1]
        identity = action[0] if action else ""
    if kind in ("item", "hook"):
        text = identity if isinstance(identity, str) else json.dumps(identity, ensure_ascii=False)
        return f"{dotted_path}[{text}]"
    return dotted_path or str(identity)
