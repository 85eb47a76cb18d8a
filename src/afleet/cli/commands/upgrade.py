"""`afleet upgrade`."""

from afleet.cli.arguments import Args, Parser, get_repo_root, register_handler
from afleet.cli.output import print_advice, print_line
lazy from afleet.upgrade import service as upgrade_service


def add_upgrade_arguments(parser: Parser) -> None:
    register_handler(
        parser, run_upgrade, "afleet upgrade https://github.com/me/afleet.git@main\nafleet upgrade"
    )
    parser.add_argument(
        "source",
        nargs="?",
        metavar="SOURCE",
        help="a git URL, a wheel or a directory (default: the pinned one)",
    )


def run_upgrade(args: Args) -> None:
    pin, is_changed = upgrade_service.upgrade_fleet(get_repo_root(args), args.source)
    if is_changed:
        print_advice(
            f"Pinned and installed afleet {pin['version']}. Next: `afleet deploy`, and the others follow."
        )
    else:
        print_line(f"afleet {pin['version']} is the newest at {pin['source']}.")
