"""Infer the effects of an MCP tool call from the names of the tool and its arguments."""

from __future__ import annotations

import os

from ..effects import Change, Effects
from .tools import compute_command_effects, resolve_tool_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ..hook_protocol import HookRequest
    from ..json_types import JsonObject

# The first of these verbs in a tool's name determines its operation.
VERBS_BY_OPERATION = {
    "read": "read get view cat open search grep head tail",
    "write": "write edit create append insert replace patch update save modify apply mkdir touch rewrite",
    "copy": "copy download export",
    "move": "move rename",
    "remove": "delete remove rm rmdir trash unlink",
    "run": "run exec execute start shell bash",
    "git": "commit add reset checkout merge rebase stash pull init",
}
OPERATIONS_BY_VERB = {
    verb: operation for operation, verbs in VERBS_BY_OPERATION.items() for verb in verbs.split()
}
# Argument names, or parts of them, as `_normalize_name` returns them.
SOURCE_PREFIXES = ("source", "src", "from", "old")
TARGET_PREFIXES = ("destination", "dest", "dst", "target", "to", "new", "output", "save")
PATH_SUFFIXES = ("path", "paths", "file", "files", "filename", "dir", "directory", "folder", "pathinproject")
CWD_ARGUMENTS = ("projectpath", "cwd", "workdir", "workingdirectory")
# A call with one of these operates on another host.
REMOTE_ARGUMENTS = ("owner", "bucket", "projectid", "repositoryid", "host", "hostname")


def infer_effects(tool: str, arguments: JsonObject, request: HookRequest) -> Effects:
    """Return the likely effects of calling the MCP `tool`. Servers do not declare them."""
    effects = Effects()
    tool_words = _split_words(tool.split("__", 2)[-1])
    operation = next((OPERATIONS_BY_VERB[word] for word in tool_words if word in OPERATIONS_BY_VERB), "")
    normalized_arguments = {_normalize_name(name): value for name, value in arguments.items()}
    if any(name in normalized_arguments for name in REMOTE_ARGUMENTS):
        return effects
    cwd = _get_working_directory(normalized_arguments, request)
    command = normalized_arguments.get("command")
    if operation == "run":
        return compute_command_effects(command, cwd, request) if isinstance(command, str) else effects
    if normalized_arguments.get("dryrun") is True or command == "view":
        operation = "read"
    for name, value in _iter_path_arguments(arguments, is_transfer=operation in ("copy", "move")):
        path = resolve_tool_path(value, request, cwd)
        if operation == "remove" and "git" not in tool_words:
            effects.changes.append(Change("tree", path, True, None))
        if operation == "read":
            if "content" in tool_words or not os.path.isdir(path):
                effects.reads.append(path)
        elif not operation or (operation == "copy" and name.startswith(SOURCE_PREFIXES)):
            continue
        elif "git" in tool_words:
            if name == "repopath":
                effects.builds.append(path)
        elif operation in ("move", "remove") and os.path.isdir(path) and not name.startswith(TARGET_PREFIXES):
            effects.trees.append(path)
        else:
            effects.writes.append(path)
    return effects


def _get_working_directory(normalized_arguments: JsonObject, request: HookRequest) -> str:
    for name in CWD_ARGUMENTS:
        value = normalized_arguments.get(name)
        if isinstance(value, str):
            return resolve_tool_path(value, request)
    return request.cwd


def _iter_path_arguments(value: object, is_transfer: bool, name: str = "") -> Iterator[tuple[str, str]]:
    """Yield (argument name, path) for each local path in `value`, including nested objects and lists."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _iter_path_arguments(item, is_transfer, _normalize_name(key))
    elif isinstance(value, list):
        for item in value:
            yield from _iter_path_arguments(item, is_transfer, name)
    elif isinstance(value, str) and _is_path_argument(name, is_transfer):
        if value.startswith("file://"):
            from urllib.parse import unquote, urlsplit

            value = unquote(urlsplit(value).path)
        if value and "://" not in value and "\n" not in value and "\0" not in value:
            yield name, value


def _is_path_argument(name: str, is_transfer: bool) -> bool:
    """Return whether the argument `name` is a path. A bare "from" or "to" is one only if `is_transfer`."""
    return (
        (name.endswith(PATH_SUFFIXES) and name not in CWD_ARGUMENTS)
        or name in ("uri", "destination")
        or (is_transfer and name in SOURCE_PREFIXES + TARGET_PREFIXES)
    )


def _normalize_name(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def _split_words(name: str) -> list[str]:
    """Split a camelCase, snake_case or kebab-case `name` into lowercase words."""
    spaced_name = ""
    for char in name:
        if char.isupper():
            spaced_name += " " + char
        elif char.isalnum():
            spaced_name += char
        else:
            spaced_name += " "
    return spaced_name.lower().split()
