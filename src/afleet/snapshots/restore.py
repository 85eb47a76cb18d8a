"""Write a snapshot's files, staged versions, stash entries and branches back."""

import hashlib
import math
import os
import stat
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from afleet.formatting import format_count
from afleet.pack import files
from afleet.pack.errors import AfleetError
from afleet.pack.projects import find_work_tree, is_within, iter_ancestors
from afleet.pack.snapshots.capture import Capture, describe_work, read_entry
from afleet.pack.snapshots.git import STASH_REF, GitError, WorkTree
from afleet.pack.snapshots.records import SavedFile, SavedIndexEntry, SavedRef, SavedWork, Snapshot
from afleet.pack.snapshots.store import SnapshotStore

GIT_TIMEOUT_SECONDS = 600

type Report = Callable[[str], None]


def restore_work(store: SnapshotStore, snapshot: Snapshot, work: SavedWork, report: Report) -> None:
    """Restore `work`, which is part of `snapshot`, after saving what it replaces in a new snapshot."""
    with files.Lock(store.lock_path):
        contents = _read_contents(store, snapshot, work)
        changed_files = [item for item in work["files"] if not is_restored(item, snapshot)]
        try:
            _save_replaced_work(store, snapshot, changed_files, work["staged"], report)
        except GitError as error:
            raise AfleetError(
                f"git failed in {snapshot['root']}, so nothing was restored: {error}"
            ) from error
    for item in changed_files:
        _write_file(item["path"], item, contents[item["object"]], work["directories"])
    if changed_files:
        report(f"Restored {format_count(len(changed_files), 'file')} in {snapshot['root']}.")
    if unchanged_count := len(work["files"]) - len(changed_files):
        report(f"{format_count(unchanged_count, 'file')} already had the saved content.")
    git_steps = [
        (item["path"], item["work_tree"], partial(_restore_staged_version, item, contents[item["object"]]))
        for item in work["staged"]
    ] + [
        (ref["name"], ref["work_tree"], partial(_restore_ref, ref, contents[ref["object"]], snapshot["id"]))
        for ref in work["refs"]
    ]
    failures = []
    for name, root, restore_item in git_steps:
        try:
            report(restore_item(_open_work_tree(root)))
        except GitError as error:
            failures.append(f"{name} was not restored to the repository at {root}: {error}")
    if failures:
        advice = f"`afleet snapshot restore {snapshot['id']} --to DIR` writes them as files."
        raise AfleetError("\n".join([*failures, advice]))


def export_work(
    store: SnapshotStore, snapshot: Snapshot, work: SavedWork, directory: str, report: Report
) -> None:
    """Write `work` below the new or empty `directory`. Staged versions and git packs get a suffix."""
    if os.path.lexists(directory) and (not os.path.isdir(directory) or os.listdir(directory)):
        raise AfleetError(f"{directory} is not an empty directory. Name a new one with --to.")
    contents = _read_contents(store, snapshot, work)
    os.makedirs(directory, 0o700, exist_ok=True)
    for suffix, saved_files in (("", work["files"]), (".staged", work["staged"])):
        for item in saved_files:
            base = snapshot["root"] if is_within(item["path"], snapshot["root"]) else "/"
            path = os.path.join(directory, os.path.relpath(item["path"], base)) + suffix
            _write_file(path, item, contents[item["object"]], {})
    for ref in work["refs"]:
        files.write_file(f"{directory}/{ref['commit']}.pack", contents[ref["object"]])
    report(f"Wrote {describe_work(work)} to {directory}.")
    if work["refs"]:
        report("`git unpack-objects < COMMIT.pack` adds a pack's commits to a repository.")


def _read_contents(store: SnapshotStore, snapshot: Snapshot, work: SavedWork) -> dict[str, bytes]:
    """Return the verified content of each object in `work`, by digest."""
    contents = {}
    for item in (*work["files"], *work["staged"], *work["refs"]):
        content = store.read_object(item["object"])
        if content is None:
            raise AfleetError(
                f"{store.get_object_path(item['object'])} is missing or damaged, so nothing was "
                f"restored. It held {item.get('path') or item.get('name')}. Name the other files: "
                f"`afleet snapshot restore {snapshot['id']} PATH...`"
            )
        contents[item["object"]] = content
    return contents


