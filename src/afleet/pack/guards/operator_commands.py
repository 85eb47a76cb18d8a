"""The allowlist of afleet commands that a session may run. Any other needs approval, including a new one."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..effects import Command
    from ..hook_protocol import HookRequest
    from . import Verdict

# A command with all its actions, or a command and one action.
ALLOWED_COMMANDS = (
    "ack",
    "agent list",
    "agent logs",
    "agent nudge",
    "agent ping",
    "agent start",
    "check",
    "completion",
    "context",
    "decide",
    "deploy",
    "doctor",
    "done",
    "explain",
    "guard",
    "history",
    "inbox",
    "ledger status",
    "ledger sync",
    "machine list",
    "note",
    "onboarding",
    "original list",
    "pin",
    "profile list",
    "profile show",
    "project add",
    "project list",
    "project scan",
    "refactor",
    "reply",
    "secret list",
    "send",
    "snapshot",
    "squad handoff",
    "squad list",
    "squad pending",
    "squad status",
    "status",
    "sync",
    "task",
    "tick",
    "unpin",
)
RESTRICTED_OPTIONS = ("--force", "--replace-links", "--command")
DRY_RUN_COMMANDS = ("deploy", "rollback", "uninstall", "adopt")  # with --dry-run, these change nothing
AFLEET_ENTRY_POINTS = ("afleet", "afleet.__main__", "afleet.cli.main")
PYTHON_LAUNCHERS = ("uv", "uvx", "pipx", "poetry", "pdm", "hatch", "pipenv")
LAUNCHER_VALUE_OPTIONS = (
    "--from --spec --with -w --with-editable --with-requirements --project --directory --python -p "
    "--package --group --extra --env-file --index --index-url -C -W -X"
)
# These take a command line as text, and run it on another machine or in a new terminal.
COMMAND_RELAYS = ("ssh", "script", "tmux", "screen", "unbuffer", "watch")


def check_command(command: Command, request: HookRequest) -> Verdict | None:
    """Return a verdict if `command` is an afleet or pyinfra command that is reserved for the operator."""
    program, *arguments = _remove_launchers(command.argv) or [""]
    if program in AFLEET_ENTRY_POINTS:
        operation = _find_restricted_afleet_operation(arguments, command.cwd, request.fleet_repo)
    elif program in ("pyinfra", "afleet-pyinfra"):
        operation = _find_restricted_pyinfra_operation(arguments)
    else:
        return None
    if operation == "afleet clear":
        return "deny", (
            "afleet: only the operator grants clearance. "
            "Ask them to run `afleet clear PATH` in a terminal of their own."
        )
    if operation == "afleet allow":
        from .allowances.approval import parse_requested_projects

        if parse_requested_projects(request):
            return None  # the boundary guard asks
        return (
            "deny",
            "afleet: run `afleet allow PROJECT` as the whole command of a Bash call, with no options.",
        )
    if operation:
        return "ask", (
            f"afleet: `{operation}` is the operator's decision. "
            "If nobody can answer here, ask them to run it in a terminal of their own."
        )
    return None


def find_afleet_arguments(argv: list[str]) -> list[str]:
    """Return the arguments from the command name on if `argv` runs afleet, and otherwise none."""
    program, *arguments = _remove_launchers(argv) or [""]
    return _split_afleet_arguments(arguments)[1] if program in AFLEET_ENTRY_POINTS else []


def _remove_launchers(argv: list[str]) -> list[str]:
    """Return the base name and arguments of the program that `argv` starts through Python or a launcher."""
    while argv:
        program = os.path.basename(argv[0]).partition("@")[0].partition("==")[0]
        if program in COMMAND_RELAYS:
            words = [word.strip("'\";") for word in " ".join(argv[1:]).split()]
            # A tmux session or a host may also be named afleet, so the last occurrence is the program.
            indexes = [index for index, word in enumerate(words) if os.path.basename(word) == "afleet"]
            return ["afleet", *words[indexes[-1] + 1 :]] if indexes else []
        if program not in PYTHON_LAUNCHERS and not program.startswith("python"):
            return [program, *argv[1:]]
        argv = _skip_options(argv[1:])
        if program in PYTHON_LAUNCHERS and program != "uvx":
            if argv[:1] == ["tool"]:
                argv = argv[1:]
            if argv[:1] != ["run"]:
                return []
            argv = _skip_options(argv[1:])
    return []


def _skip_options(words: list[str]) -> list[str]:
    """Return `words` from the first operand on. The module of `-m` counts as that operand."""
    index = 0
    while index < len(words) and words[index].startswith("-"):
        option = words[index]
        if option.startswith("-m") and option != "-m":
            return [option.removeprefix("-m"), *words[index + 1 :]]
        index += 2 if option in LAUNCHER_VALUE_OPTIONS.split() else 1
    return words[index:]


def _split_afleet_arguments(arguments: list[str]) -> tuple[str, list[str]]:
    """Return the value of --repo, and the arguments from the command name on: none if no command runs."""
    words = iter(arguments)
    repo = ""
    for word in words:
        name, equals, value = word.partition("=")
        # argparse accepts abbreviated options.
        if len(name) > 2 and "--repo".startswith(name):
            repo = value or next(words, "")
        elif len(name) > 2 and "--profile".startswith(name):
            if not equals:
                next(words, "")
        elif word in ("-h", "--help", "--version"):
            break
        elif not word.startswith("-"):
            return repo, [word, *words]
    return repo, []


def _find_restricted_afleet_operation(arguments: list[str], cwd: str, fleet_repo: str) -> str:
    """Return the part of the command that needs approval, or "". It omits values, so it is safe to log."""
    repo, words = _split_afleet_arguments(arguments)
    if not words:
        return ""
    command, *command_arguments = [word for word in words if word != "--debug"]
    if command == "clear":
        return "afleet clear"
    action = command_arguments[0] if command_arguments else ""
    if "--" in command_arguments:
        command_arguments = command_arguments[: command_arguments.index("--")]
    options = [word.partition("=")[0] for word in command_arguments]
    # A later --help could belong to a program that afleet is asked to run.
    if "-h" in options[:2] or "--help" in options[:2]:
        return ""
    if command == "allow" and "--list" in options:
        return ""
    if command == "allow" and "--revoke" in options:
        return "afleet allow --revoke"
    if command in DRY_RUN_COMMANDS and ("-n" in options or "--dry-run" in options):
        return ""
    if command not in ALLOWED_COMMANDS and f"{command} {action}" not in ALLOWED_COMMANDS:
        return f"afleet {command}"
    if repo and command in ("deploy", "sync") and os.path.realpath(os.path.join(cwd, repo)) != fleet_repo:
        return f"afleet --repo DIR {command}"
    return next((f"afleet {command} {option}" for option in options if option in RESTRICTED_OPTIONS), "")


def _find_restricted_pyinfra_operation(arguments: list[str]) -> str:
    for word in arguments:
        name, _, value = word.removeprefix("--data=").partition("=")
        if name in ("force", "replace_links") and value.lower() != "false":
            return f"pyinfra --data {name}=true"
    return ""
