"""Locate and analyze the code that a shell, Python or Node is given, and scripts that are run by path."""

from __future__ import annotations

from .run import INLINE_INTERPRETERS, SHELLS
from .state import UNKNOWN, Shell, Stream
from .walk import walk_script, walk_script_file
from .wrappers import PYTHON_VALUE_OPTIONS, parse_leading_options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..effects import Command

NODE_VALUE_OPTIONS = "-e --eval -p --print -r --require --import --input-type"
NODE_CODE_OPTIONS = ("-e", "--eval", "-p", "--print")
# Language -> the options that take a value. Those that take only an attached value do not affect the code.
ONE_LINER_VALUE_OPTIONS = {
    "perl": "-e -E -I -i? -M? -m? -F? -C? -x?",
    "ruby": "-e -I -r -C -i? -F? -W? -x?",
    "awk": "-F -v -f -e -i",
}


def simulate_interpreter(command: Command, shell: Shell) -> bool:
    """Analyze the code that `command` runs. Return True if the program rules have no effects to add."""
    argv = command.argv
    name = command.program.rstrip("0123456789.")
    if name in SHELLS:
        command.is_described = simulate_shell(argv[1:], shell)
        return True
    if name in INLINE_INTERPRETERS:
        return _simulate_inline_code(command, argv[1:], shell, is_python=name.startswith("py"))
    if shell.resolve_path(argv[0]) in shell.context.written_files or argv[0].endswith(".sh"):
        script = shell.open_file(argv[0]).get_text()
        shebang = script.partition("\n")[0] if script.startswith("#!") else "sh"
        if "python" in shebang or "node" in shebang:
            _simulate_inline_code(command, argv, shell, is_python="python" in shebang)
        elif "sh" in shebang:
            simulate_shell(argv, shell)
    return False


def simulate_one_liner(command: Command, language: str, shell: Shell) -> None:
    """Analyze the code, if any, that the command line gives to "perl", "ruby" or "awk"."""
    from .inline.scripting import analyze_script
    from .programs.options import parse_options

    options, operands = parse_options(command.argv, ONE_LINER_VALUE_OPTIONS[language], stop_at_operand=True)
    if fragments := options.get("-e", []) + options.get("-E", []):
        code = "\n".join(fragments)
    elif language == "awk":
        code = "".join(operands[:1])
    elif "-c" not in options and _is_supplied_by_command(operands, shell):
        code = shell.open_file(operands.pop(0) if operands else "-").get_text()
    else:
        return
    change_count = len(shell.context.effects.changes)
    if shell.context.spend_on_code(code, len(code) // 10):
        analyze_script(code, language, operands, shell.fork())
    _mark_as_analyzed(command, code, change_count, shell)


def _mark_as_analyzed(command: Command, code: str, change_count: int, shell: Shell) -> None:
    """Record that the inline `code` of `command` made the changes after the first `change_count`."""
    changes = shell.context.effects.changes[change_count:]
    command.is_described = code.strip() != UNKNOWN
    command.has_unknown_target |= any(not change.path and not change.command for change in changes)


def _is_supplied_by_command(operands: list[str], shell: Shell) -> bool:
    """Return whether an interpreter with `operands` reads stdin, or a script that the command line wrote."""
    return (
        not operands or operands[0] == "-" or shell.resolve_path(operands[0]) in shell.context.written_files
    )


def simulate_shell(arguments: list[str], shell: Shell) -> bool:
    """Simulate a new shell process with `arguments`. Return False if its script is a file on disk."""
    options, operands = parse_leading_options(arguments, "-o -O --rcfile")
    if "-n" in options:  # a syntax check
        return True
    child = Shell(shell.context, shell.cwd, shell.get_environment())
    child.stdin = shell.stdin
    child.stdout = shell.stdout
    child.stderr = shell.stderr
    child.functions = dict(shell.functions)  # as after `export -f`
    child.in_uncertain_branch = shell.in_uncertain_branch
    if "-c" in options:
        script = operands[0] if operands else ""
        child.arguments = operands[1:] or ["sh"]
    elif operands and "-s" not in options and operands[0] != "-":
        child.arguments = operands
        return walk_script_file(operands[0], child)
    else:
        script = shell.stdin.get_text()
        child.arguments = ["sh", *operands]
        child.stdin = Stream(UNKNOWN)
    walk_script(script, child)
    return True


def _simulate_inline_code(command: Command, arguments: list[str], shell: Shell, is_python: bool) -> bool:
    """Analyze Python or Node code that the command line supplies. Return False for a program on disk."""
    if is_python:
        options, operands = parse_leading_options(arguments, PYTHON_VALUE_OPTIONS)
        code = options.get("-c")
    else:
        arguments = ["-p" if word == "-pe" else word for word in arguments]
        options, operands = parse_leading_options(arguments, NODE_VALUE_OPTIONS)
        code = next((options[name] for name in NODE_CODE_OPTIONS if name in options), None)
    if code is not None:
        operands = ["-c", *operands]
    elif _is_supplied_by_command(operands, shell):
        code = shell.open_file(operands[0] if operands else "-").get_text()
    else:
        return False
    change_count = len(shell.context.effects.changes)
    child = shell.fork()
    child.imports = command.imports
    if shell.context.spend_on_code(code, len(code) // 10):
        if is_python:
            from .inline.python import analyze_python

            analyze_python(code, operands, child)
        else:
            from .inline.node import analyze_javascript

            analyze_javascript(code, operands, child, "-p" in options or "--print" in options)
    _mark_as_analyzed(command, code, change_count, shell)
    shell.context.may_have_written = True
    shell.stdout.append(UNKNOWN + "\n")
    return True
