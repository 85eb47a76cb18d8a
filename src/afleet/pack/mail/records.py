"""The types of mail records. The pack imports this module only under TYPE_CHECKING."""

from __future__ import annotations

from typing import TypedDict


class MailMark(TypedDict):
    """A change of a message's state, made by a session or by the operator."""

    state: str  # received, acknowledged, done, resent or dismissed
    by: str  # an address
    by_name: str
    machine: str
    session: str | None
    time: str  # ISO 8601


# The display names of two addresses. `from` is a keyword, so the class syntax cannot declare it.
_Endpoints = TypedDict("_Endpoints", {"from": str, "to": str})


class _OptionalMessageFields(TypedDict, total=False):
    notice: str  # only in the result of a send that masked a credential


class MailMessage(_Endpoints, _OptionalMessageFields):
    """A message in the form that `--json`, MCP and the REST API return."""

    id: str
    text: str
    state: str
    priority: str
    time: str  # ISO 8601
    from_address: str
    to_address: str
    taker: str | None  # the agent that claimed a message to a role or label
    taker_address: str | None
    from_machine: str
    thread: str  # the id of the thread's first message
    reply_to: str | None
    acknowledged_by: MailMark | None
    marks: list[MailMark]
    conflicts_with: list[str]  # ids of the messages with the same idempotency key and different text
    cursor: str  # the `after` argument that continues a listing from this message


class _OptionalListenerFields(TypedDict, total=False):
    app: str
    bypass: bool  # the session runs in bypassPermissions mode


class Listener(_OptionalListenerFields):
    """A running session that receives mail. Stored as one JSON file for each session."""

    version: int
    id: str  # the session id
    addresses: list[str]
    client: str  # identifies the client process; see client_process.py
    socket: str  # the path of Claude Code's messaging socket
    token: str  # authenticates to `socket`
    active: int  # Unix time of the session's last hook, in milliseconds
    wakes: list[int]  # Unix times of recent wakeups, for the rate limit
    rung: int  # Unix time of the unanswered wakeup, or 0
    asleep: bool  # only newly arrived mail may wake the session


class MailRefusal(_Endpoints):
    """A message that the rules rejected. `from` and `to` are addresses."""

    time: str  # ISO 8601
    machine: str
    cursor: str
