"""The Claude Code settings that need other programs on Linux, and whether those programs work.

Without them the client refuses to start, fails every shell command, or runs commands with no isolation.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from .programs import ProgramError, run_program
from .switches import is_enabled_value

if TYPE_CHECKING:
    from ..json_types import JsonObject

KeyPath = tuple[str, ...]
SettingGetter = Callable[[KeyPath], object]  # returns None for a key that is not set

LOCAL_SETTINGS_FILE = "/.claude/settings.local.json"  # below a project's directory
PROGRAM_PACKAGES = {"bwrap": "bubblewrap", "socat": "socat"}  # the same in apt, dnf and pacman
# The namespaces and mounts that Claude Code creates for each command.
BWRAP_OPTIONS = ("--unshare-user", "--unshare-pid", "--unshare-net", "--ro-bind", "/", "/", "--dev", "/dev")
WEAKER_SANDBOX_KEY = ("sandbox", "enableWeakerNestedSandbox")


class Feature(NamedTuple):
    key_paths: tuple[KeyPath, ...]  # the settings that turn it on
    programs: tuple[str, ...]
    effect_when_off: str


FEATURES = (
    Feature(
        (("sandbox", "enabled"), ("sandbox", "failIfUnavailable")),
        ("bwrap", "socat"),
        "shell commands run without a sandbox",
    ),
    Feature(
        (("env", "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB"),),
        ("bwrap",),
        "subprocesses inherit Claude Code's credentials",
    ),
)


class UnmetPrerequisite(NamedTuple):
    feature: Feature
    key_paths: list[KeyPath]  # those of the feature's that are turned on
    cause: str  # with the next step


def get_setting(settings: JsonObject, key_path: KeyPath) -> object:
    value: object = settings
    for key in key_path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def list_required_programs(get_value: SettingGetter) -> list[str]:
    """Return the programs that the settings need on Linux."""
    features = [feature for feature in FEATURES if _list_enabled_keys(feature, get_value)]
    return list(dict.fromkeys(program for feature in features for program in feature.programs))


def find_unmet_prerequisites(get_value: SettingGetter) -> list[UnmetPrerequisite]:
    """Run the programs that the settings need, and return the features that cannot work on this machine."""
    if not sys.platform.startswith("linux"):
        return []
    unmet = []
    for feature in FEATURES:
        key_paths = _list_enabled_keys(feature, get_value)
        if key_paths and (cause := _check_programs(feature.programs, get_value)):
            unmet.append(UnmetPrerequisite(feature, key_paths, cause))
    return unmet


def _list_enabled_keys(feature: Feature, get_value: SettingGetter) -> list[KeyPath]:
    return [key_path for key_path in feature.key_paths if is_enabled_value(get_value(key_path))]


def _check_programs(programs: tuple[str, ...], get_value: SettingGetter) -> str:
    """Return why one of `programs` does not work, or an empty string."""
    import os
    import shutil

    if os.environ.get("SANDBOX_RUNTIME"):
        return ""  # this process is in Claude Code's sandbox, which works but may forbid a nested one
    paths = {name: shutil.which(name) or "" for name in programs}
    if packages := [PROGRAM_PACKAGES[name] for name, path in paths.items() if not path]:
        return f"Install {' and '.join(packages)}, as a full `afleet deploy` does."
    mount_proc = () if get_value(WEAKER_SANDBOX_KEY) else ("--proc", "/proc")
    try:
        run_program([paths["bwrap"], *BWRAP_OPTIONS, *mount_proc, "/bin/sh", "-c", ":"])
    except ProgramError as error:
        return (
            f"bubblewrap cannot create a sandbox ({error}). "
            "Allow it unprivileged user namespaces in the kernel, AppArmor or the container."
        )
    if "socat" in programs:
        try:
            run_program([paths["socat"], "-V"])
        except ProgramError as error:
            return f"socat cannot start ({error}). Reinstall it."
    return ""
