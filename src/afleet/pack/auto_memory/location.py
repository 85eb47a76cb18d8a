"""Find the directory in which Claude Code keeps a project's auto-memory. Observed with 2.1.361."""

from __future__ import annotations

import json
import os

from .. import files, projects

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..hook_config import HookConfig

MAX_SLUG_LENGTH = 200
BASE36_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"


def compute_slug(path: str) -> str:
    """Return the client's directory name for `path`. It works on UTF-16 code units, as JavaScript does."""
    units = memoryview(path.encode("utf-16", "replace")).cast("H")[1:]  # without the BOM
    slug = "".join(chr(unit) if unit < 128 and chr(unit).isalnum() else "-" for unit in units)
    if len(slug) <= MAX_SLUG_LENGTH:
        return slug
    checksum = 0
    for unit in units:
        checksum = (checksum * 31 + unit) % 2**32
    checksum = min(checksum, 2**32 - checksum)  # the absolute value of a signed 32-bit integer
    suffix = ""
    while checksum:
        checksum, digit = divmod(checksum, 36)
        suffix = BASE36_DIGITS[digit] + suffix
    return f"{slug[:MAX_SLUG_LENGTH]}-{suffix or 0}"


def find_repository_root(path: str) -> str:
    """Return the main checkout or bare repository that `path` belongs to, or else `path`."""
    for directory in projects.iter_ancestors(path):
        if os.path.exists(directory + "/.git"):  # unlike git, the client accepts an empty one
            common_directory = projects.find_common_git_directory(directory)
            return common_directory.removesuffix("/.git") or directory
    return path


def find_directory(config: HookConfig, project: str) -> tuple[str, str]:
    """Return the memory directory of `project`, and the reason not to synchronize it, if there is one."""
    home = config["places"]["home"]
    claude_directory = config["places"]["claude"]
    path = os.path.realpath(config["projects"][project]["path"])
    root = find_repository_root(path)
    settings = {
        **_read_settings(path + "/.claude/settings.json"),
        **_read_settings(root + "/.claude/settings.local.json"),
        **(_read_settings(path + "/.claude/settings.local.json") if path != root else {}),
    }
    user_settings = _read_settings(claude_directory + "/settings.json")
    reason = ""
    if directory := _get_custom_directory(settings, home):
        if projects.is_within(path, directory) or projects.is_within(os.path.realpath(home), directory):
            reason = "its `autoMemoryDirectory` contains the project or the home directory"
    elif directory := _get_custom_directory(user_settings, home):
        reason = "`autoMemoryDirectory` in the user's settings.json gives all projects one directory"
    else:
        directory = f"{claude_directory}/projects/{compute_slug(root)}/memory"
        if root != path and projects.is_within(os.path.realpath(home), root):
            reason = f"all directories of the git repository {root} have one memory directory"
    if {**user_settings, **settings}.get("autoMemoryEnabled") is False:
        reason = "`autoMemoryEnabled` is false"
    return directory, reason


def assign_directories(config: HookConfig) -> tuple[dict[str, str], dict[str, str]]:
    """Return the project under whose id each directory is shared, and why other shared projects are not.

    The projects of a monorepo have one directory, which is shared under the first of their ids.
    """
    locations = {}
    for name in sorted(config["projects"], key=lambda name: projects.get_project_id(config, name)):
        directory, reason = find_directory(config, name)
        locations[name] = os.path.realpath(directory), reason
    private_names = [name for name in locations if not config["projects"][name].get("share", True)]
    owners: dict[str, str] = {}
    reasons = {}
    for name, (directory, reason) in locations.items():
        if name in private_names or not os.path.isdir(config["projects"][name]["path"]):
            continue
        for private_name in private_names:
            if projects.is_within(locations[private_name][0], directory):
                reason = f'its memory directory also serves "{private_name}", which has `share: false`'
        if reason:
            reasons[name] = reason
        else:
            owners.setdefault(directory, name)
    return owners, reasons


def _read_settings(path: str) -> dict[str, object]:
    """Return the settings in `path`, or none if it is invalid or has no auto-memory key."""
    try:
        data = files.read_file(path) or b""
        settings = json.loads(data) if b"autoMemory" in data else {}
    except (OSError, ValueError):
        return {}
    return settings if isinstance(settings, dict) else {}


def _get_custom_directory(settings: dict[str, object], home: str) -> str:
    value = settings.get("autoMemoryDirectory")
    if not isinstance(value, str) or not value.startswith(("/", "~/")) or "\0" in value:
        return ""  # the client ignores a relative path
    return os.path.realpath(home + value[1:] if value[0] == "~" else value)
