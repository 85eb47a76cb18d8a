"""The `original` commands."""

from afleet.cli.arguments import Args, CommandGroup, Parser
from afleet.cli.output import print_json, print_line, print_table
lazy from afleet.deploy import originals
lazy from afleet.pack.paths import get_local_paths

RESTORE_EXAMPLE = "afleet original restore CLAUDE.md --output ~/my-old-CLAUDE.md"


def add_original_arguments(parser: Parser) -> None:
    group = CommandGroup(parser, RESTORE_EXAMPLE)
    group.add_action(
        "list", "list the files and keys that afleet displaced", run_list, "afleet original list", json=True
    )
    restore_parser = group.add_action(
        "restore", "restore an original, or write it to a new file", run_restore, RESTORE_EXAMPLE
    )
    restore_parser.add_argument(
        "path", metavar="PATH", help="relative to the working directory or the Claude directory"
    )
    restore_parser.add_argument(
        "key", nargs="?", metavar="KEY", help="one key of a shared file; default: all"
    )
    restore_parser.add_argument(
        "--output", metavar="FILE", help="write to this new file, and leave PATH unchanged"
    )


def run_list(args: Args) -> None:
    entries = originals.list_originals()
    if args.json:
        print_json([entry._asdict() for entry in entries])
        return
    shorten = get_local_paths().shorten_path
    rows = ((shorten(entry.path), entry.key or "-", shorten(entry.copy) or "missing") for entry in entries)
    print_table(("PATH", "KEY", "COPY"), rows, "afleet has displaced nothing on this machine.")


def run_restore(args: Args) -> None:
    for backup in originals.restore_original(args.path, args.key, args.output):
        print_line(f"The previous content is saved as {backup}.")
    if args.output:
        print_line(f"Wrote {args.output}.")
    else:
        print_line(
            "Restored. Where the fleet repo gives another value, `afleet status` lists this as a local edit."
        )
