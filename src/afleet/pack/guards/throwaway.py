"""Recognize a throwaway directory, whose settings no session of the operator's loads."""

from __future__ import annotations

import os

from ..projects import is_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..hook_protocol import HookRequest

TEMPORARY_DIRECTORIES = ("/tmp", "/var/tmp")


def is_throwaway_directory(directory: str, request: HookRequest) -> bool:
    """Return whether the real path `directory` is below a temporary directory, and is otherwise unused."""
    candidates = (*TEMPORARY_DIRECTORIES, os.environ.get("TMPDIR", ""))
    roots = [os.path.realpath(path) for path in candidates if path.startswith("/") and path.strip("/")]
    # Letter case is ignored, because a case-insensitive disk gives one directory several spellings.
    lowercase_directory = directory.lower()
    root = max((root.lower() for root in roots if is_within(directory, root)), key=len, default="")
    if root in ("", lowercase_directory) or request.projects.find(directory):
        return False
    home, start_directory, *project_directories = (
        os.path.realpath(path).lower()
        for path in (request.paths["home"], request.start_directory, *request.projects.directories.values())
    )
    # Claude Code also loads .mcp.json from the directories above a session's own.
    if any(is_within(path, lowercase_directory) for path in (home, start_directory, *project_directories)):
        return False
    # A home directory can itself be temporary, and can contain $TMPDIR.
    owned_directories = (home, request.fleet_repo.lower() or home)
    return not any(
        is_within(lowercase_directory, path) and is_within(path, root) for path in owned_directories
    )
