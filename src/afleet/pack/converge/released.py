"""Preserve adoptions across an uninstall, which restores the adopted values and discards their claims."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from .documents import DocumentParseError, load_document
from .messages import Slot, Target
from .ownership import add_claim, compute_digest
from .receipt import RELEASED_FILE, Receipt, ReceiptStore, create_empty_receipt
from .slots import ABSENT
from .step import read_file_state


def save_released(store: ReceiptStore, claims: Receipt) -> None:
    """Record the digest of each adopted value. Call this while `store` still has the originals."""
    released = create_empty_receipt()
    for path, target in claims["targets"].items():
        for slot, claim in target["slots"].items():
            if not (claim["commit"] or claim.get("is_reclaimed")):
                continue  # an unfinished adoption, or an original that an unattended run did not restore
            resolved = store.resolve_reference(claim, "original", force=True)
            if "original" in resolved:
                digest = compute_digest(resolved["original"], is_file=not slot)
                record = Slot(value=None, source=claim["source"], digest=digest)
                add_claim(released["targets"], path, target["format"], slot, record)
    if released["targets"]:
        store.save(released, RELEASED_FILE)


def reclaim_released(
    store: ReceiptStore, claims: Receipt, receipt: Receipt, desired: dict[str, Target]
) -> None:
    """Add to `claims` each released slot that is still in `desired` and that the user has not changed."""
    released = store.load(RELEASED_FILE) or create_empty_receipt()
    for path, target in released["targets"].items():
        if path not in desired or path in receipt["targets"]:
            continue
        with contextlib.suppress(OSError, DocumentParseError):  # the plan reports these
            for slot in _find_unchanged_slots(path, target, desired[path]):
                # With no digest and no commit, a claim neither replaces nor removes anything by itself.
                source = target["slots"][slot]["source"]
                claim = Slot(
                    value=None, source=source, serial=receipt["serial"], commit=None, is_reclaimed=True
                )
                add_claim(claims["targets"], path, target["format"], slot, claim)


def _find_unchanged_slots(path: str, released: Target, desired: Target) -> Iterator[str]:
    actual = read_file_state(path)
    if not actual:
        return
    document = None if released["format"] == "file" else load_document(released["format"], actual.data, [])
    for slot, record in released["slots"].items():
        if slot in desired["slots"]:
            value = document.get(slot, desired["slots"][slot]["value"]) if document else actual.value
            if value is not ABSENT and compute_digest(value, is_file=not slot) == record["digest"]:
                yield slot
