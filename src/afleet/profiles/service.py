"""Add, select and list profiles. A profile exists if its directory does."""

import os
import re

from afleet.pack import files, machine_config
from afleet.pack.errors import AfleetError, UsageError
from afleet.pack.paths import (
    APP_DIRECTORIES,
    DEFAULT_PROFILE,
    PROFILE_VARIABLE,
    SELECTED_PROFILE_FILE,
    MachinePaths,
    get_local_paths,
    list_profile_names,
)
lazy from afleet.profiles.records import Profile
lazy from afleet.repo.schema import format_suggestion


def _get_profile_paths(name: str) -> MachinePaths:
    return MachinePaths({**os.environ, PROFILE_VARIABLE: name})


def require_profile(name: str) -> None:
    names = list_profile_names(get_local_paths().home)
    if name not in names:
        raise AfleetError(
            f'There is no profile "{name}".{format_suggestion(name, names)} '
            "See `afleet profile list`, or go back with `afleet profile use default`."
        )


def add_profile(name: str) -> Profile:
    # The name goes into paths and unit names, and macOS ignores letter case.
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,31}", name):
        raise UsageError(f'"{name}" cannot name a profile. Use up to 32 lower-case letters, digits, - and _.')
    paths = _get_profile_paths(name)
    if name in list_profile_names(paths.home):
        raise AfleetError(f'Profile "{name}" is already there. See `afleet profile show {name}`.')
    for directory in (
        paths.profile_directory,
        *(f"{paths.profile_directory}/{app}" for app in APP_DIRECTORIES.values()),
    ):
        os.makedirs(directory, 0o700, exist_ok=True)
    return describe_profile(name)


def use_profile(name: str) -> None:
    require_profile(name)
    path = get_local_paths().home + SELECTED_PROFILE_FILE
    if name == DEFAULT_PROFILE:
        files.remove_file(path)
    else:
        files.write_private(path, f"{name}\n".encode())


def describe_profile(name: str | None = None) -> Profile:
    current = get_local_paths().profile
    require_profile(name or current)
    paths = _get_profile_paths(name or current)
    machine, repo = machine_config.read_config(paths.config) or (None, None)
    return {
        "name": paths.profile,
        "current": paths.profile == current,
        "repo": repo,
        "machine": machine,
        "claude": paths.claude,
        "config": paths.config,
        "state": paths.state,
    }


def list_profiles() -> list[Profile]:
    return [describe_profile(name) for name in list_profile_names(get_local_paths().home)]
