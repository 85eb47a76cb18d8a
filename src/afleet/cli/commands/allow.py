"""The `afleet allow` command."""

from afleet.cli.arguments import Args, Parser, ask_yes_or_no, register_handler
from afleet.cli.output import colorize, print_json, print_line, print_table
from afleet.pack.errors import UsageError
lazy from afleet.formatting import format_age
lazy from afleet.guards import allowances
lazy from afleet.pack.session import is_in_agent_session

EXAMPLE = "afleet allow blog\nafleet allow --list\nafleet allow --revoke blog --session 3f2a"


def add_allow_arguments(parser: Parser) -> None:
    register_handler(parser, run_allow, EXAMPLE, json=True)
    parser.add_argument("projects", nargs="*", metavar="PROJECT", help="the projects that it may also write")
    parser.add_argument("--session", metavar="ID", help="its id, or a prefix; default: the only running one")
    actions = parser.add_mutually_exclusive_group()
    actions.add_argument("--list", action="store_true", help="list the sessions and their allowances")
    actions.add_argument("--revoke", action="store_true", help="revoke; without --session, for every session")


def run_allow(args: Args) -> None:
    project_names = list(dict.fromkeys(args.projects))
    if args.list:
        if project_names or args.session:
            raise UsageError("--list takes no PROJECT or --session.")
        _print_sessions(args.json)
    elif not project_names or args.json:
        raise UsageError("Name a PROJECT, or use --list. Only --list has --json.")
    elif args.revoke:
        for row in allowances.revoke_allowances(project_names, args.session):
            print_line(f"Revoked for session {row.session}, in {row.directory}.")
    elif is_in_agent_session() and args.session is None:
        print_line(allowances.describe_own_request(project_names))
    else:
        row = allowances.grant_from_terminal(
            project_names, args.session, lambda question: ask_yes_or_no(colorize(question))
        )
        print_line(f"Session {row.session} may now also write to {', '.join(project_names)}.")


def _print_sessions(as_json: bool) -> None:
    rows = allowances.list_sessions()
    if as_json:
        print_json([row._asdict() for row in rows])
        return
    cells = (
        [
            row.session,
            format_age(row.started) if row.started else "ended",
            row.directory,
            ", ".join(row.allowed) or "-",
            ", ".join(row.requested) or "-",
        ]
        for row in rows
    )
    headers = ["SESSION", "STARTED", "DIRECTORY", "ALLOWED", "REQUESTED"]
    print_table(headers, cells, "No session is running, and none has an allowance.")
