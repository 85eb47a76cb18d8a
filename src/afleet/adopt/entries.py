"""Split settings.json and mcp.json into the parts that are deployed and adopted separately."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from afleet.deploy.explain import matches_key
from afleet.pack.converge import slots
from afleet.pack.converge.compare import is_same_value
from afleet.pack.converge.documents import HOOK_KEYS
from afleet.pack.converge.messages import Target
from afleet.pack.credentials import mask_credentials
from afleet.pack.json_types import JsonObject
from afleet.render.claude import iter_settings_slots
from afleet.render.overlays import OverlayStack
from afleet.repo.project_files import get_document_type
from afleet.repo.schema import KeyPath

SETTINGS_DOCUMENT = "settings.json"
MCP_DOCUMENT = "mcp.json"


class Entry(NamedTuple):
    """One separately deployed part of a document: a key, a list item, a hook or an MCP server."""

    key_path: KeyPath
    slot: str
    value: Any

    @property
    def kind(self) -> str:
        return slots.parse_slot(self.slot)[0]

    @property
    def label(self) -> str:
        return mask_credentials(slots.format_label(self.slot))

    @property
    def normalized_slot(self) -> str:
        return _normalize_slot(self.slot)


def _normalize_slot(slot: str) -> str:
    """Return one spelling for equivalent slots: a hook's matcher can be absent, empty or `*`."""
    kind, key_path, identity = slots.parse_slot(slot)
    if kind == "hook":
        matcher, action = identity
        identity = [matcher or "*", action]
    elif kind in slots.KEY_KINDS:
        kind = "key"
    return json.dumps([kind, key_path, identity], sort_keys=True)


def iter_entries(document: str, content: JsonObject) -> Iterator[Entry]:
    if get_document_type(document) == SETTINGS_DOCUMENT:
        settings = {key: value for key, value in content.items() if key != "mcpServers"}
        yield from map(Entry._make, iter_settings_slots(settings))
        return
    servers = content.get("mcpServers")
    if isinstance(servers, dict):
        for name, server in servers.items():
            yield Entry(("mcpServers", name), slots.make_key_slot(["mcpServers", name]), server)


def get_stack_entries(stack: OverlayStack, document: str) -> dict[str, Entry]:
    return {
        entry.normalized_slot: entry for entry in iter_entries(document, stack.documents.get(document, {}))
    }


def get_slot_values(
    targets: Mapping[str, Target], path: str, parent_keys: tuple[str, ...]
) -> dict[str, object]:
    """Return the values of the slots at `path`. Those below `parent_keys` are named relative to that map."""
    values = {}
    for slot, record in targets[path]["slots"].items() if path in targets else ():
        _, key_path, _ = slots.parse_slot(slot)
        if not parent_keys:
            values[_normalize_slot(slot)] = record["value"]
        elif tuple(key_path[: len(parent_keys)]) == parent_keys:
            values[_normalize_slot(slots.make_key_slot(key_path[len(parent_keys) :]))] = record["value"]
    return values


def filter_entries(entries: dict[str, Entry], key: str | None) -> dict[str, Entry]:
    """Return the `entries` under the dotted `key`, or all of them if there is no `key`."""
    if not key:
        return entries
    return {
        slot: entry for slot, entry in entries.items() if matches_key(slots.format_label(entry.slot), key)
    }


def has_value(local_entry: Entry, managed_value: object) -> bool:
    """Return whether `local_entry` equals `managed_value`, apart from hook keys that Claude Code drops."""
    local_value = local_entry.value
    if local_entry.kind == "hook" and isinstance(managed_value, dict):
        unknown_fields = {key: value for key, value in managed_value.items() if key not in HOOK_KEYS}
        local_value = unknown_fields | local_value
    return is_same_value(local_value, managed_value)
