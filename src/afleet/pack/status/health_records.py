"""The stored result of `afleet tick` for one project. Import this module only for annotations in the pack."""

from __future__ import annotations

from typing import TypedDict


class StoredFinding(TypedDict):
    check: str
    number: int
    title: str
    url: str
    detail: str


class HealthEventBody(TypedDict):
    """The body of a `health.checked` event."""

    project: str
    repo: str
    count: int  # of all findings; `findings` has only the first ones of each check
    findings: list[StoredFinding]
    unchecked: dict[str, str]  # the error of each check that failed
    switched_off: list[str]
    summary: str
    issue_error: str
    failed: bool
    told: dict[str, str | None]  # for each check, the digest of the findings that were last mailed
    message: str | None  # the id of that mail


class HealthRecord(HealthEventBody):
    time: float
