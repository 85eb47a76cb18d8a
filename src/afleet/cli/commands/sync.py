"""The `afleet sync` command."""

import sys

from afleet.cli.arguments import Args, Parser, ask_yes_or_no, get_repo_root, register_handler
from afleet.cli.deploy_output import print_result, print_warnings
from afleet.cli.output import announce_work, print_line
lazy from afleet.deploy.result import Options, Result
lazy from afleet.logs import log_to_file
lazy from afleet.pack.converge.describe import ORIGINAL_KEPT_NOTE
lazy from afleet.pack.converge.messages import Change
lazy from afleet.sync import service as sync_service


def add_sync_arguments(parser: Parser) -> None:
    register_handler(parser, run_sync, "afleet sync")
    parser.add_argument(
        "--files-only", action="store_true", help="skip packages, services and your own operations"
    )
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--force", action="store_true", help="replace local edits, after backing them up")
    modes.add_argument(
        "--unattended",
        action="store_true",
        help="never prompt, only fast-forward, and deploy only committed files, as the timer does",
    )


def run_sync(args: Args) -> int:
    if not args.unattended:
        announce_work("Syncing")
        return _sync_and_report(args)
    with log_to_file("sync"):
        return _sync_and_report(args)


def _sync_and_report(args: Args) -> int:
    options = Options(force=args.force, files_only=args.files_only, keep_originals=not args.force)
    kept_originals: list[Change] = []

    def show_result(result: Result) -> None:
        kept_originals.extend(change for change in result.changes if change.get("note") == ORIGINAL_KEPT_NOTE)
        print_result(result, options)

    is_ok = sync_service.sync_machine(
        get_repo_root(args), options, print_line, show_result, not args.unattended, print_warnings
    )
    question = (
        f"Replace the {len(kept_originals)} kept with the fleet's? `afleet original restore` brings one back."
    )
    if kept_originals and not args.unattended and sys.stdin.isatty() and ask_yes_or_no(question):
        is_ok = sync_service.sync_machine(
            get_repo_root(args),
            options._replace(keep_originals=False),
            print_line,
            show_result,
            interactive=True,
        )
    return 0 if is_ok else 1
