"""Wrappers: programs such as `sudo` and `uv run`, whose purpose is to run another program."""

from __future__ import annotations

import os

from . import limits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .state import Shell

UV_VALUE_OPTIONS = (
    "--with -w --with-requirements --with-editable --python -p --project --directory --package --extra "
    "--group --only-group --no-group --env-file --from --index --index-url --config-file --cache-dir"
)
NPX_VALUE_OPTIONS = "-p --package -c --call -w --workspace --prefix"
# Wrapper -> its options that take a value.
WRAPPERS = {
    "env": "-u --unset -C --chdir -S --split-string -P",
    "sudo": "-u --user -g --group -h --host -p --prompt -C -D --chdir -R -r -t -T -U",
    "doas": "-u -C",
    "timeout": "-s --signal -k --kill-after",
    "gtimeout": "-s --signal -k --kill-after",
    "nice": "-n --adjustment",
    "ionice": "-c --class -n --classdata",
    "exec": "-a",
    "time": "-o --output -f --format",
    "stdbuf": "-i -o -e --input --output --error",
    "flock": "-w --wait --timeout -E --conflict-exit-code -c --command",
    "watch": "-n --interval",
    "caffeinate": "-t -w",
    "xvfb-run": "-n -s -e -f --server-args",
    "arch": "--arch -d -e",
    "xcrun": "--sdk --toolchain",
    "sandbox-exec": "-f -n -p -D",
    **dict.fromkeys(("mise exec", "mise x"), "-C --cd -c --command -j --jobs"),
    **dict.fromkeys(("rtk", "rtk proxy", "rtk err", "rtk test", "rtk summary"), ""),
    **dict.fromkeys(("noglob", "nocorrect", "repeat"), ""),  # zsh
    "strace": "-e -o -s -p",
    "uv run": UV_VALUE_OPTIONS,
    "uv tool run": UV_VALUE_OPTIONS,
    "uvx": UV_VALUE_OPTIONS,
    "npx": NPX_VALUE_OPTIONS,
    "npm exec": NPX_VALUE_OPTIONS,
    "pnpm exec": "",
    "pnpm dlx": "--package",
    "pipx run": "--spec --python",
    "coverage run": "--source --rcfile --include --omit --data-file",
    **dict.fromkeys(("conda run", "mamba run", "micromamba run"), "-n --name -p --prefix --cwd"),
    **dict.fromkeys(("nohup", "command", "builtin", "setsid", "taskset", "chrt", "busybox", "unbuffer"), ""),
    **dict.fromkeys(("chronic", "cross-env", "bunx", "pnpx", "bun x", "yarn dlx", "yarn exec"), ""),
    **dict.fromkeys(("poetry run", "pipenv run", "pdm run", "hatch run", "rye run", "pixi run"), ""),
    **dict.fromkeys(("bundle exec", "direnv exec"), ""),
}
OPERAND_WRAPPERS = (
    "timeout",
    "gtimeout",
    "flock",
    "taskset",
    "chrt",
    "direnv exec",
    "repeat",
)  # one precedes the command
ASSIGNING_WRAPPERS = ("env", "sudo", "cross-env", "time")  # NAME=value may precede the command
PACKAGE_RUNNERS = ("npx", "npm exec", "pnpm dlx", "yarn dlx", "bunx", "bun x", "pnpx", "uvx", "uv tool run")
LONG_OPTIONS = ("-arch", "-arm64e", "-sdk", "-toolchain")
RTK_PROGRAMS = {"read": "cat", "lint": "eslint", "json": "cat"}  # rtk's other subcommands are programs
PYTHON_VALUE_OPTIONS = "-c -m -W -X"
MAX_WRAPPER_DEPTH = 20


def parse_leading_options(arguments: list[str], value_options: str) -> tuple[dict[str, str], list[str]]:
    """Return the options before the first operand, and the arguments from that operand on.

    `value_options` lists the options that take a value, separated by spaces. A flag gets the value "".
    """
    names_with_value = value_options.split()
    options = {}
    index = 0
    while index < len(arguments) and arguments[index][:1] == "-" and arguments[index] != "-":
        word = arguments[index]
        index += 1
        if word == "--":
            break
        if word[1] == "-":
            name, _, value = word.partition("=")
        else:
            # A cluster of short options ends at the first one that takes a value.
            end = 1
            while end < len(word) - 1 and "-" + word[end] not in names_with_value:
                options["-" + word[end]] = ""
                end += 1
            name = "-" + word[end]
            value = word[end + 1 :]
        if name in names_with_value and not value and index < len(arguments):
            value = arguments[index]
            index += 1
        options[name] = value
        if value_options == PYTHON_VALUE_OPTIONS and name in ("-c", "-m"):  # these end Python's options
            break
    return options, arguments[index:]


