"""A ledger's state depends only on its set of events."""

import random
import time

import pytest

from afleet.ledger import batches
from afleet.pack.ledger import TOPICS, prune, tombstones
from afleet.pack.ledger.events import Event
from afleet.pack.ledger.store import Ledger
from tests.ledger.helpers import dump_state_tables, exchange_events

ADDRESSES = ["operator", "project:shop", "role:tester"]
CLAIM_VERBS = ["claimed", "freed"]


def generate_mail_event(choose):
    verb = choose(
        ["sent"] * 3 + ["received"] * 4 + ["acknowledged", "done", "resent", "dismissed", *CLAIM_VERBS]
    )
    body = {"id": f"m{choose(range(12))}", "session": f"s{choose(range(6))}", "by": "operator"}
    if verb == "sent":
        body |= {"from": "operator", "to": choose(ADDRESSES), "priority": choose(range(4))}
        body["text"] = choose(["one", "two"])
        body |= choose([{}, {"key": choose("kl")}, {"thread": "m0", "reply_to": "m0"}])
    elif verb in CLAIM_VERBS:
        body |= {"by": choose(["agent:a", "agent:b"]), "round": choose(range(3))}
    return f"mail.{verb}", body


def generate_memory_event(choose):
    if not choose(range(6)):
        return "memory.mark", {"entry": choose("ab"), "field": "done", "value": choose([False, True])}
    body = {
        "project": choose(["shop", "blog"]),
        "time": choose(range(50)),
        "text": choose(["", "next: test"]),
    }
    body |= choose([{}, {"clock": body["time"] * 1000}])
    kind = choose(["handover"] * 4 + ["note", "decision", "task"])
    body["session"] = f"s{choose(range(9))}"
    return f"memory.{kind}", body


def generate_machines_event(choose):
    if not choose(range(5)):
        return "machines.removed", {"name": choose("xyz"), "key": choose("kl"), "clock": choose(range(3))}
    parts = {part: {"commit": choose("abc")} for part in choose([["deploy"], ["deploy", "health"]])}
    return "machines.contact", {"name": choose("xyz"), **parts}


def generate_agents_event(choose):
    if choose([True, False]):
        return "agents.status", {
            "id": choose("ab"),
            "state": choose(["idle", "working"]),
            "note": "",
            "session": "",
        }
    fields = choose(
        [{"name": choose("pq")}, {"desired": choose(["running", "retired"])}, {"labels": [choose("lm")]}]
    )
    return "agents.set", {"id": choose("ab"), **fields}


def generate_health_event(choose):
    return "health.checked", {"project": choose(["shop", "blog"]), "count": choose(range(9))}


def generate_auto_memory_event(choose):
    body = {"project": "shop", "path": choose(["MEMORY.md", "a.md", "../b.md"]), "parents": []}
    return "auto_memory.changed", body | {"text": choose([None, "one\n"])}


def generate_guards_event(choose):
    verb = choose(["logged", "reported", "answered"])
    if verb == "logged":
        body = {
            "id": choose("abc"),
            "time": choose(["2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z"]),
            "format": 1,
            "omitted": 0,
        }
        body |= {"guard": "boundary", "verdict": "deny", "subject": choose("xy"), "reason": choose("ab")}
    elif verb == "reported":
        body = {"requests": [], "grants": [{"id": choose("ab"), "path": "/a", "expires": choose([1, 2])}]}
    else:
        body = {"machine": choose("xy"), "subject": choose("ab"), "path": "/a"}
        body["action"] = choose(["grant", "revoke", "unknown"])
    return f"guards.{verb}", body


EVENT_GENERATORS = {
    "guards": generate_guards_event,
    "auto_memory": generate_auto_memory_event,
    "agents": generate_agents_event,
    "mail": generate_mail_event,
    "memory": generate_memory_event,
    "machines": generate_machines_event,
    "health": generate_health_event,
}


def create_random_ledgers(directory, rng):
    """Return three ledgers with random events, some malformed, of which they have exchanged a part."""
    ledgers = [Ledger(f"{directory}/{name}", name) for name in "xyz"]
    for _ in range(12):
        with rng.choice(ledgers) as ledger:
            for _ in range(15):
                kind, body = EVENT_GENERATORS[rng.choice(list(TOPICS))](rng.choice)
                if rng.random() < 0.1:
                    body[rng.choice(list(body))] = rng.choice([None, [], {"a": 1}, 2**70, "\ud800"])
                    seq = rng.getrandbits(40)
                    event_id = f"{rng.getrandbits(64):x}"
                    ledger.ingest_events([Event("odd", seq, event_id, 1, 1.0, "w", kind, body)])
                else:
                    ledger.append(kind, body)
        rng.choice(ledgers).ingest_events(list(ledger.select_events("1")))
    return ledgers


