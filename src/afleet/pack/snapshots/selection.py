"""Find the snapshot that an id names, and the saved paths that a command line selects."""

from __future__ import annotations

import os

from ..errors import AfleetError
from ..projects import is_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from ..projects import Projects
    from .records import SavedWork, Snapshot
    from .store import SnapshotStore

LATEST = "latest"
LIST_ADVICE = "`afleet snapshot list` shows the snapshots."


def find_snapshot(
    store: SnapshotStore, snapshot_id: str, cwd: str, projects: Projects, get_project_id: Callable[[str], str]
) -> Snapshot:
    """Return the snapshot whose id starts with `snapshot_id`, or the "latest" of the checkout at `cwd`."""
    snapshots = store.list_snapshots()
    if snapshot_id.lower() != LATEST:
        matches = [item for item in snapshots if snapshot_id and item["id"].startswith(snapshot_id.lower())]
        if len(matches) != 1:
            problem = f"{len(matches)} snapshots have" if matches else "No snapshot has"
            raise AfleetError(f'{problem} an id that starts with "{snapshot_id}". {LIST_ADVICE}')
        return matches[0]
    if checkout := projects.find(cwd):
        project_id = get_project_id(checkout.name)
        matches = [
            item
            for item in snapshots
            if item["root"] == checkout.root
            # A git command in a monorepo's package saves the work of the whole repository.
            or (not item["project"] and is_within(checkout.root, item["root"]))
            # A removed worktree has no directory left to run the restore in.
            or (item["project"] == project_id and not os.path.isdir(item["root"]))
        ]
        location = f" of {checkout.root}"
    else:
        matches = [item for item in snapshots if is_within(os.path.realpath(cwd), item["root"])] or snapshots
        location = ""
    if not matches:
        raise AfleetError(f"There is no snapshot{location}. {LIST_ADVICE}")
    return matches[0]


def select_work(snapshot: Snapshot, paths: Sequence[str], cwd: str) -> SavedWork:
    """Return the part of `snapshot` at or below `paths`, or all of it if there are none.

    A path is relative to `cwd`, or else to the snapshot's root.
    """
    if not paths:
        return snapshot
    saved_paths = [item["path"] for item in (*snapshot["files"], *snapshot["staged"])]
    selected_paths: set[str] = set()
    for path in paths:
        for directory in (cwd, snapshot["root"]):
            parent, name = os.path.split(os.path.normpath(os.path.join(directory, path)))
            selector = os.path.join(os.path.realpath(parent), name)
            if matches := [saved_path for saved_path in saved_paths if is_within(saved_path, selector)]:
                break
        else:
            raise AfleetError(
                f"Snapshot {snapshot['id']} has no file at {path}. "
                f"`afleet snapshot show {snapshot['id']}` lists its files."
            )
        selected_paths.update(matches)
    return {
        "files": [item for item in snapshot["files"] if item["path"] in selected_paths],
        "directories": snapshot["directories"],
        "staged": [item for item in snapshot["staged"] if item["path"] in selected_paths],
        "refs": [],
    }
