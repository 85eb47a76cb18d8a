"""The records that the guards store. Hooks import this module only under TYPE_CHECKING."""

from __future__ import annotations

from typing import TypedDict


class _RequiredAuditFields(TypedDict):
    format: int
    time: str  # ISO 8601, UTC
    guard: str
    verdict: str  # deny, ask, granted, refused, cleared, allowed, revoked or refactor
    subject: str
    reason: str


class AuditEntry(_RequiredAuditFields, total=False):
    """One line of the audit log. Only an entry that a hook wrote has a project and a tool."""

    project: str | None
    tool: str | None
    session: str | None
    id: str  # only an entry that other machines may see has one
    machine: str  # added by the reader
    omitted: int  # in another machine's entry: how many earlier ones that machine did not publish


class AllowanceRequest(TypedDict):
    """A session's `afleet allow` call that has not been approved."""

    projects: list[str]
    tool_use_id: str
    is_prompted: bool  # whether Claude Code opened its permission prompt


class SessionAllowances(TypedDict):
    format: int
    session: str
    directory: str  # where the session started
    projects: list[str]  # the ids of those that it may also write
    request: AllowanceRequest | None


class RunResult(TypedDict):
    """The result of one test run."""

    project: str
    outcome: str  # passed or failed
    time: int
    command: str
    summary: str


class FailingTest(TypedDict):
    language: str  # of its runner; empty if that is not known
    name: str  # the words that identify it, such as its file; empty if the run did not show them


class ProjectTestState(TypedDict, total=False):
    outcome: str  # failed until every test in `failing` has passed
    failing: list[FailingTest]
    refactor: str  # the reason given for the refactoring in progress
    begun: bool  # whether that refactoring has changed a source file


class SessionTestState(TypedDict):
    """The test-first guard's file for one session."""

    version: int
    last: RunResult | None
    projects: dict[str, ProjectTestState]


class RequestSummary(TypedDict):
    """What the operator sees of a clearance request, on any machine."""

    id: str
    path: str
    project: str  # empty outside all projects
    tool: str
    call: str  # its programs and paths
    reason: str  # completes a sentence that starts with the path
    verdict: str  # ask or deny
    time: int
    rejected_answers: list[str]  # the ids of the grants that did not arrive within their validity


class PromptedCall(TypedDict):
    """Where Claude Code records the result of a tool call for which the guard asked."""

    tool_use_id: str
    transcript: str
    offset: int  # the size of the transcript at the time of the call


class StoredRequest(TypedDict):
    """A clearance request on the machine that made it."""

    summary: RequestSummary
    state: str  # open, granted, refused or revoked
    changed: int  # when it got that state, or was last renewed
    session: str
    is_shared: bool
    prompt: PromptedCall | None


class GrantSummary(TypedDict):
    id: str  # differs between two grants of one path
    path: str
    expires: int


class ClearanceReport(TypedDict):
    """One machine's open requests and active grants."""

    requests: list[RequestSummary]
    grants: list[GrantSummary]


class ClearanceAnswer(TypedDict):
    """The operator's answer to a request or a grant of another machine."""

    id: str
    action: str  # grant, refuse or revoke
    path: str
    time: float  # by the clock of `sender`
    sender: str
