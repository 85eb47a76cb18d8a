"""Clearance requests, answers and audit entries between two ledgers."""

import json
import os
import time
from contextlib import closing

import pytest

from afleet.guards import clearances
from afleet.pack.guards import audit, grants, requests, sharing, topic
from afleet.pack.ledger import prune
from afleet.pack.ledger.events import Event
from afleet.pack.ledger.store import Ledger
from afleet.pack.status import machines

PATH = "/home/me/.ssh/config"


@pytest.fixture
def clock(monkeypatch):
    """Set `clock.offset` to shift the time, in seconds."""
    real_time = time.time

    def get_time():
        return real_time() + get_time.offset

    get_time.offset = 0
    monkeypatch.setattr(time, "time", get_time)
    return get_time


@pytest.fixture
def desk(tmp_path):
    with closing(Ledger(str(tmp_path / "desk"), "desk")) as ledger:
        yield ledger


@pytest.fixture
def laptop(tmp_path):
    with closing(Ledger(str(tmp_path / "laptop"), "laptop")) as ledger:
        yield ledger


def add_request(ledger, path=PATH, session="s1", is_shared=True, prompt=None):
    now = int(time.time())
    summary = {"id": os.urandom(8).hex(), "path": path, "project": "shop", "tool": "Write", "call": path}
    summary |= {"reason": "is sensitive", "verdict": "deny", "time": now, "rejected_answers": []}
    fields = {"state": "open", "changed": now, "session": session, "is_shared": is_shared, "prompt": prompt}
    with requests.ClearanceStore(ledger.state) as store:
        store.add_request({"summary": summary, **fields})
    return summary["id"]


def append_answer(ledger, action, subject, path=PATH, machine="desk"):
    return ledger.append(
        topic.ANSWERED_KIND, {"machine": machine, "subject": subject, "path": path, "action": action}
    )


def deliver_events(sender, receiver):
    sharing.sync_guard_records(sender)
    sender.flush_checkpoints()
    receiver.ingest_events(list(sender.select_events("1")))
    sharing.sync_guard_records(receiver)


def list_granted_paths(ledger):
    return list(grants.load_active_grants(ledger.state))


def list_states(ledger):
    listed = clearances._list_clearances(ledger)
    return ["open"] * len(listed["requests"]) + [grant["state"] for grant in listed["grants"]]


def test_grant_is_pending_until_confirmed_and_expires_ten_minutes_after_the_answer(desk, laptop, clock):
    request_id = add_request(desk)
    deliver_events(desk, laptop)
    assert list_states(laptop) == ["open"]
    append_answer(laptop, "grant", request_id)
    assert list_states(laptop) == ["grant pending"]
    clock.offset = 500
    deliver_events(laptop, desk)
    assert list_granted_paths(desk) == [PATH]
    deliver_events(desk, laptop)
    assert list_states(laptop) == ["active"]
    clock.offset = 601
    assert (list_granted_paths(desk), list_states(laptop)) == ([], [])


def test_grant_must_answer_a_shared_request_of_that_machine_for_that_path(desk, laptop):
    request_id = add_request(desk)
    private_id = add_request(desk, "/private", is_shared=False)
    append_answer(laptop, "grant", "unknown")
    append_answer(laptop, "grant", request_id, path="/home/me/.ssh")
    append_answer(laptop, "grant", request_id, machine="server")
    append_answer(laptop, "grant", private_id, path="/private")
    append_answer(desk, "grant", request_id)
    deliver_events(laptop, desk)
    assert list_granted_paths(desk) == []
    assert list_states(desk) == ["open", "open"]


def test_replayed_grant_does_not_outlive_a_revocation_or_answer_a_new_request(desk, laptop):
    request_id = add_request(desk)
    append_answer(laptop, "grant", request_id)
    deliver_events(laptop, desk)
    with requests.ClearanceStore(desk.state) as store:
        store.revoke([PATH], "a test")
    add_request(desk)
    append_answer(laptop, "grant", request_id)
    desk.rebuild_state()
    deliver_events(laptop, desk)
    assert (list_granted_paths(desk), list_states(desk)) == ([], ["open"])


@pytest.mark.parametrize("action", ["refuse", "revoke"])
@pytest.mark.parametrize("order", [1, -1])
def test_cancellation_wins_in_either_order_and_spares_a_later_grant(desk, laptop, action, order):
    request_id = add_request(desk)
    events = [append_answer(laptop, "grant", request_id), append_answer(laptop, action, request_id)]
    for event in events[::order]:
        desk.ingest_events([event])
        sharing.sync_clearances(desk)
    assert list_granted_paths(desk) == []
    with requests.ClearanceStore(desk.state) as store:
        store.grant([PATH], time.time(), "a test")
    sharing.sync_clearances(desk)
    assert list_granted_paths(desk) == [PATH]


