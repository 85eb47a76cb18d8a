"""The four health checks. Each makes fixed, read-only requests."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from afleet.health.findings import Finding
from afleet.health.github import GitHubApi, GitHubApiError
from afleet.pack.json_types import JsonObject

MIN_IDLE_PULL_AGE = timedelta(days=7)
MIN_OLD_ISSUE_AGE = timedelta(days=30)
FAILURE_CONCLUSIONS = {"failure", "timed_out", "startup_failure"}
ALERTS_DISABLED_MESSAGES = ("alerts are disabled", "not available for archived")


class FeatureDisabledError(Exception):
    """The repo's owner has disabled the feature that a check reads."""


def find_idle_pulls(api: GitHubApi, repo: JsonObject, now: datetime) -> Iterator[Finding]:
    for pull in api.iter_items(
        f"/repos/{repo['full_name']}/pulls", state="open", sort="updated", direction="asc"
    ):
        updated_at = datetime.fromisoformat(pull["updated_at"])
        if now - updated_at < MIN_IDLE_PULL_AGE:
            return  # the remaining ones were updated even later
        yield Finding("pulls", pull["number"], pull["title"], pull["html_url"], f"idle since {updated_at:%F}")


def check_issue_age(issue: JsonObject, now: datetime) -> Finding | None:
    """Return a finding if the open `issue` is old."""
    created_at = datetime.fromisoformat(issue["created_at"])
    if now - created_at < MIN_OLD_ISSUE_AGE or _is_renovate_dashboard(issue):
        return None
    return Finding(
        "issues", issue["number"], issue["title"], issue["html_url"], f"open since {created_at:%F}"
    )


def _is_renovate_dashboard(issue: JsonObject) -> bool:
    """Return whether `issue` is the one that Renovate keeps open. Its title and author are configurable."""
    has_default_title = "dependency dashboard" in issue["title"].lower()
    is_by_bot = (issue.get("user") or {}).get("type") == "Bot"
    has_link = "](https://docs.renovatebot.com/key-concepts/dashboard/)" in (issue.get("body") or "")
    return (has_default_title and is_by_bot) or has_link


def find_failing_workflows(api: GitHubApi, repo: JsonObject) -> Iterator[Finding]:
    """Yield each active workflow whose latest conclusive run on the default branch failed."""
    path = f"/repos/{repo['full_name']}/actions/workflows"
    for workflow in api.iter_items(path, "workflows"):
        # Dependabot's update jobs are listed as workflows, but are not part of CI.
        if workflow["state"] != "active" or workflow["path"].startswith("dynamic/dependabot/"):
            continue
        query = {"branch": repo["default_branch"], "status": "completed"}
        runs = api.iter_items(f"{path}/{workflow['id']}/runs", "workflow_runs", **query)
        run = next(filter(_is_conclusive_run, runs), None)
        if run and run["conclusion"] in FAILURE_CONCLUSIONS:
            detail = f"{run['conclusion'].replace('_', ' ')} at {run['head_sha'][:7]}"
            yield Finding("ci", run["id"], workflow["name"], run["html_url"], detail)


def _is_conclusive_run(run: JsonObject) -> bool:
    # A pull request from a fork's `main` also matches the branch filter.
    return not run["event"].startswith("pull_request") and run["conclusion"] in {
        *FAILURE_CONCLUSIONS,
        "success",
    }


def find_open_alerts(api: GitHubApi, repo: JsonObject) -> Iterator[Finding]:
    try:
        for alert in api.iter_items(f"/repos/{repo['full_name']}/dependabot/alerts", state="open"):
            advisory = alert["security_advisory"]
            package_name = alert["security_vulnerability"]["package"]["name"]
            title = f"{package_name}: {advisory['summary']}"
            yield Finding("alerts", alert["number"], title, alert["html_url"], advisory["severity"])
    except GitHubApiError as error:
        # Only the message distinguishes disabled alerts from a token that lacks the permission.
        if error.status == 403 and any(message in str(error) for message in ALERTS_DISABLED_MESSAGES):
            raise FeatureDisabledError from None
        raise