def is_restored(item: SavedFile, snapshot: Snapshot) -> bool:
    """Return whether the file already has the saved content and mode. Raise if something is in its way."""
    path = item["path"]
    for entry in iter_ancestors(path):
        # Through a symlink, the file would be written somewhere else than where it was.
        is_directory = os.path.isdir(entry) and not os.path.islink(entry)
        is_file = os.path.isfile(entry) or os.path.islink(entry)
        if os.path.lexists(entry) and not (is_file if entry == path else is_directory):
            raise AfleetError(
                f"{entry} is now not a {'file' if entry == path else 'directory'}, so nothing was restored. "
                f"Move it away, or use `afleet snapshot restore {snapshot['id']} --to DIR`."
            )
    return (
        os.path.lexists(path)
        and os.lstat(path).st_mode == item["mode"]
        and os.lstat(path).st_size == item["size"]
        and hashlib.sha256(read_entry(path)).hexdigest() == item["object"]
    )


def _save_replaced_work(
    store: SnapshotStore,
    snapshot: Snapshot,
    changed_files: Sequence[SavedFile],
    staged_versions: Sequence[SavedIndexEntry],
    report: Report,
) -> None:
    capture = Capture(store, math.inf, math.inf)
    for item in changed_files:
        if os.path.lexists(item["path"]):
            capture.add_file(item["path"], snapshot["root"])
    for staged in staged_versions:
        if find_work_tree(staged["work_tree"]) == staged["work_tree"]:
            work_tree = _open_work_tree(staged["work_tree"])
            for entry in work_tree.read_status([f":(literal){staged['path']}"], "no", with_ignored=False):
                if entry.staged_version:
                    capture.add_staged_version(work_tree, entry.path, *entry.staged_version)
    capture.work["staged"] = [item for item in capture.work["staged"] if item not in staged_versions]
    if summary := describe_work(capture.work):
        snapshot_id = store.add_snapshot(
            capture.work, snapshot["project"], snapshot["root"], "", "snapshot restore"
        )
        report(f"Saved the {summary} that this replaces. To undo: `afleet snapshot restore {snapshot_id}`")


def _write_file(path: str, item: SavedFile, content: bytes, directory_modes: Mapping[str, int]) -> None:
    for directory in reversed(list(iter_ancestors(os.path.dirname(path)))):
        if not os.path.isdir(directory):
            os.mkdir(directory)
            if directory in directory_modes:
                os.chmod(directory, directory_modes[directory] | stat.S_IRWXU)
    if stat.S_ISLNK(item["mode"]):
        staging_path = files.get_staging_path(path, str(os.getpid()))
        os.symlink(os.fsdecode(content), staging_path)
        os.replace(staging_path, path)
    else:
        files.write_file(path, content, stat.S_IMODE(item["mode"]))


def _open_work_tree(root: str) -> WorkTree:
    if find_work_tree(root) != root:
        raise GitError("it is no longer a git work tree")
    return WorkTree(root, time.monotonic() + GIT_TIMEOUT_SECONDS)


def _restore_staged_version(item: SavedIndexEntry, content: bytes, work_tree: WorkTree) -> str:
    blob = work_tree.run("hash-object", "-w", "--no-filters", "--stdin", stdin=content).decode().strip()
    name = os.path.relpath(item["path"], work_tree.root)
    work_tree.run("update-index", "--add", "--cacheinfo", f"{item['mode']:o}", blob, name)
    return f"Staged the saved version of {name}."


def _restore_ref(ref: SavedRef, pack: bytes, snapshot_id: str, work_tree: WorkTree) -> str:
    """Add the commits of `ref` to the repository, and give them a name without moving any existing ref."""
    commit = ref["commit"]
    work_tree.run("unpack-objects", "-q", stdin=pack)
    work_tree.run("rev-list", "--objects", "--quiet", commit, "--not", "--all")  # fails if a base is gone
    if ref["name"] == STASH_REF:
        if commit not in work_tree.read_lines("rev-list", "--walk-reflogs", STASH_REF, "--"):
            work_tree.run("stash", "store", "--message", ref["subject"], commit)
        return f"The stash has the entry again: {ref['subject']}"
    name = ref["name"]
    if name == "HEAD" or work_tree.resolve_revision(name) not in ("", commit):
        name = f"{'refs/heads/detached' if name == 'HEAD' else name}-{snapshot_id}"
    if work_tree.resolve_revision(name) != commit:
        work_tree.run("update-ref", name, commit, "")  # the empty old value forbids replacing a ref
    return f"{name.removeprefix('refs/heads/')} has the saved commits, up to {commit[:10]}."
