"""Helpers for defining a command's arguments and reading them."""

import argparse
import sys
from collections.abc import Callable

from afleet.pack.errors import AfleetError, UsageError
lazy from afleet.repo.machine_config import find_repo

Args = argparse.Namespace
Parser = argparse.ArgumentParser
Handler = Callable[[Args], int | None]


def format_description(summary: str) -> str:
    """Turn the lower-case `summary` of a command into a sentence."""
    return f"{summary[0].upper()}{summary[1:]}."


def register_handler(
    parser: Parser, run: Handler | None, example: str, *, json: bool = False, yes: bool = False
) -> Parser:
    """Make `run` the handler of `parser`, and add `example` and the common options to it."""
    parser.epilog = "example:\n  " + example.replace("\n", "\n  ")
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.allow_abbrev = False  # the clearance guard knows `--force`, and not `--f`
    parser.add_argument("--debug", action="store_true", default=argparse.SUPPRESS, help=argparse.SUPPRESS)
    if run:
        parser.set_defaults(run=run)
    if json:
        parser.add_argument("--json", action="store_true", help="print JSON")
    if yes:
        parser.add_argument("--yes", "-y", action="store_true", help="do not ask for confirmation")
    return parser


class CommandGroup:
    """A command that has subcommands, such as `machine add`."""

    def __init__(self, parser: Parser, example: str) -> None:
        self.actions = register_handler(parser, None, example).add_subparsers(
            title="actions", metavar="ACTION", required=True
        )

    def add_action(
        self, name: str, summary: str, run: Handler, example: str, *, json: bool = False, yes: bool = False
    ) -> Parser:
        parser = self.actions.add_parser(name, help=summary, description=format_description(summary))
        return register_handler(parser, run, example, json=json, yes=yes)


def get_repo_root(args: Args) -> str:
    return find_repo(args.fleet_repo)


def require_confirmation(args: Args, question: str) -> None:
    """Raise AfleetError unless `args` has --yes or the user answers `question` with yes."""
    if args.yes:
        return
    if not sys.stdin.isatty():
        raise UsageError(
            f"{question} Standard input is not a terminal, so nothing was changed. Add --yes to confirm."
        )
    if not ask_yes_or_no(question):
        raise AfleetError("Nothing was changed.")


def ask_yes_or_no(question: str) -> bool:
    print(f"{question} [y/N] ", end="", flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
