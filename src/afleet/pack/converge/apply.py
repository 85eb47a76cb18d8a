"""Write the steps of a plan, in an order that loses no data if the process is killed."""

from __future__ import annotations

import contextlib
import json
import os
from typing import TYPE_CHECKING, Callable

from .. import files
from . import bytecode, slots, write_errors
from .compare import OVERWRITE, REPLACE, is_in_managed_directory
from .messages import Target
from .plan import MAX_COPY_BYTES, Planner
from .receipt import Receipt, ReceiptStore, get_history_name
from .step import Step, make_error_step, read_file_state

if TYPE_CHECKING:
    from ..json_types import JsonObject

STAGING_TAG = "new"
MAX_WRITE_ATTEMPTS = 20


class StepWriter:
    """Writes steps. `backups` maps each path whose local edit was overwritten to its backup."""

    def __init__(self, planner: Planner, get_content: Callable[[str], bytes | None], serial: int) -> None:
        self.planner = planner
        self.store = planner.store
        self.get_content = get_content
        self.history_directory = f"history/{serial}"
        self.backups: dict[str, str] = {}

    def write_steps(
        self, steps: list[Step], desired: dict[str, Target], directories: list[str]
    ) -> tuple[list[Step], list[str]]:
        """Write `steps`. Return them as they took effect, and the `directories` that were not pruned."""
        # Removals come first, because a directory may be replaced by a file of the same name.
        applied = [self.write_step(step, None) for step in steps if step.path not in desired]
        directories = prune_directories(directories, [step.path for step in applied if not step.record])
        applied += [self.write_step(step, desired[step.path]) for step in steps if step.path in desired]
        # A rollback can delete a file and keep its record, to repeat a deletion by the user.
        deleted_paths = [
            step.path for step in applied if step.record and step.has_writes and step.content is None
        ]
        return applied, prune_directories(directories, deleted_paths)

    def write_step(self, step: Step, desired: Target | None) -> Step:
        """Write `step`, planning it again if its file has changed. Return the step that took effect."""
        deployed = self.planner.deployed_targets.get(step.path)
        try:
            for attempt in range(MAX_WRITE_ATTEMPTS):
                self._save_original(step, is_retry=attempt > 0)
                if attempt == 0:
                    self._back_up_orphans(step)
                if not step.has_writes:
                    return step
                data = self.get_content(step.content) if isinstance(step.content, str) else step.content
                if data is None and step.content is not None:
                    return make_error_step(step.path, deployed, write_errors.MISSING_COPY)
                self._save_replaced_content(step)
                if self._write_if_unchanged(step, data):
                    return step
                step = self.planner.plan_step(step.path, desired)
            message = "another program keeps changing it. Try again in a moment."
        except OSError as error:
            message = write_errors.describe_os_error(step.path, error)
        return make_error_step(step.path, deployed, message)

    def _write_if_unchanged(self, step: Step, data: bytes | None) -> bool:
        """Write `data`, or remove the file if it is None. Return False if the file changed since the plan."""
        follows_link = os.path.islink(step.path) and not self.planner.policy.replace_links
        path = os.path.realpath(step.path) if follows_link else step.path

        def is_unchanged() -> bool:
            return read_file_state(step.path) == step.actual

        if data is None:
            if not is_unchanged():
                return False
            # For a whole file, remove only the symlink: its destination may belong to a dotfiles repo.
            files.remove_file(path if step.changes[0].slot else step.path)
            return True
        if not step.actual and not follows_link:
            os.makedirs(os.path.dirname(path), exist_ok=True)
        is_shared = isinstance(step.content, bytes)
        return files.write_file(
            path, data, step.mode, durable=is_shared, only_if=is_unchanged, tag=STAGING_TAG
        )

    def _save_original(self, step: Step, is_retry: bool) -> None:
        if not (step.actual and step.record):
            return
        file_slot = step.record["slots"].get("")
        # A shared file's copy only restores its exact bytes, which is pointless if it keeps changing.
        if not file_slot and (is_retry or len(step.actual.data) > MAX_COPY_BYTES):
            return
        original = file_slot.get("original") if file_slot else step.record["original"]
        if original and original[0] == step.actual.digest:
            self.store.save_copy("originals", original[0], step.actual.data, is_optional=not file_slot)

    def _back_up_orphans(self, step: Step) -> None:
        originals: JsonObject = dict(step.orphans)
        if "" in originals:
            data = self.store.read_copy(originals[""][0])
            if data is not None:
                self.store.back_up(step.path, data)
        elif originals:
            self.store.back_up(step.path + ".keys", _dump_slots(originals))

    def _save_replaced_content(self, step: Step) -> None:
        """Copy what `step` replaces: a whole file to the history, and a local edit to the backups."""
        if not step.actual:
            return
        first_change = step.changes[0]
        is_whole_file = first_change.slot == ""
        if is_whole_file:
            directory = self.history_directory
            if step.content is None and step.record is not None:
                # A rollback repeats the user's deletion. Every earlier receipt may need this content,
                # and the rollback discards the newest history.
                directory = f"history/{min(self.store.list_serials())}"
            self.store.save_copy(
                directory,
                step.actual.digest,
                step.actual.data,
                is_user_content=first_change.action in (REPLACE, OVERWRITE),
                is_optional=first_change.action == REPLACE,
            )
        if not step.overwrites_edits:
            return
        if is_whole_file or self.store.encryptor.command:
            self.backups[step.path] = self.store.back_up(step.path, step.actual.data)
        else:  # the file's other keys may hold tokens, which cannot be encrypted on this machine
            edits = {change.slot: change.before for change in step.changes if change.action == OVERWRITE}
            self.backups[step.path] = self.store.back_up(step.path + ".keys", _dump_slots(edits))


