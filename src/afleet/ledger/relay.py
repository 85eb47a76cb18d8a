"""Exchange events directly between two ledgers, for an SSH machine that cannot reach the git remote.

The deploying machine offers all of its events, and publishes the target's events under its own origin.
"""

import base64
import json
import logging
import sys
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import TypedDict

from afleet.ledger import batches
from afleet.memory import erasure
from afleet.pack.auto_memory import service as auto_memory
from afleet.pack.errors import AfleetError
from afleet.pack.ledger import FORMAT
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.ledger.events import Event
from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import topic as mail_topic
from afleet.pack.memory import handover
lazy from afleet.pack.guards.sharing import sync_guard_records

REPLY_MARKER = "afleet-relayed:"  # starts the line of stdout that holds the reply
MAX_ROUNDS = 3

logger = logging.getLogger(__name__)

# The deploying machine's request. A position is a value that `_get_end_position` returned.
RelayOffer = TypedDict(
    "RelayOffer",
    {
        "format": int,
        "from": str,  # the deploying machine's origin
        "since": str,  # the position after which `batches` starts
        "end": str,  # the position at which `batches` ends
        "taken": str,  # the id of the last event that it received from the target
        "batches": list[str],
    },
)


class RelayReply(TypedDict):
    """The target machine's response."""

    given: str  # the position up to which it has the deploying machine's events
    end: str  # the id of the last event in `batches`
    batches: list[str]


def exchange_with_machine(
    ledger: Ledger, machine: str, send_offer: Callable[[RelayOffer], RelayReply]
) -> bool:
    """Exchange events with `machine`, and return whether it sent any. A further round acknowledges those."""
    has_received = False
    cursors_key = f"relay to {machine}"
    handover.recover_sessions(ledger)
    auto_memory.sync_projects(ledger)
    sync_guard_records(ledger)
    for _ in range(MAX_ROUNDS):
        cursors = json.loads(ledger.get(cursors_key, '{"given": "", "taken": ""}'))
        ledger.flush_checkpoints()
        offer: RelayOffer = {
            "format": FORMAT,
            "end": _get_end_position(ledger),
            "from": ledger.origin,
            "since": cursors["given"],
            "taken": cursors["taken"],
            "batches": _encode_events(_select_events_after(ledger, cursors["given"])),
        }
        reply = send_offer(offer)
        logger.debug(
            "Relayed %d batches to %s, and %d from it", len(offer["batches"]), machine, len(reply["batches"])
        )
        for batch in reply["batches"]:
            _ingest_for_publishing(ledger, _decode_events(batch))
            has_received = True
        ledger.set(cursors_key, json.dumps({"given": reply["given"], "taken": reply["end"]}))
        if reply["given"] == offer["end"] and not reply["batches"]:
            break
    erasure.finish_erasure(ledger)
    auto_memory.apply_received(ledger)
    return has_received


def _ingest_for_publishing(ledger: Ledger, events: list[Event]) -> None:
    with ledger:
        ledger.ingest_events(events)
        ledger.reassign_events(
            "id IN (SELECT value FROM json_each(?))", json.dumps([event.id for event in events])
        )


def answer_offer(ledger: Ledger, offer: RelayOffer) -> RelayReply:
    """Store the events in `offer`, and return this machine's events that the deploying machine lacks."""
    handover.recover_sessions(ledger)
    mail_topic.run_post_commit_effects(ledger, [])
    for batch in offer["batches"]:
        ledger.ingest_events(_decode_events(batch))
    erasure.finish_erasure(ledger)
    auto_memory.sync_projects(ledger)
    sync_guard_records(ledger)
    with ledger:
        ledger.flush_checkpoints()
        position_key = f"relay from {offer['from']}"
        origin = ledger.origin
        # If this ledger was restored or recreated, `since` is past its position, and the offer has a gap.
        if offer["since"] in ("", ledger.get(position_key)):
            ledger.set(position_key, offer["end"])
        last_relayed = next(ledger.select_events("id = ? AND origin = ?", offer["taken"], origin), None)
        relayed_seq = last_relayed.seq if last_relayed else 0
        ledger.set(f"relayed {origin}", max(relayed_seq, ledger.get(f"relayed {origin}", 0)))
        events = list(
            ledger.select_events_after(origin, max(relayed_seq, ledger.get(f"published {origin}", 0)))
        )
        return {
            "given": ledger.get(position_key, ""),
            "end": events[-1].id if events else offer["taken"],
            "batches": _encode_events(events),
        }


def serve_stdio() -> None:
    """Answer the offer on stdin. A deploy over SSH runs this as `afleet ledger relay`."""
    try:
        offer = json.load(sys.stdin)
        if offer["format"] > FORMAT:
            raise AfleetError("This machine's afleet is too old for these events. Run a full deploy.")
        with closing(ledger_connection.open_ledger()) as ledger:
            print("\n" + REPLY_MARKER + json.dumps(answer_offer(ledger, offer)))
    except ValueError, LookupError, TypeError:
        raise AfleetError(
            "`afleet ledger relay` is for a deploy over SSH to call. Run `afleet deploy`."
        ) from None


def _get_end_position(ledger: Ledger) -> str:
    """Return "ROWID ID" of the last stored event. The id reveals a restore that renumbered the rows."""
    row = ledger.db.execute("SELECT rowid, id FROM events ORDER BY rowid DESC LIMIT 1").fetchone()
    return f"{row[0]} {row[1]}" if row else ""


def _select_events_after(ledger: Ledger, position: str) -> Iterable[Event]:
    """Return the events that were stored after `position`, or all events if that is no longer valid."""
    rowid, _, event_id = position.partition(" ")
    row = ledger.db.execute(
        "SELECT rowid FROM events WHERE rowid = ? AND id = ?", (rowid, event_id)
    ).fetchone()
    return ledger.select_events("rowid > ? ORDER BY rowid", row[0] if row else 0)


def _encode_events(events: Iterable[Event]) -> list[str]:
    return [base64.b64encode(data).decode() for data in batches.encode_batches(events)]


def _decode_events(batch: str) -> list[Event]:
    try:
        return batches.decode_batch(base64.b64decode(batch)).events
    except batches.BatchDecodeError as error:
        raise AfleetError(f"A batch of events {error}. Upgrade afleet on both machines.") from None
