"""Write, read and prune snapshots: a manifest `ID.json` for each, and shared content in `objects/`.

An object's mtime is never older than that of a manifest that refers to it, so pruning by mtime alone leaves
every remaining snapshot whole.
"""

from __future__ import annotations

import hashlib
import json
import os
import time

from .. import files
from ..projects import is_within
from . import SNAPSHOT_DIRECTORY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .records import SavedWork, Snapshot

FORMAT_VERSION = 1
ID_LENGTH = 10
MAX_AGE_SECONDS = 14 * 24 * 3600
MAX_STORE_BYTES = 1 << 30
BLOCK_BYTES = 4096  # a small file occupies at least this much
PRUNE_INTERVAL_SECONDS = 3600
PRUNE_AFTER_BYTES = 1 << 20


class SnapshotStore:
    def __init__(self, state_directory: str) -> None:
        self.directory = state_directory + SNAPSHOT_DIRECTORY
        self.lock_path = self.directory + "/lock"
        self._added_byte_count = 0

    def get_object_path(self, digest: str) -> str:
        return f"{self.directory}/objects/{digest}"

    def get_manifest_path(self, snapshot_id: str) -> str:
        return f"{self.directory}/{snapshot_id}.json"

    def add_object(self, content: bytes) -> str:
        """Store `content` unless an identical object exists, and return its digest. Hold the lock."""
        digest = hashlib.sha256(content).hexdigest()
        path = self.get_object_path(digest)
        # Comparing the content repairs an object that a power failure left incomplete.
        if files.read_file(path) != content:
            files.write_private(path, content)
            self._added_byte_count += max(len(content), BLOCK_BYTES)
        return digest

    def read_object(self, digest: str) -> bytes | None:
        """Return the content of an object, or None if it is missing or damaged."""
        content = files.read_file(self.get_object_path(digest))
        return content if content is not None and hashlib.sha256(content).hexdigest() == digest else None

    def add_snapshot(self, work: SavedWork, project: str | None, root: str, session: str, cause: str) -> str:
        """Write the manifest for `work`, and return its id. Identical work has the same id. Hold the lock."""
        snapshot_id = hashlib.sha256(json.dumps(work, sort_keys=True).encode()).hexdigest()[:ID_LENGTH]
        now = time.time()
        snapshot: Snapshot = {
            "format": FORMAT_VERSION,
            "id": snapshot_id,
            "time": now,
            "project": project,
            "root": root,
            "session": session,
            "cause": cause,
            **work,
        }
        for digest in list_objects(work):
            path = self.get_object_path(digest)
            mtime = max(now, os.stat(path).st_mtime)  # the clock may have been set back
            os.utime(path, (mtime, mtime))
        path = self.get_manifest_path(snapshot_id)
        files.write_private(path, json.dumps(snapshot).encode())
        os.utime(path, (now, now))
        last_prune_time = os.stat(self.lock_path).st_mtime
        if self._added_byte_count > PRUNE_AFTER_BYTES or abs(now - last_prune_time) > PRUNE_INTERVAL_SECONDS:
            self.prune(keep_after=now)
        return snapshot_id

    def list_snapshots(self) -> list[Snapshot]:
        """Return the snapshots, newest first."""
        names = os.listdir(self.directory) if os.path.isdir(self.directory) else []
        manifests = (
            files.read_json_object(f"{self.directory}/{name}") for name in names if name[-5:] == ".json"
        )
        snapshots: list[Snapshot] = [item for item in manifests if item.get("format") == FORMAT_VERSION]  # type: ignore[misc]
        return sorted(snapshots, key=lambda snapshot: -snapshot["time"])

    def relocate_snapshots(self, old_directory: str, new_directory: str) -> None:
        """Make the snapshots of `old_directory` restore to `new_directory`. They keep their ids and ages."""

        def relocate_path(path: str) -> str:
            return new_directory + path[len(old_directory) :] if is_within(path, old_directory) else path

        if not os.path.isdir(self.directory):
            return
        with files.Lock(self.lock_path):
            for snapshot in self.list_snapshots():
                if not is_within(snapshot["root"], old_directory):
                    continue
                snapshot["root"] = relocate_path(snapshot["root"])
                snapshot["directories"] = {
                    relocate_path(path): mode for path, mode in snapshot["directories"].items()
                }
                for saved_file in (*snapshot["files"], *snapshot["staged"]):
                    saved_file["path"] = relocate_path(saved_file["path"])
                for entry in snapshot["staged"]:
                    entry["work_tree"] = relocate_path(entry["work_tree"])
                for ref in snapshot["refs"]:
                    ref["work_tree"] = relocate_path(ref["work_tree"])
                path = self.get_manifest_path(snapshot["id"])
                mtime = os.stat(path).st_mtime
                files.write_private(path, json.dumps(snapshot).encode())
                os.utime(path, (mtime, mtime))

    def prune(self, keep_after: float = float("inf")) -> None:
        """Remove the snapshots before `keep_after` that exceed the age or size limit. Hold the lock."""
        entries = []
        for directory in (self.directory, self.directory + "/objects"):
            for entry in os.scandir(directory) if os.path.isdir(directory) else ():
                if entry.is_file() and entry.path != self.lock_path:
                    status = entry.stat()
                    entries.append((status.st_mtime, max(status.st_size, BLOCK_BYTES), entry.path))
        cutoff = time.time() - MAX_AGE_SECONDS
        total_size = 0
        for mtime, size, _ in sorted(entries, reverse=True):
            total_size += size
            if total_size > MAX_STORE_BYTES and mtime < keep_after - 1:  # some file systems round an mtime
                cutoff = max(cutoff, mtime)
                break
        # Manifests come first in `entries`, so an interruption leaves none without its objects.
        for mtime, _, path in entries:
            if mtime <= cutoff:
                files.remove_file(path)
        os.utime(self.lock_path)


def list_objects(work: SavedWork) -> set[str]:
    """Return the digests of the objects that `work` refers to."""
    return {item["object"] for items in (work["files"], work["staged"], work["refs"]) for item in items}
