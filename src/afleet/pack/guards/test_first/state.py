"""Store each session's test results and declared refactorings, in one file per session."""

from __future__ import annotations

import json
import os
import time

from ... import files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from ...hook_protocol import HookRequest
    from ..records import FailingTest, RunResult, SessionTestState
    from .selection import Selection

FORMAT_VERSION = 1
SESSIONS_DIRECTORY = "/test-runs"  # below the state directory
MAX_SESSIONS = 200
MAX_STORED_FAILURES = 100
MAX_FIELD_LENGTH = 300
MAX_SESSION_ID_LENGTH = 64


def load_session_state(state_directory: str, session_id: str) -> SessionTestState:
    """Return the stored state, or an empty one if the file is missing, corrupt or of another version."""
    content = files.read_file(_get_state_path(state_directory, session_id))
    try:
        state: SessionTestState | None = json.loads(content or b"{}")
    except ValueError:
        state = None  # the next test run rewrites the file
    if isinstance(state, dict) and state.get("version") == FORMAT_VERSION:
        return state
    return {"version": FORMAT_VERSION, "last": None, "projects": {}}


def get_last_test_run(state_directory: str, session_id: str) -> RunResult | None:
    return load_session_state(state_directory, session_id)["last"]


def record_test_run(
    state_directory: str,
    session_id: str,
    project: str,
    outcome: str,
    command: str,
    summary: str,
    selections: Sequence[Selection] = (),
    failing_tests: Sequence[FailingTest] = (),
) -> None:
    """Store the result of a test run. A passing run ends a refactoring that has begun.

    `failing_tests` replace the stored ones that `selections` cover. No selection stands for every test.
    """
    with _StateTransaction(state_directory, session_id) as state:
        state["last"] = {
            "project": project,
            "outcome": outcome,
            "time": int(time.time()),
            "command": _mask_and_truncate(command),
            "summary": _mask_and_truncate(summary),
        }
        project_state = state["projects"].setdefault(project, {})
        # An older afleet records a pass without clearing `failing`.
        previous_tests = project_state.get("failing", []) if project_state.get("outcome") == "failed" else []
        remaining_tests = [
            test
            for test in previous_tests
            if selections and not any(selection.covers(test) for selection in selections)
        ]
        for test in failing_tests:
            remaining_tests.append({"language": test["language"], "name": _mask_and_truncate(test["name"])})
        project_state["failing"] = remaining_tests[-MAX_STORED_FAILURES:]
        project_state["outcome"] = "failed" if remaining_tests else outcome
        # A passing run before the first change is only the baseline, so the refactoring stays open.
        if outcome == "passed" and project_state.pop("begun", False):
            project_state.pop("refactor", None)


def declare_refactor(
    state_directory: str, session_id: str, project: str, reason: str, request: HookRequest
) -> None:
    """Open a refactoring in `project`, and add it to the audit log."""
    from .. import audit

    with _StateTransaction(state_directory, session_id) as state:
        project_state = state["projects"].setdefault(request.get_project_id(project), {})
        project_state["refactor"] = _mask_and_truncate(reason)
        project_state["begun"] = False
    outcome = project_state.get("outcome", "not run")
    audit.append_entry(request, "test_first", "refactor", reason, f"project {project}, tests {outcome}")


def is_refactor_declared(state_directory: str, session_id: str, reason: str) -> bool:
    project_states = load_session_state(state_directory, session_id)["projects"].values()
    return any(state.get("refactor") == _mask_and_truncate(reason) for state in project_states)


def mark_refactor_begun(state_directory: str, session_id: str, project: str) -> None:
    with _StateTransaction(state_directory, session_id) as state:
        state["projects"].setdefault(project, {})["begun"] = True


class _StateTransaction:
    """Loads a session's state on entry and saves it on exit, under a lock: subagents run in parallel."""

    def __init__(self, state_directory: str, session_id: str) -> None:
        self._state_directory = state_directory
        self._session_id = session_id
        self._lock = files.Lock(state_directory + SESSIONS_DIRECTORY + ".lock")

    def __enter__(self) -> SessionTestState:
        self._lock.__enter__()
        self._state = load_session_state(self._state_directory, self._session_id)
        return self._state

    def __exit__(self, *exception: object) -> None:
        try:
            path = _get_state_path(self._state_directory, self._session_id)
            is_new_session = not os.path.exists(path)
            files.write_private(path, json.dumps(self._state).encode())
            if is_new_session:
                _remove_oldest_sessions(self._state_directory)
        finally:
            self._lock.__exit__()


def _remove_oldest_sessions(state_directory: str) -> None:
    entries = os.scandir(state_directory + SESSIONS_DIRECTORY)
    oldest_first = sorted(entries, key=lambda entry: entry.stat().st_mtime_ns)
    for entry in oldest_first[:-MAX_SESSIONS]:
        files.remove_file(entry.path)


def _get_state_path(state_directory: str, session_id: str) -> str:
    name = "".join(char if char.isalnum() else "-" for char in session_id[:MAX_SESSION_ID_LENGTH])
    return f"{state_directory}{SESSIONS_DIRECTORY}/{name}.json"


def _mask_and_truncate(text: str) -> str:
    """Return `text` as one line of at most MAX_FIELD_LENGTH characters, with credentials masked."""
    from ...credentials import mask_credentials

    masked = mask_credentials(text[: 20 * MAX_FIELD_LENGTH])
    return " ".join(masked.split())[:MAX_FIELD_LENGTH]
