"""Reconstruct the receipt after a deploy was killed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .compare import is_same_file, is_same_value
from .documents import DocumentParseError, load_document
from .receipt import Receipt
from .step import read_file_state

if TYPE_CHECKING:
    from ..json_types import JsonObject


def recover_receipt(receipt: Receipt, journal: Receipt) -> Receipt:
    """Return `receipt`, updated with each write in `journal` that reached the disk."""
    targets = dict(receipt["targets"])
    for path, target in {**receipt["targets"], **journal["targets"]}.items():
        deployed = targets.get(path)
        intended = journal["targets"].get(path)
        if intended == deployed:
            continue
        deployed_slots = deployed["slots"] if deployed else {}
        intended_slots = intended["slots"] if intended else {}
        intended_values = {slot: record["value"] for slot, record in intended_slots.items()}
        for slot, record in deployed_slots.items():
            if slot not in intended_slots and "original" in record:
                intended_values[slot] = record["original"]
        try:
            written_slots = _find_matching_slots(path, target["format"], intended_values)
        except (OSError, DocumentParseError):
            continue
        if written_slots:
            records = {slot: record for slot, record in deployed_slots.items() if slot not in written_slots}
            records.update((slot, record) for slot, record in intended_slots.items() if slot in written_slots)
            targets[path] = target.copy()
            targets[path]["slots"] = records
    recovered = receipt.copy()
    recovered["targets"] = {path: target for path, target in targets.items() if target["slots"]}
    recovered["folders"] = sorted({*receipt["folders"], *journal["folders"]})
    return recovered


def _find_matching_slots(path: str, file_format: str, values: JsonObject) -> set[str]:
    """Return the slots in `values` that have that value in the file at `path`."""
    actual = read_file_state(path)
    if not actual:
        return set()
    if file_format == "file":
        return {slot for slot, value in values.items() if is_same_file(value, actual.value)}
    document = load_document(file_format, actual.data, [])
    return {slot for slot, value in values.items() if is_same_value(document.get(slot, value), value)}
