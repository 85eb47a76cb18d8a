"""Find, format and write a repo's health issue. This is the only write that a tick makes on GitHub."""

import re
from urllib.parse import quote

from afleet.health.findings import (
    HEADINGS,
    MAX_LISTED_FINDINGS,
    MAX_SUMMARY_LENGTH,
    Check,
    Finding,
    Report,
    format_code_span,
    format_finding,
    truncate_rows,
)
from afleet.health.github import GitHubApi, GitHubApiError
from afleet.pack.json_types import JsonObject

MARKER = "<!-- afleet-tick 1 -->"
TITLE = "Repo health"
ACTIONS_BOT = "github-actions[bot]"
OVERFLOW_ROW = re.compile(r"- and ([\d,]+) more")
FINDING_OR_OVERFLOW_ROW = re.compile(r"(?m)^- (?:\[\d+\]\(.+|and [\d,]+ more)$")

RowsByCheck = dict[Check, list[str]]


def fetch_login(api: GitHubApi) -> str:
    """Return the login of the token's user, or "" for an app's token, which has no user."""
    try:
        return str(api.get("/user")["login"])
    except GitHubApiError as error:
        if error.status == 403 and "by integration" in str(error):
            return ""
        raise


def is_health_issue(issue: JsonObject, login: str) -> bool:
    """Return whether `issue` has the marker and a trusted author. Anyone can copy the marker alone."""
    if "pull_request" in issue or not (issue.get("body") or "").startswith(MARKER):
        return False
    author = issue.get("user") or {}
    is_token_owner = author.get("login") == login if login else author.get("type") == "Bot"
    return is_token_owner or author.get("login") == ACTIONS_BOT or issue.get("author_association") == "OWNER"


def find_closed_issue(api: GitHubApi, repo: JsonObject, login: str) -> JsonObject | None:
    query = {"state": "closed"}
    if login:
        query["creator"] = login
    issues = api.iter_items(f"/repos/{repo['full_name']}/issues", **query)
    return next((issue for issue in issues if is_health_issue(issue, login)), None)


def has_publishable_findings(report: Report) -> bool:
    return any(not _is_confidential(report, finding.check) for finding in report.findings)


def publish_issue(
    api: GitHubApi, repo: JsonObject, report: Report, existing_issue: JsonObject | None, *, dry_run: bool
) -> None:
    """Create or update the health issue of `repo`, and record the outcome in `report`."""
    path = f"/repos/{repo['full_name']}/issues"
    old_body = existing_issue["body"].replace("\r\n", "\n").strip() if existing_issue else ""
    old_rows = _parse_rows(old_body)
    rows = {check: _build_rows(report, check, old_rows[check]) for check in HEADINGS}
    body = _format_body(report, rows)
    if not existing_issue:
        if has_publishable_findings(report):
            if not dry_run:
                report.issue_url = api.write_json("POST", path, {"title": TITLE, "body": body})["html_url"]
            report.issue = "created"
        return

    report.issue_url = existing_issue["html_url"]
    # Only findings change the state: an issue closes when it lists none, and a new one reopens it.
    if existing_issue["state"] == "open":
        should_be_open = any(rows.values())
    else:
        should_be_open = any(_has_new_finding(rows[check], old_rows[check]) for check in HEADINGS)
    state = "open" if should_be_open else "closed"
    is_current = body == old_body if should_be_open else rows == old_rows
    if is_current and state == existing_issue["state"]:
        report.issue = "unchanged"
        return
    if not dry_run:
        api.write_json("PATCH", f"{path}/{existing_issue['number']}", {"body": body, "state": state})
    report.issue = "updated"


def _is_confidential(report: Report, check: Check) -> bool:
    """Return whether the issue must omit `check`. A public one must not even reveal that alerts exist."""
    return check == "alerts" and not report.private


def _parse_rows(body: str) -> RowsByCheck:
    """Return the rows of findings in the `body` of an existing issue."""
    sections = {}
    for section in body.split("\n## ")[1:]:
        heading, _, content = section.partition("\n")
        sections[heading] = content
    return {
        check: FINDING_OR_OVERFLOW_ROW.findall(sections.get(heading, ""))
        for check, heading in HEADINGS.items()
    }


def _build_rows(report: Report, check: Check, old_rows: list[str]) -> list[str]:
    if _is_confidential(report, check):
        return []
    if check in report.unchecked and old_rows:
        return old_rows  # a failed check does not show that they are resolved
    return truncate_rows([_format_row(finding) for finding in report.get_findings(check)])


def _has_new_finding(rows: list[str], old_rows: list[str]) -> bool:
    identities, count = _identify_findings(rows)
    old_identities, old_count = _identify_findings(old_rows)
    if count > old_count:
        return True
    # If the old list was truncated, an unfamiliar row may be one that it omitted.
    return old_count <= MAX_LISTED_FINDINGS and not identities <= old_identities


def _identify_findings(rows: list[str]) -> tuple[set[str], int]:
    """Return the identity of each finding in `rows`, and the count including the truncated ones.

    An identity is the row without its title, which the finding's author can edit.
    """
    truncated_count = 0
    if rows and (overflow := OVERFLOW_ROW.fullmatch(rows[-1])):
        truncated_count = int(overflow[1].replace(",", ""))
        rows = rows[:-1]
    identities = {re.sub("`.*`", "", row) for row in rows}
    return identities, len(identities) + truncated_count


def _format_body(report: Report, rows: RowsByCheck) -> str:
    paragraphs = [MARKER, "`afleet tick` keeps this issue current, and replaces edits to its text."]
    # The model has read the alerts, so its summary is as confidential as they are.
    if report.summary and report.private:
        paragraphs += ["## Summary by a model", format_code_span(report.summary, MAX_SUMMARY_LENGTH)]
    for check, heading in HEADINGS.items():
        paragraphs += [f"## {heading}", _format_section(report, check, rows[check])]
    return "\n\n".join(paragraphs)


def _format_section(report: Report, check: Check, rows: list[str]) -> str:
    if _is_confidential(report, check):
        return "Never listed in a public issue. Maintainers can see the repo's Security tab."
    if check in report.switched_off:
        return "Switched off for this repo."
    lines = list(rows)
    if check in report.unchecked:
        lines.append("- **Could not check.** Run `afleet tick` for the reason.")
    return "\n".join(lines) or "None."


def _format_row(finding: Finding) -> str:
    return f"- [{finding.number}]({quote(finding.url, safe=':/%')}) {format_finding(finding)}"
