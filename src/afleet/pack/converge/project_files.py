"""Prevent a deploy from changing a file that a project's repository tracks, or one outside the project."""

from __future__ import annotations

import os
import subprocess

from ..projects import find_work_tree, is_within, read_git_link
from .write_errors import MissingRepositoryError


def find_missing_git_directory(worktree: str) -> str:
    """Return the git directory that `worktree` links to if it does not exist, or an empty string."""
    git_directory = read_git_link(worktree)
    return "" if os.path.isdir(git_directory) else git_directory


def find_conflict(path: str, directory: str, source: str, tracked_paths: dict[str, set[str]]) -> str:
    """Return the reason not to write `path` in the project at `directory`, or an empty string.

    `tracked_paths` caches the case-folded paths in the index of each directory.
    """
    real_path, directory = os.path.realpath(path), os.path.realpath(directory)
    if not is_within(real_path, directory):
        return (
            f"a link leads out of the project, to {real_path}, which other projects may load. "
            f"Remove the link, or remove {source} from the fleet repo."
        )
    if directory not in tracked_paths:
        if git_directory := find_missing_git_directory(find_work_tree(directory) or directory):
            raise MissingRepositoryError(
                f"this worktree's git directory {git_directory} is missing. If you moved the project, run "
                "`afleet project move NAME NEW_PATH`, then deploy. If you deleted it, remove the worktree."
            )
        tracked_paths[directory] = _list_tracked_paths(directory)
    if os.path.relpath(real_path, directory).casefold() in tracked_paths[directory]:
        return (
            "the project's git repository tracks this file, so afleet does not change it. "
            f"Untrack it with `git rm --cached`, or remove {source} from the fleet repo."
        )
    return ""


def _list_tracked_paths(directory: str) -> set[str]:
    if not find_work_tree(directory):
        return set()
    # A git hook that runs a deploy has exported the variables of another repository.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z"]
    result = subprocess.run(command, cwd=directory, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    if result.returncode:
        cause = os.fsdecode(result.stderr).partition("\n")[0]
        raise OSError(0, f"git cannot list the files that the project tracks ({cause})")
    return set(os.fsdecode(result.stdout).casefold().split("\0"))
