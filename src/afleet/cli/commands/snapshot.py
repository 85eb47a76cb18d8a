"""The `afleet snapshot` commands."""

from functools import partial

from afleet.cli.arguments import Args, CommandGroup, Parser, require_confirmation
from afleet.cli.output import print_json, print_line, print_table
lazy from afleet.formatting import format_age
lazy from afleet.snapshots import service as snapshot_service

ID_HELP = "a snapshot's id, a prefix of it, or `latest` for the newest of the current project"


def add_snapshot_arguments(parser: Parser) -> None:
    group = CommandGroup(parser, "afleet snapshot list\nafleet snapshot restore latest")
    list_parser = group.add_action(
        "list", "list the snapshots, newest first", run_list, "afleet snapshot list --project shop", json=True
    )
    list_parser.add_argument("--project", metavar="NAME", help="default: all of this machine")
    show_parser = group.add_action(
        "show", "list what a snapshot holds", run_show, "afleet snapshot show latest", json=True
    )
    show_parser.add_argument("id", metavar="ID", help=ID_HELP)
    restore_parser = group.add_action(
        "restore",
        "write a snapshot back, after saving what it replaces",
        run_restore,
        "afleet snapshot restore latest\nafleet snapshot restore 3fa9c2 src/cart.py",
        yes=True,
    )
    restore_parser.add_argument("id", metavar="ID", help=ID_HELP)
    restore_parser.add_argument("paths", nargs="*", metavar="PATH", help="only these files or directories")
    restore_parser.add_argument("--to", metavar="DIR", help="write to this new directory instead")


def run_list(args: Args) -> None:
    snapshots = snapshot_service.list_snapshots(args.project)
    if args.json:
        print_json(snapshots)
        return
    rows = (
        [
            item["id"],
            format_age(item["time"]),
            item["project"] or item["root"],
            item["cause"],
            item["content"],
        ]
        for item in snapshots
    )
    print_table(["ID", "SAVED", "PROJECT", "BEFORE", "CONTENT"], rows, "No snapshots.")


def run_show(args: Args) -> None:
    details = snapshot_service.describe_snapshot(args.id)
    if args.json:
        print_json(details)
        return
    age = format_age(details["time"])
    print_line(f"Snapshot {details['id']} of {details['root']}, saved {age} before: {details['cause']}")
    rows = ([item["kind"], item["mode"], item["size"], item["name"]] for item in details["items"])
    print_table(["KIND", "MODE", "BYTES", "NAME"], rows, "")


def run_restore(args: Args) -> None:
    snapshot_service.restore_snapshot(
        args.id, args.paths, args.to, partial(require_confirmation, args), print_line
    )
