"""Plan the changes to each target, without writing anything."""

from __future__ import annotations

import copy
import functools
import os
import time
from typing import TYPE_CHECKING, Callable, NamedTuple

from . import write_errors
from .compare import PENDING, UNAPPLIED_ACTIONS, Decision
from .digest_cache import DigestCache
from .documents import Document, DocumentParseError, UnsupportedFormatError, load_document
from .messages import Slot, Target
from .ownership import Policy, SlotState, decide_slot, may_grant_access, split_app_keys
from .receipt import ReceiptStore
from .slots import ABSENT
from .step import FileState, SlotChange, Step, is_directory_missing, make_error_step, read_file_state

if TYPE_CHECKING:
    from ..json_types import JsonObject

# The mode of a new shared file, by format. Other formats may later hold tokens, so they start as 600.
NEW_SHARED_FILE_MODES = {"lines": 0o644}
MAX_REREAD_COUNT = 5
REREAD_DELAY_SECONDS = 0.05
MAX_COPY_BYTES = 1 << 20  # a larger shared file is a client's state: its keys are restored, not its bytes


def get_umask() -> int:
    mask = os.umask(0o077)
    os.umask(mask)
    return mask


class Planner:
    def __init__(
        self,
        store: ReceiptStore,
        deployed_targets: dict[str, Target],
        policy: Policy,
        claims: dict[str, Target] | None = None,
    ) -> None:
        self.store = store
        self.deployed_targets = deployed_targets
        self.policy = policy
        self.claims = claims or {}
        self.retained_lines: dict[tuple[str, str], bool] = {}  # see excludes.find_retained_lines
        self.digest_cache: DigestCache | None = None
        self._umask = get_umask()
        self._tracked_paths: dict[str, set[str]] = {}
        # Cached because many files share a directory.
        self._resolve_path: Callable[[str], str] = functools.cache(os.path.realpath)

    def plan_step(self, path: str, desired: Target | None) -> Step:
        """Return the step that brings the file at `path` to `desired`. None releases the file."""
        deployed = self.deployed_targets.get(path)
        if desired and desired.get("skip"):
            return Step(path, deployed, [])
        if desired and _is_alias(path, desired):
            if not deployed:
                return Step(path, None, [])
            desired = None
        target = desired or deployed or self.claims[path]
        if is_directory_missing(target):
            if not desired and deployed and deployed.get("checkout") == "worktree":
                return Step(path, None, [])
            return Step(path, deployed, [])  # keep the record, in case the directory returns

        file_format = target["format"]
        try:
            if file_format == "file":
                step = self._plan_whole_file(path, desired, deployed)
            else:
                step = self._plan_shared_file_with_retries(path, file_format, desired, deployed)
            if step.changes and (conflict := self._find_project_conflict(step, target)):
                return make_error_step(path, None, conflict) if desired else Step(path, None, [])
        except UnsupportedFormatError as error:
            return make_error_step(path, deployed, str(error), PENDING)
        except DocumentParseError as error:
            message = f"{error}. It was left untouched: repair or remove it, then try again."
            return make_error_step(path, deployed, message)
        except OSError as error:
            return make_error_step(path, deployed, write_errors.describe_os_error(path, error))

        if step.record:
            _record_directory(step.record, target)
        if step.changes:
            message = write_errors.check_fleet_repo_link(path, self.policy.replace_links, self._resolve_path)
            if message:
                return make_error_step(path, deployed, message) if desired else Step(path, None, [])
        return step

    def _find_project_conflict(self, step: Step, target: Target) -> str:
        """Return the reason why afleet must not change the project file of `step`, or an empty string."""
        if "checkout" not in target:
            return ""
        from .project_files import find_conflict

        return find_conflict(step.path, target["needs"], step.changes[0].source, self._tracked_paths)

    def _read_target(self, path: str, digest_cache: DigestCache | None = None) -> FileState | None:
        if os.path.isdir(path) and any(other.startswith(path + "/") for other in self.deployed_targets):
            return None  # a deployed directory that this deploy replaces with a file
        return read_file_state(path, digest_cache)

    def _plan_whole_file(self, path: str, desired: Target | None, deployed: Target | None) -> Step:
        if desired and deployed and (step := self._plan_unchanged_file(path, desired, deployed)):
            return step
        actual = self._read_target(path, self.digest_cache)
        step = self._compare_whole_file(path, desired, deployed, actual)
        return step._replace(deleted_slots=("",)) if deployed and not actual else step

    def _plan_unchanged_file(self, path: str, desired: Target, deployed: Target) -> Step | None:
        """Return the step for `path` if its cached digest shows that there is nothing to write or record."""
        if not self.digest_cache:
            return None
        digest = desired["slots"][""]["value"][0]
        mode = self.digest_cache.find_mode(path, digest)
        if mode is None:
            return None
        decision = decide_slot(self._build_file_state(path, desired, deployed, [digest, mode]), self.policy)
        if decision.action or decision.orphan is not ABSENT or {"": decision.record} != deployed["slots"]:
            return None
        return Step(path, {"format": "file", "slots": deployed["slots"]}, [])

    def _build_file_state(
        self, path: str, desired: Target | None, deployed: Target | None, actual_value: object
    ) -> SlotState:
        return SlotState(
            name=path,
            is_file=True,
            desired=desired["slots"][""] if desired else None,
            deployed=deployed["slots"][""] if deployed else None,
            claim=self.claims[path]["slots"].get("") if path in self.claims else None,
            actual=actual_value,
            may_grant=bool(desired and desired.get("grants")),
        )

    def _compare_whole_file(
        self, path: str, desired: Target | None, deployed: Target | None, actual: FileState | None
    ) -> Step:
        state = self._build_file_state(path, desired, deployed, actual.value if actual else ABSENT)
        decision = decide_slot(state, self.policy)
        record = Target(format="file", slots={"": decision.record}) if decision.record else None
        if not decision.action:
            # A file that already matches can be an original, which is copied when it is first recorded.
            is_new_record = (record or {}).get("slots") != (deployed or {}).get("slots")
            orphans = () if decision.orphan is ABSENT else (("", decision.orphan),)
            return Step(path, record, [], actual if is_new_record else None, orphans=orphans)

        changes = [_make_slot_change("", state, decision)]
        if decision.value is ABSENT or decision.action in UNAPPLIED_ACTIONS:
            return Step(path, record, changes, actual)
        digest, mode = decision.value
        if desired and not actual:
            mode &= ~self._umask | 0o700
        elif desired and actual and not (mode ^ actual.mode) & 0o100:
            mode &= actual.mode  # a file that the user made private stays private
        return Step(path, record, changes, actual, digest, mode)

    def _plan_shared_file_with_retries(
        self, path: str, file_format: str, desired: Target | None, deployed: Target | None
    ) -> Step:
        """Retry after a parse error if the file changed: a program may be rewriting it in place."""
        for _ in range(MAX_REREAD_COUNT):
            actual = self._read_target(path)
            try:
                return self._plan_shared_file(path, file_format, desired, deployed, actual)
            except UnsupportedFormatError:
                raise
            except DocumentParseError:
                time.sleep(REREAD_DELAY_SECONDS)
                if self._read_target(path) == actual:
                    raise
        return self._plan_shared_file(path, file_format, desired, deployed, self._read_target(path))

    def _plan_shared_file(
        self,
        path: str,
        file_format: str,
        desired: Target | None,
        deployed: Target | None,
        actual: FileState | None,
    ) -> Step:
        if deployed:
            created_paths = list(deployed["made"])
            original = deployed["original"]
        else:
            created_paths = []
            original = actual.value if actual else None
        document = load_document(file_format, actual.data if actual else None, created_paths)
        edits = self._edit_document(path, document, desired, deployed)
        record = None
        if edits.records:
            record = Target(format=file_format, slots=edits.records, original=original, made=created_paths)
        step = Step(
            path,
            record,
            edits.changes,
            actual,
            mode=actual.mode if actual else NEW_SHARED_FILE_MODES.get(file_format, 0o600),
            orphans=tuple(edits.orphans),
            deleted_slots=tuple(edits.deleted_slots),
        )
        if not step.has_writes:
            return step
        if original is None and not document.content and not document.list_comments():
            return step  # afleet created the file and it is now empty, so it is removed
        if original and (deployed or not record):
            original_data = self.store.read_copy(original[0])
            if original_data is not None and _is_equivalent(
                document, load_document(file_format, original_data, [])
            ):
                return step._replace(content=original_data)  # restores the original formatting too
        return step._replace(content=document.dump())

    def _edit_document(
        self, path: str, document: Document, desired: Target | None, deployed: Target | None
    ) -> _DocumentEdits:
        """Compare each slot of a shared file, and apply the decisions to `document` in memory."""
        desired_slots, deployed_slots, claims = self._load_slots(path, desired, deployed)
        edits = _DocumentEdits({}, [], [], [])
        # Removals come first, because a key may be replaced by a map of the same name.
        removed_slots = [slot for slot in {**deployed_slots, **claims} if slot not in desired_slots]
        for slot in [*removed_slots, *desired_slots]:
            desired_slot = desired_slots.get(slot)
            deployed_slot = deployed_slots.get(slot)
            if deployed_slot and not desired_slot and (path, slot) in self.retained_lines:
                if self.retained_lines[path, slot]:
                    edits.records[slot] = deployed_slot
                continue
            record = desired_slot or deployed_slot
            expected = record["value"] if record else claims[slot].get("original")
            actual = document.get(slot, expected)
            app_keys: JsonObject = {}
            if deployed_slot:
                actual, app_keys = split_app_keys(slot, actual, desired_slot, deployed_slot)
                if actual is ABSENT:
                    edits.deleted_slots.append(slot)
            state = SlotState(
                name=slot,
                is_file=False,
                desired=desired_slot,
                deployed=deployed_slot,
                claim=claims.get(slot),
                actual=actual,
                may_grant=may_grant_access(slot, expected),
            )
            decision = decide_slot(state, self.policy)
            if decision.record:
                edits.records[slot] = decision.record
            if decision.orphan is not ABSENT:
                edits.orphans.append((slot, decision.orphan))
            if not decision.action:
                continue
            edits.changes.append(_make_slot_change(slot, state, decision))
            if decision.action in UNAPPLIED_ACTIONS:
                continue
            if decision.value is ABSENT:
                document.remove(slot)
            else:
                # A later slot can edit this value in the document, which must not alter the receipt's copy.
                value = copy.deepcopy(decision.value)
                document.put(slot, {**app_keys, **value} if app_keys else value)
        return edits

    def _load_slots(
        self, path: str, desired: Target | None, deployed: Target | None
    ) -> tuple[dict[str, Slot], dict[str, Slot], dict[str, Slot]]:
        """Return the desired slots, deployed slots and claims, with each value to be restored decrypted."""
        force = self.policy.force
        desired_slots = dict(desired["slots"]) if desired else {}
        for slot, record in desired_slots.items():
            desired_slots[slot] = self.store.resolve_reference(record, "edit", force)
        deployed_slots = dict(deployed["slots"]) if deployed else {}

        claims = {}
        all_claims = self.claims[path]["slots"] if path in self.claims else {}
        for slot, claim in all_claims.items():
            if self.policy.is_undone(claim):
                claim = self.store.resolve_reference(claim, "original", force)
            is_managed = slot in deployed_slots or slot in desired_slots
            if is_managed or ("original" in claim and self.policy.needs_step(claim)):
                claims[slot] = claim

        for slot, record in deployed_slots.items():
            if slot not in desired_slots and (slot not in claims or self.policy.is_undone(claims[slot])):
                deployed_slots[slot] = self.store.resolve_reference(record, "original", force)
        return desired_slots, deployed_slots, claims


