"""Publish the commits of an attended deploy of the whole fleet, with the exchange that `sync` makes."""

import logging
from collections.abc import Callable
from typing import NamedTuple

from afleet.deploy import service as deploy_service
from afleet.deploy import stat_cache, status
from afleet.deploy.planner import DeployPlanner
from afleet.deploy.result import Result
from afleet.formatting import format_count
from afleet.pack.converge.compare import BLOCKED_ACTIONS, PENDING
from afleet.pack.errors import AfleetError
from afleet.repo import git, remote_refs
lazy from afleet.deploy.freshness import FleetComparison
lazy from afleet.ledger import exchange
lazy from afleet.progress import ProgressCallback
lazy from afleet.repo_exchange import commits
lazy from afleet.sync import fleet_key
lazy from afleet.sync.fleet_status import describe_unpulled_commits
lazy from afleet.sync.remote_access import open_remote
lazy from afleet.upgrade import service as upgrade_service

TIMEOUT_SECONDS = 30  # well below the 2 minutes after which Claude Code stops a session's command

logger = logging.getLogger(__name__)


class Publication(NamedTuple):
    results: list[Result]  # of the deploy, including that of any commits which the exchange added
    error: str | None = None  # why the commits were not published


def publish_deploy(
    planner: DeployPlanner,
    results: list[Result],
    report_progress: ProgressCallback,
    deploy_again: Callable[[DeployPlanner, list[str]], list[Result]],
) -> Publication:
    """Publish the commits of the whole-fleet deploy that had `results`. With none, use no network."""
    root = planner.root
    url = planner.fleet.settings.get("remote")
    divergence = remote_refs.measure_divergence(root, url) if url else remote_refs.Divergence()
    error = None
    if url and divergence.unpublished_count:
        report_progress(f"Publishing {format_count(divergence.unpublished_count, 'commit')} to {url}.")
        error = _exchange_with_remote(root, url, report_progress)
        if git.get_head(root) != planner.origin["commit"]:
            report_progress("The exchange added commits to this clone. Deploying those too.")
            upgrade_service.follow_pin_for_deploy(root, planner.options.files_only)
            # As in `sync`: the user has not seen these commits, so they replace nothing of the user's.
            planner = DeployPlanner(root, planner.options._replace(force=False, keep_originals=True))
            names = deploy_service.select_deploy_targets(planner, [], []).reachable
            results = _combine_results(results, deploy_again(planner, names))
        if not error:
            _report_other_machines(planner, results, report_progress)
    elif divergence.unpulled_count:
        report_progress(describe_unpulled_commits(divergence.unpulled_count))
    if url and not error and not divergence.unpulled_count:
        stat_cache.mark_published(root)
    for note in deploy_service.describe_unpublished_changes(planner):
        report_progress(note)
    return Publication(results, error)


def _exchange_with_remote(root: str, url: str, report_progress: ProgressCallback) -> str | None:
    """Run the exchange of `afleet sync`. Return None if the commits are on the remote, or else the cause."""
    is_published = False
    try:
        with open_remote(TIMEOUT_SECONDS):
            commits.exchange_commits(root, url, report_progress)
            is_published = True
            fleet_key.ensure_fleet_key(root, url, report_progress, interactive=True)
            exchange.exchange_with_remote(root, url, report_progress)
    except (AfleetError, OSError) as error:
        logger.info("The exchange after a deploy failed: %s", error)
        if not is_published:
            return str(error)
        report_progress(f"The commits are published, but mail and machine reports are not.\n{error}")
    except KeyboardInterrupt:
        if not is_published:
            report_progress("The deploy has finished, but publishing has not. Run `afleet deploy` again.")
        raise
    return None


def _combine_results(first_results: list[Result], second_results: list[Result]) -> list[Result]:
    """Return `second_results`, with the changes that `first_results` made."""
    first_by_name = {result.machine: result for result in first_results}
    combined = []
    for second in second_results:
        first = first_by_name.get(second.machine, Result(second.machine, []))
        made = [change for change in first.changes if change["action"] not in (*BLOCKED_ACTIONS, PENDING)]
        combined.append(
            second._replace(changes=made + second.changes, applied=first.applied or second.applied)
        )
    return combined


def _report_other_machines(
    planner: DeployPlanner, results: list[Result], report_progress: ProgressCallback
) -> None:
    """Report, for each machine that the deploy did not reach, whether it catches up by itself."""
    names = planner.fleet.machines.keys() - {result.machine for result in results if not result.error}
    names.discard(planner.this_machine or "")
    if not names:
        return
    comparison = FleetComparison(planner.root, planner.fleet)
    for machine_status in status.list_machine_statuses(names):
        advice = comparison.assess_report(machine_status).advice
        report_progress(f"{machine_status.machine}: {advice or 'is not affected by these commits.'}")
