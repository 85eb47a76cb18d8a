"""The guards, which decide whether a tool call may proceed.

A guard is a module with `check_tool_call(effects, request)`, which returns a Verdict to object, or None.
"""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..effects import Command, Effects
    from ..hook_protocol import HookRequest

    Verdict = tuple[str, str]  # "deny" or "ask", and the reason

# Name in hooks.yaml -> module. Each guard is enabled unless hooks.yaml disables it.
GUARDS = {
    "boundary": "boundary",
    "clearance": "clearance",
    "commands": "commands.guard",
    "test_first": "test_first.guard",
    "secrets": "secrets.guard",
    "data_loss": "data_loss.guard",  # last, because it saves nothing for a call that is denied
}
# These are frequent, and discard nothing.
HARMLESS_GIT_SUBCOMMANDS = "status log diff show add commit rev-parse ls-files fetch".split()  # noqa: SIM905
DISK_PROGRAM_PREFIXES = ("mkfs", "mke2fs", "mkswap", "newfs", "wipefs", "blkdiscard", "diskutil", "sgdisk")


def list_relevant_guards(effects: Effects, request: HookRequest) -> list[str]:
    """Return the enabled guards that could act on `effects`. Importing one takes longer than its check."""
    commands = effects.commands
    words = [word for command in commands for word in command.argv]
    may_change_setup = effects.modifies_files or any("afleet" in word or "pyinfra" in word for word in words)
    relevance = {
        "boundary": may_change_setup
        or any(item.may_write_outside(request.start_directory) for item in commands),
        "clearance": may_change_setup,
        "test_first": (
            effects.modifies_files or "refactor" in str(request.payload["tool_input"].get("command"))
        )
        and any(item["test_first"] for item in request.config["projects"].values()),
        "secrets": effects.reads or effects.uploads or effects.printed_values or "commit" in words,
        "data_loss": any(map(_may_discard_work, commands))
        or any(
            not item.is_exact or item.path[:5] == "/dev/" or os.path.lexists(item.path)
            for item in effects.changes
        ),
    }
    return [name for name in request.config["guards"] if relevance.get(name, True)]


def _may_discard_work(command: Command) -> bool:
    if command.program == "git":
        return "".join(command.argv[1:2]) not in HARMLESS_GIT_SUBCOMMANDS
    return command.program == "patch" or command.program.startswith(DISK_PROGRAM_PREFIXES)
