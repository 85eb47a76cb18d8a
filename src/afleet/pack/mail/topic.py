"""The mail topic: messages, and the marks that sessions and the operator put on them.

    mail.sent       {id, from, to, text, priority, thread, reply_to, session, arbiter, key}
    mail.VERB       {id, by, session}, for received, acknowledged, done, resent and dismissed
    mail.claimed    {id, round, by}: the arbiter assigned a pool's message to the agent `by`
    mail.freed      {id, round, by}: that agent was stopped or retired, which starts the next round
    mail.refused    {id, from, to}: the rules rejected a message

An address is `operator` or `kind:name`, such as `project:shop` or `agent:ID`. A pool is a role or a label:
an address whose messages each go to one of several agents.
"""

from __future__ import annotations

import json

from ..ledger.events import CLOCK_DIGITS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from sqlite3 import Connection, Row

    from ..json_types import JsonObject
    from ..ledger.events import Event
    from ..ledger.store import Ledger

OPERATOR = "operator"
AGENT_PREFIX = "agent:"
POOL_PREFIXES = ("role:", "label:")
APPROVAL_PREFIX = "Hand-off in squad "  # starts a squad's approval request; see squads/handoffs.py
PRIORITIES = ("urgent", "high", "normal", "low")
MAX_RECEIVING_SESSIONS = 5  # a message that this many sessions received, and none acknowledged, is stuck
# A stage groups states, so that each query reads one range of an index.
STAGE_PENDING = 0
STAGE_STUCK = 1
STAGE_ACKNOWLEDGED = 2
STAGE_CLOSED = 3
STAGE_BY_STATE = {
    "stored": STAGE_PENDING,
    "received": STAGE_PENDING,
    "stuck": STAGE_STUCK,
    "acknowledged": STAGE_ACKNOWLEDGED,
    "done": STAGE_CLOSED,
    "dismissed": STAGE_CLOSED,
}
CLAIMED_CONDITION = (
    f"stage < {STAGE_CLOSED} AND pool != '' AND recipient != pool"  # open, and claimed by an agent
)
SCHEMA = (
    # `since` is the rank of the last resend: marks before it no longer count.
    # `pool` is the role or label that was addressed. It is also the `recipient` until an agent claims it.
    # `key` is the digest of the idempotency key. An older afleet uses that digest as the id instead.
    """CREATE TABLE mail (id TEXT PRIMARY KEY, event TEXT, rank TEXT, time REAL, machine TEXT, session TEXT,
        sender TEXT, recipient TEXT, priority INTEGER, thread TEXT, reply_to TEXT,
        state TEXT, stage INTEGER, since TEXT, pool TEXT, arbiter TEXT, round INTEGER, key TEXT,
        text TEXT)""",
    "CREATE INDEX mail_by_key ON mail (key) WHERE key != ''",
    # A trailing `stage` lets a listing skip closed messages without reading their rows.
    "CREATE INDEX mail_by_rank ON mail (rank, stage)",
    "CREATE INDEX mail_by_arrival ON mail (recipient, rank, stage)",
    "CREATE INDEX mail_by_pool ON mail (pool, rank, stage) WHERE pool != ''",
    "CREATE INDEX mail_by_recipient ON mail (recipient, stage, priority, rank)",
    "CREATE INDEX mail_by_stage ON mail (stage, priority, rank)",
    f"CREATE INDEX mail_stuck ON mail (stage, rank) WHERE stage = {STAGE_STUCK}",
    f"CREATE INDEX mail_open ON mail (recipient, rank) WHERE stage < {STAGE_CLOSED}",
    f"CREATE INDEX mail_taken ON mail (rank) WHERE {CLAIMED_CONDITION}",
    "CREATE INDEX mail_by_sender ON mail (sender, rank, stage)",
    # Omits a thread's first message, which is found by its id: an index on random ids is slow to write.
    "CREATE INDEX mail_by_thread ON mail (thread, rank) WHERE thread != id",
    """CREATE TABLE mail_marks (id TEXT, rank TEXT, verb TEXT, time REAL, machine TEXT, session TEXT,
        who TEXT, PRIMARY KEY (id, rank)) WITHOUT ROWID""",
    """CREATE TABLE mail_claims (id TEXT, round INTEGER, freed INTEGER, rank TEXT, taker TEXT,
        PRIMARY KEY (id, round, freed, rank)) WITHOUT ROWID""",
    """CREATE TABLE mail_refusals (rank TEXT PRIMARY KEY, time REAL, machine TEXT, sender TEXT,
        recipient TEXT) WITHOUT ROWID""",
    "CREATE TABLE mail_waiting (recipient TEXT PRIMARY KEY, count INTEGER) WITHOUT ROWID",
)
REQUIRED_STRING_KEYS = {"sent": ("id", "from", "to", "text"), "refused": ("id", "from", "to")}
OPTIONAL_STRING_KEYS = {"session", "by", "thread", "reply_to", "arbiter", "key"}
CLAIM_VERBS = ("claimed", "freed")
REPLACE_MESSAGE = f"REPLACE INTO mail VALUES ({', '.join('?' * 19)})"


