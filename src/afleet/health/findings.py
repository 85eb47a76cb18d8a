"""The findings and the report for a repo, and their shared formatting. This does not import githubkit."""

from dataclasses import dataclass, field
from typing import Literal, Self

Check = Literal["pulls", "issues", "ci", "alerts"]
HEADINGS: dict[Check, str] = {
    "pulls": "Idle pull requests",
    "issues": "Old issues",
    "ci": "Failing CI on the default branch",
    "alerts": "Dependabot alerts",
}
# These keep an issue below GitHub's limit of 65,536 characters.
MAX_LISTED_FINDINGS = 25  # for each check
MAX_TITLE_LENGTH = 200
MAX_SUMMARY_LENGTH = 4000


@dataclass(frozen=True)
class Finding:
    check: Check
    number: int  # of the pull request, issue, workflow run or alert
    title: str  # untrusted: anyone may have written it
    url: str
    detail: str  # such as "idle since 2026-01-31"; it does not depend on the current time


@dataclass
class Report:
    repo: str  # owner/name
    private: bool | None = None  # None if the request for the repo failed
    findings: list[Finding] = field(default_factory=list)
    unchecked: dict[Check, str] = field(default_factory=dict)  # the error of each check that failed
    switched_off: list[Check] = field(default_factory=list)  # disabled by the repo's owner, not a failure
    summary: str = ""  # from triage; only the issue of a private repo includes it
    # The change to the repo's health issue. In a dry run, the change that would be made.
    issue: Literal["none", "unchanged", "created", "updated", "failed"] = "none"
    issue_url: str = ""
    issue_error: str = ""

    @classmethod
    def from_error(cls, repo: str, error: Exception) -> Self:
        """Return a report in which every check failed with `error`."""
        return cls(repo, unchecked=dict.fromkeys(HEADINGS, str(error)))

    @property
    def failed(self) -> bool:
        """Whether a check or the write of the issue failed, so that the tick exits with status 1."""
        return bool(self.unchecked) or self.issue == "failed"

    @property
    def clean(self) -> bool:
        return not self.findings and not self.unchecked

    @property
    def first_error(self) -> str:
        return next(iter(self.unchecked.values()), self.issue_error)

    def get_findings(self, check: Check) -> list[Finding]:
        return [finding for finding in self.findings if finding.check == check]


def format_finding(finding: Finding) -> str:
    return f"{format_code_span(finding.title, MAX_TITLE_LENGTH)}, {finding.detail}"


def truncate_rows(rows: list[str]) -> list[str]:
    """Return the first MAX_LISTED_FINDINGS of the list items `rows`, and an item that counts the others."""
    if len(rows) <= MAX_LISTED_FINDINGS:
        return rows
    return [*rows[:MAX_LISTED_FINDINGS], f"- and {len(rows) - MAX_LISTED_FINDINGS:,} more"]


def format_code_span(text: str, max_length: int) -> str:
    """Return the untrusted `text` as one Markdown code span, in which GitHub renders no mention or link."""
    printable_text = "".join(char if char.isprintable() else " " for char in text[:max_length])
    content = " ".join(printable_text.split()).replace("`", "'") or " "
    if len(text) > max_length:
        content += "…"
    return f"`{content}`"
