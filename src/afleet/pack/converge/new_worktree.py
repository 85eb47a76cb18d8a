"""Extend the last deploy to a worktree that was created after it, without the fleet repo.

The copies enter the current receipt under its serial. The next deploy therefore updates or removes them, and
a rollback still undoes the last deploy.
"""

from __future__ import annotations

import contextlib

from .. import files
from ..errors import AfleetError
from .apply import StepWriter, find_missing_directories
from .messages import Slot, Target
from .ownership import Policy
from .plan import Planner
from .receipt import JOURNAL_FILE, Receipt, ReceiptStore
from .step import Step, read_file_state

PART_BY_PATH = {"/.claude/settings.local.json": "settings", "/.mcp.json": "servers"}


def copy_project_targets(store: ReceiptStore, directory: str, worktree: str, parts: list[str]) -> None:
    """Write the `parts` deployed in the project's `directory` to `worktree`, unless a deploy is running."""
    lock = files.Lock(store.state_directory + "/deploy.lock", blocking=False)
    with contextlib.suppress(OSError, AfleetError), lock:  # the caller reports the files that are missing
        receipt = store.load()
        if not receipt or store.is_receipt_lost or "moved_from" in receipt or store.load(JOURNAL_FILE):
            return
        targets, contents = _map_targets(receipt, directory, worktree, parts)
        planner = Planner(store, receipt["targets"], Policy(keep_originals=True, serial=receipt["serial"]))
        steps = [planner.plan_step(path, target) for path, target in targets.items()]
        steps = [step for step in steps if step.has_writes]
        if not steps:
            return
        receipt["folders"] = sorted({*receipt["folders"], *find_missing_directories(steps)})
        store.save(_add_records(receipt, steps), JOURNAL_FILE)
        writer = StepWriter(planner, contents.get, receipt["serial"])
        store.save(_add_records(receipt, [writer.write_step(step, targets[step.path]) for step in steps]))
        files.remove_file(store.get_path(JOURNAL_FILE))


def _map_targets(
    receipt: Receipt, directory: str, worktree: str, parts: list[str]
) -> tuple[dict[str, Target], dict[str, bytes]]:
    """Return the targets that `worktree` lacks, and the content of the whole files by digest."""
    targets, contents = {}, {}
    for path, record in receipt["targets"].items():
        if record.get("checkout") != "main" or record["needs"] != directory:
            continue
        suffix = path[len(directory) :]
        part = PART_BY_PATH.get(suffix) or suffix.removeprefix("/.claude/").partition("/")[0]
        if part not in parts or worktree + suffix in receipt["targets"]:
            continue
        if record["format"] == "file":
            actual = read_file_state(path)
            if not actual or actual.digest != record["slots"][""]["value"][0]:
                continue  # a local edit stays local
            contents[actual.digest] = actual.data
        slots = {
            name: Slot(value=slot["value"], source=slot["source"]) for name, slot in record["slots"].items()
        }
        targets[worktree + suffix] = Target(
            format=record["format"], slots=slots, needs=worktree, checkout="worktree"
        )
    return targets, contents


def _add_records(receipt: Receipt, steps: list[Step]) -> Receipt:
    records = {step.path: step.record for step in steps if step.record}
    return {**receipt, "targets": {**receipt["targets"], **records}}