class _DocumentEdits(NamedTuple):
    records: dict[str, Slot]
    changes: list[SlotChange]
    orphans: list[tuple[str, object]]
    deleted_slots: list[str]


def _record_directory(record: Target, target: Target) -> None:
    """Store in `record` the directory that `target` needs, if any."""
    if "needs" not in target:
        return
    record["needs"] = target["needs"]
    if "checkout" in target:
        record["checkout"] = target["checkout"]
    if record["format"] == "file" or "checkout" in target:
        record["inode"] = os.stat(target["needs"]).st_ino


def _is_alias(path: str, target: Target) -> bool:
    """Return whether `path` resolves to one of the files in the target's `unless` list."""
    return "unless" in target and os.path.realpath(path) in map(os.path.realpath, target["unless"])


def _is_equivalent(document: Document, original: Document) -> bool:
    """Return whether `document` has the content of `original`, and no comment that `original` lacks."""
    return original.content == document.content and set(document.list_comments()) <= set(
        original.list_comments()
    )


def _make_slot_change(slot: str, state: SlotState, decision: Decision) -> SlotChange:
    after = decision.value
    if decision.action in UNAPPLIED_ACTIONS:
        after = state.desired["value"] if state.desired else ABSENT
    record = state.desired or state.deployed or state.claim or {}
    return SlotChange(str(decision.action), slot, record["source"], state.actual, after)
