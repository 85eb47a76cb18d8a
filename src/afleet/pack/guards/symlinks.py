"""Cached symlink resolution. Effects contain real paths, while dotfiles are often symlinks."""

from __future__ import annotations

import os

_real_paths = {"": "", "/": ""}


def get_real_path(path: str) -> str:
    """Return `os.path.realpath` of an absolute, normalized `path`, but "" for the root directory.

    The result for each ancestor is cached, so paths in the same directory need few system calls.
    """
    if path not in _real_paths:
        entry_path = resolve_parent(path)
        _real_paths[path] = os.path.realpath(entry_path) if os.path.islink(entry_path) else entry_path
    return _real_paths[path]


def resolve_parent(path: str) -> str:
    """Resolve the symlinks in all but the last component of `path`, as `rm` and `ln -sf` do."""
    directory, _, name = path.rpartition("/")
    return f"{get_real_path(directory)}/{name}"


def list_symlinks(directory: str) -> list[str]:
    try:
        with os.scandir(directory) as entries:
            return [entry.path for entry in entries if entry.is_symlink()]
    except OSError:
        return []
