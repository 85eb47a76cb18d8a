"""Store events, and the state tables derived from them, in SQLite."""

from __future__ import annotations

import json
import os
import sqlite3
import time

from .. import files
from ..errors import AfleetError
from . import DIRECTORY, FOLD_VERSION, FORMAT, TOPICS
from .database import Connection, translate_error
from .events import Event, generate_id
from .revision import read_revision, write_revision

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Iterator, Mapping
    from types import ModuleType
    from typing import Any

    from ..project_names import ProjectNames

SCHEMA = (
    "CREATE TABLE IF NOT EXISTS meta (name TEXT PRIMARY KEY, value) WITHOUT ROWID",
    """CREATE TABLE IF NOT EXISTS events (origin TEXT, seq INTEGER, id TEXT, clock INTEGER, time REAL,
        machine TEXT, kind TEXT, body TEXT, UNIQUE (origin, seq))""",
    "CREATE INDEX IF NOT EXISTS events_by_id ON events (id)",
    # The newest checkpoint for each key. `waiting` marks a row that has not been copied to `events` yet.
    """CREATE TABLE IF NOT EXISTS latest (kind TEXT, key TEXT, id TEXT, clock INTEGER, time REAL, body TEXT,
        waiting INTEGER, PRIMARY KEY (kind, key))""",
    "CREATE INDEX IF NOT EXISTS latest_waiting ON latest (waiting) WHERE waiting",
    "CREATE TABLE IF NOT EXISTS pruned (id TEXT PRIMARY KEY) WITHOUT ROWID",
    # The entries that have a tombstone. `is_erased` is set once no local file has a copy of the text.
    "CREATE TABLE IF NOT EXISTS forgotten (id TEXT PRIMARY KEY, is_erased INTEGER) WITHOUT ROWID",
)
LOSS_TIME_KEY = "loss time"  # meta key: when the database was found to lack commits; a repair deletes it
EVENT_PAGE_SIZE = 2000
CONNECTION_PRAGMAS = (
    "PRAGMA cache_size = -65536",  # KB, allocated on demand; random ids touch most pages of an index
    "PRAGMA temp_store = MEMORY",  # otherwise a savepoint's journal goes to a file
)
EVENT_COLUMNS = "origin, seq, id, clock, time, machine, kind, body"
LAYOUT = f"{FORMAT}.{FOLD_VERSION} {' '.join(TOPICS)}"
# What a fold raises for an unexpected body. The last two mean a value that SQLite cannot bind.
MALFORMED_BODY_ERRORS = (
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    OverflowError,
    sqlite3.IntegrityError,
    sqlite3.ProgrammingError,
    sqlite3.InterfaceError,
)


def import_topic(name: str) -> ModuleType:
    # `importlib` would add to the start-up time of every hook.
    return __import__(TOPICS[name], globals(), fromlist=["SCHEMA"], level=2)


