"""The `afleet refactor` command."""

from afleet.cli.arguments import Args, Parser, register_handler
lazy from afleet.guards.refactor import declare_session_refactor


def add_refactor_arguments(parser: Parser) -> None:
    register_handler(parser, run_refactor, 'afleet refactor "split the parser from the printer"')
    parser.add_argument("reason", nargs="+", metavar="REASON", help="what changes, and why; it is logged")


def run_refactor(args: Args) -> None:
    declare_session_refactor(" ".join(args.reason).strip())
    print("Logged. Source is writable until the tests next pass after a change.")
