"""The allowances of each session, and its pending request. Stored as one JSON file for each session."""

from __future__ import annotations

import json
import os
import time

from ... import files
from ...session import sanitize_session_id

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from ..records import SessionAllowances

FORMAT_VERSION = 1
DIRECTORY = "/allowances"  # below the state directory
MAX_AGE_SECONDS = 30 * 86400  # Claude Code's default retention of the transcript that a resume needs


def load_allowances(state_directory: str, session_id: str) -> SessionAllowances | None:
    """Return the record of `session_id`. A corrupt file, or one in another format, grants nothing."""
    record = _read_record(_get_record_path(state_directory, session_id))
    return record if record and record["session"] == session_id else None


def list_allowances(state_directory: str) -> list[SessionAllowances]:
    directory = state_directory + DIRECTORY
    names = os.listdir(directory) if os.path.isdir(directory) else []
    records = (_read_record(f"{directory}/{name}") for name in names if name.endswith(".json"))
    return [record for record in records if record]


def update_allowances(
    state_directory: str, session_id: str, directory: str, change: Callable[[SessionAllowances], object]
) -> None:
    """Apply `change` to the record of `session_id`, a session that started in `directory`, and store it."""
    with files.Lock(state_directory + "/allowances.lock"):
        record = load_allowances(state_directory, session_id) or {
            "format": FORMAT_VERSION,
            "session": session_id,
            "directory": directory,
            "projects": [],
            "request": None,
        }
        change(record)
        files.write_private(_get_record_path(state_directory, session_id), json.dumps(record).encode())
        files.remove_old_files(state_directory + DIRECTORY, MAX_AGE_SECONDS)


def add_projects(record: SessionAllowances, project_ids: Iterable[str]) -> None:
    record["projects"] = sorted({*record["projects"], *project_ids})
    record["request"] = None


def _get_record_path(state_directory: str, session_id: str) -> str:
    return f"{state_directory}{DIRECTORY}/{sanitize_session_id(session_id)}.json"


def _read_record(path: str) -> SessionAllowances | None:
    try:
        if os.stat(path).st_mtime < time.time() - MAX_AGE_SECONDS:
            return None
        record: SessionAllowances = json.loads(files.read_file(path) or b"")
        is_valid = (
            record["format"] == FORMAT_VERSION
            and isinstance(record["projects"], list)
            and {"session", "directory", "request"} <= record.keys()
        )
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return record if is_valid else None
