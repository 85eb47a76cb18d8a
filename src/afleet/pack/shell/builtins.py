"""Variable assignment, and the builtins that change the state of the shell."""

from __future__ import annotations

import os

from .expand import expand_arguments, expand_string, parse_integer
from .nodes import ArrayLiteral, Text, get_unquoted_text
from .state import DEFAULT_IFS, UNKNOWN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .nodes import Word
    from .state import SavedVariables, Shell, Status

DECLARATION_BUILTINS = ("export", "local", "declare", "typeset", "readonly")
MAX_DIRECTORY_STACK_DEPTH = 100


def is_assignment(word: Word) -> bool:
    target, equals, _ = get_unquoted_text(word[0]).partition("=")
    return bool(equals and target.removesuffix("+").partition("[")[0].isidentifier())


def assign_variable(word: Word, shell: Shell, saved_variables: SavedVariables) -> str:
    """Perform the assignment `word`, store the previous value in `saved_variables`, and return the name."""
    target, _, value_prefix = get_unquoted_text(word[0]).partition("=")
    name, bracket, _ = target.removesuffix("+").partition("[")
    saved_variables.setdefault(name, shell.variables.get(name))
    assumption_count = shell.context.assumption_count
    shell.expansion_sources = []
    previous_values = []
    if bracket or target.endswith("+"):
        previous_values = shell.get_variable(name) or []
    last_part = word[-1]
    if isinstance(last_part, ArrayLiteral):
        values = previous_values + expand_arguments(last_part.words, shell)
    else:
        value = expand_string([Text(value_prefix, quoted=False), *word[1:]], shell)
        values = [*previous_values, value] if bracket else ["".join(previous_values[:1]) + value]
    shell.set_variable(name, values)
    if assumption_count != shell.context.assumption_count and name in shell.variables:
        shell.uncertain_names |= {name}
    return name


def declare_variables(builtin: str, words: list[Word], shell: Shell) -> None:
    """Simulate `builtin`, one of DECLARATION_BUILTINS, whose arguments `words` are not yet expanded."""
    if builtin != "local" and not any(map(is_assignment, words)):
        from .provenance.environment import simulate_declaration

        simulate_declaration(builtin, expand_arguments(words, shell), shell)
        return
    for word in words:
        if is_assignment(word):
            name = assign_variable(word, shell, shell.shadowed_variables if builtin == "local" else {})
        else:
            name, equals, value = expand_string(word, shell).partition("=")
            if equals:
                shell.set_variable(name, [value])
        if builtin == "export":
            shell.export_variable(name)


def _simulate_cd(argv: list[str], shell: Shell) -> Status:
    operands = [word for word in argv[1:] if word == "-" or word[:1] != "-"]
    target = operands[0] if operands else shell.get_scalar("HOME")
    previous_directory = shell.get_scalar("PWD")
    # Subshells share the stack's list, so it is replaced and never modified.
    if argv[0] == "popd" or (argv[0] == "pushd" and not operands):
        if not shell.directory_stack:
            return False
        target = shell.directory_stack[-1]
        shell.directory_stack = shell.directory_stack[:-1]
    if argv[0] == "pushd":
        shell.directory_stack = [*shell.directory_stack[-MAX_DIRECTORY_STACK_DEPTH:], previous_directory]
    target = shell.get_scalar("OLDPWD") if target == "-" else target or "."
    logical_path_exists = os.path.isdir(os.path.normpath(os.path.join(shell.cwd, target)))
    shell.change_directory(target, physical="-P" in argv or not logical_path_exists)
    shell.variables["OLDPWD"] = [previous_directory]
    # A directory that does not exist yet is probably created by an earlier command.
    return os.path.isdir(shell.cwd) or None


def _simulate_read(argv: list[str], shell: Shell) -> Status:
    from .programs.options import parse_options

    options, names = parse_options(argv, "-a -d -n -N -p -t -u")
    text = UNKNOWN if "-u" in options else shell.stdin.get_text()
    if not text:
        return False
    line, _, remaining_text = text.partition("\n")
    if "-u" not in options:
        shell.stdin.chunks = [remaining_text]
    shell.add_expansion_sources(shell.stdin.sources)
    separators = shell.get_scalar("IFS")
    separator = separators[0] if separators.strip() else None
    if options.get("-a"):
        shell.set_variable(options["-a"][0], line.split(separator))
    names = names or ["REPLY"]
    values = line.strip().split(separator, len(names) - 1) if separators else [line]
    padding = [UNKNOWN if UNKNOWN in line else ""] * len(names)
    for name, value in zip(names, values + padding):
        shell.set_variable(name, [value], certain=True)
    return True if UNKNOWN not in line or remaining_text else None


def _simulate_mapfile(argv: list[str], shell: Shell) -> None:
    name = argv[-1] if argv[1:] and argv[-1].isidentifier() else "MAPFILE"
    shell.add_expansion_sources(shell.stdin.sources)
    shell.set_variable(name, shell.stdin.get_text().splitlines())


