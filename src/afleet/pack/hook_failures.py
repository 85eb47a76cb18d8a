"""Track which hooks are failing and which sessions were notified. safe-run.sh records the failures.

Below the state directory:

hook-failures.log   the latest failures: UTC time, hook and cause, separated by tabs
failing/HOOK        exists until the hook next succeeds; contains the cause, unless safe-run.sh reports that
hook-notices        "SESSION CAUSE" for each failure that was reported to a session's model
"""

from __future__ import annotations

import os

from . import files
from .hook_protocol import FAILURE_MARKER_DIRECTORY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

LOG_FILE = "/hook-failures.log"
NOTICES_FILE = "/hook-notices"
MAX_NOTICE_COUNT = 200


def read_log(state_directory: str) -> list[tuple[str, str, str]]:
    """Return the time, hook and cause of each recorded failure, oldest first."""
    lines = (files.read_file(state_directory + LOG_FILE) or b"").decode(errors="replace").split("\n")
    rows = (line.split("\t", 2) for line in lines)
    return [(row[0], row[1], row[2]) for row in rows if len(row) == 3]


def list_failing_hooks(state_directory: str) -> list[str]:
    """Return the names of the hooks whose last run failed."""
    try:
        return sorted(
            name.replace(":", "/") for name in os.listdir(state_directory + FAILURE_MARKER_DIRECTORY)
        )
    except OSError:
        return []


def read_cause(state_directory: str, hook: str) -> str:
    return (files.read_file(_get_marker_path(state_directory, hook)) or b"").decode(errors="replace")


def clear_markers(state_directory: str, hooks: Iterable[str]) -> None:
    for hook in hooks:
        files.remove_file(_get_marker_path(state_directory, hook))
        files.remove_file(state_directory + NOTICES_FILE)


def read_notices(state_directory: str) -> list[str]:
    return (files.read_file(state_directory + NOTICES_FILE) or b"").decode(errors="replace").splitlines()


def add_notices(state_directory: str, notices: list[str]) -> None:
    lines = [*read_notices(state_directory), *notices][-MAX_NOTICE_COUNT:]
    files.write_private(
        state_directory + NOTICES_FILE, "".join(line + "\n" for line in lines).encode(errors="replace")
    )


def _get_marker_path(state_directory: str, hook: str) -> str:
    return state_directory + FAILURE_MARKER_DIRECTORY + hook.replace("/", ":")
