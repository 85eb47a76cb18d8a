"""The machines topic: each machine's last reported deploy and health.

`machines.contact` comes from the machine itself, or from one that deployed to it over SSH. Only the machine
itself reports `health`, which therefore has its own table.

`machines.removed` {name, key, clock} is a removed machine's cutoff; see afleet/ledger/cutoffs.py.
"""

from __future__ import annotations

import json

from ..ledger.events import CLOCK_DIGITS

TYPE_CHECKING = False
if TYPE_CHECKING:
    import sqlite3
    from collections.abc import Iterable, Mapping

    from ..json_types import JsonObject
    from ..ledger.events import Event
    from ..ledger.store import Ledger

CONTACT_KIND = "machines.contact"
REMOVED_KIND = "machines.removed"
MIN_REPEAT_INTERVAL_SECONDS = 3600  # between identical reports, because each one costs a push
SCHEMA = (
    "CREATE TABLE machines_deploy (name TEXT PRIMARY KEY, rank TEXT, time REAL, body TEXT)",
    "CREATE TABLE machines_health (name TEXT PRIMARY KEY, rank TEXT, time REAL, body TEXT)",
    "CREATE TABLE machines_removals (name TEXT, key TEXT, clock INTEGER, PRIMARY KEY (name, key, clock))",
)


def fold_event(db: sqlite3.Connection, event: Event) -> None:
    if event.kind == REMOVED_KIND:
        row = (event.body["name"], event.body["key"], event.body["clock"])
        if tuple(map(type, row)) == (str, str, int):
            db.execute("INSERT OR IGNORE INTO machines_removals VALUES (?, ?, ?)", row)
    elif event.kind == CONTACT_KIND:
        for part in ("deploy", "health"):
            if part in event.body:
                db.execute(
                    f"""INSERT INTO machines_{part} VALUES (?, ?, ?, ?) ON CONFLICT (name) DO UPDATE
                    SET rank = excluded.rank, time = excluded.time, body = excluded.body
                    WHERE excluded.rank > rank""",
                    (event.body["name"], event.rank, event.time, json.dumps(event.body[part])),
                )


def get_machine_reports(ledger: Ledger) -> dict[str, JsonObject]:
    """Return each machine's last report, whose keys depend on the afleet version that wrote it.

    This version writes last_contact, commit, dirty, drift and probed_hooks (the failing hooks that a machine
    saw over SSH), and with `health`, health_time, version, failing_hooks, sync_failed and rolled_back.
    """
    query = """SELECT name, deploy.time, deploy.body, health.time, coalesce(health.body, '{}')
        FROM machines_deploy deploy LEFT JOIN machines_health health USING (name)"""
    return {
        name: {
            "last_contact": contact_time,
            "health_time": health_time,
            **json.loads(deploy),
            **json.loads(health),
        }
        for name, contact_time, deploy, health_time, health in ledger.db.execute(query)
    }


def list_removals(ledger: Ledger) -> list[tuple[str, str, int]]:
    """Return the machine name, the fleet key name and the cutoff clock of each removal."""
    return [(name, key, clock) for name, key, clock in ledger.db.execute("SELECT * FROM machines_removals")]


def list_removed_machines(ledger: Ledger) -> set[str]:
    """Return the machines that have a cutoff, except those that have since rejoined and reported."""
    query = """SELECT name FROM machines_removals LEFT JOIN machines_health USING (name)
        WHERE coalesce(CAST(substr(rank, 1, ?) AS INTEGER), 0) <= clock"""
    return {name for (name,) in ledger.db.execute(query, (CLOCK_DIGITS,))}


def record_contact(ledger: Ledger, name: str, now: float, **parts: Mapping[str, object]) -> None:
    """Record `deploy`, and `health` if given, unless the same was recorded within the hour."""
    previous = get_machine_reports(ledger).get(name, {})
    is_unchanged = all(previous.get(key) == value for part in parts.values() for key, value in part.items())
    if not (is_unchanged and 0 <= now - previous.get("last_contact", 0) < MIN_REPEAT_INTERVAL_SECONDS):
        ledger.write_checkpoint(CONTACT_KIND, name, {"name": name, **parts})


def has_unpublished_contact(ledger: Ledger) -> bool:
    return bool(
        ledger.db.execute("SELECT 1 FROM latest WHERE kind = ? AND waiting", (CONTACT_KIND,)).fetchone()
    )


def find_prunable_events(ledger: Ledger, events: Iterable[Event], before: float) -> list[str]:
    """Return the ids of the contacts that a later one superseded."""
    query = "SELECT rank FROM machines_deploy UNION SELECT rank FROM machines_health"
    current = {row[0] for row in ledger.db.execute(query)}
    return [event.id for event in events if event.kind == CONTACT_KIND and event.rank not in current]
