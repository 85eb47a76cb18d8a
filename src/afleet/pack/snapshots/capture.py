"""Copy files, staged versions and commits into one snapshot."""

from __future__ import annotations

import os
import stat
import time

from .. import files
from ..projects import is_within, iter_ancestors

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .git import WorkTree
    from .records import SavedWork
    from .store import SnapshotStore


class Capture:
    """The work for one snapshot. With `store` as None, it only counts. Otherwise hold the store's lock."""

    def __init__(self, store: SnapshotStore | None, max_byte_count: float, deadline: float) -> None:
        self.store = store
        self.remaining_byte_count = max_byte_count
        self.deadline = deadline
        self.work: SavedWork = {"files": [], "directories": {}, "staged": [], "refs": []}

    def add_file(self, path: str, root: str) -> None:
        """Add the regular file or symlink `path`, and the modes of its directories below `root`.

        Like the other methods, this raises OSError if it cannot, as when the size limit is exceeded.
        """
        status = os.lstat(path)
        self._reserve(status.st_size)
        digest = self.store.add_object(read_entry(path)) if self.store else ""
        self.work["files"].append(
            {"path": path, "mode": status.st_mode, "size": status.st_size, "object": digest}
        )
        for directory in iter_ancestors(os.path.dirname(path)):
            if directory in self.work["directories"] or not is_within(directory, root):
                break
            self.work["directories"][directory] = stat.S_IMODE(os.stat(directory).st_mode)

    def add_staged_version(self, work_tree: WorkTree, path: str, mode: int, blob: str) -> None:
        content = work_tree.run("cat-file", "blob", blob)
        self.work["staged"].append(
            {
                "path": path,
                "mode": mode,
                "size": len(content),
                "object": self._add_content(content),
                "work_tree": work_tree.root,
            }
        )

    def add_ref(self, work_tree: WorkTree, name: str, commit: str, subject: str, bases: list[str]) -> None:
        """Add the objects of `commit` that `bases`, each a commit id prefixed with "^", do not hold."""
        revisions = "".join(revision + "\n" for revision in (commit, *bases))
        pack = work_tree.run("pack-objects", "--revs", "--stdout", "--quiet", stdin=revisions.encode())
        self.work["refs"].append(
            {
                "work_tree": work_tree.root,
                "name": name,
                "commit": commit,
                "subject": subject,
                "size": len(pack),
                "object": self._add_content(pack),
            }
        )

    def _add_content(self, content: bytes) -> str:
        self._reserve(len(content))
        return self.store.add_object(content) if self.store else ""

    def _reserve(self, byte_count: int) -> None:
        if time.monotonic() > self.deadline:
            raise TimeoutError
        if byte_count > self.remaining_byte_count:
            raise SizeLimitError
        self.remaining_byte_count -= byte_count


class SizeLimitError(OSError):
    """The content would take the snapshot over its size limit."""


def read_entry(path: str) -> bytes:
    """Return the content of the regular file `path`, or the target of the symlink `path`."""
    return os.readlink(os.fsencode(path)) if os.path.islink(path) else files.read_file(path) or b""


def describe_work(work: SavedWork) -> str:
    """Return a summary such as "3 files and 1 stash entry", or "" if `work` is empty."""
    stash_count = sum(ref["name"] == "refs/stash" for ref in work["refs"])
    counts = (
        (len(work["files"]), "file", "files"),
        (len(work["staged"]), "staged version", "staged versions"),
        (stash_count, "stash entry", "stash entries"),
        (len(work["refs"]) - stash_count, "branch or tag", "branches or tags"),
    )
    return " and ".join(f"{count} {one if count == 1 else many}" for count, one, many in counts if count)
