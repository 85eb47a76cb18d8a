"""Track the variables that a command loads from a file or prints."""

from __future__ import annotations

from ...effects import LISTED_VARIABLE, VARIABLE_VALUE, format_variable_source
from ..programs.options import parse_options
from ..run import simulate_program
from ..state import UNKNOWN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..state import Shell

RUNNER_FILE_OPTIONS = ("-e", "-f", "--file", "--env-file")
RUNNER_VALUE_OPTIONS = " ".join(RUNNER_FILE_OPTIONS) + " -p -v -q --format"
# A call that prints the whole environment, or the variable in group 1, and nothing derived from it.
INLINE_PRINT = (
    r"(?:\bp?print|console\.log)\((?:['\"][^'\"]*['\"], ?)?(?:dict\()?"
    r"(?:os\.environ(?:\.get)?|os\.getenv|process\.env)"
    r"(?:\.|[\[(]['\"])?((?<=[.'\"])\w+)?(?:['\"][\])])?\)"
)
# Consumes the source code that inline code only writes to a file.
STRING_LITERAL = r"(?s:'''.*?'''|\"\"\".*?\"\"\")|`[^`]*`|'(?:\\.|[^'\\\n])*'|\"(?:\\.|[^\"\\\n])*\""


def list_environment(shell: Shell, names: list[str] | None = None, with_unexported: bool = False) -> None:
    """Print a `NAME=value` line for each of `names`, by default for the whole environment."""
    if not names:
        assigned_names = [
            name
            for name in shell.variables
            if with_unexported or name in shell.exported_names or _was_loaded(name, shell)
        ]
        names = list(dict.fromkeys([*shell.env, *assigned_names]))
    for name in names:
        values = shell.variables.get(name, [shell.env.get(name, UNKNOWN)])
        if not values:
            continue
        sources = [format_variable_source(LISTED_VARIABLE, name, values[0])]
        if name in shell.variables and UNKNOWN in values[0]:  # only its sources tell what it holds
            sources = shell.variable_sources.get(name, [])
        shell.stdout.append("", sources)


def mark_loaded_variables(previous_variables: dict[str, list[str]], shell: Shell) -> None:
    """Make each variable that a file assigned since `previous_variables` a source of its own value."""
    for name, values in shell.variables.items():
        if values and values is not previous_variables.get(name) and UNKNOWN not in values[0]:
            source = format_variable_source(VARIABLE_VALUE, name, values[0])
            shell.variable_sources[name] = [*shell.variable_sources.get(name, ()), source]
            if "allexport" in shell.shopt_options:
                shell.export_variable(name)
            if "xtrace" in shell.shopt_options:
                shell.stderr.append("", [source])


def export_assignments(lines: list[str], shell: Shell) -> None:
    """Export each `NAME=value` in `lines`. Each is a source of its own, so that `echo $PORT` is harmless."""
    for line in lines:
        name, equals, value = line.strip().removeprefix("export ").partition("=")
        name = name.strip(" \ufeff")
        if equals and name.isidentifier():
            value = value.strip(" \"'")
            shell.set_variable(name, [value])
            shell.variable_sources[name] = [format_variable_source(VARIABLE_VALUE, name, value)]
            shell.export_variable(name)


def simulate_declaration(builtin: str, arguments: list[str], shell: Shell) -> None:
    """Simulate `export` or `declare` without a literal assignment, as in `export -p` or `export $(cat f)`."""
    flags = "".join(word for word in arguments if word[:1] == "-")
    operands = [word for word in arguments if word[:1] != "-"]
    if "f" in flags.lower():
        return
    if "p" in flags or not (operands or shell.expansion_sources):
        list_environment(shell, operands, with_unexported=builtin != "export")
        return
    for word in operands:
        name, equals, value = word.partition("=")
        if equals and shell.expansion_sources and UNKNOWN not in value:
            export_assignments([word], shell)
        elif equals or UNKNOWN in name:
            shell.set_variable(name, [value or UNKNOWN])
        if builtin == "export":
            shell.export_variable(name)


def load_env_file(path: str, shell: Shell) -> None:
    export_assignments(shell.open_file(path).get_text().splitlines(), shell)


def track_environment_program(argv: list[str], shell: Shell) -> None:
    """Simulate printenv, or a program that loads a .env file and then prints it or runs a command."""
    if argv[0] == "printenv":
        _print_variables([word for word in argv[1:] if word[:1] != "-"], shell)
        return
    options, operands = parse_options(argv, RUNNER_VALUE_OPTIONS, stop_at_operand=True)
    subcommand = operands[0] if operands else ""
    if subcommand in ("run", "get", "list"):
        more_options, operands = parse_options(operands, RUNNER_VALUE_OPTIONS, stop_at_operand=True)
        options.update(more_options)
    child = shell.fork()
    for path in [path for option in RUNNER_FILE_OPTIONS for path in options.get(option, ())] or [".env"]:
        load_env_file(path, child)
    if "-p" in options or subcommand in ("get", "list"):
        _print_variables(options.get("-p") or operands[:1], child)
    elif operands:
        simulate_program(operands, child)


def track_inline_code(argv: list[str], shell: Shell) -> None:
    """Track the variables that inline Python or JavaScript passes directly to its print function."""
    import re

    code = " ".join(argv)
    if "-p" in argv or "--print" in argv:
        code += f" print({argv[-1]})"
    child = shell.fork()
    for path in re.findall(r"--env-file[= ](\S+)", code) or ([".env"] if "dotenv" in code else []):
        load_env_file(path, child)
    for match in re.finditer(f"{INLINE_PRINT}|{STRING_LITERAL}", code):
        if match[0][0].isalpha():
            _print_variables([match[1]] if match[1] else [], child)


def _print_variables(names: list[str], shell: Shell) -> None:
    """Print the values of `names`, or list the environment if there are none."""
    if not names:
        list_environment(shell)
        return
    child = shell.fork()
    child.expansion_sources = []
    for name in names:
        child.get_variable(name)
    shell.stdout.append("", child.expansion_sources)


def _was_loaded(name: str, shell: Shell) -> bool:
    """Return whether a sourced file set `name`. The user's shell may export it, as `allexport` does."""
    prefix = format_variable_source(VARIABLE_VALUE, name, "")
    return any(source.startswith(prefix) for source in shell.variable_sources.get(name, ()))
