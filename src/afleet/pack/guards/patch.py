"""Parse the file headers of a patch in the format of Codex's `apply_patch` tool."""

from __future__ import annotations

import os

PATCH_PROGRAMS = ("apply_patch", "applypatch")  # Codex puts both on a command's PATH
FILE_HEADERS = ("*** Add File", "*** Update File", "*** Delete File", "*** Move to")


def list_patched_paths(patch: str, cwd: str) -> list[str]:
    """Return the absolute paths that applying `patch` in `cwd` would modify."""
    paths = []
    for line in patch.split("\n"):
        header, _, name = line.strip().partition(":")  # Codex also accepts an indented header
        if header not in FILE_HEADERS or not name.strip():
            continue
        # Codex resolves `..` lexically.
        directory, base_name = os.path.split(os.path.normpath(os.path.join(cwd, name.strip())))
        entry_path = os.path.join(os.path.realpath(directory), base_name)
        paths.append(entry_path)
        if header != "*** Delete File":  # deleting a symlink does not modify its target
            paths.append(os.path.realpath(entry_path))
    return list(dict.fromkeys(paths))
