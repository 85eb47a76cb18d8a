"""The `afleet rules` command."""

from collections.abc import Mapping, Sequence

from afleet.cli.arguments import Args, Parser, register_handler
from afleet.cli.output import print_json, print_table
lazy from afleet.mail import rules


def add_rules_arguments(parser: Parser) -> None:
    examples = "afleet rules --preview\nafleet rules --reach ada\nafleet rules --refusals"
    register_handler(parser, run_rules, examples, json=True)
    modes = parser.add_mutually_exclusive_group(required=True)
    modes.add_argument(
        "--reach", metavar="FROM", help="list the addresses that this agent or address may message"
    )
    modes.add_argument(
        "--preview",
        nargs="?",
        const="",
        metavar="FILE",
        help="show what FILE, or your uncommitted edit, changes",
    )
    modes.add_argument("--refusals", action="store_true", help="list refused messages, newest first")
    parser.add_argument(
        "--limit", type=int, default=50, metavar="N", help="list at most N refusals; default: 50"
    )


def run_rules(args: Args) -> None:
    if args.refusals:
        refusals = rules.list_refusals(args.fleet_repo, args.limit)
        _print_rows(args, refusals, ["time", "machine", "from", "to"], "No message was refused.")
    elif args.reach is not None:
        recipients = [
            {"to": address} for address in rules.list_reachable_addresses(args.fleet_repo, args.reach)
        ]
        _print_rows(args, recipients, ["to"], "Nobody.")
    else:
        changes = rules.preview_file(args.fleet_repo, args.preview)
        columns = ["from", "to", "becomes", "open_messages"]
        _print_rows(args, changes, columns, "Nothing changes for the current addresses.")


def _print_rows(
    args: Args, rows: Sequence[Mapping[str, object]], columns: list[str], empty_message: str
) -> None:
    if args.json:
        print_json(rows)
        return
    titles = [column.replace("_", " ").upper() for column in columns]
    print_table(titles, ([str(row[column]) for column in columns] for row in rows), empty_message)
