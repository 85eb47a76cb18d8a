"""List, describe and restore this machine's snapshots."""

import os
import stat
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypedDict

from afleet.pack import files
from afleet.pack.errors import AfleetError
from afleet.pack.hook_config import ProjectConfig
from afleet.pack.paths import get_local_paths
from afleet.pack.project_names import ProjectNames, load_deployed_names
from afleet.pack.projects import Projects, is_within
from afleet.pack.snapshots.capture import describe_work
from afleet.pack.snapshots.git import STASH_REF
from afleet.pack.snapshots.records import SavedRef, SavedWork, Snapshot
from afleet.pack.snapshots.selection import find_snapshot, select_work
from afleet.pack.snapshots.store import SnapshotStore
lazy from afleet.snapshots.restore import export_work, is_restored, restore_work

RESTORE_EFFECTS = ("replace", "stage", "create", "add", "keep")


class SnapshotSummary(TypedDict):
    """The keys of `snapshot list --json`."""

    id: str
    time: float
    project: str | None
    root: str
    session: str
    cause: str
    content: str
    size: int


class SnapshotItem(TypedDict):
    kind: str  # file, symlink, staged, stash or ref
    name: str  # a path relative to the root if it is below that, a ref, or a stash entry's message
    mode: str  # octal; empty for a stash entry or a ref
    size: int


class SnapshotDetails(SnapshotSummary):
    items: list[SnapshotItem]


class RestoreStep(NamedTuple):
    effect: str  # one of RESTORE_EFFECTS
    name: str  # as in SnapshotItem


class RestorePlan(NamedTuple):
    question: str
    steps: list[RestoreStep]  # those that replace something come first


def list_snapshots(project: str | None = None) -> list[SnapshotSummary]:
    """Return the snapshots of `project`, or all, newest first."""
    store = _open_store()
    names = load_deployed_names()
    summaries = [_summarize_snapshot(item, names) for item in store.list_snapshots()]
    summaries = [summary for summary in summaries if project in (None, summary["project"])]
    if project and not summaries and project not in _read_projects():
        raise AfleetError(
            f'There is no project "{project}" on this machine. `afleet project list` shows them.'
        )
    return summaries


def describe_snapshot(snapshot_id: str) -> SnapshotDetails:
    snapshot = _find_snapshot(_open_store(), snapshot_id)
    items: list[SnapshotItem] = []
    for kind, saved_files in (("file", snapshot["files"]), ("staged", snapshot["staged"])):
        items += [
            {
                "kind": "symlink" if kind == "file" and stat.S_ISLNK(item["mode"]) else kind,
                "name": format_saved_path(item["path"], snapshot["root"]),
                "mode": f"{stat.S_IMODE(item['mode']):o}",
                "size": item["size"],
            }
            for item in sorted(saved_files, key=lambda item: item["path"])
        ]
    for ref in snapshot["refs"]:
        kind = "stash" if ref["name"] == STASH_REF else "ref"
        items.append({"kind": kind, "name": _format_ref(ref), "mode": "", "size": ref["size"]})
    return {**_summarize_snapshot(snapshot, load_deployed_names()), "items": items}


def plan_restore(snapshot_id: str, paths: Sequence[str]) -> RestorePlan:
    """Return what `restore_snapshot` would do in place now. Raise AfleetError if something is in its way."""
    snapshot = _find_snapshot(_open_store(), snapshot_id)
    work = select_work(snapshot, paths, os.getcwd())
    steps = []
    for item in work["files"]:
        is_present = os.path.lexists(item["path"])
        effect = "keep" if is_restored(item, snapshot) else "replace" if is_present else "create"
        steps.append(RestoreStep(effect, format_saved_path(item["path"], snapshot["root"])))
    steps += [
        RestoreStep("stage", format_saved_path(item["path"], snapshot["root"])) for item in work["staged"]
    ]
    steps += [RestoreStep("add", _format_ref(ref)) for ref in work["refs"]]
    steps.sort(key=lambda step: (RESTORE_EFFECTS.index(step.effect), step.name))
    return RestorePlan(_format_question(snapshot, work), steps)


def restore_snapshot(
    snapshot_id: str,
    paths: Sequence[str],
    output_directory: str | None,
    confirm: Callable[[str], None],
    report: Callable[[str], None],
) -> None:
    """Restore the files at or below `paths`, or everything, in place or to `output_directory`."""
    store = _open_store()
    snapshot = _find_snapshot(store, snapshot_id)
    work = select_work(snapshot, paths, os.getcwd())
    if output_directory:
        export_work(store, snapshot, work, os.path.abspath(output_directory), report)
        return
    confirm(_format_question(snapshot, work))
    restore_work(store, snapshot, work, report)


def format_saved_path(path: str, root: str) -> str:
    return os.path.relpath(path, root) if is_within(path, root) else path


def _format_question(snapshot: Snapshot, work: SavedWork) -> str:
    return f"Restore {describe_work(work)} of snapshot {snapshot['id']} to {snapshot['root']}?"


def _format_ref(ref: SavedRef) -> str:
    return ref["subject"] if ref["name"] == STASH_REF else f"{ref['name']} at {ref['commit'][:10]}"


def _open_store() -> SnapshotStore:
    """Return the store, after removing what has expired since the guard last saved something."""
    store = SnapshotStore(get_local_paths().state)
    if os.path.isdir(store.directory) and (descriptor := files.try_lock(store.lock_path)) is not None:
        try:
            store.prune()
        finally:
            os.close(descriptor)
    return store


def _read_projects() -> dict[str, ProjectConfig]:
    """Return the projects that the deployed guard knows, which needs no valid fleet repo."""
    config = files.read_json_object(get_local_paths().plugin + "/machine.json")
    return dict(config.get("projects", {}))


def _find_snapshot(store: SnapshotStore, snapshot_id: str) -> Snapshot:
    configs = _read_projects()
    projects = Projects({name: config["path"] for name, config in configs.items()})
    return find_snapshot(
        store, snapshot_id, os.getcwd(), projects, lambda name: configs[name].get("id", name)
    )


def _summarize_snapshot(snapshot: Snapshot, names: ProjectNames) -> SnapshotSummary:
    return {
        "id": snapshot["id"],
        "time": snapshot["time"],
        "project": snapshot["project"] and names.get_name(snapshot["project"]),
        "root": snapshot["root"],
        "session": snapshot["session"],
        "cause": snapshot["cause"],
        "content": describe_work(snapshot),
        "size": sum(item["size"] for item in (*snapshot["files"], *snapshot["staged"], *snapshot["refs"])),
    }
