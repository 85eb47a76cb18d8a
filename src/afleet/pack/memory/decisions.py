"""Which decisions are current, and which are pinned.

A decision's `supersedes` lists all its predecessors, direct or not. So a chain stays intact if one of its
decisions is forgotten or has not arrived, and a decision is superseded only while a successor is stored.
Concurrent successors are all current.
"""

from __future__ import annotations

import json

from . import topic as memory_topic

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..ledger.store import Ledger
    from .records import MemoryEntry

IS_CURRENT = "NOT EXISTS (SELECT 1 FROM memory_successors WHERE predecessor = memory.id)"


def list_current(ledger: Ledger, project: str, limit: int, offset: int = 0) -> list[MemoryEntry]:
    """Return the newest `limit` decisions that are not superseded, newest first."""
    condition = f"project = ? AND kind = 'decision' AND written = 1 AND {IS_CURRENT}"
    return memory_topic.select_entries(ledger, [(condition, project)], limit, offset)


def list_superseded(ledger: Ledger, project: str, limit: int, offset: int = 0) -> list[MemoryEntry]:
    condition = "id IN (SELECT predecessor FROM memory_successors) AND +project = ? AND +kind = 'decision'"
    return memory_topic.select_entries(ledger, [(condition, project)], limit, offset)


def list_successors(ledger: Ledger, decision_id: str) -> list[MemoryEntry]:
    """Return the current decisions that supersede `decision_id`, newest first."""
    condition = f"id IN (SELECT successor FROM memory_successors WHERE predecessor = ?) AND {IS_CURRENT}"
    return memory_topic.select_entries(ledger, [(condition, decision_id)], -1)


def list_conflicting_ids(ledger: Ledger, decision: MemoryEntry) -> list[str]:
    """Return the other current decisions that supersede one of the predecessors of `decision`."""
    query = f"""SELECT id FROM memory WHERE id != ?1 AND {IS_CURRENT} AND id IN (
        SELECT other.successor FROM memory_successors AS own
        JOIN memory_successors AS other USING (predecessor) WHERE own.successor = ?1) ORDER BY id"""
    return [row[0] for row in ledger.db.execute(query, (decision["id"],))]


def list_pinned(ledger: Ledger, project: str = "") -> list[MemoryEntry]:
    """Return the current decisions that are pinned, newest first.

    The last mark on a decision or on any predecessor counts, so a concurrent successor inherits a pin too.
    """
    query = """SELECT id, value, max(rank) FROM (
            SELECT entry AS id, value, rank FROM memory_marks WHERE field = 'pinned'
            UNION ALL SELECT successor, value, rank FROM memory_marks
            CROSS JOIN memory_successors ON predecessor = entry WHERE field = 'pinned')
        GROUP BY id"""
    pinned_ids = [entry_id for entry_id, value, _ in ledger.db.execute(query) if value]
    condition = f"id IN (SELECT value FROM json_each(?)) AND +kind = 'decision' AND {IS_CURRENT}"
    filters: list[tuple[str, object]] = [(condition, json.dumps(pinned_ids)), ("? IN ('', project)", project)]
    return memory_topic.select_entries(ledger, filters, -1)


def annotate_decisions(ledger: Ledger, entries: list[MemoryEntry]) -> None:
    """Set `pinned` and `superseded_by` on those of `entries` to which they apply."""
    decisions_by_id = {entry["id"]: entry for entry in entries if entry["kind"] == "decision"}
    if not decisions_by_id:
        return
    for pinned in list_pinned(ledger):
        if pinned["id"] in decisions_by_id:
            decisions_by_id[pinned["id"]]["pinned"] = True
    query = """SELECT DISTINCT predecessor FROM memory_successors
        WHERE predecessor IN (SELECT value FROM json_each(?))"""
    for (entry_id,) in ledger.db.execute(query, (json.dumps(list(decisions_by_id)),)).fetchall():
        successors = list_successors(ledger, entry_id)
        decisions_by_id[entry_id]["superseded_by"] = [successor["id"] for successor in successors]
