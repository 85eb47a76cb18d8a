"""Compute the effects of a call to each tool that the guards check."""

from __future__ import annotations

import os
import time

from ..effects import Effects
from ..projects import restore_case

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..hook_protocol import HookRequest
    from ..json_types import JsonObject
    from ..shell.programs import UserRules

# Tool -> the argument that holds its path.
WRITE_TOOLS = {"Write": "file_path", "Edit": "file_path", "NotebookEdit": "notebook_path"}
READ_TOOLS = {"Read": "file_path", "Grep": "path"}
SHELL_TOOLS = ("Bash", "Monitor", "PowerShell")
GUARD_SHARE = 1 / 3  # of the time before the deadline, what the analysis leaves to the guards


def compute_effects(request: HookRequest) -> Effects:
    """Return the effects of the tool call in `request`."""
    tool: str = request.payload["tool_name"]
    arguments: JsonObject = request.payload["tool_input"]
    if tool in SHELL_TOOLS:
        command = arguments.get("command") or ""
        return compute_command_effects(command, request.cwd, request, is_powershell=tool == "PowerShell")
    if tool.startswith("mcp__"):
        from .mcp import infer_effects

        return infer_effects(tool, arguments, request)
    effects = Effects()
    if tool == "apply_patch":
        from .patch import list_patched_paths

        effects.writes = list_patched_paths(arguments["command"], request.cwd)
    elif tool in WRITE_TOOLS:
        path = restore_case(resolve_tool_path(arguments[WRITE_TOOLS[tool]], request))
        effects.writes.append(path)
        if tool != "Write":
            effects.reads.append(path)
    # In its other output modes, Grep prints only file names and counts.
    elif tool == "Read" or (tool == "Grep" and arguments.get("output_mode") == "content"):
        effects.reads.append(resolve_tool_path(arguments.get(READ_TOOLS[tool]) or ".", request))
    return effects


def compute_command_effects(
    command: str, cwd: str, request: HookRequest, is_powershell: bool = False
) -> Effects:
    """Return the effects of running the shell command line `command` in `cwd`."""
    from ..shell.analyze import analyze_command

    env = {**os.environ, "HOME": request.paths["home"]}
    rules: UserRules = request.config["programs"]
    if is_powershell:
        from ..shell import powershell

        command = powershell.translate_command(command)
        rules = {**powershell.RULES, **rules}
    deadline = request.deadline - GUARD_SHARE * (request.deadline - time.monotonic())
    effects = analyze_command(command, cwd, env, rules, deadline)
    if any("snapshot" in step.argv for step in effects.commands):
        from .restore_effects import add_restore_effects

        add_restore_effects(effects, request)
    if "*** Begin Patch" in command:
        from .patch import PATCH_PROGRAMS, list_patched_paths

        directories = {step.cwd for step in effects.commands if step.program in PATCH_PROGRAMS}
        for directory in directories:
            effects.writes += list_patched_paths(command, directory)
    return effects


def resolve_tool_path(path: str, request: HookRequest, cwd: str = "") -> str:
    """Return the real path of a tool's `path` argument. `cwd` defaults to that of `request`."""
    if path == "~" or path.startswith("~/"):
        path = request.paths["home"] + path[1:]
    return os.path.realpath(os.path.join(cwd or request.cwd, path))
