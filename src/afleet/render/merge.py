"""Combine the documents of overlays: maps merge, lists concatenate, and remove.yaml deletes entries."""

lazy from afleet.pack.json_types import JsonObject

# These lists are replaced, because concatenating two command lines gives an invalid one.
ATOMIC_LIST_KEYS = {"args"}


def merge_documents(base: JsonObject, overlay: JsonObject) -> JsonObject:
    """Return `base` with `overlay` merged into it recursively."""
    return base | {key: _merge_values(key, base.get(key), value) for key, value in overlay.items()}


def _merge_values(key: str, base: object, overlay: object) -> object:
    if isinstance(base, dict) and isinstance(overlay, dict):
        return merge_documents(base, overlay)
    if isinstance(base, list) and isinstance(overlay, list) and key not in ATOMIC_LIST_KEYS:
        return base + [entry for entry in overlay if entry not in base]
    return overlay


def apply_removals(document: JsonObject, removals: object) -> JsonObject:
    """Return `document` without `removals`, which has the same structure.

    A key with no value removes that key. A list names the keys or list entries to remove.
    """
    if isinstance(removals, dict):
        removals_by_key = removals
    else:
        removals_by_key = dict.fromkeys(map(str, _ensure_list(removals)))
    result = {}
    for key, value in document.items():
        nested_removals = removals_by_key.get(key)
        if key not in removals_by_key:
            result[key] = value
        elif nested_removals is not None and isinstance(value, dict):
            result[key] = apply_removals(value, nested_removals)
        elif nested_removals is not None and isinstance(value, list):
            result[key] = _remove_entries(value, _ensure_list(nested_removals))
    return result


def _ensure_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _remove_entries(entries: list[object], patterns: list[object]) -> list[object]:
    remaining: list[object] = []
    for entry in entries:
        if any(_matches_pattern(entry, pattern) for pattern in patterns):
            continue
        if isinstance(entry, dict) and isinstance(entry.get("hooks"), list):  # a group in settings.json
            if hooks := _remove_entries(entry["hooks"], patterns):
                remaining.append(entry | {"hooks": hooks})
        else:
            remaining.append(entry)
    return remaining


def _matches_pattern(entry: object, pattern: object) -> bool:
    """Return whether `entry` equals `pattern`. A map also matches any non-empty subset of its items."""
    if isinstance(entry, dict) and isinstance(pattern, dict):
        return bool(pattern) and all(key in entry and entry[key] == value for key, value in pattern.items())
    return entry == pattern