class Ledger:
    """A connection to a machine's ledger. `with ledger:` is one transaction, and can be nested.

    Topics read their state tables through `db`.
    """

    def __init__(self, state: str, machine: str, *, timeout: float = 30) -> None:
        self.state = state
        self.machine = machine
        self.path = f"{state}{DIRECTORY}/ledger.db"
        self._project_names: ProjectNames | None = None
        self._transaction_depth = 0
        self._needs_publishing = False
        self._has_new_events = False
        self._events_awaiting_effects: list[Event] = []
        os.makedirs(state + DIRECTORY, 0o700, exist_ok=True)
        self._real_path = os.path.realpath(self.path)
        try:
            self.db = sqlite3.connect(self.path, timeout=timeout, isolation_level=None, factory=Connection)
            self.db.path = self.path
            self.db.row_factory = sqlite3.Row
            for pragma in CONNECTION_PRAGMAS:
                self.db.execute(pragma)
            if self._get_format() != FORMAT or self.get("layout") != LAYOUT:
                with files.Lock(self.path + ".lock"):
                    self._create_schema()
            if read_revision(state) > self.get("revision", 0):
                from .tombstones import restore_tombstones

                with self:
                    self._detect_loss()
                    restore_tombstones(self)
        except sqlite3.Error as error:
            raise translate_error(self.path, error) from None

    def close(self) -> None:
        self.db.close()

    @property
    def project_names(self) -> ProjectNames:
        """The names that query results show for project ids. By default, those of the last deploy."""
        if self._project_names is None:
            from ..project_names import load_deployed_names

            self._project_names = load_deployed_names()
        return self._project_names

    @project_names.setter
    def project_names(self, names: ProjectNames) -> None:
        self._project_names = names

    def _get_format(self) -> int:
        return int(self.db.execute("PRAGMA user_version").fetchone()[0])

    def _create_schema(self) -> None:
        if self._get_format() > FORMAT:
            raise AfleetError(f"{self.path} comes from a newer afleet. Upgrade afleet.")
        self.db.execute("PRAGMA journal_mode = WAL")
        with self:
            for statement in SCHEMA:
                self.db.execute(statement)
            self.db.execute(f"PRAGMA user_version = {FORMAT}")
            if self.get("layout") != LAYOUT:
                self.rebuild_state()

    def _detect_loss(self) -> int:
        """Record a loss if the database lacks commits, as after a truncation. Return the revision."""
        expected = read_revision(self.state)
        revision = int(self.get("revision", 0))
        if expected > revision:
            self.set(LOSS_TIME_KEY, time.time())
            self.set("revision", expected)
        return max(expected, revision)

    def __enter__(self) -> Ledger:
        if not self._transaction_depth:
            try:
                self.db.execute("BEGIN IMMEDIATE")
            except sqlite3.Error as error:
                raise translate_error(self.path, error) from None
        self._transaction_depth += 1
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self._transaction_depth -= 1
        if self._transaction_depth:
            return
        folded_events = self._events_awaiting_effects
        has_new_events = self._has_new_events
        self._events_awaiting_effects = []
        self._has_new_events = False
        try:
            if error:
                self.db.rollback()
            else:
                self._commit(has_new_events)
        except sqlite3.Error as commit_error:
            error = commit_error
            self.db.rollback()
        if isinstance(error, sqlite3.Error):
            raise translate_error(self.path, error) from None
        if self._needs_publishing:
            from .exchange_trigger import wake_live_loop

            self._needs_publishing = False
            wake_live_loop(self.state)
        if error:
            return
        for module, events in group_by_topic(folded_events):
            if hasattr(module, "run_post_commit_effects"):
                module.run_post_commit_effects(self, events)

    def _commit(self, has_new_events: bool) -> None:
        if not has_new_events:
            self.db.commit()
            return
        revision = self._detect_loss() + 1
        self.set("revision", revision)
        self.db.commit()
        write_revision(self.state, revision)

    def get(self, name: str, default: object = None) -> Any:
        """Return the value of `name` in the meta table, which holds local state such as cursors."""
        row = self.db.execute("SELECT value FROM meta WHERE name = ?", (name,)).fetchone()
        return row[0] if row else default

    def set(self, name: str, value: str | float) -> None:
        """Store `value` under `name` in the meta table, which is never sent to other machines."""
        self.db.execute("REPLACE INTO meta VALUES (?, ?)", (name, value))

    @property
    def origin(self) -> str:
        """The id under which this ledger numbers its events. A copied or restored file gets a new one."""
        file_identity = f"{self._real_path} {os.stat(self.path).st_ino}"
        if self.get("identity") != file_identity:
            with self:
                if self.get("identity") != file_identity:
                    self.set("identity", file_identity)
                    self.rotate_origin()
        return str(self.get("origin"))

    @property
    def former_origins(self) -> list[str]:
        return str(self.get("former origins", "")).split()

    def rotate_origin(self) -> None:
        """Switch to a new origin, and move the unpublished events to it."""
        with self:
            old_origin = self.get("origin")
            self.set("origin", generate_id())
            if old_origin:
                self.set("former origins", " ".join([*self.former_origins, old_origin]))
                self.reassign_events(
                    "origin = ? AND seq > ?", old_origin, self.get(f"published {old_origin}", 0)
                )

    def reassign_events(self, condition: str, *parameters: object) -> None:
        """Move the events that match the SQL `condition` to the end of this origin, to publish them."""
        with self:
            origin = self.origin
            query = f"SELECT rowid FROM events WHERE ({condition}) AND origin != ? ORDER BY rowid"
            rows = self.db.execute(query, (*parameters, origin)).fetchall()
            updates = ((origin, seq, row[0]) for seq, row in enumerate(rows, self.get_last_seq(origin) + 1))
            cursor = self.db.executemany("UPDATE events SET origin = ?, seq = ? WHERE rowid = ?", updates)
            if cursor.rowcount > 0:
                self._needs_publishing = True

    def get_last_seq(self, origin: str) -> int:
        """Return the highest sequence number of `origin`, or 0 if it has no events."""
        return self.db.execute("SELECT max(seq) FROM events WHERE origin = ?", (origin,)).fetchone()[0] or 0

    def get_last_clock(self, machine: str) -> int:
        """Return the highest clock among the events that `machine` created, or 0 if there are none."""
        return (
            self.db.execute("SELECT max(clock) FROM events WHERE machine = ?", (machine,)).fetchone()[0] or 0
        )

    def is_known_event(self, event_id: str, kind: str) -> bool:
        """Return whether `event_id` is stored, pruned, forgotten, or a checkpoint key of `kind`."""
        query = """SELECT 1 FROM events WHERE id = ?1 UNION ALL SELECT 1 FROM pruned WHERE id = ?1
            UNION ALL SELECT 1 FROM forgotten WHERE id = ?1
            UNION ALL SELECT 1 FROM latest WHERE kind = ?2 AND key = ?1"""
        return bool(self.db.execute(query, (event_id, kind)).fetchone())

    def is_forgotten(self, entry_id: str) -> bool:
        return bool(self.db.execute("SELECT 1 FROM forgotten WHERE id = ?", (entry_id,)).fetchone())

    def count_events(self) -> int:
        return int(self.db.execute("SELECT count(*) FROM events").fetchone()[0])

    def count_events_after(self, origin: str, seq: int) -> int:
        query = "SELECT count(*) FROM events WHERE origin = ? AND seq > ?"
        return int(self.db.execute(query, (origin, seq)).fetchone()[0])

    def select_events_after(self, origin: str, seq: int) -> Iterator[Event]:
        return self.select_events("origin = ? AND seq > ? ORDER BY seq", origin, seq)

    def select_events(self, condition: str, *parameters: object) -> Iterator[Event]:
        """Yield the events that match the SQL `condition`."""
        return map(
            _parse_row, self.db.execute(f"SELECT {EVENT_COLUMNS} FROM events WHERE {condition}", parameters)
        )

    def _create_event(self, kind: str, body: Mapping[str, object]) -> Event:
        """Advance the clock, and return an event that has no sequence number yet."""
        now = time.time()
        clock = max(int(now * 1000), self.get("clock", 0) + 1)
        self.set("clock", clock)
        return Event(self.origin, 0, generate_id(), clock, now, self.machine, kind, dict(body))

    def append(self, kind: str, body: Mapping[str, object]) -> Event:
        """Record a new event from this machine."""
        with self:
            event = self._create_event(kind, body)
            self.insert_local_event(event)
            self._fold_events([event])
            self._needs_publishing = True
        return event

    def write_checkpoint(
        self, kind: str, key: str, body: Mapping[str, object], *, share: bool = True
    ) -> Event:
        """Record a checkpoint or heartbeat, replacing the previous one for `key`.

        `flush_checkpoints` turns it into an event, unless `share` is false. Other machines never see the
        replaced ones, so the topic's fold must keep the highest rank.
        """
        with self:
            event = self._create_event(kind, body)
            row = (kind, key, event.id, event.clock, event.time, json.dumps(event.body), share)
            self.db.execute("REPLACE INTO latest VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            self._has_new_events = True
            self._fold_events([event])
        return event

    def flush_checkpoints(self) -> None:
        """Turn the shared checkpoints that changed into events, for a transport to publish."""
        with self:
            for event in self.list_checkpoints("waiting"):
                self.insert_local_event(event)
            self.db.execute("UPDATE latest SET waiting = 0 WHERE waiting")

    def ingest_events(self, events: Iterable[Event]) -> int:
        """Store received `events`, in any order and with any duplicates. Return how many were new."""
        from .ingestion import ingest_events

        return ingest_events(self, list(events))

    def rebuild_state(self) -> None:
        """Drop the state tables, and fold all events and checkpoints into new ones."""
        from .tombstones import apply_stored_tombstones

        with self:
            for name in TOPICS:
                query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB ? ORDER BY name"
                for (table,) in self.db.execute(query, (name + "*",)).fetchall():
                    self.db.execute(f"DROP TABLE IF EXISTS {table}")
                for statement in import_topic(name).SCHEMA:
                    self.db.execute(statement)
            apply_stored_tombstones(self)  # an older afleet stores them without applying them
            # Read in pages, because rolling back a fold aborts any query that is still open.
            max_rowid = self.db.execute("SELECT max(rowid) FROM events").fetchone()[0] or 0
            for start in range(0, max_rowid, EVENT_PAGE_SIZE):
                page = list(self.select_events("rowid > ? AND rowid <= ?", start, start + EVENT_PAGE_SIZE))
                self.fold_skipping_malformed(page, run_effects=False)
            checkpoints = self.list_checkpoints("id NOT IN (SELECT id FROM events)")
            self.fold_skipping_malformed(checkpoints, run_effects=False)
            self.set("layout", LAYOUT)

    def list_checkpoints(self, condition: str) -> list[Event]:
        query = f"SELECT '', 0, id, clock, time, ?, kind, body FROM latest WHERE {condition} ORDER BY clock"
        return [_parse_row(row) for row in self.db.execute(query, (self.machine,))]

    def insert_local_event(self, event: Event) -> None:
        """Give `event` the next sequence number of this ledger's origin, and insert it."""
        event.origin = self.origin
        event.seq = self.get_last_seq(event.origin) + 1
        self.insert_event(event)

    def request_publishing(self) -> None:
        """Wake the live loop when the transaction ends."""
        self._needs_publishing = True

    def cancel_effects(self, event_ids: Collection[str]) -> None:
        """Skip the post-commit effects of the events `event_ids`."""
        self._events_awaiting_effects = [
            event for event in self._events_awaiting_effects if event.id not in event_ids
        ]

    def insert_event(self, event: Event) -> bool:
        """Insert `event` unless its origin and sequence number are in use. Return whether it was inserted."""
        self._has_new_events = True
        row = (*event.to_tuple()[:-1], json.dumps(event.body))
        cursor = self.db.execute("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        return cursor.rowcount > 0

    def _fold_events(self, events: list[Event], run_effects: bool = True) -> None:
        for module, topic_events in group_by_topic(events):
            remaining_events = topic_events
            if len(topic_events) > 1 and hasattr(module, "fold_batch"):
                remaining_events = module.fold_batch(self.db, topic_events)
            for event in remaining_events:
                module.fold_event(self.db, event)
        if run_effects:
            self._events_awaiting_effects += events

    def fold_skipping_malformed(self, events: list[Event], run_effects: bool = True) -> None:
        """Fold `events`. One whose fold raises stays stored, changes no state, and blocks no other."""
        self.db.execute("SAVEPOINT fold")
        try:
            self._fold_events(events, run_effects)
        except MALFORMED_BODY_ERRORS:
            self.db.execute("ROLLBACK TO fold")
            if len(events) > 1:
                for event in events:
                    self.fold_skipping_malformed([event], run_effects)
        self.db.execute("RELEASE fold")


def group_by_topic(events: list[Event]) -> list[tuple[ModuleType, list[Event]]]:
    """Return each topic's module with its events, omitting the topics that this release does not have."""
    groups: dict[str, list[Event]] = {}
    for event in events:
        groups.setdefault(event.kind.partition(".")[0], []).append(event)
    return [(import_topic(name), group) for name, group in groups.items() if name in TOPICS]


def _parse_row(row: sqlite3.Row) -> Event:
    origin, seq, event_id, clock, wall_time, machine, kind, body = row
    return Event(origin, seq, event_id, clock, wall_time, machine, kind, json.loads(body))
