"""The memory topic: handovers, notes, decisions and tasks, each stored as an entry of one table.

Every body has `project`, `time`, `text` and `first_line`, except for a mark (see marks.py).
A session has one handover, and its newest checkpoint wins.
A session outside any project has its directory as `project`.

Entries sort by `clock`, the hybrid logical clock at their last activity. `time` is for display and pruning.
"""

from __future__ import annotations

import json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from sqlite3 import Connection

    from ..ledger.events import Event
    from ..ledger.store import Ledger
    from .records import HandoverSummary, MemoryEntry


KINDS = ("handover", "note", "decision", "task")
MARK_KIND = "memory.mark"
PRIORITIES = ("urgent", "high", "normal", "low")  # of tasks
DEFAULT_PRIORITY = "normal"
OPEN = "open"
ENDED = "ended"
UNFINISHED = "unfinished"
SEARCHED_KEYS = ("text", "why", "answer", "summary", "tasks", "branch", "changed", "tests")
SCHEMA = (
    # `written` is whether the entry has text. `words` is the normalized text that a search matches.
    """CREATE TABLE memory (id TEXT PRIMARY KEY, rank TEXT, kind TEXT, project TEXT, written INTEGER,
        time REAL, clock REAL, machine TEXT, words TEXT, body TEXT)""",
    "CREATE INDEX memory_by_project ON memory (project, kind, written, clock)",
    "CREATE INDEX memory_by_project_clock ON memory (project, clock)",
    "CREATE INDEX memory_by_kind ON memory (kind, clock)",
    "CREATE INDEX memory_by_clock ON memory (clock)",
    """CREATE TABLE memory_marks (entry TEXT NOT NULL, field TEXT, value INTEGER, rank TEXT,
        PRIMARY KEY (entry, field)) WITHOUT ROWID""",
    "CREATE INDEX memory_marks_by_field ON memory_marks (field)",
    # `priority` is an index into PRIORITIES. `key` is the normalized text.
    """CREATE TABLE memory_tasks (id TEXT PRIMARY KEY, project TEXT, done INTEGER, priority INTEGER,
        position REAL, key TEXT)""",
    "CREATE INDEX memory_tasks_by_priority ON memory_tasks (project, done, priority, position, id)",
    "CREATE INDEX memory_tasks_by_key ON memory_tasks (project, key)",
    """CREATE TABLE memory_successors (predecessor TEXT, successor TEXT,
        PRIMARY KEY (predecessor, successor)) WITHOUT ROWID""",
    "CREATE INDEX memory_successors_by_successor ON memory_successors (successor)",
)
ENTRY_COLUMNS = "id, kind, machine, clock, body"
BACKDATED_SECONDS = 60  # an entry that is this much older than its event was imported or recovered


def fold_event(db: Connection, event: Event) -> None:
    if event.kind == MARK_KIND:
        from . import marks, tasks

        marks.fold_mark(db, event)
        tasks.refresh_task(db, event.body["entry"])
    else:
        _fold_entry(db, event)


def _fold_entry(db: Connection, event: Event) -> None:
    kind = event.kind.partition(".")[2]
    body = event.body
    entry_id = body.get("session") if kind == "handover" else event.id
    has_strings = all(isinstance(value, str) for value in (entry_id, body.get("project"), body.get("text")))
    if kind not in KINDS or not has_strings or not isinstance(body.get("time"), (int, float)):
        return
    if db.execute("SELECT 1 FROM memory WHERE id = ? AND rank >= ?", (entry_id, event.rank)).fetchone():
        return
    if kind == "note" and body.get("imported"):
        from .tasks import convert_backlog_note

        if task_body := convert_backlog_note(body, event.machine):
            kind, body = "task", task_body
    values = [body.get(name) or "" for name in SEARCHED_KEYS]
    words = "\n".join("\n".join(value) if isinstance(value, list) else str(value) for value in values)
    row = (entry_id, event.rank, kind, body["project"], bool(body["text"]), body["time"], _get_clock(event))
    db.execute(
        "REPLACE INTO memory VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (*row, event.machine, normalize_for_search(words), json.dumps(body, sort_keys=True)),
    )
    if kind == "task":
        from .tasks import refresh_task

        refresh_task(db, event.id)
    elif kind == "decision":
        links = [(predecessor, entry_id) for predecessor in body.get("supersedes", ())]
        db.executemany("INSERT OR IGNORE INTO memory_successors VALUES (?, ?)", links)


