"""Capture the local changes of one memory directory as versions, and write the merged versions back."""

from __future__ import annotations

import hashlib
import os
import time

from .. import credentials, files
from ..project_names import ID_SEPARATOR
from . import BACKUP_DIRECTORY, MAX_FILE_COUNT, content, disk, topic
from .disk import SkippedFileError
from .history import FileHistory
from .state import create_state, load_state, save_state, scan_directory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..ledger.store import Ledger
    from .records import FileState

MAX_WRITE_ATTEMPTS = 3
# A file that is younger can change again without a new ctime, on a file system with coarse timestamps.
TIMESTAMP_RESOLUTION_NS = 2_000_000_000


def reconcile_directory(ledger: Ledger, project: str, directory: str) -> None:
    """Synchronize `directory`, a real path, with the versions of `project`. The caller holds the lock."""
    old_state = load_state(directory, project)
    if old_state["project"] != project and _get_first_name(old_state["project"]) == _get_first_name(project):
        # A new project has the name and the path of a removed one, whose files it must not inherit.
        os.rename(directory, f"{directory}.{old_state['project']}.{time.time_ns()}")
        old_state = create_state(project)
    state = create_state(project)
    trusted_before = time.time_ns() - TIMESTAMP_RESOLUTION_NS
    signatures = scan_directory(directory)
    # A directory without any memory file was wiped, which deletes nothing elsewhere.
    if old_state["project"] == project and any(map(topic.is_valid_path, signatures)):
        state["files"] = {
            path: entry.copy() for path, entry in old_state["files"].items() if _is_valid_entry(entry)
        }
    state["ledger_signature"] = topic.get_signature(ledger, project)
    graphs = topic.load_graphs(ledger, project)
    histories = {
        path: FileHistory(ledger, project, path, graphs.get(path, {}))
        for path in {*signatures, *graphs, *state["files"]}
    }
    removed_lines = _collect_removed_lines(histories, directory, state["files"])
    file_count = 0
    # Existing files come first: a deletion frees its name, and the limit on the count applies to new files.
    for path in sorted(
        histories, key=lambda path: (path not in signatures, path not in state["files"], path)
    ):
        entry = state["files"].get(path, {"heads": [], "digest": ""}).copy()
        history = histories[path]
        is_unchanged = signatures.get(path) == old_state["signatures"].get(path)
        is_current = _is_current(entry, history.list_heads())
        try:
            if not topic.is_valid_path(path):
                raise SkippedFileError("it is not a Markdown file, or its path is too deep or not valid text")
            if file_count >= MAX_FILE_COUNT and not entry["heads"]:
                raise SkippedFileError(f"the project has more than {MAX_FILE_COUNT:,} memory files")
            if not (is_unchanged and is_current) or path in old_state["skipped"]:
                _reconcile_file(history, directory, path, entry, removed_lines)
        except SkippedFileError as error:
            state["skipped"][path] = str(error)
        except OSError as error:
            state["skipped"][path] = f"of an error: {error.strerror}"
            signatures[path] = ""
        if entry["heads"]:
            state["files"][path] = entry
        if entry["digest"]:
            file_count += 1
            signatures.setdefault(path, "")  # it was just created
    for path, signature in signatures.items():
        is_trusted = signature and int(signature.split()[0]) < trusted_before
        state["signatures"][path] = signature if is_trusted else ""
    if state != old_state:
        save_state(directory, state)


def _get_first_name(project_id: str) -> str:
    """Return the name under which the project `project_id` was added."""
    return project_id.partition(ID_SEPARATOR)[0]


def _is_valid_entry(entry: object) -> bool:
    if not (isinstance(entry, dict) and isinstance(entry.get("digest"), str)):
        return False
    heads = entry.get("heads")
    return isinstance(heads, list) and all(isinstance(head, str) and head.isascii() for head in heads)


def _is_current(entry: FileState, heads: list[str]) -> bool:
    # The merge of several heads also changes when their base arrives late or is pruned.
    return len(heads) == 1 and entry["heads"] == heads


def _collect_removed_lines(
    histories: dict[str, FileHistory], directory: str, entries: dict[str, FileState]
) -> dict[str, list[str]]:
    """Map each masked line that received versions remove from exactly one file to its originals.

    Another machine may have moved the line or renamed its file, and only this one has the credential.
    """
    removed_lines: dict[str, list[str]] = {}
    for path, entry in entries.items():
        history = histories[path]
        if not (entry["digest"] and topic.is_valid_path(path)) or _is_current(entry, history.list_heads()):
            continue
        try:
            disk.check_path(directory, path)
            data = disk.read_text_file(f"{directory}/{path}")
            _capture_data(history, path, data, entry)
        except (SkippedFileError, OSError):
            continue  # `_reconcile_file` reports it
        text = history.merge_versions(history.list_heads())
        for line, originals in content.find_removed_lines(data or b"", text or "").items():
            removed_lines[line] = [] if line in removed_lines else originals
    return removed_lines


def _reconcile_file(
    history: FileHistory, directory: str, path: str, entry: FileState, removed_lines: dict[str, list[str]]
) -> None:
    """Capture the file if it differs from `entry`, then write the merged heads. Updates `entry`."""
    full_path = f"{directory}/{path}"
    for _ in range(MAX_WRITE_ATTEMPTS):
        try:
            disk.check_path(directory, path)
        except disk.NameCollisionError:
            # The file does not exist under this spelling, as after a rename that changed only the case.
            _capture_data(history, path, None, entry)
            if history.merge_versions(history.list_heads()) is None:
                return
            raise
        data = disk.read_text_file(full_path)
        _capture_data(history, path, data, entry)
        heads = history.list_heads()
        if not heads or _is_current(entry, heads):
            return
        text = history.merge_versions(heads)
        new_data, has_extra_lines = None, False
        if text is not None:
            new_data, has_extra_lines = content.encode_for_disk(text, data or b"", removed_lines)
        if data and content.drops_masked_value(data, new_data or b""):
            # Only this file has the value, and the other machine may just be moving its line.
            backup_path = f"{history.ledger.state}{BACKUP_DIRECTORY}/{_compute_digest(data)[:12]}/{path}"
            files.write_private(backup_path, data, durable=True)
        is_replaced, last_data = (
            (True, data) if new_data == data else disk.replace_file(full_path, data, new_data)
        )
        if is_replaced:
            _capture_data(history, path, last_data, entry)
            entry["heads"], entry["digest"] = heads, _compute_digest(new_data)
            if has_extra_lines:
                entry["digest"] = ""  # capture them, or the next received version would delete them
            elif last_data == data:
                return
    raise BlockingIOError(0, "it changed during each attempt to write it")


def _capture_data(history: FileHistory, path: str, data: bytes | None, entry: FileState) -> None:
    """Record `data` as a version unless the ledger has it as `entry`. Updates `entry`."""
    digest = _compute_digest(data)
    if digest == entry["digest"] and not history.has_lost_version(entry["heads"]):
        return
    if not entry["heads"] and credentials.find_spans(path, credentials.CERTAIN):
        raise SkippedFileError("its name contains a credential")
    text = None if data is None else content.encode_for_ledger(data)
    entry["heads"], entry["digest"] = history.record_text(text, entry["heads"]), digest


def _compute_digest(data: bytes | None) -> str:
    return "" if data is None else hashlib.sha256(data).hexdigest()
