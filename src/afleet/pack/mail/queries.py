"""Read messages and refusals from the mail tables.

A negative `limit` means no limit. `after` is the `cursor` of the previous page's last row.
"""

from __future__ import annotations

import time

from ..errors import AfleetError, UsageError
from ..ledger.connection import is_published
from .topic import (
    AGENT_PREFIX,
    PRIORITIES,
    STAGE_ACKNOWLEDGED,
    STAGE_CLOSED,
    STAGE_PENDING,
    STAGE_STUCK,
    select_by_key,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from sqlite3 import Row

    from ..ledger.store import Ledger
    from .records import MailMark, MailMessage, MailRefusal

MIN_ID_PREFIX_LENGTH = 4
PAGE_SIZE = 50
# By direction. Each condition reads one range of an index.
ADDRESS_CONDITIONS = {"sent": ["sender = ?1"], "received": ["recipient = ?1", "pool != '' AND pool = ?1"]}


def get_display_name(ledger: Ledger, address: str) -> str:
    """Return `address` without its kind, and with an agent's or a project's name in place of its id."""
    name = address.rpartition(":")[2]
    if address.startswith(AGENT_PREFIX):
        from ..status import agents

        if agent := agents.find_agent(ledger, name):
            return agent["name"]
    elif address.startswith("project:"):
        return ledger.project_names.get_name(name)
    return name


def format_address(ledger: Ledger, address: str) -> str:
    """Return `address` with an agent's or a project's name in place of its id."""
    if address.startswith((AGENT_PREFIX, "project:")):
        return f"{address.partition(':')[0]}:{get_display_name(ledger, address)}"
    return address


def format_timestamp(unix_time: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(unix_time))


def get_message(ledger: Ledger, id_prefix: str) -> MailMessage:
    """Return the one message whose id starts with `id_prefix`."""
    prefix = id_prefix.strip().lower()
    if len(prefix) < MIN_ID_PREFIX_LENGTH:
        raise UsageError(
            f'"{id_prefix}" is too short for an id. '
            f"Give at least its first {MIN_ID_PREFIX_LENGTH} characters."
        )
    query = "SELECT * FROM mail WHERE id >= ?1 AND id < ?1 || '~' LIMIT 5"
    rows = ledger.db.execute(query, (prefix,)).fetchall()
    if not rows:
        raise AfleetError(
            f'No message here has the id "{id_prefix}". See `afleet inbox --all`, or run `afleet sync`.'
        )
    if len(rows) > 1:
        matching_ids = ", ".join(row["id"] for row in rows)
        raise AfleetError(f'"{id_prefix}" matches several ids: {matching_ids}. Give a longer prefix.')
    return _build_message(ledger, rows[0])


def list_inbox(
    ledger: Ledger, addresses: Sequence[str] | None = None, *, include_closed: bool = False, limit: int = -1
) -> list[MailMessage]:
    """Return the mail to `addresses`, or to anyone, ordered by stage, then priority, then oldest first."""
    condition = "stage < ? ORDER BY stage, priority, rank LIMIT ?"
    if addresses is not None:
        condition = f"recipient IN ({', '.join('?' * len(addresses))}) AND {condition}"
    stage_limit = STAGE_CLOSED + 1 if include_closed else STAGE_CLOSED
    return _select_messages(ledger, condition, *(addresses or ()), stage_limit, limit)


def list_sent(ledger: Ledger, sender: str, limit: int = -1) -> list[MailMessage]:
    """Return the messages from `sender`, newest first."""
    return _select_messages(ledger, "sender = ? ORDER BY rank DESC LIMIT ?", sender, limit)


def list_thread(ledger: Ledger, thread_id: str, limit: int = -1, after: str = "") -> list[MailMessage]:
    """Return the messages of the thread `thread_id`, oldest first."""
    replies_query = (
        "SELECT id FROM mail WHERE thread = ?1 AND thread != id AND rank > ?2 ORDER BY rank LIMIT ?3"
    )
    condition = f"id IN (SELECT ?1 UNION ALL SELECT * FROM ({replies_query})) AND thread = ?1 AND +rank > ?2"
    return _select_messages(ledger, f"{condition} ORDER BY +rank LIMIT ?3", thread_id, after, limit)


def list_stuck(ledger: Ledger, limit: int = PAGE_SIZE, after: str = "") -> list[MailMessage]:
    """Return the stuck messages, oldest first."""
    return _select_messages(ledger, f"stage = {STAGE_STUCK} AND rank > ? ORDER BY rank LIMIT ?", after, limit)


def list_open_with_prefix(ledger: Ledger, address: str, text_prefix: str) -> list[MailMessage]:
    """Return the open messages to `address` whose text starts with `text_prefix`, oldest first."""
    condition = f"recipient = ? AND stage < {STAGE_CLOSED} AND instr(text, ?) = 1 ORDER BY +rank"
    return _select_messages(ledger, condition, address, text_prefix)


def list_pending(
    ledger: Ledger, address: str, excluded_ids: list[str], limit: int = PAGE_SIZE
) -> tuple[list[MailMessage], int]:
    """Return a page of the mail that is neither acknowledged nor stuck, and the number of messages left."""
    condition = (
        f"recipient = ? AND stage = {STAGE_PENDING} AND id NOT IN ({', '.join('?' * len(excluded_ids))})"
    )
    total_count = ledger.db.execute(
        f"SELECT count(*) FROM mail WHERE {condition}", (address, *excluded_ids)
    ).fetchone()[0]
    page = _select_messages(
        ledger, f"{condition} ORDER BY priority, rank LIMIT ?", address, *excluded_ids, limit
    )
    return page, max(0, total_count - len(page))


def list_timeline(
    ledger: Ledger,
    address: str | None,
    limit: int = PAGE_SIZE,
    after: str = "",
    *,
    direction: str = "",
    include_closed: bool = True,
) -> list[MailMessage]:
    """Return the messages that `address` sent, was sent or claimed, or all if it is None, newest first.

    `direction` is a key of ADDRESS_CONDITIONS, or empty for both directions.
    """
    if address is None:
        conditions = ["?1 IS NULL"]
    elif direction:
        conditions = ADDRESS_CONDITIONS[direction]
    else:
        conditions = ADDRESS_CONDITIONS["sent"] + ADDRESS_CONDITIONS["received"]
    # The unary plus keeps SQLite from choosing an index on `stage`, whose rows it would have to sort.
    page_condition = "rank < ?2" if include_closed else f"rank < ?2 AND +stage < {STAGE_CLOSED}"
    ids_query = " UNION ".join(
        f"SELECT * FROM (SELECT id FROM mail WHERE {condition} AND {page_condition} "
        "ORDER BY rank DESC LIMIT ?3)"
        for condition in conditions
    )
    return _select_messages(
        ledger, f"id IN ({ids_query}) ORDER BY +rank DESC LIMIT ?3", address, after or "~", limit
    )


def list_token_senders(ledger: Ledger) -> list[str]:
    """Return the `token:NAME` addresses that have sent a message."""
    return [
        row[0] for row in ledger.db.execute("SELECT DISTINCT sender FROM mail WHERE sender GLOB 'token:*'")
    ]


def is_message_open(ledger: Ledger, message_id: str) -> bool:
    """Return whether the message exists and is neither done nor dismissed."""
    query = "SELECT 1 FROM mail WHERE id = ? AND stage != ?"
    return bool(ledger.db.execute(query, (message_id, STAGE_CLOSED)).fetchone())


def is_message_unacknowledged(ledger: Ledger, message_id: str) -> bool:
    query = "SELECT 1 FROM mail WHERE id = ? AND state NOT IN ('acknowledged', 'done', 'dismissed')"
    return bool(ledger.db.execute(query, (message_id,)).fetchone())


def count_open_messages(ledger: Ledger, sender: str, recipient: str) -> int:
    query = "SELECT count(*) FROM mail WHERE sender = ?1 AND (recipient = ?2 OR pool = ?2) AND stage < ?3"
    return int(ledger.db.execute(query, (sender, recipient, STAGE_CLOSED)).fetchone()[0])


def count_stuck(ledger: Ledger) -> int:
    return int(ledger.db.execute(f"SELECT count(*) FROM mail WHERE stage = {STAGE_STUCK}").fetchone()[0])


def get_sending_session(ledger: Ledger, message_id: str) -> str:
    return str(ledger.db.execute("SELECT session FROM mail WHERE id = ?", (message_id,)).fetchone()[0])


def find_last_message(ledger: Ledger, sender: str, recipient: str) -> MailMessage | None:
    query = "SELECT id FROM mail WHERE sender = ? AND recipient = ? ORDER BY rank DESC LIMIT 1"
    row = ledger.db.execute(query, (sender, recipient)).fetchone()
    return get_message(ledger, row["id"]) if row else None


def find_newest_unacknowledged_rowid(ledger: Ledger, recipient: str) -> int | None:
    query = "SELECT max(rowid) FROM mail WHERE recipient = ? AND stage < ?"
    rowid: int | None = ledger.db.execute(query, (recipient, STAGE_ACKNOWLEDGED)).fetchone()[0]
    return rowid


def list_refusals(ledger: Ledger, limit: int = PAGE_SIZE, after: str = "") -> list[MailRefusal]:
    """Return the refusals from all machines, newest first."""
    query = "SELECT * FROM mail_refusals WHERE rank < ? ORDER BY rank DESC LIMIT ?"
    return [
        {
            "time": format_timestamp(row["time"]),
            "machine": row["machine"],
            "from": row["sender"],
            "to": row["recipient"],
            "cursor": row["rank"],
        }
        for row in ledger.db.execute(query, (after or "~", limit))
    ]


def _select_messages(ledger: Ledger, condition: str, *parameters: object) -> list[MailMessage]:
    return [
        _build_message(ledger, row)
        for row in ledger.db.execute(f"SELECT * FROM mail WHERE {condition}", parameters)
    ]


def _get_display_state(ledger: Ledger, row: Row) -> str:
    """Return the message's state, with `published` in place of `stored` once it has left its machine."""
    if row["state"] == "stored":
        event_keys = ledger.db.execute(
            "SELECT origin, seq FROM events WHERE id = ?", (row["event"],)
        ).fetchall()
        if any(is_published(ledger, origin, seq) for origin, seq in event_keys):
            return "published"
    return str(row["state"])


def _list_marks(ledger: Ledger, row: Row) -> list[MailMark]:
    """Return the marks that still count, omitting those before a resend and those of a former claimant."""
    query = "SELECT * FROM mail_marks WHERE id = ? AND (rank > ? OR verb = 'done') ORDER BY rank"
    return [
        {
            "state": mark["verb"],
            "by": mark["who"],
            "by_name": get_display_name(ledger, mark["who"]),
            "machine": mark["machine"],
            "session": mark["session"] or None,
            "time": format_timestamp(mark["time"]),
        }
        for mark in ledger.db.execute(query, (row["id"], row["since"]))
        if not row["pool"] or mark["verb"] != "acknowledged" or mark["who"] == row["recipient"]
    ]


def _build_message(ledger: Ledger, row: Row) -> MailMessage:
    to_address = row["pool"] or row["recipient"]
    is_claimed = to_address != row["recipient"]
    marks = _list_marks(ledger, row)
    return {
        "id": row["id"],
        "from": get_display_name(ledger, row["sender"]),
        "to": get_display_name(ledger, to_address),
        "text": row["text"],
        "state": _get_display_state(ledger, row),
        "priority": PRIORITIES[row["priority"]],
        "time": format_timestamp(row["time"]),
        "from_address": row["sender"],
        "to_address": to_address,
        "taker": get_display_name(ledger, row["recipient"]) if is_claimed else None,
        "taker_address": row["recipient"] if is_claimed else None,
        "from_machine": row["machine"],
        "thread": row["thread"],
        "reply_to": row["reply_to"],
        "acknowledged_by": next((mark for mark in marks if mark["state"] in ("acknowledged", "done")), None),
        "marks": marks,
        "conflicts_with": [
            other["id"]
            for other in select_by_key(ledger, row["key"] or row["id"])
            if other["text"] != row["text"]
        ],
        "cursor": row["rank"],
    }
