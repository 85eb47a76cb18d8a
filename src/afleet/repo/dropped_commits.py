"""Record the commits that the remote dropped, in a file: a ref would keep their objects from `git gc`."""

import os

from afleet.pack import files
from afleet.repo import git

DROPPED_FILE = "afleet-dropped-commits"
SUPERSEDED_FILE = "afleet-superseded-commits"


def _get_path(root: str, filename: str) -> str:
    return os.path.join(root, git.try_run_git(root, "rev-parse", "--git-common-dir") or ".git", filename)


def _read_commits(root: str, filename: str) -> set[str]:
    return set((files.read_file(_get_path(root, filename)) or b"").decode(errors="replace").split())


def _write_commits(root: str, filename: str, commits: set[str]) -> None:
    files.write_file(_get_path(root, filename), "\n".join(sorted(commits)).encode(), durable=True, tag="sync")


def read_dropped(root: str) -> set[str]:
    return _read_commits(root, DROPPED_FILE)


def write_dropped(root: str, commits: set[str]) -> None:
    _write_commits(root, DROPPED_FILE, commits)


def read_superseded(root: str) -> set[str]:
    """Return the commits that sync advised rebasing away from. Unlike dropped ones, they outlast `git gc`."""
    return _read_commits(root, SUPERSEDED_FILE)


def add_superseded(root: str, commits: set[str]) -> None:
    recorded_commits = read_superseded(root)
    if not commits <= recorded_commits:
        _write_commits(root, SUPERSEDED_FILE, recorded_commits | commits)