@pytest.mark.parametrize(("sent", "received"), [(0, 700), (900, 0)], ids=["late", "sender's clock is ahead"])
def test_untimely_grant_is_never_applied_and_can_be_repeated(desk, laptop, clock, sent, received):
    request_id = add_request(desk)
    clock.offset = sent
    append_answer(laptop, "grant", request_id)
    for clock.offset in (received, 900):
        deliver_events(laptop, desk)
        assert list_granted_paths(desk) == []
    deliver_events(desk, laptop)
    [request] = clearances._list_clearances(laptop)["requests"]
    assert "desk rejected an earlier grant" in request["notice"]
    append_answer(laptop, "grant", request_id)
    deliver_events(laptop, desk)
    assert list_granted_paths(desk) == [PATH]


def test_expired_request_cannot_be_granted(desk, laptop, clock):
    request_id = add_request(desk)
    deliver_events(desk, laptop)
    clock.offset = 3601
    assert list_states(laptop) == []
    append_answer(laptop, "grant", request_id)
    deliver_events(laptop, desk)
    assert list_granted_paths(desk) == []


def test_request_of_a_removed_machine_is_not_listed(desk, laptop):
    add_request(desk)
    deliver_events(desk, laptop)
    laptop.append(machines.REMOVED_KIND, {"name": "desk", "key": "k", "clock": laptop.get_last_clock("desk")})
    assert list_states(laptop) == []


def test_looping_session_adds_a_bounded_number_of_prunable_events(desk, laptop, clock):
    for number in range(100):
        add_request(desk, f"/etc/{number}")
        for _ in range(2):
            audit.append_entry(desk.state, "clearance", "deny", f"/etc/{number}", "No.", is_shared=True)
        sharing.sync_guard_records(desk)
        desk.flush_checkpoints()
    add_request(desk, session="s2")
    deliver_events(desk, laptop)
    assert len(list_states(laptop)) == 11
    assert laptop.count_events() == 11 + 60

    for number in range(100, 150):
        audit.append_entry(desk.state, "clearance", "deny", f"/etc/{number}", "No.", is_shared=True)
    clock.offset = 3601
    deliver_events(desk, laptop)
    entries = topic.list_remote_entries(laptop, 60)
    assert (entries[0]["omitted"], entries[-1]["subject"]) == (30, "/etc/149")
    prune.prune_events(laptop, time.time())
    assert [event.kind for event in laptop.select_events("kind GLOB 'guards.*'")] == [topic.REPORTED_KIND]


@pytest.mark.parametrize(
    ("result", "expected_states"),
    [
        ({"content": "File created"}, []),
        ({"content": "Exit code 1", "is_error": True}, []),
        ({"content": "The user doesn't want to proceed with this tool use.", "is_error": True}, []),
        ({"content": "afleet: a change needs the operator's clearance.", "is_error": True}, ["open"]),
        ({"content": "File created", "tool_use_id": "toolu_12"}, ["open"]),
    ],
)
def test_request_closes_once_its_prompt_is_answered(desk, tmp_path, result, expected_states):
    transcript = tmp_path / "transcript.jsonl"
    add_request(desk, prompt={"tool_use_id": "toolu_1", "transcript": str(transcript), "offset": 0})
    assert list_states(desk) == ["open"]
    transcript.write_text(json.dumps({"message": {"content": [{"tool_use_id": "toolu_1", **result}]}}))
    assert list_states(desk) == expected_states


@pytest.mark.parametrize(
    "change", [{"time": "today"}, {"subject": 1}, {"reason": "x" * 1001}, {"reason": "\udc80"}]
)
def test_malformed_entry_is_not_listed_and_blocks_no_other(desk, laptop, change):
    audit.append_entry(desk.state, "boundary", "deny", "/a", "No.", is_shared=True)
    sharing.sync_guard_records(desk)
    [valid] = desk.select_events("1")
    malformed = Event("other", 1, "e1", 1, 1.0, "server", valid.kind, valid.body | {"id": "other"} | change)
    laptop.ingest_events([malformed, valid])
    assert [entry["machine"] for entry in topic.list_remote_entries(laptop, 10)] == ["desk"]
