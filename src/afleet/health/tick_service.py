"""Run a tick for the fleet's projects, and record and mail the results."""

import importlib.util
import logging
import sys
from typing import NamedTuple

from afleet.health import credentials, notifications
from afleet.health.findings import Report
from afleet.health.slugs import get_web_host, parse_slug, split_repo
from afleet.launcher import service as launcher_service
from afleet.pack.errors import AfleetError
from afleet.pack.paths import MachinePaths, get_local_paths
from afleet.repo import git, inventory, loader, machine_config
from afleet.repo.model import Fleet, Project
lazy from afleet.health import github
lazy from afleet.health.tick import tick
lazy from afleet.health.triage import DEFAULT_MODEL, Triage
lazy from afleet.upgrade.installation import install_extra

EXTRA_MODULES = ("anthropic", "githubkit")  # of afleet[health]; whatever needs them is imported lazily

logger = logging.getLogger(__name__)


class TickResult(NamedTuple):
    reports: dict[str, Report]  # by project
    triage_errors: dict[str, str]  # by repo
    skipped_projects: list[str]  # those whose `repo` is not at the API's host

    @property
    def failed(self) -> bool:
        return bool(self.triage_errors) or any(report.failed for report in self.reports.values())


def check_projects(root: str, project_name: str | None, *, dry_run: bool, triage: bool) -> TickResult:
    """Run a tick for the project `project_name`, or for every project that has a GitHub repo."""
    paths = get_local_paths()
    fleet = loader.load_fleet(root)
    settings = fleet.settings.get("tick", {})
    api_url = credentials.resolve_api_url(settings.get("api_url"))
    slugs, skipped_projects = _select_repos(paths, fleet, project_name, api_url)
    try:
        token = credentials.resolve_github_token(paths, root, api_url, settings.get("api_url"))
        _ensure_extra_installed()
        client = github.client(token, api_url)
    except AfleetError as error:
        if not dry_run:  # nobody reads the output of a scheduled tick
            notifications.record_reports(
                fleet, {name: Report.from_error(slug, error) for name, slug in slugs.items()}
            )
        raise

    summarizer = None
    triage_errors = {}
    if triage:
        try:
            anthropic_client = credentials.create_anthropic_client(paths, root)
            summarizer = Triage(anthropic_client, client, settings.get("model") or DEFAULT_MODEL)
        except AfleetError as error:  # the checks are still useful without a summary
            triage_errors = dict.fromkeys(slugs.values(), str(error))
    reports = tick(client, list(slugs.values()), dry_run=dry_run, summarise=summarizer)
    if summarizer:
        triage_errors = summarizer.errors

    result = TickResult(dict(zip(slugs, reports, strict=True)), triage_errors, skipped_projects)
    _log_result(result)
    if not dry_run:
        notifications.record_reports(fleet, result.reports)
    return result


def _ensure_extra_installed() -> None:
    if not all(importlib.util.find_spec(name) for name in EXTRA_MODULES):
        print("Installing afleet[health], which `afleet tick` needs.", file=sys.stderr)
        install_extra("health")


def _log_result(result: TickResult) -> None:
    for project, report in result.reports.items():
        logger.info("%s (%s): findings=%d issue=%s", project, report.repo, len(report.findings), report.issue)
        for check, error in report.unchecked.items():
            logger.info("%s: the %s check failed: %s", project, check, error)
        if report.issue_error:
            logger.info("%s: the issue was not written: %s", project, report.issue_error)
        if report.repo in result.triage_errors:
            logger.info("%s: triage failed: %s", project, result.triage_errors[report.repo])
    for project in result.skipped_projects:
        logger.info("%s: skipped, because its repo is not at the API's host", project)


def _select_repos(
    paths: MachinePaths, fleet: Fleet, project_name: str | None, api_url: str
) -> tuple[dict[str, str], list[str]]:
    """Return the `owner/name` of each selected project, and the projects whose repo is at another host."""
    if project_name:
        projects = [fleet.projects[launcher_service.find_choice(fleet, project_name).name]]
    else:
        projects = list(fleet.projects.values())
    slugs = {}
    skipped_projects = []
    for project in projects:
        if slug := _find_slug(paths, project, api_url):
            slugs[project.name] = slug
        elif project.repo:
            skipped_projects.append(project.name)
    if not slugs:
        subject = f'Project "{project_name}" has no' if project_name else "No project has a"
        raise AfleetError(
            f"{subject} GitHub repo at {get_web_host(api_url)}, so nothing was checked. "
            f"Add `repo: owner/name` in {inventory.PROJECTS_PATH}."
        )
    return slugs, skipped_projects


def _find_slug(paths: MachinePaths, project: Project, api_url: str) -> str | None:
    """Return the `owner/name` of `project` if its repo is at the host of `api_url`.

    A bare `owner/name` is at that host, unless the remotes of the checkout have it only at github.com.
    """
    slug = parse_slug(project.repo, api_url)
    explicit_host, _ = split_repo(project.repo or "")
    if not slug or explicit_host:
        return slug
    directory = paths.expand_path(project.get_path(machine_config.get_machine_name()))
    remote_listing = git.try_run_git(directory, "remote", "--verbose") or ""
    remotes = map(split_repo, remote_listing.split())
    hosts = {host for host, remote_slug in remotes if (remote_slug or "").lower() == slug.lower()}
    # Only github.com is conclusive: any other host could be an alias in ~/.ssh/config for the API's host.
    if "github.com" in hosts and get_web_host(api_url) not in hosts:
        return None
    return slug
