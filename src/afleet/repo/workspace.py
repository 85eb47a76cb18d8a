"""A private directory for one operation on the fleet repo. It holds all of that operation's temporary files.

Its owner holds a lock on it. An unlocked workspace belongs to a killed process: see recovery.py.
"""

import contextlib
import fcntl
import glob
import json
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator

from afleet.pack import files
from afleet.repo.interrupted import WORKSPACE_PARENTS

JOURNAL_FILE = "journal.json"
GIT_LOCKS_FILE = "git-locks.json"
STALE_LOCK_SECONDS = 1.0  # git holds a lock on a ref or on its config for milliseconds


class Workspace:
    def __init__(self, root: str, path: str, descriptor: int) -> None:
        self.root = root
        self.path = path
        self.descriptor = descriptor  # of the lock file

    @classmethod
    def create(cls, root: str) -> Workspace:
        git_parent, fallback_parent = WORKSPACE_PARENTS
        parent = f"{root}/{git_parent if os.path.isdir(root + '/.git') else fallback_parent}"
        while True:
            path = f"{parent}/{os.urandom(8).hex()}"
            # Another process may remove the empty parent, or remove the directory before it is locked.
            with contextlib.suppress(FileNotFoundError):
                os.makedirs(path, 0o700)
                if workspace := cls.try_acquire(root, path):
                    return workspace

    @classmethod
    def try_acquire(cls, root: str, path: str) -> Workspace | None:
        """Lock and return the workspace at `path`, or None if it is locked already or was removed."""
        try:
            descriptor = os.open(path + "/lock", os.O_RDWR | os.O_CREAT, 0o600)
        except FileNotFoundError:
            return None
        with contextlib.suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(descriptor), os.stat(path + "/lock")):
                return cls(root, path, descriptor)
        os.close(descriptor)
        return None

    def release(self) -> None:
        os.close(self.descriptor)

    def remove(self) -> None:
        files.remove_file(f"{self.path}/{JOURNAL_FILE}")  # first, because it refers to the other files
        shutil.rmtree(self.path, ignore_errors=True)
        with contextlib.suppress(OSError):
            os.rmdir(os.path.dirname(self.path))

    def record_git_locks(self, git_directory: str, names: Iterable[str]) -> None:
        """Record the lock files that the next git commands may create, except those that already exist.

        A name is a ref or a file below `git_directory`. One in afleet's own refs may end in `/**/*`.
        """
        paths = [f"{git_directory}/{name}.lock" for name in (*names, "packed-refs", "reftable/tables.list")]
        absent = [
            os.path.relpath(path, os.path.realpath(self.root)) for path in paths if not os.path.lexists(path)
        ]
        recorded = files.read_json_object(f"{self.path}/{GIT_LOCKS_FILE}").get("paths", [])
        files.write_file(
            f"{self.path}/{GIT_LOCKS_FILE}", json.dumps({"paths": [*recorded, *absent]}).encode()
        )

    def remove_stale_git_locks(self) -> None:
        recorded = files.read_json_object(f"{self.path}/{GIT_LOCKS_FILE}").get("paths", [])
        for path in (path for name in recorded for path in _expand_pattern(f"{self.root}/{name}")):
            if signature := files.get_stat_signature(path):
                age = time.time() - signature[0] / 1e9
                time.sleep(min(max(STALE_LOCK_SECONDS - age, 0), STALE_LOCK_SECONDS))
                if files.get_stat_signature(path) == signature:
                    files.remove_file(path)


def _expand_pattern(path: str) -> list[str]:
    directory, pattern, _ = path.partition("/**/*.lock")
    return glob.glob(glob.escape(directory) + pattern, recursive=True) if pattern else [path]


def list_workspaces(root: str) -> list[str]:
    paths = []
    for parent in WORKSPACE_PARENTS:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            names = os.listdir(f"{root}/{parent}")
            paths += [f"{root}/{parent}/{name}" for name in names if re.fullmatch("[0-9a-f]{16}", name)]
            if not names:
                with contextlib.suppress(OSError):
                    os.rmdir(f"{root}/{parent}")
    return paths


@contextlib.contextmanager
def open_workspace(root: str) -> Iterator[Workspace]:
    """Yield a new workspace. It is removed afterwards, unless it still has a journal to recover."""
    workspace = Workspace.create(root)
    try:
        yield workspace
    except BaseException:
        workspace.remove_stale_git_locks()  # git may have been killed alone
        raise
    finally:
        if not os.path.exists(f"{workspace.path}/{JOURNAL_FILE}"):
            workspace.remove()
        workspace.release()
