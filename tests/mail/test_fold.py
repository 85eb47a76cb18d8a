"""Mail's state is the same for any order of events."""

import random
import time

import pytest

from afleet.pack.ledger.prune import prune_events
from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import commands as mail_commands
from afleet.pack.mail import flags as mail_flags
from afleet.pack.mail import queries as mail_queries
from afleet.pack.mail import topic as mail_topic

VERBS = ["received"] * 20 + ["acknowledged", "resent", "resent", "done", "dismissed"]


def list_local_events(ledger):
    return list(ledger.select_events_after(ledger.origin, 0))


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_and_repeated_events_give_one_state(tmp_path, seed):
    rng = random.Random(seed)
    ledgers = [Ledger(str(tmp_path / name), name) for name in "abc"]
    for ledger in ledgers:
        with ledger:
            for key in range(12):
                message_id, _ = mail_commands.send_message(
                    ledger, "operator", f"project:p{key % 3}", ledger.machine, key=str(key)
                )
                for verb in rng.choices(VERBS, k=rng.randrange(5)):
                    mail_commands.mark_message(ledger, message_id, verb, "operator", f"s{rng.randrange(4)}")
    events = [event for ledger in ledgers for event in list_local_events(ledger)]
    for ledger in ledgers:
        ledger.ingest_events(rng.sample(events * 2, len(events) * 2))
    fresh = Ledger(str(tmp_path / "fresh"), "fresh")
    fresh.ingest_events(rng.sample(events, len(events)))

    states = [
        [tuple(row) for row in ledger.db.execute("SELECT * FROM mail ORDER BY id")]
        for ledger in (*ledgers, fresh)
    ]
    assert len(states[0]) == 12 * len(ledgers)
    assert all(state == states[0] for state in states)
    pending_addresses = [
        message["to_address"]
        for message in mail_queries.list_inbox(fresh)
        if message["state"] != "acknowledged"
    ]
    for ledger in (*ledgers, fresh):
        assert mail_flags.read_unacknowledged_counts(ledger.state) == {
            address: pending_addresses.count(address) for address in pending_addresses
        }


def test_malformed_event_blocks_no_other(tmp_path):
    ledger = Ledger(str(tmp_path), "a")
    with ledger:
        ledger.append("mail.sent", {"id": "x", "to": 7})
        mail_commands.send_message(ledger, "operator", "project:p", "hi")
    assert mail_topic.count_unacknowledged(ledger) == {"project:p": 1}


def test_prune_drops_only_fully_closed_threads(tmp_path):
    ledger = Ledger(str(tmp_path), "a")
    closed_id, _ = mail_commands.send_message(ledger, "operator", "project:p", "old")
    question_id, _ = mail_commands.send_message(ledger, "operator", "project:p", "asked")
    mail_commands.send_message(ledger, "project:p", "operator", "unread", reply_to=question_id)
    for message_id in (closed_id, question_id):
        mail_commands.mark_message(ledger, message_id, "done", "operator")
    assert prune_events(ledger, time.time() - 3600) == 0
    assert prune_events(ledger, time.time() + 1) == 2
    assert [message["text"] for message in mail_queries.list_inbox(ledger, include_closed=True)] == [
        "unread",
        "asked",
    ]


def test_batch_fold_matches_folding_one_event_at_a_time(tmp_path):
    sender = Ledger(str(tmp_path / "a"), "a")
    replica = Ledger(str(tmp_path / "b"), "b")
    with sender:
        ids = [
            mail_commands.send_message(sender, "operator", address, "hi")[0]
            for address in ("project:p", "role:r", "project:q") * 2
        ]
        answer, _ = mail_commands.send_message(sender, "project:p", "operator", "yes", reply_to=ids[0])
        mail_commands.mark_message(sender, ids[2], "done", "project:q")
    *messages, mark = list_local_events(sender)
    replica.ingest_events([mark])
    replica.ingest_events(messages)
    for query in ("SELECT * FROM mail ORDER BY id", "SELECT * FROM mail_waiting"):
        assert list(map(tuple, replica.db.execute(query))) == list(map(tuple, sender.db.execute(query)))
    first, second = mail_queries.list_thread(replica, ids[0])
    assert (first["id"], second["id"]) == (ids[0], answer)
    assert mail_queries.list_thread(replica, ids[0], 1, first["cursor"]) == [second]
