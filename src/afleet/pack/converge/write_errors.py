"""Error messages for a target that cannot be written."""

from __future__ import annotations

import os
from typing import Callable

from ..paths import is_fleet_repo
from ..projects import iter_ancestors

SOURCE_DIRECTORIES = ("layers", "hooks", "overlays", "inventory", "deploy")
MISSING_COPY = (
    "afleet has no copy of the content that belongs here. The fleet repo's git history may have it."
)


class MissingRepositoryError(OSError):
    """A worktree's repository was moved or deleted, so git cannot tell which files it tracks."""


def check_fleet_repo_link(path: str, replace_links: bool, resolve_path: Callable[[str], str]) -> str:
    """Return an error message if `path` resolves into a fleet repo, and otherwise an empty string.

    A write through such a symlink would change the source file, and a removal would delete it.
    """
    follows_link = not replace_links and os.path.islink(path)
    if follows_link:
        real_path = resolve_path(path)
    else:
        real_path = os.path.join(resolve_path(os.path.dirname(path)), os.path.basename(path))
    if real_path == path:
        return ""
    for directory in iter_ancestors(real_path):
        parent, name = os.path.split(directory)
        if name in SOURCE_DIRECTORIES and is_fleet_repo(parent):
            alternative = ", or deploy with --replace-links" if follows_link else ""
            return f"a link leads into a fleet repo, to {real_path}. Remove the link{alternative}."
    return ""


def describe_os_error(path: str, error: OSError) -> str:
    """Return the message for `error` on `path`. It names a broken symlink or a file among the ancestors."""
    if isinstance(error, MissingRepositoryError):
        return str(error)
    for ancestor in iter_ancestors(path):
        if os.path.islink(ancestor) and not os.path.exists(ancestor):
            destination = os.readlink(ancestor)
            return f"{ancestor} is a link to {destination}, which is missing. Repair or remove the link."
        if ancestor != path and os.path.isfile(ancestor):
            return f"{ancestor} is not a directory. Move or remove it, then try again."
    real_path = os.path.realpath(path)
    location = f" at {real_path}" if real_path != path else ""
    return f"{error.strerror}{location}. Fix the cause, then try again."
