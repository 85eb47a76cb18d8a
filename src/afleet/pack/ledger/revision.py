"""The database's revision, copied to a file outside its directory.

SQLite accepts an empty file, a missing one and an older copy as sound. Only this copy shows the loss.
"""

from __future__ import annotations

import os

REVISION_FILE = "/ledger-revision"  # below the state directory
REVISION_DIGITS = 20  # a fixed width lets one write replace the value in place


def read_revision(state_directory: str) -> int:
    """Return the recorded revision, or 0 if the file is missing or malformed."""
    try:
        with open(state_directory + REVISION_FILE, "rb", buffering=0) as file:
            return int(file.read(REVISION_DIGITS)) % 2**62
    except (OSError, ValueError):
        return 0


def write_revision(state_directory: str, revision: int) -> None:
    """Record `revision`. Call it after the commit, so that the copy is never ahead of an intact database."""
    try:
        descriptor = os.open(state_directory + REVISION_FILE, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            os.write(descriptor, b"%0*d" % (REVISION_DIGITS, revision))
        finally:
            os.close(descriptor)
    except OSError:
        pass  # the events are stored, and the next commit writes a later revision