def fold_event(db: Connection, event: Event) -> None:
    body = event.body
    verb = event.kind.partition(".")[2]
    if not _is_well_formed(verb, body):
        return
    if verb == "refused":
        refusal = (event.rank, event.time, event.machine, body["from"], body["to"])
        db.execute("INSERT OR IGNORE INTO mail_refusals VALUES (?, ?, ?, ?, ?)", refusal)
        return
    query = "SELECT rank, recipient, stage, pool FROM mail WHERE id = ?"
    previous = db.execute(query, (body["id"],)).fetchone()
    if verb == "sent":
        _fold_message(db, event, previous)
        return
    _insert_mark(db, verb, event)
    if previous:  # otherwise the mark arrived first, and the message's fold applies it
        _update_state(db, body["id"], previous)


def _fold_message(db: Connection, event: Event, previous: Row | None) -> None:
    if previous and previous["rank"] <= event.rank:
        return  # copies that were sent with one idempotency key share an id, and the earliest wins
    message_id = event.body["id"]
    address = event.body["to"]
    pool = address if address.startswith(POOL_PREFIXES) else ""
    recipient, claim_round = _get_current_claim(db, message_id, pool) if pool else (address, 0)
    state, resend_rank = _compute_state(db, message_id, recipient, pool)
    db.execute(REPLACE_MESSAGE, _build_row(event, recipient, state, resend_rank, pool, claim_round))
    _update_unacknowledged_counts(db, previous, recipient, state)


def _update_state(db: Connection, message_id: str, previous: Row) -> None:
    """Recompute the state and the recipient of a stored message from its marks and claims."""
    pool = previous["pool"]
    recipient, claim_round = _get_current_claim(db, message_id, pool) if pool else (previous["recipient"], 0)
    state, resend_rank = _compute_state(db, message_id, recipient, pool)
    db.execute(
        "UPDATE mail SET state = ?, stage = ?, since = ?, round = ? WHERE id = ?",
        (state, STAGE_BY_STATE[state], resend_rank, claim_round, message_id),
    )
    if recipient != previous["recipient"]:
        db.execute("UPDATE mail SET recipient = ? WHERE id = ?", (recipient, message_id))
    _update_unacknowledged_counts(db, previous, recipient, state)