def _simulate_echo(argv: list[str], shell: Shell) -> Status:
    if argv[:2] == ["printf", "-v"] and argv[3:]:
        shell.set_variable(argv[2], [_predict_echo_output(["printf", *argv[3:]])])
    else:
        shell.stdout.append(lambda: _predict_echo_output(argv), shell.expansion_sources)
    return True


def _predict_echo_output(argv: list[str]) -> str:
    from .outputs import predict_echo_output  # most output is never needed

    return predict_echo_output(argv)


def _simulate_eval(argv: list[str], shell: Shell) -> None:
    from .provenance.environment import mark_loaded_variables
    from .walk import walk_script

    previous_variables = dict(shell.variables)
    evaluates_file = any(source[0] == "/" for source in shell.expansion_sources)
    walk_script(" ".join(argv[1:]), shell)
    if evaluates_file:
        mark_loaded_variables(previous_variables, shell)


def _simulate_trap(argv: list[str], shell: Shell) -> None:
    from .walk import walk_script

    if argv[1:]:
        walk_script(argv[1], shell.fork())


def _simulate_source(argv: list[str], shell: Shell) -> None:
    from .provenance.environment import mark_loaded_variables
    from .walk import walk_script_file

    if not argv[1:]:
        return
    previous_variables = dict(shell.variables)
    caller_arguments = shell.arguments
    if argv[2:]:
        shell.arguments = argv[1:]
    walk_script_file(argv[1], shell)
    if argv[1].endswith("/bin/activate"):  # also if an earlier command has yet to create it
        environment_directory = shell.resolve_path(argv[1].removesuffix("/bin/activate"))
        shell.set_variable("VIRTUAL_ENV", [environment_directory or UNKNOWN])
        shell.export_variable("VIRTUAL_ENV")
    mark_loaded_variables(previous_variables, shell)
    shell.arguments = caller_arguments
    shell.pending_jump = ""


def _simulate_shift(argv: list[str], shell: Shell) -> Status:
    count = parse_integer(argv[1]) if argv[1:] else 1
    shell.arguments = shell.arguments[:1] + shell.arguments[1 + (count or 0) :]
    return True


def _simulate_set(argv: list[str], shell: Shell) -> Status:
    if not argv[1:]:
        from .provenance.environment import list_environment

        list_environment(shell, with_unexported=True)
    for letter, option in (("a", "allexport"), ("x", "xtrace")):
        if argv[1:] and argv[1][:1] in ("-", "+") and (letter in argv[1] or option in argv):
            shell.shopt_options = shell.shopt_options - {option} | ({option} if argv[1][0] == "-" else set())
    if "--" in argv:
        shell.arguments = shell.arguments[:1] + argv[argv.index("--") + 1 :]
    elif argv[1:] and argv[1][:1] not in "-+":
        shell.arguments = shell.arguments[:1] + argv[1:]
    return True


def _simulate_unset(argv: list[str], shell: Shell) -> Status:
    for name in argv[1:]:
        shell.set_variable(name, [DEFAULT_IFS] if name == "IFS" else [])
    return True


def _invalidate_variables(argv: list[str], shell: Shell) -> None:
    """Set the variables in `argv` to UNKNOWN, for builtins whose assignments are not modeled."""
    for word in argv[1:]:
        shell.set_variable(word.partition("=")[0].strip("+-"), [UNKNOWN])


def _simulate_shopt(argv: list[str], shell: Shell) -> Status:
    options = {"globstar", "dotglob"}.intersection(argv)
    if "-s" in argv:
        shell.shopt_options |= options
    else:
        shell.shopt_options -= options
    return True


def _simulate_jump(argv: list[str], shell: Shell) -> None:
    shell.pending_jump = argv[0]


def _simulate_test(argv: list[str], shell: Shell) -> Status:
    from .conditions import evaluate_condition

    return evaluate_condition(argv[1:-1] if argv[0] == "[" else argv[1:], shell)


BUILTINS: dict[str, Callable[[list[str], Shell], Status]] = {
    **dict.fromkeys(("cd", "pushd", "popd"), _simulate_cd),
    **dict.fromkeys(("echo", "printf"), _simulate_echo),
    **dict.fromkeys(("source", "."), _simulate_source),
    **dict.fromkeys(("mapfile", "readarray"), _simulate_mapfile),
    **dict.fromkeys(("let", "getopts"), _invalidate_variables),
    **dict.fromkeys(("break", "continue", "return", "exit"), _simulate_jump),
    **dict.fromkeys(("test", "["), _simulate_test),
    **dict.fromkeys(("true", ":", "false"), lambda argv, _: argv[0] != "false"),
    "eval": _simulate_eval,
    "trap": _simulate_trap,
    "set": _simulate_set,
    "shift": _simulate_shift,
    "read": _simulate_read,
    "unset": _simulate_unset,
    "shopt": _simulate_shopt,
}