def remove_entries(db: Connection, entry_ids: Iterable[str]) -> None:
    """Undo the fold of the forgotten entries `entry_ids`."""
    rows = [(entry_id,) for entry_id in entry_ids]
    for table, column in (("memory", "id"), ("memory_tasks", "id"), ("memory_successors", "successor")):
        db.executemany(f"DELETE FROM {table} WHERE {column} = ?", rows)


def _get_clock(event: Event) -> float:
    """Return the clock by which the entry sorts. Only handovers store one, and none from an older afleet."""
    body = event.body
    if isinstance(body.get("clock"), (int, float)):
        return float(body["clock"])
    is_backdated = event.time - body["time"] > BACKDATED_SECONDS or not event.clock
    return float(body["time"] * 1000 if is_backdated else event.clock)


def run_post_commit_effects(ledger: Ledger, events: list[Event]) -> None:
    if any(event.kind == "memory.handover" and event.machine != ledger.machine for event in events):
        from .late_handovers import flag_open_sessions

        flag_open_sessions(ledger)


def get_sort_key(entry: MemoryEntry) -> tuple[float, str]:
    return entry["clock"], entry["id"]


def has_skewed_successor(ledger: Ledger, entry: MemoryEntry) -> bool:
    """Return whether a handover follows `entry` causally but has an earlier wall time."""
    query = """SELECT 1 FROM memory WHERE project = ? AND kind = 'handover' AND written IN (0, 1)
        AND clock > ? AND time < ? AND machine != ?"""
    parameters = (entry["project"], entry["clock"], entry["time"], entry["machine"])
    return bool(ledger.db.execute(query, parameters).fetchone())


def get_entry(ledger: Ledger, entry_id: str) -> MemoryEntry | None:
    entries = select_entries(ledger, [("id = ?", entry_id)], 1)
    return entries[0] if entries else None


def list_by_id_prefix(ledger: Ledger, prefix: str, limit: int) -> list[MemoryEntry]:
    return select_entries(ledger, [("id >= ?", prefix), ("id < ?", prefix + "\U0010ffff")], limit)


def list_recent(
    ledger: Ledger, project: str, kind: str, limit: int, *, has_text: bool = True
) -> list[MemoryEntry]:
    """Return entries, newest first. Without `has_text`, return the handovers that have only hook data."""
    return select_entries(
        ledger, [("project = ?", project), ("kind = ?", kind), ("written = ?", has_text)], limit
    )


def list_handovers(ledger: Ledger, project: str, limit: int) -> list[MemoryEntry]:
    """Return the newest `limit` handovers with text and the newest `limit` without, newest first."""
    with_text = list_recent(ledger, project, "handover", limit)
    without_text = list_recent(ledger, project, "handover", limit, has_text=False)
    return sorted(with_text + without_text, key=get_sort_key, reverse=True)


def has_closed_tasks(ledger: Ledger, project: str) -> bool:
    query = "SELECT 1 FROM memory_tasks WHERE project = ? AND done = 1"
    return bool(ledger.db.execute(query, (project,)).fetchone())


def summarize_latest_handovers(ledger: Ledger, projects: Iterable[str]) -> dict[str, HandoverSummary]:
    """Return a summary of the last handover of each of `projects` that has one."""
    summaries: dict[str, HandoverSummary] = {}
    for project in projects:
        if entries := list_handovers(ledger, project, 1):
            entry = entries[0]
            if has_closed_tasks(ledger, project):
                from .tasks import remove_redundant_steps

                entry = remove_redundant_steps(ledger, entry)
            summaries[project] = {
                "id": entry["id"],
                "time": entry["time"],
                "machine": entry["machine"],
                "first_line": entry["first_line"],
                "state": entry.get("state"),
                "unfinished": entry.get("state") == UNFINISHED,
            }
    return summaries


def search_entries(
    ledger: Ledger,
    words: Iterable[str] = (),
    project: str = "",
    kind: str = "",
    limit: int = -1,
    rowid: int = 0,
) -> list[MemoryEntry]:
    """Return the entries that contain all of `words`, in any letter case, newest first.

    Without `rowid`, this scans the table; see afleet/memory/search.py.
    """
    filters: list[tuple[str, object]] = [("rowid = ?", rowid), ("project = ?", project), ("kind = ?", kind)]
    filters += [("instr(words, ?)", normalize_for_search(word)) for word in words]
    return select_entries(ledger, [(condition, value) for condition, value in filters if value], limit)


