"""The types of memory records. The pack imports this module only under TYPE_CHECKING."""

from __future__ import annotations

from typing import TypedDict

from ..session_record import SessionRecord as SessionRecord


class SessionActivity(TypedDict, total=False):
    """What the hooks gather about a session from its transcript, its checkout and their payloads."""

    answer: str  # the model's last answer
    summary: str  # the summary at the last compaction
    tasks: list[str]  # the open tasks
    tests: str  # the last test run
    branch: str
    changed: list[str]  # lines of `git status --porcelain`, truncated
    changed_count: int
    worked: bool  # the transcript has model output; never stored
    time: float  # Unix time; as an observation, present only if the session is active now


class MemoryEntry(SessionActivity, total=False):
    """A handover, a note, a decision or a task.

    A query result always has `id`, `kind`, `machine`, `clock`, `project`, `time`, `text` and `first_line`.
    An event body lacks `id`, `kind` and `machine`.
    """

    id: str  # the session id of a handover, and otherwise the event id
    kind: str
    machine: str
    clock: float  # the hybrid logical clock at the last activity
    project: str  # a project id (a name, in a command result), or the directory of a session outside any
    text: str
    first_line: str
    session: str
    why: str  # decisions only: the reason
    passage: str  # results of a search only: the part that matches best
    imported: bool  # written by `afleet import`
    entry: str  # notes only: the task that `note --next` added for this note
    # Decisions only:
    supersedes: list[str]  # the ids of all predecessors
    superseded_by: list[str]  # the ids of the current successors; never stored
    pinned: bool  # never stored
    # Tasks only:
    priority: str  # a body has the initial priority
    done: bool  # never stored
    # Handovers only:
    state: str  # open, ended or unfinished
    closed_steps: list[str]  # the next steps whose tasks are closed; never stored
    client: str
    stamp: list[int]  # the context file's mtime in nanoseconds, and its size
    notice: str  # reports the credentials that were masked in `text`


class HandoverSummary(TypedDict):
    """A project's last handover, as listings show it."""

    id: str
    time: float
    machine: str
    first_line: str
    state: str | None
    unfinished: bool
