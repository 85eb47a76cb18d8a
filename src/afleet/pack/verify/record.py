"""Store the stat signatures that the hooks' files had when all hooks last passed their check."""

from __future__ import annotations

import os

from .. import files

RECORD_FILE = "/deploy/verified"  # below the state directory
# Below the plugin directory.
CONFIG_FILES = ("/machine.json", "/hooks/hooks.json", "/hooks/safe-run.sh", "/.claude-plugin/plugin.json")


def is_hook_file(path: str, plugin: str) -> bool:
    """Return whether afleet's own hooks depend on the deployed file at `path`."""
    if path.startswith(plugin + "/pack/"):
        return True
    return path.startswith(plugin) and path[len(plugin) :] in CONFIG_FILES


def is_verified(state_directory: str, plugin: str) -> bool:
    """Return whether all sources, bytecode, registrations and the interpreter match the saved record."""
    python, signatures = _read_record(state_directory)
    return bool(python) and signatures == _compute_signatures(plugin, python)


def read_signatures(state_directory: str, plugin: str) -> bytes:
    """Return the current signatures of the files that `is_verified` covers."""
    return _compute_signatures(plugin, _read_record(state_directory)[0])


def save_record(state_directory: str, plugin: str, python: str) -> None:
    files.write_private(
        state_directory + RECORD_FILE, os.fsencode(python) + b"\0" + _compute_signatures(plugin, python)
    )


def remove_record(state_directory: str) -> None:
    files.remove_file(state_directory + RECORD_FILE)


def _read_record(state_directory: str) -> tuple[str, bytes]:
    python, _, signatures = (files.read_file(state_directory + RECORD_FILE) or b"").partition(b"\0")
    return os.fsdecode(python), signatures


def _compute_signatures(plugin: str, python: str) -> bytes:
    paths = [python, *(plugin + name for name in CONFIG_FILES)]
    for directory, _, names in os.walk(plugin + "/pack"):
        paths += [f"{directory}/{name}" for name in names]
    return repr([files.get_stat_signature(path) for path in sorted(paths)]).encode()
