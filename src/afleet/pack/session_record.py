"""The schema of an open session's record. The pack imports this module only under TYPE_CHECKING."""

from __future__ import annotations

from typing import TypedDict


class _OptionalSessionFields(TypedDict, total=False):
    version: int
    start_clock: int  # the ledger's clock when the session started or resumed
    briefed_time: float  # Unix time of the last briefing
    briefed_clock: float  # the clock of the newest handover that the session was given
    late_handovers: list[str]  # the ids of those that it was given at a prompt
    masking_notice: str  # the last notice that the session was shown


class SessionRecord(_OptionalSessionFields):
    """A session whose handover has not been rotated yet. Stored as one JSON file for each session."""

    id: str
    started: int  # Unix time
    project: str  # the project's id; empty outside any project
    folder: str  # the project's root, or the directory in which the session started
    checkout: str  # `folder`, or the worktree that the session moved into
    transcript: str  # a path
    client: str  # identifies the client process; see client_process.py
    plugin: str  # the directory of the deployed plugin
    ended: bool