def _dump_slots(values: dict[str, object]) -> bytes:
    return json.dumps({slots.format_label(slot): value for slot, value in values.items()}, indent=2).encode()


def save_to_history(store: ReceiptStore, receipt: Receipt, steps: list[Step]) -> None:
    """Save the outgoing `receipt` in the history, with the local edits and deletions that `steps` undo."""
    name = get_history_name(receipt["serial"])
    if os.path.exists(store.get_path(name)):
        return  # a killed deploy saved it before its first write
    targets = dict(receipt["targets"])
    for step in steps:
        if step.path in targets:
            targets[step.path] = _mark_local_changes(targets[step.path], step)
    store.save({**receipt, "targets": targets}, name)


def _mark_local_changes(target: Target, step: Step) -> Target:
    records = {slot: record.copy() for slot, record in target["slots"].items()}
    for record in records.values():
        record.pop("is_deleted", None)  # a record that came from the history can have an outdated flag
    for slot in step.deleted_slots:
        records[slot]["is_deleted"] = True
    for change in step.changes:
        if change.action == OVERWRITE and change.slot in records:
            records[change.slot]["edit"] = change.before
    return {**target, "slots": records}


def find_missing_directories(steps: list[Step]) -> set[str]:
    """Return the directories that writing `steps` will create."""
    missing: set[str] = set()
    for step in steps:
        if step.content is None:
            continue
        directory = os.path.dirname(step.path)
        while directory not in missing and not os.path.isdir(directory):
            missing.add(directory)
            directory = os.path.dirname(directory)
    return missing


def prune_directories(created_directories: list[str], removed_paths: list[str]) -> list[str]:
    """Remove afleet's directories that `removed_paths` left empty. Return the other `created_directories`."""
    remaining = set(created_directories)
    for path in removed_paths:
        bytecode.remove_bytecode(path)
    for directory in set(map(os.path.dirname, removed_paths)):
        with contextlib.suppress(OSError):  # it is not empty, or has become a symlink
            while directory in remaining or is_in_managed_directory(directory + "/"):
                with contextlib.suppress(FileNotFoundError):  # it was deleted with its worktree
                    os.rmdir(directory)
                remaining.discard(directory)
                directory = os.path.dirname(directory)
    return sorted(remaining)


def remove_staging_files(paths: set[str]) -> None:
    """Remove the temporary files that a killed deploy left beside `paths`."""
    for path in paths:
        for destination in (path, os.path.realpath(path)):
            staging_path = files.get_staging_path(destination, STAGING_TAG)
            if os.path.lexists(staging_path):
                files.remove_file(staging_path)
