"""Check GitHub repos concurrently, and then update the health issue of each one in turn."""

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from githubkit import GitHub

from afleet.health import checks, issue
from afleet.health.findings import Check, Finding, Report
from afleet.health.github import GitHubApi, GitHubApiError
from afleet.pack.json_types import JsonObject

WORKERS = 16  # GitHub allows 100 concurrent requests, which the user's other tools share

Summarizer = Callable[[Report], str]

logger = logging.getLogger(__name__)


@dataclass
class _CheckedRepo:
    report: Report
    repo: JsonObject = field(default_factory=dict)  # GitHub's description; empty if that request failed
    health_issue: JsonObject | None = None
    is_issue_search_complete: bool = False  # if so, a `health_issue` of None means that there is none


def tick(
    client: GitHub[Any],
    repos: list[str],
    *,
    dry_run: bool,
    now: datetime | None = None,
    summarise: Summarizer | None = None,
    workers: int = WORKERS,
) -> list[Report]:
    """Check each `owner/name` in `repos`, update its health issue, and return the reports in that order.

    `summarise` is called with each report that has findings, and returns its summary.
    """
    if not repos:
        return []
    api = GitHubApi(client)
    now = now or datetime.now(UTC)
    with client, ThreadPoolExecutor(workers) as pool:
        try:
            with _translate_response_errors():
                login = issue.fetch_login(api)
        except GitHubApiError as error:
            return [Report.from_error(name, error) for name in repos]
        try:
            # githubkit keeps its open connections in a context variable.
            futures = [pool.submit(copy_context().run, _check_repo, api, name, login, now) for name in repos]
            return _publish_reports(api, futures, summarise, dry_run)
        finally:
            # After Ctrl-C, this makes the queued checks fail at once, so that the pool can shut down.
            api.stop_reason = "The tick was stopped."


@contextmanager
def _translate_response_errors() -> Iterator[None]:
    """Convert the errors that a response with an unexpected structure causes to GitHubApiError."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise GitHubApiError(
            f"Unexpected response from the GitHub API: {type(error).__name__}. "
            "Check tick.api_url or GITHUB_API_URL."
        ) from error


def _check_repo(api: GitHubApi, name: str, login: str, now: datetime) -> _CheckedRepo:
    """Run every check on the repo `name`, and find its health issue. This only reads."""
    logger.debug("checking %s", name)
    try:
        with _translate_response_errors():
            repo = api.get(f"/repos/{name}")
            # GitHub also calls an "internal" repo private, but a whole enterprise can read it.
            is_private = repo["private"] and repo.get("visibility") != "internal"
    except GitHubApiError as error:
        return _CheckedRepo(Report.from_error(name, error))

    report = Report(name, private=is_private)
    result = _CheckedRepo(report, repo)
    _run_check(report, "pulls", checks.find_idle_pulls(api, repo, now))
    _run_check(report, "issues", _scan_open_issues(api, result, login, now))
    _run_check(report, "ci", checks.find_failing_workflows(api, repo))
    _run_check(report, "alerts", checks.find_open_alerts(api, repo))
    if result.is_issue_search_complete and not result.health_issue and issue.has_publishable_findings(report):
        try:
            with _translate_response_errors():
                result.health_issue = issue.find_closed_issue(api, repo, login)
        except GitHubApiError as error:
            result.is_issue_search_complete = False
            report.issue = "failed"
            report.issue_error = str(error)
    return result


def _scan_open_issues(api: GitHubApi, result: _CheckedRepo, login: str, now: datetime) -> Iterator[Finding]:
    """Yield a finding for each old issue. The same requests find the health issue, for `result`."""
    if not result.repo["has_issues"]:
        raise checks.FeatureDisabledError
    for open_issue in api.iter_items(
        f"/repos/{result.repo['full_name']}/issues", state="open", direction="asc"
    ):
        if issue.is_health_issue(open_issue, login):
            result.health_issue = result.health_issue or open_issue
        elif "pull_request" not in open_issue and (finding := checks.check_issue_age(open_issue, now)):
            yield finding
    result.is_issue_search_complete = True


def _run_check(report: Report, check: Check, findings: Iterable[Finding]) -> None:
    """Add `findings` to `report`. If the iteration fails, keep those so far and record the error."""
    try:
        with _translate_response_errors():
            for finding in findings:
                report.findings.append(finding)
    except checks.FeatureDisabledError:
        report.switched_off.append(check)
    except GitHubApiError as error:
        report.unchecked[check] = str(error)


def _publish_reports(
    api: GitHubApi, futures: list[Future[_CheckedRepo]], summarise: Summarizer | None, dry_run: bool
) -> list[Report]:
    reports = []
    # Two names can refer to one repo, through letter case or a rename. Its issue is written once.
    published_reports: dict[str, Report] = {}
    for future in futures:
        result = future.result()
        report = result.report
        full_name = result.repo.get("full_name", report.repo)
        if full_name in published_reports:
            report.issue_url = published_reports[full_name].issue_url
        else:
            published_reports[full_name] = report
            _publish_report(api, result, summarise, dry_run)
        reports.append(report)
    return reports


def _publish_report(
    api: GitHubApi, result: _CheckedRepo, summarise: Summarizer | None, dry_run: bool
) -> None:
    report = result.report
    if summarise and report.findings:
        report.summary = summarise(report)
    if not result.health_issue and not result.is_issue_search_complete:
        return  # a new issue could be a duplicate
    if result.repo.get("archived"):
        return  # an archived repo is read-only
    try:
        with _translate_response_errors():
            issue.publish_issue(api, result.repo, report, result.health_issue, dry_run=dry_run)
    except GitHubApiError as error:
        report.issue = "failed"
        report.issue_error = str(error)
