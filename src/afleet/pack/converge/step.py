"""The state of one target on disk, and the planned changes to it."""

from __future__ import annotations

import hashlib
import os
import stat
from typing import Any, NamedTuple

from .compare import ERROR, OVERWRITE, UNAPPLIED_ACTIONS
from .digest_cache import DigestCache, is_signature_stable
from .messages import Target
from .slots import ABSENT


class FileState(NamedTuple):
    data: bytes
    mode: int

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @property
    def value(self) -> list[Any]:
        """The [sha256, mode] pair that a whole file's slot stores."""
        return [self.digest, self.mode]


class SlotChange(NamedTuple):
    action: str
    slot: str
    source: str
    before: object  # the slot's value, or ABSENT
    after: object


class Step(NamedTuple):
    """The planned changes to one target."""

    path: str
    record: Target | None  # the target's entry in the new receipt
    changes: list[SlotChange]
    actual: FileState | None = None
    content: bytes | str | None = None  # the new bytes, their sha256, or None to remove the file
    mode: int = 0
    error: str = ""
    orphans: tuple[tuple[str, object], ...] = ()  # slot and original; see Decision.orphan
    deleted_slots: tuple[str, ...] = ()  # slots that are in the receipt but missing on the machine

    @property
    def has_writes(self) -> bool:
        # Most steps have no changes, and creating a generator for each of them takes milliseconds.
        return bool(self.changes) and any(change.action not in UNAPPLIED_ACTIONS for change in self.changes)

    @property
    def overwrites_edits(self) -> bool:
        return any(change.action == OVERWRITE for change in self.changes)


def read_file_state(path: str, digest_cache: DigestCache | None = None) -> FileState | None:
    """Return the content and mode of the regular file at `path`, or None if it does not exist.

    The file's digest is added to `digest_cache`, unless the file changed too recently.
    """
    try:
        # Without O_NONBLOCK, a named pipe at `path` would hang the deploy.
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise OSError(0, "It is not a regular file")
            is_stable = is_signature_stable(status)  # before the read, which a later write could follow
            state = FileState(file.read(), stat.S_IMODE(status.st_mode))
            if digest_cache and is_stable:
                digest_cache.add_entry(status, state.digest)
            return state
    except (FileNotFoundError, NotADirectoryError):
        return None


def make_error_step(path: str, deployed: Target | None, error: str, action: str = ERROR) -> Step:
    """Return a step that reports `error` and leaves both the file and its record unchanged."""
    return Step(path, deployed, [SlotChange(action, "", "", ABSENT, ABSENT)], error=error)


def is_directory_missing(target: Target) -> bool:
    """Return whether the project directory that `target` needs is missing."""
    return "needs" in target and not os.path.isdir(target["needs"])
