"""Tombstones: events that make every machine redact the events of one memory entry, whenever those arrive.

A redacted event keeps its id and sequence number, so no origin has a gap and no state table is rebuilt.
"""

from __future__ import annotations

import json

from .. import files
from .events import Event
from .store import Ledger, import_topic

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable

TOMBSTONE_KIND = "ledger.forgotten"  # its body is {"entry": ID}; it is never pruned
REDACTED_KIND = "ledger.redacted"  # its body is empty
# Below the state directory, so that it survives a restore of the database. It maps each forgotten id to
# whether its tombstone is shared.
BACKUP_FILE = "/ledger-forgotten.json"
# Selects a superset of the forgotten entries' rows. Some SQLite versions reject NaN, which Python writes.
CANDIDATE_CONDITION = """id IN (SELECT id FROM forgotten) OR kind = 'memory.handover' AND CASE
    WHEN json_valid(body) THEN json_extract(body, '$.session') IN (SELECT id FROM forgotten) ELSE 1 END"""


def forget_entry(ledger: Ledger, entry_id: str) -> bool:
    """Write and apply a tombstone. Return whether it is shared, which it is unless the entry is local."""
    with ledger:
        ledger.flush_checkpoints()
        is_shared = is_entry_shared(ledger, entry_id)
        apply_tombstones(ledger, [_write_tombstone(ledger, entry_id, is_shared)])
    return is_shared


def is_entry_shared(ledger: Ledger, entry_id: str) -> bool:
    """Return whether an event, or a checkpoint that is about to become one, holds the entry."""
    events = ledger.select_events(
        "id = ? OR kind = 'memory.handover' AND instr(body, ?)", entry_id, json.dumps(entry_id)
    )
    return any(_is_forgotten(event, {entry_id}) for event in [*events, *ledger.list_checkpoints("waiting")])


def _write_tombstone(ledger: Ledger, entry_id: str, is_shared: bool) -> Event:
    if is_shared:
        return ledger.append(TOMBSTONE_KIND, {"entry": entry_id})
    return ledger.write_checkpoint(TOMBSTONE_KIND, entry_id, {"entry": entry_id}, share=False)


def load_forgotten_ids(ledger: Ledger) -> set[str]:
    return {row[0] for row in ledger.db.execute("SELECT id FROM forgotten")}


def _is_forgotten(event: Event, forgotten_ids: Collection[str]) -> bool:
    topic, _, kind = event.kind.partition(".")
    entry_id = event.body.get("session") if kind == "handover" else event.id
    return (
        topic == "memory"
        and isinstance(entry_id, str)
        and entry_id in forgotten_ids
        and kind in import_topic(topic).KINDS
    )


def redact_events(events: list[Event], forgotten_ids: Collection[str]) -> list[Event]:
    """Return `events`, with a redacted copy in place of each one that belongs to a forgotten entry."""
    if not forgotten_ids:
        return events
    return [
        Event(event.origin, event.seq, event.id, event.clock, event.time, event.machine, REDACTED_KIND, {})
        if _is_forgotten(event, forgotten_ids)
        else event
        for event in events
    ]


def apply_tombstones(ledger: Ledger, events: Iterable[Event]) -> None:
    """Redact the stored entries that the new tombstones among `events` name. Call it in a transaction."""
    rows = [(entry_id,) for entry_id in _list_entry_ids(events)]
    if rows and ledger.db.executemany("INSERT OR IGNORE INTO forgotten VALUES (?, 0)", rows).rowcount:
        _redact_stored_entries(ledger)


def _list_entry_ids(events: Iterable[Event]) -> list[str]:
    """Return the valid entry ids of the tombstones among `events`."""
    values = (event.body.get("entry") for event in events if event.kind == TOMBSTONE_KIND)
    return [value for value in values if isinstance(value, str) and value and value.isprintable()]


def _redact_stored_entries(ledger: Ledger) -> None:
    forgotten_ids = load_forgotten_ids(ledger)
    candidates = [*ledger.select_events(CANDIDATE_CONDITION), *ledger.list_checkpoints(CANDIDATE_CONDITION)]
    event_ids = {event.id for event in candidates if _is_forgotten(event, forgotten_ids)}
    where_listed = "WHERE id IN (SELECT value FROM json_each(?))"
    ids_json = json.dumps(list(event_ids))
    ledger.db.execute(f"UPDATE events SET kind = ?, body = '{{}}' {where_listed}", (REDACTED_KIND, ids_json))
    # The row stays, because its key keeps a repeated import from adding an unshared entry again.
    ledger.db.execute(f"UPDATE latest SET body = '{{}}', waiting = 0 {where_listed}", (ids_json,))
    ledger.cancel_effects(event_ids)
    import_topic("memory").remove_entries(ledger.db, forgotten_ids)


def _list_unshared_tombstones(ledger: Ledger) -> list[Event]:
    return ledger.list_checkpoints(f"kind = '{TOMBSTONE_KIND}'")


def apply_stored_tombstones(ledger: Ledger) -> None:
    tombstones = [*ledger.select_events("kind = ?", TOMBSTONE_KIND), *_list_unshared_tombstones(ledger)]
    rows = [(entry_id,) for entry_id in _list_entry_ids(tombstones)]
    if rows:
        ledger.db.executemany("INSERT OR IGNORE INTO forgotten VALUES (?, 0)", rows)
        _redact_stored_entries(ledger)


def back_up_tombstones(ledger: Ledger) -> None:
    """Add the ledger's forgotten ids to BACKUP_FILE."""
    path = ledger.state + BACKUP_FILE
    unshared_ids = set(_list_entry_ids(_list_unshared_tombstones(ledger)))
    current = {entry_id: entry_id not in unshared_ids for entry_id in load_forgotten_ids(ledger)}
    files.write_private(path, json.dumps({**files.read_json_object(path), **current}).encode(), durable=True)


def restore_tombstones(ledger: Ledger, state_directory: str = "") -> None:
    """Write again the tombstones that `ledger` has lost. `state_directory` defaults to the ledger's."""
    backup = files.read_json_object((state_directory or ledger.state) + BACKUP_FILE)
    with ledger:
        lost_ids = sorted(backup.keys() - load_forgotten_ids(ledger))
        tombstones = [_write_tombstone(ledger, entry_id, bool(backup[entry_id])) for entry_id in lost_ids]
        apply_tombstones(ledger, tombstones)
