"""The argument parser. It imports only the module of the command that is run."""

import argparse
import importlib

from afleet import __version__
from afleet.cli.arguments import format_description
from afleet.cli.registry import COMMANDS, HIDDEN_COMMANDS
from afleet.pack.errors import UsageError
lazy from afleet.cli.commands.open import run_without_command
lazy from afleet.logs import enable_debug_output
lazy from afleet.repo.schema import format_suggestion

DESCRIPTION = "Set up, guard and connect Claude Code on every machine, from one git repository."


def build_parser(names: list[str] | None = None) -> argparse.ArgumentParser:
    """Build the parser with the arguments of the commands in `names`, or of all public ones if it is None."""
    parser = argparse.ArgumentParser(
        prog="afleet",
        description=DESCRIPTION,
        epilog="With no command, select a project and open a session in it.\n\n"
        "example:\n  afleet init ~/fleet && afleet deploy",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"afleet {__version__}")
    parser.add_argument(
        "--repo", dest="fleet_repo", metavar="DIR", help="use this fleet repo instead of the configured one"
    )
    # For the help text only: profiles/selection.py has already removed the option from argv.
    parser.add_argument("--profile", metavar="NAME", help="work in this profile; see `afleet profile`")
    parser.add_argument(
        "--debug", action="store_true", help="print log messages, and the traceback of an unexpected error"
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, (module_name, summary) in (COMMANDS | HIDDEN_COMMANDS if names else COMMANDS).items():
        if names is None or name in names:
            command = commands.add_parser(name, help=summary, description=format_description(summary))
            module = importlib.import_module(f"afleet.cli.commands.{module_name}")
            getattr(module, f"add_{name}_arguments")(command)
        elif not names:
            commands.add_parser(name, help=summary, add_help=False)
    return parser


def _find_command_name(argv: list[str]) -> list[str]:
    """Return a list of the command name in `argv`, which is empty if there is none or --help precedes it."""
    for previous_argument, argument in zip(["", *argv], argv, strict=False):
        if argument in ("-h", "--help"):
            break
        if not argument.startswith("-") and previous_argument != "--repo":
            if argument not in COMMANDS | HIDDEN_COMMANDS:
                suggestion = format_suggestion(argument, COMMANDS)
                raise UsageError(f'"{argument}" is not a command.{suggestion} See `afleet --help`.')
            return [argument]
    return []


def run_command_line(argv: list[str]) -> int:
    command_names = _find_command_name(argv)
    parser = build_parser(command_names)
    # argparse drops or misplaces some of what follows `--`, and Claude Code must get it as typed.
    end = argv.index("--") if command_names == ["open"] and "--" in argv else len(argv)
    args = parser.parse_args(argv[:end], argparse.Namespace(client_arguments=argv[end + 1 :]))
    if args.debug:
        enable_debug_output()
    if "run" not in args:
        run_without_command(args, parser)
        return 0
    return args.run(args) or 0
