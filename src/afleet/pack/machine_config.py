"""Read this machine's name and fleet repo, which `afleet init` or `afleet join` stored."""

from __future__ import annotations

import json

from . import files, homes
from .errors import AfleetError
from .paths import get_local_paths

DEFAULT_MACHINE_NAME = "local"  # the name of a machine that has no stored config


def get_config_path(config_directory: str = "") -> str:
    return (config_directory or get_local_paths().config) + "/machine.json"


def read_config(config_directory: str = "", home: str = "") -> tuple[str, str] | None:
    """Return the machine's name and its fleet repo's path, or None if the file does not exist.

    Both parameters default to this process's own directories.
    """
    config_path = get_config_path(config_directory)
    data = files.read_file(config_path)
    if data is None:
        return None
    try:
        stored = json.loads(data)
        repo = homes.relocate_path(stored["repo"], stored.get("home", ""), home or get_local_paths().home)
        return stored["machine"], repo
    except (ValueError, KeyError, TypeError):
        raise AfleetError(
            f"{config_path} is damaged. Run `afleet init DIR --machine NAME` to write it again."
        ) from None


def get_machine_name() -> str:
    stored = read_config()
    return stored[0] if stored else DEFAULT_MACHINE_NAME