def fold_batch(db: Connection, events: list[Event]) -> list[Event]:
    """Insert in one statement the messages that have no row or mark yet. Return the other events."""
    from collections import Counter

    new_messages = {
        event.body["id"]: event
        for event in events
        if event.kind == "mail.sent"
        and _is_well_formed("sent", event.body)
        and event.body["id"].isalnum()  # SQLite's JSON functions truncate text at a NUL
        and not event.body["to"].startswith(POOL_PREFIXES)
    }
    query = """SELECT value FROM json_each(?) WHERE EXISTS (SELECT 1 FROM mail WHERE mail.id = value)
        OR EXISTS (SELECT 1 FROM mail_marks WHERE mail_marks.id = value)"""
    for (known_id,) in db.execute(query, (json.dumps(list(new_messages)),)).fetchall():
        del new_messages[known_id]
    db.executemany(REPLACE_MESSAGE, [_build_row(event, event.body["to"]) for event in new_messages.values()])
    for recipient, count in Counter(event.body["to"] for event in new_messages.values()).items():
        _add_to_unacknowledged_count(db, recipient, count)
    folded_events = set(new_messages.values())
    return [event for event in events if event not in folded_events]


def _build_row(
    event: Event,
    recipient: str,
    state: str = "stored",
    resend_rank: str = "",
    pool: str = "",
    claim_round: int = 0,
) -> tuple[object, ...]:
    """Return the values of the `mail` table's columns for the `mail.sent` event `event`."""
    body = event.body
    return (
        body["id"],
        event.id,
        event.rank,
        event.time,
        event.machine,
        body.get("session", ""),
        body["from"],
        recipient,
        body["priority"],
        body.get("thread") or body["id"],
        body.get("reply_to"),
        state,
        STAGE_BY_STATE[state],
        resend_rank,
        pool,
        body.get("arbiter", ""),
        claim_round,
        body.get("key", ""),
        body["text"],
    )


def _insert_mark(db: Connection, verb: str, event: Event) -> None:
    body = event.body
    actor = body.get("by", "")
    if verb in CLAIM_VERBS:
        claim = (body["id"], body["round"], verb == "freed", event.rank, actor)
        db.execute("INSERT OR IGNORE INTO mail_claims VALUES (?, ?, ?, ?, ?)", claim)
    else:
        mark = (body["id"], event.rank, verb, event.time, event.machine, body.get("session", ""), actor)
        db.execute("INSERT OR IGNORE INTO mail_marks VALUES (?, ?, ?, ?, ?, ?, ?)", mark)


def _is_well_formed(verb: str, body: JsonObject) -> bool:
    if verb in CLAIM_VERBS and type(body.get("round")) is not int:
        return False
    if verb == "sent" and body.get("priority") not in range(len(PRIORITIES)):
        return False
    string_keys = [*REQUIRED_STRING_KEYS.get(verb, ("id",)), *(body.keys() & OPTIONAL_STRING_KEYS)]
    return {type(body.get(key)) for key in string_keys} == {str}


def _get_current_claim(db: Connection, message_id: str, pool: str) -> tuple[str, int]:
    """Return the claimant's address, or `pool` if the message is unclaimed, and the current round."""
    query = "SELECT round, freed, taker FROM mail_claims WHERE id = ? ORDER BY round DESC, freed DESC, rank"
    claim = db.execute(query, (message_id,)).fetchone()
    if not claim:
        return pool, 0
    if claim["freed"]:
        return pool, claim["round"] + 1
    return claim["taker"], claim["round"]


def _compute_state(db: Connection, message_id: str, recipient: str, pool: str) -> tuple[str, str]:
    """Return the state that the message's marks give it, and the rank of its last resend."""
    marks = db.execute("SELECT * FROM mail_marks WHERE id = ?", (message_id,)).fetchall()
    if not marks:
        return "stored", ""
    resend_rank = max((mark["rank"] for mark in marks if mark["verb"] == "resent"), default="")
    marks = [mark for mark in marks if mark["rank"] > resend_rank or mark["verb"] == "done"]
    if pool:  # a former claimant's acknowledgement must not withhold the message from the next one
        marks = [
            mark
            for mark in marks
            if mark["who"] == recipient or STAGE_BY_STATE.get(mark["verb"]) == STAGE_CLOSED
        ]
    verbs = {mark["verb"] for mark in marks}
    for state in ("done", "dismissed", "acknowledged"):
        if state in verbs:
            return state, resend_rank
    sessions = {(mark["machine"], mark["session"]) for mark in marks if mark["verb"] == "received"}
    # An agent's sessions are restarts of one reader, so its mail never becomes stuck.
    if len(sessions) >= MAX_RECEIVING_SESSIONS and not recipient.startswith(AGENT_PREFIX):
        return "stuck", resend_rank
    return ("received" if sessions else "stored"), resend_rank