def normalize_for_search(text: str) -> str:
    return text.casefold().replace("\0", " ").encode(errors="replace").decode()


def select_entries(
    ledger: Ledger, filters: list[tuple[str, object]], limit: int, offset: int = 0
) -> list[MemoryEntry]:
    """Return the entries that pass all `filters`, each a SQL condition and its parameter, newest first."""
    conditions = " AND ".join(condition for condition, _ in filters) or "1"
    parameters = [value for _, value in filters]
    query = f"SELECT {ENTRY_COLUMNS} FROM memory WHERE {conditions} ORDER BY clock DESC, id DESC LIMIT ?"
    rows = ledger.db.execute(query + " OFFSET ?", (*parameters, limit, offset))
    return [_parse_entry(*columns) for columns in rows]


def _parse_entry(entry_id: str, kind: str, machine: str, clock: float, body: str) -> MemoryEntry:
    entry: MemoryEntry = {"first_line": ""}
    entry.update(json.loads(body))
    entry.update({"id": entry_id, "kind": kind, "machine": machine, "clock": clock})
    return entry


def get_entries_by_row(ledger: Ledger, rowids: list[int]) -> dict[int, MemoryEntry]:
    query = f"SELECT rowid, {ENTRY_COLUMNS} FROM memory WHERE rowid IN (SELECT value FROM json_each(?))"
    rows = ledger.db.execute(query, (json.dumps(rowids),))
    return {rowid: _parse_entry(*columns) for rowid, *columns in rows}


def get_table_version(ledger: Ledger) -> tuple[object, ...]:
    """Return a value that changes whenever the memory table or the set of closed tasks does."""
    # A replaced checkpoint gets a later rank, and a prune recreates the table.
    newest_row = ledger.db.execute("SELECT rowid, rank FROM memory ORDER BY rowid DESC LIMIT 1").fetchone()
    closed_checksum = ledger.db.execute("SELECT total(rowid) FROM memory_tasks WHERE done = 1").fetchone()[0]
    return tuple(newest_row or ()), closed_checksum, ledger.db.execute("PRAGMA schema_version").fetchone()[0]


def find_first_row(ledger: Ledger, min_rowid: int) -> tuple[int, str] | None:
    """Return the rowid and the rank of the first row from `min_rowid` on."""
    row = ledger.db.execute(
        "SELECT rowid, rank FROM memory WHERE rowid >= ? LIMIT 1", (min_rowid,)
    ).fetchone()
    return (row[0], row[1]) if row else None


def iter_entries_after(ledger: Ledger, after_rowid: int) -> Iterator[tuple[int, str, MemoryEntry]]:
    """Yield the rowid, the rank and the entry of each row after `after_rowid`."""
    query = f"SELECT rowid, rank, {ENTRY_COLUMNS} FROM memory WHERE rowid > ? ORDER BY rowid"
    for rowid, rank, *columns in ledger.db.execute(query, (after_rowid,)):
        yield rowid, rank, _parse_entry(*columns)


def has_entries_after(ledger: Ledger, after_rowid: int, ignored_id: str = "") -> bool:
    query = "SELECT 1 FROM memory WHERE rowid > ? AND +id != ?"
    return bool(ledger.db.execute(query, (after_rowid, ignored_id)).fetchone())


def find_prunable_events(ledger: Ledger, events: Iterable[Event], before: float) -> list[str]:
    """Return the ids of superseded checkpoints, and of handovers older than `before`.

    Other entries, marks and each project's newest handover, with and without text, are never pruned.
    """
    checkpoints_by_session: dict[str, list[tuple[str, str]]] = {}
    for event in events:
        if event.kind == "memory.handover":
            checkpoints_by_session.setdefault(str(event.body.get("session")), []).append(
                (event.rank, event.id)
            )
    seen_groups: set[tuple[str, bool]] = set()
    event_ids = []
    query = """SELECT id, project, written, time FROM memory WHERE kind = 'handover'
        ORDER BY clock DESC, id DESC"""
    for session_id, project, has_text, entry_time in ledger.db.execute(query):
        if checkpoints := sorted(checkpoints_by_session.get(session_id, ())):
            is_expired = entry_time < before and (project, has_text) in seen_groups
            prunable = checkpoints if is_expired else checkpoints[:-1]
            event_ids += [event_id for _, event_id in prunable]
            seen_groups.add((project, has_text))
    return event_ids
