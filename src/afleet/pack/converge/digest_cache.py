"""Remember each whole file's digest by its stat signature, so that a plan reads only the changed files.

An entry is the line "SIGNATURE DIGEST". It describes one version of one inode, and refers to no receipt or
bundle, so a rollback, a kill or another version of afleet cannot invalidate it. Entries are only tested for
membership, never parsed: a damaged one matches no file.
"""

from __future__ import annotations

import contextlib
import os
import stat
import time

from .. import files
from .disk_state import TIMESTAMP_TICK_NS

CACHE_FILE = "/deploy/digests"  # below the state directory
FORMAT_VERSION = 1
HEADER = f"afleet-digests {FORMAT_VERSION}"


class DigestCache:
    def __init__(self, state_directory: str, *, is_trusted: bool = True) -> None:
        """Load the saved entries. If `is_trusted` is false, start without them."""
        self._path = state_directory + CACHE_FILE
        self._saved_entries = self._read_entries() if is_trusted else set()
        self._current_entries: set[str] = set()

    def _read_entries(self) -> set[str]:
        try:
            header, *entries = (files.read_file(self._path) or b"").decode("latin-1").split("\n")
        except OSError:
            return set()
        return set(entries) if header == HEADER else set()

    def find_mode(self, path: str, digest: str) -> int | None:
        """Return the mode of the file at `path` if it is known to have `digest`, and otherwise None."""
        try:
            status = os.stat(path)
        except OSError:
            return None
        entry = _format_entry(status, digest)
        if entry not in self._saved_entries:
            return None
        self._current_entries.add(entry)
        return stat.S_IMODE(status.st_mode)

    def add_entry(self, status: os.stat_result, digest: str) -> None:
        """Record that content with `digest` was read after `status` was taken and found stable."""
        self._current_entries.add(_format_entry(status, digest))

    def save(self) -> None:
        """Replace the saved entries with those that were matched or added. The caller holds the lock."""
        if self._current_entries != self._saved_entries:
            with contextlib.suppress(OSError):  # the next plan reads the files instead
                data = "\n".join([HEADER, *self._current_entries]).encode()
                files.write_file(self._path, data, tag="new")


def is_signature_stable(status: os.stat_result) -> bool:
    """Return whether any write from now on gives the file a change time other than the one in `status`."""
    # A multiple of the tick suggests a file system with coarser timestamps, such as HFS+ or exFAT.
    if status.st_ctime_ns % TIMESTAMP_TICK_NS == 0:
        return False
    # At 100 Hz the kernel's coarse clock lags by a whole tick, so the second tick is the margin.
    return status.st_ctime_ns < time.time_ns() - 2 * TIMESTAMP_TICK_NS


def _format_entry(status: os.stat_result, digest: str) -> str:
    return (
        f"{status.st_dev} {status.st_ino} {status.st_ctime_ns} {status.st_mtime_ns} "
        f"{status.st_size} {status.st_mode} {digest}"
    )