def remove_wrappers(argv: list[str], shell: Shell) -> tuple[list[str], Shell]:
    """Return the command that the wrappers in `argv` run, and a shell with the state that they set up."""
    for _ in range(MAX_WRAPPER_DEPTH):
        if not argv:
            break
        name = os.path.basename(argv[0])
        arguments = argv[1:]
        if name.rstrip("0123456789.") in ("python", "pypy"):
            options, arguments = parse_leading_options(arguments, PYTHON_VALUE_OPTIONS)
            if "-m" not in options:
                break
            argv = [options["-m"], *arguments]
            continue
        global_options: dict[str, str] = {}
        if name in ("uv", "poetry", "pnpm", "mise"):  # these also take options before the subcommand
            global_options, arguments = parse_leading_options(
                arguments, "--directory --project -C --cd --dir --filter"
            )
        wrapper, arguments = _split_subcommand(name, arguments)
        if wrapper not in WRAPPERS:
            break
        if wrapper in ("arch", "xcrun"):  # their long options have one dash
            arguments = ["-" + word if word in LONG_OPTIONS else word for word in arguments]
        options, arguments = parse_leading_options(arguments, WRAPPERS[wrapper])
        shell = shell.fork()
        argv = _apply_wrapper(wrapper, {**global_options, **options}, arguments, shell)
    else:
        shell.context.report_limit(limits.NESTING_TOO_DEEP)
    return argv, shell


def _split_subcommand(name: str, arguments: list[str]) -> tuple[str, list[str]]:
    """Return `name` with any subcommand that makes it a wrapper, as in "uv run", and the other arguments."""
    for word_count in (1, 2):
        wrapper = " ".join([name, *arguments[:word_count]])
        if wrapper in WRAPPERS:
            return wrapper, arguments[word_count:]
    return name, arguments


def _apply_wrapper(wrapper: str, options: dict[str, str], arguments: list[str], shell: Shell) -> list[str]:
    """Apply the effects of `wrapper` itself to `shell`, and return the command that it runs."""
    if wrapper == "command" and ("-v" in options or "-V" in options):
        return []
    short_chdir_option = "-D" if wrapper in ("sudo", "doas") else "-C"
    for option in ("--chdir", "--directory", "--cwd", "--cd", "--dir", short_chdir_option):
        if options.get(option):
            shell.change_directory(options[option])
    if wrapper == "uv run" and not options.keys() & {"--no-sync", "--no-project", "--isolated", "--script"}:
        shell.syncs_environment = True
    if wrapper in ("time", "strace"):
        shell.record_effect("write", options.get("-o") or options.get("--output", ""))
    if wrapper in OPERAND_WRAPPERS and arguments:
        operand = arguments[0]
        is_lock_file = wrapper == "flock" and not operand.isdigit()
        if is_lock_file and not os.path.exists(shell.make_absolute(operand) or ""):
            shell.record_effect("write", operand)
        trailing_options, arguments = parse_leading_options(arguments[1:], "-c --command")
        options.update(trailing_options)
    if wrapper in ("mise exec", "mise x") and "--" in arguments and "@" in arguments[0]:
        arguments = arguments[arguments.index("--") + 1 :]  # tools such as node@22 precede the command
    if wrapper == "rtk" and arguments:
        arguments = [RTK_PROGRAMS.get(arguments[0], arguments[0]), *arguments[1:]]
    if wrapper == "env":
        if arguments[:1] == ["-"]:
            arguments = arguments[1:]
        arguments = (options.get("-S") or options.get("--split-string", "")).split() + arguments
    if wrapper in ASSIGNING_WRAPPERS:
        arguments = _export_leading_assignments(arguments, shell)
    if wrapper == "env" and not arguments and not options.keys() & {"-i", "--help", "--version"}:
        return ["printenv"]
    if wrapper == "direnv exec" or options.get("--env-file"):
        from .provenance.environment import load_env_file

        load_env_file(options.get("--env-file") or ".envrc", shell)
    return _build_wrapped_command(wrapper, options, arguments)


def _export_leading_assignments(arguments: list[str], shell: Shell) -> list[str]:
    """Export each leading NAME=value of `arguments`, and return the arguments after them."""
    for index, word in enumerate(arguments):
        name, equals, value = word.partition("=")
        if not equals or " " in name:
            return arguments[index:]
        shell.set_variable(name, [value])
        shell.export_variable(name)
    return []


def _build_wrapped_command(wrapper: str, options: dict[str, str], arguments: list[str]) -> list[str]:
    script = options.get("-c") or options.get("--command")
    if wrapper in ("flock", "npx", "npm exec", "mise exec", "mise x") and script:
        return ["sh", "-c", script]
    if wrapper == "watch" and "-x" not in options:
        return ["sh", "-c", " ".join(arguments)]
    if wrapper in PACKAGE_RUNNERS and arguments:
        package = arguments[0]
        unversioned_name = package[:1] + package[1:].partition("@")[0]  # prettier@3, @scope/name@3
        return [unversioned_name, *arguments[1:]]
    if wrapper in ("uv run", "coverage run") and arguments and arguments[0].endswith(".py"):
        return ["python", *arguments]
    return arguments
