"""The `rollback` and `uninstall` commands."""

from afleet.cli.arguments import Args, Parser, register_handler, require_confirmation
from afleet.cli.commands.deploy import add_change_flags
from afleet.cli.deploy_output import print_result
lazy from afleet.deploy import service as deploy_service
lazy from afleet.deploy.result import Options
lazy from afleet.sync import remote_access


def add_rollback_arguments(parser: Parser) -> None:
    register_handler(parser, run_rollback, "afleet rollback --dry-run --diff", yes=True)
    _add_common_arguments(parser)


def add_uninstall_arguments(parser: Parser) -> None:
    register_handler(parser, run_uninstall, "afleet uninstall --dry-run", yes=True)
    _add_common_arguments(parser)


def _add_common_arguments(parser: Parser) -> None:
    parser.add_argument("machine", nargs="?", metavar="MACHINE", help="default: this machine")
    add_change_flags(parser)


def run_rollback(args: Args) -> int:
    return _run_undo("rollback", args, "The fleet repo is unchanged, so the next deploy applies it again.")


def run_uninstall(args: Args) -> int:
    if not args.dry_run:
        require_confirmation(args, f"Remove all that afleet deployed on {args.machine or 'this machine'}?")
    return _run_undo("uninstall", args, "The fleet repo, your keys and your data are kept.")


def _run_undo(kind: str, args: Args, success_message: str) -> int:
    options = Options(dry_run=args.dry_run, diff=args.diff, force=args.force)
    result = deploy_service.undo_deploy(kind, args.machine, args.fleet_repo, options)
    if result.changes or not result.ok:
        print_result(result, options)
    print(success_message if result.applied else "Nothing was changed.", flush=True)
    if result.applied and (error := remote_access.publish_local_report(args.fleet_repo)):
        print(f"Other machines still show the previous status, until `afleet ledger sync` succeeds.\n{error}")
    return 0 if result.ok else 1
