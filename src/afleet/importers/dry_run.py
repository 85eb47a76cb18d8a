"""Give a dry run a disposable copy of the ledger, because opening the real one can create or migrate it."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from afleet.pack.errors import AfleetError
from afleet.pack.ledger import DIRECTORY
from afleet.pack.ledger.store import Ledger
from afleet.pack.paths import get_local_paths
from afleet.repo import machine_config

COPY_ATTEMPTS = 5


class _DryRunRollbackError(Exception):
    """Rolls back the copy's transaction, because a commit would notify sessions and start processes."""


@contextlib.contextmanager
def open_ledger_copy() -> Iterator[Ledger]:
    original = Path(get_local_paths().state + DIRECTORY, "ledger.db")
    with tempfile.TemporaryDirectory(prefix="afleet-") as state_directory:
        if original.exists():
            _copy_database(original, Path(state_directory + DIRECTORY, original.name))
        ledger = Ledger(state_directory, machine_config.get_machine_name())
        with contextlib.closing(ledger), contextlib.suppress(_DryRunRollbackError), ledger:
            yield ledger
            raise _DryRunRollbackError


def _copy_database(source: Path, destination: Path) -> None:
    """Copy the files, because even a read-only SQLite connection writes to the shared-memory file."""
    for _ in range(COPY_ATTEMPTS):
        shutil.rmtree(destination.parent, ignore_errors=True)
        destination.parent.mkdir()
        # Writers only append to the WAL until a checkpoint, which changes the main file's mtime.
        expected_mtime = source.stat().st_mtime_ns
        shutil.copyfile(source, destination)
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(f"{source}-wal", f"{destination}-wal")
        if source.stat().st_mtime_ns == expected_mtime:
            return
    raise AfleetError(f"{source} changed during each of {COPY_ATTEMPTS} attempts to copy it. Try again.")
