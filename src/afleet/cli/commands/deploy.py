"""The `deploy` and `status` commands."""

import functools

from afleet.cli import deploy_output
from afleet.cli.arguments import Args, Parser, get_repo_root, register_handler
from afleet.cli.output import announce_work, print_json
lazy from afleet.deploy import service as deploy_service
lazy from afleet.deploy.planner import DeployPlanner
lazy from afleet.deploy.result import STATUS_OPTIONS, Options, Result
lazy from afleet.formatting import format_count
lazy from afleet.sync import publish
lazy from afleet.sync.fleet_status import FleetStatus, get_fleet_status, is_stale
lazy from afleet.upgrade import service as upgrade_service


def add_deploy_arguments(parser: Parser) -> None:
    register_handler(parser, run_deploy, "afleet deploy --dry-run --diff", json=True)
    parser.add_argument("machines", nargs="*", metavar="MACHINE", help="default: all reachable machines")
    parser.add_argument(
        "--limit",
        action="append",
        default=[],
        metavar="GROUP",
        help="select the machines with this overlay or label; repeatable",
    )
    add_change_flags(parser)
    parser.add_argument(
        "--files-only", action="store_true", help="skip packages, services and your own pyinfra operations"
    )
    parser.add_argument(
        "--replace-links", action="store_true", help="replace a symlink instead of writing through it"
    )


def add_status_arguments(parser: Parser) -> None:
    register_handler(parser, run_status, "afleet status --diff", json=True)
    parser.add_argument("machines", nargs="*", metavar="MACHINE", help="default: all")
    parser.add_argument("--diff", action="store_true", help="show the changed lines")
    parser.add_argument(
        "--require-current",
        action="store_true",
        help="also exit 1 if a machine is behind or unknown, or a change is unpublished",
    )


def add_change_flags(parser: Parser) -> None:
    """Add the options that `deploy`, `rollback` and `uninstall` share."""
    parser.add_argument("--dry-run", "-n", action="store_true", help="show the plan and change nothing")
    parser.add_argument("--diff", action="store_true", help="show the changed lines")
    parser.add_argument("--force", action="store_true", help="replace local edits, after backing them up")


def run_deploy(args: Args) -> int:
    if not args.dry_run:
        upgrade_service.follow_pin_for_deploy(get_repo_root(args), args.files_only)
    options = Options(
        dry_run=args.dry_run,
        diff=args.diff,
        force=args.force,
        files_only=args.files_only,
        replace_links=args.replace_links,
    )
    planner = DeployPlanner(get_repo_root(args), options)
    selection = deploy_service.select_deploy_targets(planner, args.machines, args.limit)
    results = _deploy_and_print(planner, selection.reachable, selection.unreachable, quiet=args.json)
    publish_error = None
    if not (args.dry_run or args.machines or args.limit):
        report_progress = functools.partial(deploy_output.print_progress, to_stderr=args.json)
        deploy_again = functools.partial(_deploy_and_print, skipped_names=[], quiet=args.json)
        results, publish_error = publish.publish_deploy(planner, results, report_progress, deploy_again)
        if publish_error:
            deploy_output.print_publish_error(publish_error)
    if args.json:
        print_json([_serialize_result(result) | {"publish_error": publish_error} for result in results])
    return 0 if all(result.ok for result in results) and not publish_error else 1


def run_status(args: Args) -> int:
    options = STATUS_OPTIONS._replace(diff=args.diff)
    planner = DeployPlanner(get_repo_root(args), options)
    names = planner.select_machines(args.machines)
    reachable_names = [name for name in names if deploy_service.is_reachable(planner, name)]
    results = _deploy_and_print(planner, reachable_names, skipped_names=[], quiet=args.json, totals=False)
    fleet_status = get_fleet_status(planner.root, planner.fleet, names, results)
    if args.json:
        print_json(_serialize_status(fleet_status, results))
    else:
        deploy_output.print_fleet_status(fleet_status, results)
    if args.require_current and not fleet_status.is_current:
        return 1
    return 1 if any(result.changes or not result.ok for result in results) else 0


def _serialize_status(fleet_status: FleetStatus, results: list[Result]) -> list[dict[str, object]]:
    results_by_name = {result.machine: result for result in results}
    rows = []
    for machine_status in fleet_status.statuses:
        result = results_by_name.get(machine_status.machine, Result(machine_status.machine, []))
        freshness = fleet_status.freshness[machine_status.machine]
        # A plan's changes have never cleared `ok`, and are the only cause that has no advice.
        is_ok = result.ok and not freshness.advice
        summary = {
            "ok": is_ok,
            "stale": is_stale(machine_status),
            "unpublished_commits": fleet_status.unpublished_count,
        }
        rows.append(_serialize_result(result) | machine_status._asdict() | freshness._asdict() | summary)
    return rows


def _serialize_result(result: Result) -> dict[str, object]:
    return {
        "machine": result.machine,
        "changes": result.changes,
        "error": result.error,
        "applied": result.applied,
        "ok": result.ok,
        "hook_problems": result.hook_problems,
    }


def _deploy_and_print(
    planner: DeployPlanner, names: list[str], skipped_names: list[str], quiet: bool, totals: bool = True
) -> list[Result]:
    """Deploy to the machines in `names`, and print each result and the totals unless `quiet`."""
    deploy_output.print_warnings(planner.warnings)
    if not names:
        return []
    if remote_count := sum(name != planner.this_machine for name in names):
        verb = "Checking" if planner.options.dry_run else "Deploying to"
        announce_work(f"{verb} {format_count(remote_count, 'machine')} over SSH")
    if quiet:
        return deploy_service.deploy_machines(planner, names, lambda result: None)
    results = deploy_service.deploy_machines(
        planner, names, lambda result: deploy_output.print_result(result, planner.options)
    )
    deploy_output.print_skipped_machines(skipped_names)
    if totals:
        deploy_output.print_totals(results, planner.options.dry_run)
    return results
