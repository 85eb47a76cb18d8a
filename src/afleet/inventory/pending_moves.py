"""Record each move until the project's local data has followed, so that a repeated command finishes it."""

import json
from typing import NamedTuple

from afleet.pack import files
from afleet.pack.paths import get_local_paths

RECORD_DIRECTORY = "/project-moves"  # below the state directory; one file for each project id
FORMAT_VERSION = 1


class PendingMove(NamedTuple):
    old_real_path: str
    old_repository_root: str
    new_directory: str


def load_move(project_id: str) -> PendingMove | None:
    record = files.read_json_object(_get_record_path(project_id))
    return PendingMove(*record["move"]) if record.get("version") == FORMAT_VERSION else None


def save_move(project_id: str, move: PendingMove) -> None:
    record = {"version": FORMAT_VERSION, "move": move}
    files.write_private(_get_record_path(project_id), json.dumps(record).encode())


def remove_move(project_id: str) -> None:
    files.remove_file(_get_record_path(project_id))


def _get_record_path(project_id: str) -> str:
    return f"{get_local_paths().state}{RECORD_DIRECTORY}/{project_id}.json"
