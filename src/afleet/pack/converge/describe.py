"""Format steps as changes and diffs for display. Credentials are masked before they leave the machine."""

from __future__ import annotations

import json
import os
from typing import Callable

from ..credentials import DOUBTFUL, MASK, mask_credentials
from ..credentials.files import classify_by_name
from ..projects import iter_ancestors
from . import slots
from .compare import EDITED, PENDING, REMOVE, REPLACE, RESTORE
from .messages import Change
from .ownership import Policy, may_grant_access
from .slots import ABSENT
from .step import SlotChange, Step

ORIGINAL_KEPT_NOTE = "yours is kept; `afleet deploy` replaces it, and `afleet adopt` takes it into the repo"
MAX_DIFF_BYTES = 500_000  # bytes; difflib is quadratic in the worst case
MAX_UNMASKED_LENGTH = 5  # of a local value in `env` or `headers`


def describe_steps(
    steps: list[Step],
    get_content: Callable[[str], bytes | None] | None,
    backups: dict[str, str],
    policy: Policy,
    home: str,
) -> list[Change]:
    """Return one change for each changed slot in `steps`. With `get_content`, each includes a diff."""
    changes: list[Change] = []
    seen_directories = set(iter_ancestors(home))
    is_deploy = policy.undo_serial is None
    for step in steps:
        if step.changes:
            link_notes = _describe_links(step, policy, seen_directories) if step.has_writes else []
            changes += _describe_step(step, get_content, backups.get(step.path), link_notes, is_deploy)
    return changes


def _describe_links(step: Step, policy: Policy, seen_directories: set[str]) -> list[str]:
    """Return a note for each symlink in the step's path, except for those in `seen_directories`."""
    notes = []
    if step.content is None and not step.changes[0].slot and os.path.islink(step.path):
        notes.append(f"only the link is removed, and {os.path.realpath(step.path)} stays")
    elif not policy.replace_links and os.path.islink(step.path):
        notes.append(f"a link, followed to {os.path.realpath(step.path)} (--replace-links makes it a file)")
    if "/skills/fleet/pack/" in step.path:
        return notes  # reports collapse the pack's files into one line, which shows no note
    for directory in iter_ancestors(os.path.dirname(step.path)):
        if directory in seen_directories:
            break
        seen_directories.add(directory)
        if os.path.islink(directory):
            notes.append(f"{directory} is a link, followed to {os.path.realpath(directory)}")
    return notes


def _describe_step(
    step: Step,
    get_content: Callable[[str], bytes | None] | None,
    backup_path: str | None,
    link_notes: list[str],
    is_deploy: bool,
) -> list[Change]:
    changes: list[Change] = []
    for slot_change in step.changes:
        label = mask_credentials(slots.format_label(slot_change.slot)) if slot_change.slot else ""
        change = Change(action=slot_change.action, path=step.path, key=label, source=slot_change.source)
        notes = [step.error] if step.error else []
        if note := _describe_action(step, slot_change, is_deploy):
            notes.append(note)
        if backup_path:
            notes.append(f"the local edit is saved as {backup_path}")
        if not changes:
            notes += link_notes
        if notes:
            change["note"] = "; ".join(notes)
        if get_content and not step.error:
            if slot_change.slot:
                change["diff"] = _format_slot_diff(slot_change)
            else:
                change["diff"] = _format_file_diff(step, slot_change, get_content)
        changes.append(change)
    return changes


def _describe_action(step: Step, change: SlotChange, is_deploy: bool) -> str:
    """Return the note that explains the action of `change`, or an empty string if it needs none."""
    if change.action == REPLACE:
        return "the original is kept, and uninstall puts it back"
    if change.action == REMOVE and change.after is not ABSENT:
        return "your original returns"
    if change.action == PENDING and not step.error:
        return ORIGINAL_KEPT_NOTE
    if change.action == EDITED and change.before is ABSENT:
        return "deleted here; only `afleet deploy` or `afleet sync` restores it"
    if change.action == RESTORE and is_deploy and change.slot and may_grant_access(change.slot, change.after):
        return "a local edit deleted it, and no unattended sync restores it"
    return ""


def _format_slot_diff(change: SlotChange) -> str:
    # The masking recognizes some credentials only by their key, such as API_TOKEN.
    kind, key_path, _ = slots.parse_slot(change.slot)
    prefix = f"{key_path[-1]}: " if kind in slots.KEY_KINDS else ""

    def format_value(value: object) -> str:
        return "" if value is ABSENT else prefix + json.dumps(value, indent=2, ensure_ascii=False)

    before = _mask_local_values(change.before, change.after, change.slot)
    return _format_text_diff(format_value(before), format_value(change.after))


def _mask_local_values(local: object, desired: object, quoted_keys: str) -> object:
    """Mask each string in an `env` or `headers` map of `local` that differs from `desired`.

    Any such value may be a credential. `quoted_keys` contains the enclosing keys, each in double quotes.
    """
    if isinstance(local, dict):
        desired_map = desired if isinstance(desired, dict) else {}
        return {
            name: _mask_local_values(value, desired_map.get(name), f'{quoted_keys}"{name}"')
            for name, value in local.items()
        }
    is_sensitive = '"env"' in quoted_keys or '"headers"' in quoted_keys
    if is_sensitive and isinstance(local, str) and len(local) > MAX_UNMASKED_LENGTH and local != desired:
        return MASK
    return local


def _format_file_diff(step: Step, change: SlotChange, get_content: Callable[[str], bytes | None]) -> str:
    before = step.actual.data if step.actual else b""
    after = b""
    if isinstance(change.after, list):  # [sha256, mode], unless it is ABSENT
        after = get_content(change.after[0]) or b""
    if before == after:
        if isinstance(change.before, list) and isinstance(change.after, list):
            return f"mode {change.before[1]:o} -> {change.after[1]:o}"
        return ""
    if (after or before).startswith(b"age-encryption.org/"):
        return _describe_secret_change(step.path, before, after)
    if kind := classify_by_name(step.path):
        return f"{kind}: {len(before)} -> {len(after)} bytes; its content is not shown"
    return format_bytes_diff(before, after)


def _describe_secret_change(path: str, before: bytes, after: bytes) -> str:
    if before and after:
        verb = "changed"
    elif after:
        verb = "added"
    else:
        verb = "removed"
    name = os.path.basename(path).removesuffix(".age")
    return f'secret "{name}" {verb}; its value is not shown'


def format_bytes_diff(before: bytes, after: bytes) -> str:
    """Return a masked unified diff, or only the sizes if the content is binary or too large."""
    if b"\0" in before + after or max(len(before), len(after)) > MAX_DIFF_BYTES:
        return f"binary or large: {len(before)} -> {len(after)} bytes"
    diff = _format_text_diff(before.decode(errors="replace"), after.decode(errors="replace"))
    return diff or "only line ends differ"


def _format_text_diff(before: str, after: str) -> str:
    import difflib

    lines = difflib.unified_diff(
        mask_credentials(before, DOUBTFUL).splitlines(),
        mask_credentials(after, DOUBTFUL).splitlines(),
        lineterm="",
    )
    return "\n".join(list(lines)[2:])  # without the two file name headers
