"""Validate a settings.json as Claude Code does. One invalid value can make it ignore the whole file.

Such a value is an error here. A value that Claude Code skips, while it loads the rest, is a warning.
"""

import functools
import json
import os
import re

from afleet.repo.hook_events import EVENTS
from afleet.repo.json_schema import MISSING_KEY, Schema, Violation, find_violations
from afleet.repo.schema import (
    KeyPath,
    Mismatches,
    WarningMessage,
    format_key_path,
    format_suggestion,
    make_mismatch,
)
lazy from afleet.pack.json_types import JsonObject

SCHEMA_PATH = os.path.join(os.path.dirname(__file__), "claude_settings.json")  # scripts/settings_schema.py
GUARD_EVENTS = ("PreToolUse", "PermissionRequest", "PreSkillShellCommand")
PERMISSION_RULE = r"(?s)[^a-z(\s][^(]*(\(.+\))?|mcp__[^(]+(\(.+:.*\))?|[a-z][^(]*_[^(]*(\(.+\))?"
SPELLING_CUTOFF = 0.88  # an unknown key may be newer than the schema, so only a very close one is a typo


@functools.cache
def load_schema() -> Schema:
    with open(SCHEMA_PATH, "rb") as file:
        schema: Schema = json.load(file)
    return schema


def check_settings(value: object, key_path: KeyPath = ()) -> Mismatches:
    """Validate a complete settings.json."""
    return _check_document(value, is_partial=False)


def check_overlay_settings(value: object, key_path: KeyPath = ()) -> Mismatches:
    """Validate an overlay's settings.json, for which another overlay may supply a required key."""
    yield from _check_document(value, is_partial=True)
    if isinstance(value, dict) and value.get("mcpServers"):
        expected = "moved to the overlay's mcp.json: Claude Code ignores it here"
        yield make_mismatch(("mcpServers",), value["mcpServers"], expected)


def find_missing_keys(settings: JsonObject) -> Mismatches:
    """Yield the required keys that the merged `settings` lack. `check_overlay_settings` skips these."""
    for violation in find_violations(settings, load_schema()):
        if _is_mergeable(violation):
            yield _convert_to_mismatch(violation)


def _is_mergeable(violation: Violation) -> bool:
    """Return whether a later overlay can supply the missing key. List items are never merged."""
    return violation.kind == MISSING_KEY and not any(
        isinstance(component, int) for component in violation.key_path
    )


def _convert_to_mismatch(violation: Violation) -> tuple[KeyPath, str]:
    if violation.is_tolerated:
        return violation.key_path, WarningMessage(f"{violation.message} Claude Code may skip it.")
    return violation.key_path, violation.message


def _check_document(settings: object, *, is_partial: bool) -> Mismatches:
    for violation in find_violations(settings, load_schema()):
        if not (is_partial and _is_mergeable(violation)):
            yield _convert_to_mismatch(violation)
    if isinstance(settings, dict):
        yield from _check_hook_events(settings)
        yield from _check_permission_rules(settings.get("permissions"))
        yield from _check_spelling(settings, load_schema(), ())


def _check_hook_events(settings: JsonObject) -> Mismatches:
    hooks = settings.get("hooks")
    for event in hooks if isinstance(hooks, dict) else ():
        if event not in EVENTS:
            hint = format_suggestion(event, EVENTS)
            yield (
                ("hooks", event),
                WarningMessage(f'Claude Code has no hook event "{event}", and skips it.{hint}'),
            )
    for name, value in settings.items():
        is_known = name in load_schema()["properties"] and not (name == "hooks" and isinstance(value, list))
        if not is_known and _has_guard_hook({name: value}):
            yield (name,), f'"{name}" holds hooks. They must be in a map named "hooks", by event.'
        elif name in EVENTS:
            yield (name,), WarningMessage(f'Claude Code skips "{name}" here. Move it into "hooks".')


def _has_guard_hook(value: object) -> bool:
    if isinstance(value, dict):
        return any(value.get(event) for event in GUARD_EVENTS) or _has_guard_hook(list(value.values()))
    return isinstance(value, list) and any(map(_has_guard_hook, value))


def _check_permission_rules(permissions: object) -> Mismatches:
    if not isinstance(permissions, dict):
        return
    for name in ("allow", "ask", "deny"):
        rules = permissions.get(name)
        if not isinstance(rules, list):
            continue
        for index, rule in enumerate(rules):
            if not isinstance(rule, str):
                continue
            if re.match(r"WebFetch\((?!domain:)", rule):
                expected = "of the form WebFetch(domain:example.com)"
            elif not re.fullmatch(PERMISSION_RULE, rule):
                expected = "a tool's name with an optional pattern, such as Bash(make *)"
            else:
                continue
            key_path, message = make_mismatch(("permissions", name, index), rule, expected)
            yield key_path, WarningMessage(f"{message} Claude Code skips this rule.")


def _check_spelling(value: JsonObject, schema: Schema, key_path: KeyPath) -> Mismatches:
    properties = schema.get("properties", {})
    for name, entry in value.items():
        entry_path = (*key_path, name)
        if name in properties:
            if isinstance(entry, dict) and name != "hooks":
                yield from _check_spelling(entry, properties[name], entry_path)
        elif properties and (hint := format_suggestion(name, properties, SPELLING_CUTOFF)):
            yield (
                entry_path,
                WarningMessage(f'Claude Code has no setting "{format_key_path(entry_path)}".{hint}'),
            )
