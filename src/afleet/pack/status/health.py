"""The ledger topic that stores the latest result of `afleet tick` for each project."""

from __future__ import annotations

import json

TYPE_CHECKING = False
if TYPE_CHECKING:
    import sqlite3
    from collections.abc import Iterable

    from ..ledger.events import Event
    from ..ledger.store import Ledger
    from .health_records import HealthRecord

CHECKED_EVENT = "health.checked"
SCHEMA = ("CREATE TABLE health (project TEXT PRIMARY KEY, rank TEXT, time REAL, body TEXT)",)


def fold_event(db: sqlite3.Connection, event: Event) -> None:
    if event.kind == CHECKED_EVENT and isinstance(event.body["project"], str):
        db.execute(
            """INSERT INTO health VALUES (?, ?, ?, ?) ON CONFLICT (project) DO UPDATE
            SET rank = excluded.rank, time = excluded.time, body = excluded.body
            WHERE excluded.rank > rank""",
            (event.body["project"], event.rank, event.time, json.dumps(event.body)),
        )


def get_latest_results(ledger: Ledger) -> dict[str, HealthRecord]:
    """Return the latest result of each project, by the project's name."""
    records = {}
    for project, event_time, body in ledger.db.execute("SELECT project, time, body FROM health"):
        record: HealthRecord = json.loads(body)
        record["time"] = event_time
        records[project] = record
    return records


def find_prunable_events(ledger: Ledger, events: Iterable[Event], before: float) -> list[str]:
    """Return the ids of the results in `events` that a later result has replaced."""
    current_ranks = {row[0] for row in ledger.db.execute("SELECT rank FROM health")}
    return [event.id for event in events if event.kind == CHECKED_EVENT and event.rank not in current_ranks]
