"""The three-way comparison behind every plan: desired, last deployed and actual value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from .messages import Slot
from .slots import ABSENT, is_default

CREATE = "create"
UPDATE = "update"
RESTORE = "restore"  # afleet wrote the value, and it is now missing
REPLACE = "replace"  # the value predates afleet; it is kept as the original for uninstall
REMOVE = "remove"  # the value was removed from the fleet repo; any original is restored
OVERWRITE = "overwrite"  # a local edit that --force replaces
EDITED = "edited"  # a local edit that is kept
ERROR = "error"
PENDING = "pending"  # deferred to a later deploy; not a failure
BLOCKED_ACTIONS = (EDITED, ERROR)
UNAPPLIED_ACTIONS = (*BLOCKED_ACTIONS, PENDING)


class Decision(NamedTuple):
    action: str | None  # None if nothing has to change
    value: Any  # the slot's value after the deploy
    record: Slot | None  # the slot's entry in the new receipt
    orphan: object = ABSENT  # an original that loses its record without being restored


def decide_action(
    name: str,
    desired: Slot | None,
    deployed: Slot | None,
    actual: Any,
    *,
    force: bool,
    is_file: bool,
) -> Decision:
    """Compare one slot's states. `name` is a path if `is_file` is true, and otherwise a slot name."""

    def matches_actual(value: Any) -> bool:
        if value is ABSENT or actual is ABSENT:
            return value is actual
        return is_same_file(value, actual) if is_file else is_same_value(value, actual)

    if is_default(name) and actual is not ABSENT:
        if not any(slot and matches_actual(slot["value"]) for slot in (desired, deployed)):
            # Keep the record, so that the stat cache notices when the user removes their value.
            return Decision(None, actual, desired)
        deployed = deployed or desired  # a default never has an original

    original = deployed.get("original", ABSENT) if deployed else actual
    if desired and matches_actual(desired["value"]):
        if not deployed and is_in_managed_directory(name):
            original = ABSENT  # afleet wrote it: it moved with its project, or the receipt was lost
        elif deployed and original == deployed["value"] and not matches_actual(original):
            original = actual  # afleet never replaced the original, so the user's change to it is kept
    if desired and desired.get("is_deleted") and not deployed:
        if actual is not ABSENT:
            return Decision(None, actual, None)  # the user created it after the fleet repo dropped it
        original = desired.get("original", ABSENT)

    value, record = _build_result(desired, original)
    if matches_actual(value):
        return Decision(None, actual, record)
    if not deployed:
        return Decision(CREATE if actual is ABSENT else REPLACE, value, record)
    if actual is ABSENT:
        if desired:
            return Decision(RESTORE, value, record)
        return Decision(None, actual, None, original)  # deleted by the user and no longer in the fleet repo
    if matches_actual(deployed["value"]):
        return Decision(UPDATE if desired and not desired.get("is_deleted") else REMOVE, value, record)
    return Decision(OVERWRITE, value, record) if force else Decision(EDITED, actual, deployed)


def _build_result(desired: Slot | None, original: object) -> tuple[object, Slot | None]:
    """Return the value and the receipt entry that a slot has once `desired` is applied."""
    if not desired:
        return original, None
    value = ABSENT if desired.get("is_deleted") else desired.get("edit", desired["value"])
    record = Slot(value=desired["value"], source=desired["source"])
    if original is not ABSENT:
        record["original"] = original
    return value, record


def is_in_managed_directory(name: str) -> bool:
    """Return whether the path or slot `name` refers to a directory that only afleet writes to."""
    return "/skills/fleet/" in name or "/rules/fleet/" in name


def is_same_value(first: object, second: object) -> bool:
    # In Python, True == 1.
    return first == second and isinstance(first, bool) == isinstance(second, bool)


def is_same_file(expected: Sequence[Any], actual: Sequence[Any]) -> bool:
    """Return whether two [sha256, mode] pairs have the same digest and executable bit.

    Git stores no other permission bits, and a Windows drive under WSL reports every file as 777.
    """
    if expected[0] != actual[0]:
        return False
    return bool(actual[1] == 0o777 or not (expected[1] ^ actual[1]) & 0o100)
