"""The guards topic: what each machine's guards refused, and the clearances between machines.

`guards.logged` is one entry of a machine's audit log.
`guards.reported` {requests, grants} is a checkpoint of a machine's open requests and active grants.
`guards.answered` {machine, subject, path, action} answers the request or grant whose id is `subject`. It
changes nothing until `machine` has checked it against its own files; see sharing.py.
"""

from __future__ import annotations

import json
import time
from datetime import datetime, timezone

TYPE_CHECKING = False
if TYPE_CHECKING:
    import sqlite3
    from collections.abc import Iterable

    from ..json_types import JsonObject
    from ..ledger.events import Event
    from ..ledger.store import Ledger
    from .records import AuditEntry, ClearanceAnswer, ClearanceReport

LOGGED_KIND = "guards.logged"
REPORTED_KIND = "guards.reported"
ANSWERED_KIND = "guards.answered"
SCHEMA = (
    """CREATE TABLE guards_log (id TEXT PRIMARY KEY, rank TEXT, machine TEXT, time TEXT, published REAL,
        body TEXT)""",
    "CREATE INDEX guards_log_by_time ON guards_log (time, rank)",
    "CREATE INDEX guards_log_by_machine ON guards_log (machine, published)",
    "CREATE TABLE guards_reports (machine TEXT PRIMARY KEY, rank TEXT, body TEXT)",
    """CREATE TABLE guards_answers (machine TEXT, subject TEXT, rank TEXT, body TEXT,
        PRIMARY KEY (machine, subject, rank))""",
)
ACTIONS = ("grant", "refuse", "revoke")
MAX_REPORT_ITEMS = 50  # of each kind
MAX_TEXT_LENGTH = 1000
MAX_INTEGER = 2**33  # a Unix time that every platform can format
MIN_ANSWER_RETENTION_SECONDS = 86400  # a revocation must outlast the grant that it cancels


def fold_event(db: sqlite3.Connection, event: Event) -> None:
    if event.kind == LOGGED_KIND:
        entry = _parse_entry(event.body)
        db.execute(
            """INSERT INTO guards_log VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
            SET rank = excluded.rank, machine = excluded.machine, time = excluded.time,
            published = excluded.published, body = excluded.body WHERE excluded.rank > rank""",
            (entry["id"], event.rank, event.machine, entry["time"], event.time, json.dumps(entry)),
        )
    elif event.kind == REPORTED_KIND:
        db.execute(
            """INSERT INTO guards_reports VALUES (?, ?, ?) ON CONFLICT (machine) DO UPDATE
            SET rank = excluded.rank, body = excluded.body WHERE excluded.rank > rank""",
            (event.machine, event.rank, json.dumps(_parse_report(event.body))),
        )
    elif event.kind == ANSWERED_KIND and event.body["action"] in ACTIONS:
        target = _parse_fields(event.body, "machine subject")
        answer = _parse_fields(event.body, "action path")
        answer.update(id=event.id, time=float(event.time), sender=event.machine)
        row = (target["machine"], target["subject"], event.rank, json.dumps(answer))
        db.execute("INSERT OR IGNORE INTO guards_answers VALUES (?, ?, ?, ?)", row)


def _parse_fields(body: JsonObject, text_names: str, integer_names: str = "") -> JsonObject:
    """Return the named fields of `body`. Raise ValueError if one has another type or is out of range."""
    for name in text_names.split():
        if not isinstance(body[name], str) or len(body[name].encode().decode()) > MAX_TEXT_LENGTH:
            raise ValueError(f"{name} is not a string of at most {MAX_TEXT_LENGTH} characters")
    for name in integer_names.split():
        if not isinstance(body[name], int) or not 0 <= body[name] < MAX_INTEGER:
            raise ValueError(f"{name} is not an integer from 0 to {MAX_INTEGER}")
    return {name: body[name] for name in (*text_names.split(), *integer_names.split())}


def _parse_entry(body: JsonObject) -> JsonObject:
    optional_names = " ".join(name for name in ("project", "tool", "session") if body.get(name))
    entry = _parse_fields(body, "id time guard verdict subject reason " + optional_names, "format omitted")
    parsed_time = datetime.fromisoformat(entry["time"].removesuffix("Z")).replace(tzinfo=timezone.utc)
    entry["time"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(max(0, parsed_time.timestamp())))
    return entry


def is_valid_entry(body: JsonObject) -> bool:
    """Return whether the fold accepts `body`. An audit entry holds a session id and a tool name as given."""
    try:
        _parse_entry(body)
    except (KeyError, ValueError):
        return False
    return True


def _parse_report(body: JsonObject) -> JsonObject:
    requests = [
        {
            **_parse_fields(request, "id path project tool call reason verdict", "time"),
            "rejected_answers": list(map(str, request["rejected_answers"])),
        }
        for request in body["requests"][:MAX_REPORT_ITEMS]
    ]
    grants = [_parse_fields(grant, "id path", "expires") for grant in body["grants"][:MAX_REPORT_ITEMS]]
    return {"requests": requests, "grants": grants}


def get_reports(ledger: Ledger) -> dict[str, ClearanceReport]:
    """Return each machine's last report, by the machine's name."""
    rows = ledger.db.execute("SELECT machine, body FROM guards_reports ORDER BY machine")
    return {machine: json.loads(body) for machine, body in rows}


def list_answers(ledger: Ledger, machine: str, subject: str, path: str) -> list[ClearanceAnswer]:
    """Return the other machines' answers to `subject` of `machine` that name exactly `path`, oldest first."""
    query = "SELECT body FROM guards_answers WHERE machine = ? AND subject = ? ORDER BY rank"
    answers = [json.loads(body) for (body,) in ledger.db.execute(query, (machine, subject))]
    return [answer for answer in answers if answer["path"] == path and answer["sender"] != machine]


def list_remote_entries(ledger: Ledger, limit: int) -> list[AuditEntry]:
    """Return the last `limit` audit entries of the other machines, oldest first."""
    query = "SELECT machine, body FROM guards_log WHERE machine != ? ORDER BY time DESC, rank DESC LIMIT ?"
    entries: list[AuditEntry] = []
    for machine, body in ledger.db.execute(query, (ledger.machine, min(limit, MAX_INTEGER))):
        entries.append(json.loads(body))
        entries[-1]["machine"] = machine
    return entries[::-1]


def list_published_entries(ledger: Ledger, since: float) -> list[AuditEntry]:
    """Return the audit entries that this machine added to the ledger between `since` and now."""
    query = "SELECT body FROM guards_log WHERE machine = ? AND published BETWEEN ? AND ?"
    return [json.loads(body) for (body,) in ledger.db.execute(query, (ledger.machine, since, time.time()))]


def find_prunable_events(ledger: Ledger, events: Iterable[Event], before: float) -> list[str]:
    """Return the ids of the superseded reports, and of the entries and answers older than `before`."""
    current_ranks = {row[0] for row in ledger.db.execute("SELECT rank FROM guards_reports")}
    cutoffs = {LOGGED_KIND: before, ANSWERED_KIND: min(before, time.time() - MIN_ANSWER_RETENTION_SECONDS)}
    return [
        event.id
        for event in events
        if (event.kind == REPORTED_KIND and event.rank not in current_ranks)
        or (event.kind in cutoffs and event.time < cutoffs[event.kind])
    ]