def _update_unacknowledged_counts(db: Connection, previous: Row | None, recipient: str, state: str) -> None:
    if previous and previous["stage"] < STAGE_ACKNOWLEDGED:
        _add_to_unacknowledged_count(db, previous["recipient"], -1)
    if STAGE_BY_STATE[state] < STAGE_ACKNOWLEDGED:
        _add_to_unacknowledged_count(db, recipient, 1)


def _add_to_unacknowledged_count(db: Connection, recipient: str, delta: int) -> None:
    query = "INSERT INTO mail_waiting VALUES (?, ?) ON CONFLICT (recipient) DO UPDATE SET count = count + ?"
    db.execute(query, (recipient, delta, delta))
    if delta < 0:
        db.execute("DELETE FROM mail_waiting WHERE recipient = ? AND count = 0", (recipient,))


def count_unacknowledged(ledger: Ledger) -> dict[str, int]:
    """Return the number of unacknowledged messages for each address. See also flags.py."""
    return dict(map(tuple, ledger.db.execute("SELECT recipient, count FROM mail_waiting")))


def run_post_commit_effects(ledger: Ledger, events: list[Event]) -> None:
    """Update the flag files, and wake the sessions for which `events` brought mail."""
    from . import flags, routing

    arrival_kinds = ("mail.sent", "mail.resent", "mail.claimed")
    ids_json = json.dumps([str(event.body.get("id")) for event in events if event.kind in arrival_kinds])
    query = "SELECT DISTINCT recipient FROM mail WHERE id IN (SELECT value FROM json_each(?))"
    with ledger:
        flags.write_unacknowledged_counts(ledger.state, count_unacknowledged(ledger))
        routing.route_mail(ledger, {row[0] for row in ledger.db.execute(query, (ids_json,))})


def select_by_key(ledger: Ledger, key: str) -> list[Row]:
    """Return the `id` and `text` of each message whose idempotency key has the digest `key`, oldest first."""
    query = """SELECT id, text, rank FROM mail WHERE key = ?1 AND key != ''
        UNION ALL SELECT id, text, rank FROM mail WHERE id = ?1 ORDER BY rank"""
    return ledger.db.execute(query, (key,)).fetchall()


def find_needed_events(ledger: Ledger, pruned: list[Event]) -> list[Event]:
    """Return the `pruned` events of the threads that a concurrent send or resend reopened."""
    query = f"""SELECT id FROM mail WHERE thread IN (
        SELECT thread FROM mail WHERE stage < {STAGE_CLOSED}
        AND (event NOT IN pruned OR since != '' AND substr(since, {CLOCK_DIGITS + 1}) NOT IN pruned))"""
    reopened_ids = {row[0] for row in ledger.db.execute(query)}
    return [event for event in pruned if str(event.body.get("id")) in reopened_ids]


def find_prunable_events(ledger: Ledger, events: Iterable[Event], before: float) -> list[str]:
    """Return the event ids of refusals, and of fully closed threads, with no activity since `before`."""
    query = """SELECT id FROM mail WHERE thread NOT IN (
        SELECT thread FROM mail LEFT JOIN mail_marks USING (id)
        WHERE stage != ?1 OR mail.time >= ?2 OR mail_marks.time >= ?2)"""
    expired_ids = {row[0] for row in ledger.db.execute(query, (STAGE_CLOSED, before))}
    return [
        event.id
        for event in events
        if str(event.body.get("id")) in expired_ids or (event.kind == "mail.refused" and event.time < before)
    ]