def forget_random_entries(ledgers, rng):
    """Forget one entry of each kind on each ledger, and return the ids."""
    entry_ids = set()
    for ledger in ledgers:
        for (kind,) in ledger.db.execute("SELECT DISTINCT kind FROM memory ORDER BY kind").fetchall():
            rows = ledger.db.execute("SELECT id FROM memory WHERE kind = ? ORDER BY rowid", (kind,))
            entry_id = rng.choice(rows.fetchall())[0]
            assert tombstones.forget_entry(ledger, entry_id)
            entry_ids.add(entry_id)
    return entry_ids


def test_every_topic_has_an_event_generator():
    assert set(EVENT_GENERATORS) == set(TOPICS)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_shuffled_and_duplicated_events_give_the_same_state(tmp_path, seed):
    rng = random.Random(seed)
    ledgers = create_random_ledgers(tmp_path, rng)
    events = [event for ledger in ledgers for event in ledger.select_events("1")]
    forgotten_ids = forget_random_entries(ledgers, rng) if seed % 3 else set()
    if seed % 2:
        assert prune.prune_events(ledgers[0], time.time() + 1)
    events += [event for ledger in ledgers for event in ledger.select_events("1")]
    ledgers.append(Ledger(f"{tmp_path}/new", "new"))
    for ledger in ledgers:
        shuffled_events = events + rng.choices(events, k=100)
        rng.shuffle(shuffled_events)
        for start in range(0, len(shuffled_events), 90):
            for data in batches.encode_batches(shuffled_events[start : start + 90]):
                ledger.ingest_events(batches.decode_batch(data).events)
    if seed % 2:
        exchange_events(*ledgers)  # a machine that reopened a pruned thread has made copies of its events
    expected = dump_state_tables(ledgers[0])
    assert all(expected[table] for table in ("mail", "memory", "machines_deploy", "agents", "health"))
    assert forgotten_ids.isdisjoint(row[0] for row in expected["memory"])
    for ledger in ledgers:
        stored_events = list(ledger.select_events("1"))
        assert tombstones.redact_events(stored_events, forgotten_ids) == stored_events
    ledgers[1].rebuild_state()
    assert all(dump_state_tables(ledger) == expected for ledger in ledgers)


@pytest.mark.parametrize("seed", range(6))
def test_prune_keeps_current_state(tmp_path, seed):
    ledger = create_random_ledgers(tmp_path, random.Random(seed))[0]
    queries = (
        "SELECT * FROM mail WHERE state NOT IN ('done', 'dismissed') ORDER BY id",
        "SELECT * FROM memory WHERE kind != 'handover' ORDER BY id",
        "SELECT project, written, max(time) FROM memory WHERE kind = 'handover' GROUP BY 1, 2",
        "SELECT * FROM machines_deploy ORDER BY name",
        "SELECT * FROM health ORDER BY project",
    )
    expected = [list(map(tuple, ledger.db.execute(query))) for query in queries]
    assert prune.prune_events(ledger, time.time() + 1)
    assert [list(map(tuple, ledger.db.execute(query))) for query in queries] == expected


def test_event_of_an_unknown_topic_is_stored(tmp_path):
    ledger = Ledger(str(tmp_path), "x")
    ledger.ingest_events([Event("aa", 1, "id", 1, 1.0, "y", "future.thing", {"a": 1})])
    assert [event.kind for event in ledger.select_events("1")] == ["future.thing"]


def test_failed_transaction_stores_nothing(tmp_path):
    ledger = Ledger(str(tmp_path), "x")
    ledger.append("future.thing", {})
    with pytest.raises(ZeroDivisionError), ledger:
        ledger.append("future.other", {})
        raise ZeroDivisionError
    assert [event.kind for event in ledger.select_events("1")] == ["future.thing"]


def test_only_the_newest_shared_checkpoint_becomes_an_event(tmp_path):
    ledger = Ledger(str(tmp_path), "x")
    for number in range(3):
        ledger.write_checkpoint("future.beat", "a", {"n": number})
    ledger.write_checkpoint("future.beat", "private", {"n": 9}, share=False)
    ledger.flush_checkpoints()
    ledger.flush_checkpoints()
    assert [event.body for event in ledger.select_events("1")] == [{"n": 2}]
