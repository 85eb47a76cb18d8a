"""The data of a project's snapshot pages."""

import hashlib
import os

from afleet.console.views.projects import ProjectHeader, get_header
from afleet.pack.errors import AfleetError
from afleet.pack.project_names import load_deployed_names
from afleet.snapshots import service as snapshot_service
from afleet.snapshots.service import RestorePlan, SnapshotDetails, SnapshotSummary


class SnapshotList(ProjectHeader):
    snapshots: list[SnapshotSummary]


class SnapshotPage(ProjectHeader):
    snapshot: SnapshotDetails


class RestorePage(SnapshotPage):
    paths: list[str]  # empty for the whole snapshot
    plan: RestorePlan
    digest: str  # of `plan`, so that a form restores only what its page named


def list_snapshots(repo: str | None, name: str) -> SnapshotList:
    header = get_header(repo, name)
    deployed_name = load_deployed_names().get_name(header["id"])
    snapshots = [item for item in snapshot_service.list_snapshots() if item["project"] == deployed_name]
    return {**header, "snapshots": snapshots}


def get_snapshot(repo: str | None, name: str, snapshot_id: str) -> SnapshotPage:
    header = get_header(repo, name)
    snapshot = snapshot_service.describe_snapshot(snapshot_id)
    if snapshot["project"] != load_deployed_names().get_name(header["id"]):
        raise AfleetError(f"Snapshot {snapshot['id']} is of {snapshot['root']}, not of {header['name']}.")
    return {**header, "snapshot": snapshot}


def get_restore_page(repo: str | None, name: str, snapshot_id: str, item_number: str) -> RestorePage:
    """Plan to restore everything, or the file with the 1-based `item_number`: a name may not be UTF-8."""
    page = get_snapshot(repo, name, snapshot_id)
    snapshot = page["snapshot"]
    paths = []
    if item_number:
        items = {str(number): item for number, item in enumerate(snapshot["items"], 1) if item["mode"]}
        if item_number not in items:
            raise AfleetError(f'Snapshot {snapshot["id"]} has no file with the number "{item_number}".')
        paths = [os.path.join(snapshot["root"], items[item_number]["name"])]
    plan = snapshot_service.plan_restore(snapshot["id"], paths)
    return {**page, "paths": paths, "plan": plan, "digest": hashlib.sha256(repr(plan).encode()).hexdigest()}
