"""Record the home directory of a deploy, and relocate stored paths after that directory moves."""

from __future__ import annotations

import os

from .projects import get_file_id, is_within

# Below the state directory. Two lines: the home's path and the machine's name. probe.sh reads it too.
IDENTITY_FILE = "/deploy/identity"


def read_identity(state_directory: str) -> tuple[str, str]:
    """Return the home directory and machine name of the last deploy, or two empty strings."""
    try:
        with open(state_directory + IDENTITY_FILE, "rb", buffering=0) as file:
            home, _, machine = os.fsdecode(file.read()).rstrip("\n").partition("\n")
    except FileNotFoundError:
        return "", ""
    return home, machine


def save_identity(state_directory: str, home: str, machine: str) -> None:
    if read_identity(state_directory) != (home, machine):
        from . import files  # every hook imports this module

        files.write_private(state_directory + IDENTITY_FILE, os.fsencode(f"{home}\n{machine}\n"))


def is_same_directory(first: str, second: str) -> bool:
    return first == second or get_file_id(first) == get_file_id(second)


def relocate_path(path: str, old_home: str, home: str) -> str:
    """Return `path` moved from `old_home` to `home`, or unchanged if both are the same directory."""
    if old_home in ("", "/") or not is_within(path, old_home) or is_same_directory(old_home, home):
        return path
    return home + path[len(old_home) :]
