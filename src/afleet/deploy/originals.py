"""List and restore the originals: the user's files and keys that a deploy replaced or removed."""

import json
import os
from typing import NamedTuple

from afleet.deploy import formats
from afleet.pack import files
from afleet.pack.converge import documents, slots
from afleet.pack.converge.messages import Slot
from afleet.pack.converge.receipt import (
    CLAIMS_FILE,
    ORIGINALS_INDEX_FILE,
    RECEIPT_FILE,
    SPARE_FILES,
    ReceiptStore,
    create_empty_receipt,
    get_referenced_digest,
)
from afleet.pack.converge.step import read_file_state
from afleet.pack.credentials import mask_credentials
from afleet.pack.errors import AfleetError, UsageError
from afleet.pack.paths import get_local_paths
lazy from afleet.deploy.explain import matches_key


class Original(NamedTuple):
    """The fields are the keys of `afleet original list --json`."""

    path: str
    key: str  # empty for a whole file
    copy: str  # the file that holds the original; empty if that is missing


class _Entry(NamedTuple):
    original: Original
    slot: str  # empty for a whole file
    format: str
    record: Slot


def list_originals() -> list[Original]:
    return [entry.original for entry in _list_entries(ReceiptStore(get_local_paths().state))]


def restore_original(path: str, key: str | None, output_path: str | None) -> list[str]:
    """Restore the original of `path`, or only of `key` in it, in place or to the new file `output_path`.

    Return the paths of the backups of what was overwritten.
    """
    paths = get_local_paths()
    store = ReceiptStore(paths.state)
    entries = _find_entries(store, [os.path.expanduser(path), os.path.join(paths.claude, path)], key)
    if not entries:
        subject = f"{path} {key}" if key else path
        raise AfleetError(f"There is no original of {subject}. See `afleet original list`.")
    target = os.path.abspath(output_path) if output_path else entries[0].original.path
    if output_path and os.path.lexists(target):
        raise UsageError(f"{target} exists. Give --output a new path.")

    with files.Lock(paths.state + "/deploy.lock"):
        current = read_file_state(target)
        if entries[0].slot:
            data = _merge_slots(store, entries, current.data if current else None, target)
            mode = current.mode if current else 0o600
        else:
            digest, mode = entries[0].record["original"]
            content = store.read_copy(digest)
            if content is None:
                raise AfleetError(
                    f"The copy of {path} is missing, or needs this machine's key. Nothing was changed."
                )
            data = content
        backups = []
        if current and current.data != data:
            backups.append(store.back_up(target, current.data))
        os.makedirs(os.path.dirname(target), exist_ok=True)
        is_written = files.write_file(
            os.path.realpath(target),
            data,
            mode,
            durable=True,
            only_if=lambda: read_file_state(target) == current,
        )
        if not is_written:
            raise AfleetError(f"Another program changed {target} meanwhile. Nothing was changed; try again.")
    return backups


def _find_record_path(store: ReceiptStore, file_name: str) -> str | None:
    """Return the file from which `store` loads the record `file_name`, which holds the originals of keys."""
    paths = (f"{store.root}/{name}" for name in (file_name, SPARE_FILES[file_name], ORIGINALS_INDEX_FILE))
    return next(filter(os.path.exists, paths), None)


def _list_entries(store: ReceiptStore) -> list[_Entry]:
    """Return the slots that have an original, sorted. The receipt takes precedence over the claims."""
    entries = {}
    for file_name in (CLAIMS_FILE, RECEIPT_FILE):
        receipt = store.load(file_name) or create_empty_receipt()
        for path, target in receipt["targets"].items():
            for slot, record in target["slots"].items():
                if "original" not in record:
                    continue
                digest = get_referenced_digest(record["original"]) if slot else record["original"][0]
                copy_path = store.find_copy(digest) if digest else _find_record_path(store, file_name)
                original = Original(path, mask_credentials(slots.format_label(slot)), copy_path or "")
                entries[path, slot] = _Entry(original, slot, target["format"], record)
    return [entries[key] for key in sorted(entries)]


def _find_entries(store: ReceiptStore, candidate_paths: list[str], key: str | None) -> list[_Entry]:
    real_paths = {os.path.realpath(path) for path in candidate_paths}
    entries = [entry for entry in _list_entries(store) if os.path.realpath(entry.original.path) in real_paths]
    if not key:
        return entries
    return [entry for entry in entries if entry.slot and matches_key(slots.format_label(entry.slot), key)]


def _merge_slots(store: ReceiptStore, entries: list[_Entry], data: bytes | None, path: str) -> bytes:
    """Return `data`, the content of the shared file at `path`, with the originals of `entries` put back."""
    formats.register_formats()
    try:
        document = documents.load_document(entries[0].format, data, [])
        for entry in entries:
            value = store.resolve_reference(entry.record, "original", force=False)["original"]
            is_list_item = json.loads(entry.slot)[0] == "item"
            if document.get(entry.slot, value) is slots.ABSENT or not is_list_item:
                document.put(entry.slot, value)
        return document.dump()
    except documents.DocumentParseError as error:
        raise AfleetError(f"{path}: {error}. Nothing was changed. Repair it, then try again.") from None
