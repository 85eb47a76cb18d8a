"""Grant, list and revoke allowances, each of which lets one session write to another project."""

import os
import sys
from collections.abc import Callable, Iterable
from typing import NamedTuple, cast

from afleet.pack import client_process, session
from afleet.pack.errors import AfleetError, UsageError
from afleet.pack.files import read_json_object
from afleet.pack.guards import audit
from afleet.pack.guards.allowances import store
from afleet.pack.guards.boundary import may_write_project
from afleet.pack.hook_protocol import HookRequest
from afleet.pack.paths import get_local_paths
from afleet.pack.project_names import load_deployed_names
from afleet.pack.projects import get_project_id
lazy from afleet.pack.guards.records import SessionAllowances
lazy from afleet.pack.hook_config import HookConfig
lazy from afleet.repo.schema import format_suggestion


class SessionRow(NamedTuple):
    """A session on this machine. The field names are the keys of `afleet allow --list --json`."""

    session: str
    directory: str  # its project's root, or the directory in which it started
    started: int | None  # Unix time; None if the session is not running
    allowed: list[str]  # project names
    requested: list[str]  # the projects of a request that was not approved


def list_sessions() -> list[SessionRow]:
    """Return the running sessions, oldest first, and then the ended ones with an allowance or a request."""
    state_directory = get_local_paths().state
    rows = {
        record["id"]: SessionRow(record["id"], record["folder"], record["started"], [], [])
        for record in sorted(
            session.list_open_sessions(state_directory), key=lambda record: record["started"]
        )
        if not record["ended"] and client_process.is_running(record["client"]) is not False
    }
    names = load_deployed_names()
    for record in store.list_allowances(state_directory):
        session_id = record["session"]
        requested = record["request"]["projects"] if record["request"] else []
        if record["projects"] or requested:
            row = rows.get(session_id) or SessionRow(session_id, record["directory"], None, [], [])
            rows[session_id] = row._replace(
                allowed=sorted(map(names.get_name, record["projects"])), requested=requested
            )
    return list(rows.values())


def describe_own_request(project_names: list[str]) -> str:
    """Return the output of `afleet allow` inside an agent session, where only the hooks grant anything."""
    config = _load_hook_config(project_names)
    session_id, _ = session.get_current_session(config)
    state_directory = config["places"]["state"]
    record = session.load_record(state_directory, session_id)
    payload = {"session_id": session_id, "cwd": record["folder"] if record else os.getcwd()}
    request = HookRequest("", payload, config)
    missing_names = [name for name in project_names if not may_write_project(request, name)]
    if not missing_names:
        return f"This session may already write to {', '.join(project_names)}."
    allowances = store.load_allowances(state_directory, session_id)
    if allowances and allowances["request"] and allowances["request"]["projects"] == project_names:
        return "The allowance takes effect only if afleet's hook confirms it after this call."
    raise AfleetError(
        f"Nothing was granted. A session requests this with `afleet allow {' '.join(missing_names)}` as a "
        "whole tool call, which the operator approves. They can also run it in a terminal of their own."
    )


def grant_from_terminal(
    project_names: list[str], session_prefix: str | None, confirm: Callable[[str], bool]
) -> SessionRow:
    """Let the session `session_prefix`, or the only running one, write to `project_names`, if confirmed."""
    config = _load_hook_config(project_names)
    project_ids = [get_project_id(config, name) for name in project_names]
    state_directory = get_local_paths().state
    if session.is_in_agent_session() or not sys.stdin.isatty() or _is_started_by_session(state_directory):
        raise AfleetError(
            "Only the operator grants an allowance, so nothing was granted. "
            "Run `afleet allow` in a terminal of your own, outside any agent session."
        )
    rows = list_sessions()
    if session_prefix is None:
        row = _select_session([row for row in rows if row.started], "is running")
    else:
        row = _select_by_prefix(rows, session_prefix)
    if not confirm(f"Let session {row.session}, in {row.directory}, write to {', '.join(project_names)}?"):
        raise AfleetError("Nothing was granted.")
    _record_change(row, "allowed", project_names, lambda record: store.add_projects(record, project_ids))
    return row


def revoke_allowances(project_names: list[str], session_prefix: str | None) -> list[SessionRow]:
    """Revoke `project_names` for the session `session_prefix`, or for all. Return the affected sessions."""
    rows = list_sessions()
    if session_prefix is not None:
        rows = [_select_by_prefix(rows, session_prefix)]
    for name in project_names:
        if not any(name in row.allowed for row in rows):
            raise AfleetError(f'There is no such allowance for "{name}". `afleet allow --list` shows them.')

    revoked_ids = set(map(load_deployed_names().get_id, project_names))

    def remove_projects(record: SessionAllowances) -> None:
        record["projects"] = sorted(set(record["projects"]) - revoked_ids)

    affected_rows = [row for row in rows if set(row.allowed) & set(project_names)]
    for row in affected_rows:
        _record_change(
            row, "revoked", [name for name in row.allowed if name in project_names], remove_projects
        )
    return affected_rows


def _record_change(
    row: SessionRow, verdict: str, project_names: list[str], change: Callable[[SessionAllowances], None]
) -> None:
    state_directory = get_local_paths().state
    subject = " ".join(project_names)
    audit.append_entry(state_directory, "boundary", verdict, subject, "By `afleet allow`.", row.session)
    store.update_allowances(state_directory, row.session, row.directory, change)


def _load_hook_config(project_names: Iterable[str]) -> HookConfig:
    """Return the deployed machine.json. Raise unless its boundary guard is on and knows `project_names`."""
    config = read_json_object(get_local_paths().plugin + "/machine.json")
    if "boundary" not in config.get("guards", ()):
        raise AfleetError("The boundary guard is not active on this machine, so no allowance is needed.")
    for name in project_names:
        if name not in config["projects"]:
            hint = format_suggestion(name, config["projects"]) or " If it is new, run `afleet deploy`."
            raise UsageError(f'There is no deployed project "{name}".{hint}')
    return cast("HookConfig", config)


def _is_started_by_session(state_directory: str) -> bool:
    """Return whether an agent client is an ancestor of this process, whatever its environment says."""
    client_pids = {
        int(record["client"].partition(" ")[0])
        for record in session.list_open_sessions(state_directory)
        if record["client"] and client_process.is_running(record["client"]) is not False
    }
    return not client_pids.isdisjoint(client_process.list_ancestor_pids())


def _select_by_prefix(rows: list[SessionRow], prefix: str) -> SessionRow:
    matches = [row for row in rows if row.session == prefix] or [
        row for row in rows if prefix and row.session.startswith(prefix)
    ]
    return _select_session(matches, f'has an id that starts with "{prefix}"')


def _select_session(rows: list[SessionRow], condition: str) -> SessionRow:
    """Return the only one of `rows`. `condition` completes "No session ..."."""
    if not rows:
        raise UsageError(f"No session {condition}. `afleet allow --list` shows the sessions.")
    if len(rows) > 1:
        choices = "".join(f"\n  --session {row.session}  ({row.directory})" for row in rows)
        raise UsageError(f"More than one session {condition}, so nothing was changed. Add one of:{choices}")
    return rows[0]
