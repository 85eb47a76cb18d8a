"""The files that `afleet snapshot restore` would write, so that the other guards apply to them."""

from __future__ import annotations

import os

from ..errors import AfleetError
from ..shell.programs.options import parse_options
from ..shell.state import UNKNOWN
from ..snapshots.selection import LATEST, find_snapshot, select_work
from ..snapshots.store import SnapshotStore
from .operator_commands import find_afleet_arguments

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..effects import Effects
    from ..hook_protocol import HookRequest


def add_restore_effects(effects: Effects, request: HookRequest) -> None:
    store = SnapshotStore(request.paths["state"])
    for command in effects.commands:
        arguments = find_afleet_arguments(command.argv)
        options, operands = parse_options(["afleet", *arguments], "--to")
        if operands[:2] != ["snapshot", "restore"] or len(operands) < 3:
            continue
        if options.get("--to"):
            effects.writes.append(
                os.path.realpath(os.path.join(command.cwd, options["--to"][-1].replace(UNKNOWN, "*")))
            )
            continue
        snapshot_id, *paths = operands[2:]
        is_unknown = UNKNOWN in "".join(operands)
        try:
            snapshot = find_snapshot(
                store,
                LATEST if UNKNOWN in snapshot_id else snapshot_id,
                command.cwd,
                request.projects,
                request.get_project_id,
            )
            work = select_work(snapshot, [] if is_unknown else paths, command.cwd)
        except AfleetError:
            continue  # the command fails in the same way
        effects.writes += [item["path"] for item in work["files"]]
        effects.builds += [item["work_tree"] for item in work["staged"]] + [
            item["work_tree"] for item in work["refs"]
        ]
