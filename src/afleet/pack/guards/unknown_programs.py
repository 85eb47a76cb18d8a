"""The part of the boundary guard that asks about a program with unknown effects in another project."""

from __future__ import annotations

import os

from ..effects import DIRECTORY_OPTIONS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from ..effects import Command
    from ..hook_protocol import HookRequest
    from ..projects import Checkout
    from . import Verdict

UNKNOWN = "\0"  # as in shell/state.py
# The first operand of these is a script.
INTERPRETERS = (
    "sh bash zsh dash ksh fish python pypy node nodejs bun deno tsx ts-node ruby perl php lua Rscript"
)
# A project's script with one of these names is the program that the rules describe. Any other is its own.
STANDARD_SCRIPTS = ("gradlew", "mvnw", "manage.py", "rails", "bundle", "configure")
OUTPUT_OPTIONS = "-o --out --output --outfile --out-file --output-file --outdir --out-dir --output-dir --dest"
INPUT_OPTIONS = ("--requirement", "--config", "--input", "--from")
# With one of these arguments, a program probably modifies the files that it is given.
MODIFYING_ARGUMENTS = """
    -i -w --in-place --inplace --write --fix --apply --overwrite --replace --delete --update
    fmt format fix write edit set add update remove rm delete rename bump"""


def find_unknown_program(
    commands: list[Command], request: HookRequest, is_writable: Callable[[str, Checkout], bool]
) -> Verdict | None:
    """Return "ask" if one of `commands` works on another project, and is not known to be read-only."""
    checkouts: dict[str, Checkout | None] = {}

    def find_protected_checkout(path: str) -> Checkout | None:
        if path not in checkouts:
            checkout = request.projects.find(path)
            checkouts[path] = None if checkout and is_writable(os.path.realpath(path), checkout) else checkout
        return checkouts[path]

    for command in commands:
        # Most commands stay in the session's project, and need no table.
        if any(map(find_protected_checkout, _iter_named_paths(command))):
            for path in _list_targets(command, request):
                if checkout := find_protected_checkout(path):
                    return "ask", _format_question(command, checkout)
    return None


def _iter_named_paths(command: Command) -> Iterator[str]:
    """Yield the working directory of `command`, and each word that can be a path, made absolute."""
    yield _make_absolute(command.directory, command.cwd)
    for option, value in _iter_arguments(command.argv):
        if _is_path(value) or option in DIRECTORY_OPTIONS:
            yield _make_absolute(value, command.cwd)


def _list_targets(command: Command, request: HookRequest) -> list[str]:
    """Return the paths whose projects `command` may modify in ways that the analysis does not know."""
    from ..shell.programs.read_only import is_known_module

    cwd = _make_absolute(command.directory, command.cwd)
    if command.has_unknown_target or not all(map(is_known_module, command.imports)):
        return [cwd]
    argv = command.argv
    script = _find_script(command)
    if _is_known(command, script, request):
        return []
    arguments = list(_iter_arguments(argv[1:]))
    directories = [value for option, value in arguments if option in DIRECTORY_OPTIONS]
    targets = [_make_absolute(directory, command.cwd) for directory in directories]
    # A directory option moves the program out of its working directory. Otherwise it was another option.
    if not any(map(os.path.isdir, targets)):
        targets = [cwd]
    modifies_operands = not set(argv).isdisjoint(MODIFYING_ARGUMENTS.split())
    has_file_operand = False
    for option, value in arguments:
        if value == script or option in INPUT_OPTIONS or (option == "-r" and value.endswith(".txt")):
            continue
        path = _make_absolute(value, command.cwd)
        is_output = option in OUTPUT_OPTIONS.split()
        # An existing file is usually an input. A directory, or a file that is missing, can be an output.
        if _is_path(value) and (is_output or modifies_operands or not os.path.isfile(path)):
            targets.append(path)
        has_file_operand = has_file_operand or os.path.exists(path) or (is_output and bool(value))
    # A script that is given no file probably works on the project in which it is stored.
    if script and not has_file_operand:
        targets.append(_make_absolute(script, command.cwd))
    return targets


def _is_known(command: Command, script: str, request: HookRequest) -> bool:
    """Return whether the effects include everything that `command`, which runs `script`, writes."""
    from ..shell.programs import list_program_names
    from ..shell.programs.read_only import is_read_only

    name = (script or command.program).rpartition("/")[2]
    arguments = command.argv[command.argv.index(script) + 1 :] if script else command.argv[1:]
    if name in request.config["programs"]:  # the operator's rules replace all built-in knowledge
        return command.is_described or is_read_only([], arguments)
    if name in STANDARD_SCRIPTS:
        return command.is_described or is_read_only([name], arguments)
    if script == command.argv[0] and request.projects.find(_make_absolute(script, command.cwd)):
        return is_read_only([], arguments)
    return command.is_described or is_read_only(list_program_names(command.program), command.argv[1:])


def _find_script(command: Command) -> str:
    """Return the script that `command` runs. A compiled program or an installed tool is not one."""
    if command.program.rstrip("0123456789.") in INTERPRETERS.split():
        return next((word for word in command.argv[1:] if word[:1] != "-" and word != "run"), "")
    program = command.argv[0]
    path = _make_absolute(program, command.cwd)
    is_installed = "/node_modules/" in path or os.path.exists(os.path.dirname(path) + "/../pyvenv.cfg")
    if "/" not in program or is_installed or not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ""
    with open(path, "rb") as file:
        return "" if b"\0" in file.read(128) else program


def _iter_arguments(words: list[str]) -> Iterator[tuple[str, str]]:
    """Yield (option, value) for each of `words` but the options. The option is "" if none precedes."""
    option = ""
    for word in words:
        if word[:1] != "-":
            yield option, word
            option = ""
        else:
            option, equals, value = word.partition("=")
            if equals:
                yield option, value
                option = ""


def _is_path(word: str) -> bool:
    return word == ".." or ("/" in word and "\n" not in word and "://" not in word and word[0] != UNKNOWN)


def _make_absolute(path: str, cwd: str) -> str:
    return os.path.join(cwd, path.replace(UNKNOWN, "*"))


def _format_question(command: Command, checkout: Checkout) -> str:
    program = command.program.replace(UNKNOWN, "*")[:100]
    return (
        f'afleet: `{program}` would work on project "{checkout.name}", which this session may only read, '
        "and the call is not known to be read-only. The operator can approve it, or mark the program "
        "`readonly` under `programs:` in hooks/hooks.yaml. If the task needs to change that project, "
        f"run `afleet allow {checkout.name}`, which asks the operator."
    )
