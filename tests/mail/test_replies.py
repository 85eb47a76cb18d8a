"""Routing of a reply to the session that asked."""

import time
from unittest import mock

import pytest

from afleet.pack.mail import commands as mail_commands
from afleet.pack.mail import routing
from tests.ledger.helpers import create_ledgers, exchange_events

SHOP = "project:shop"


@pytest.fixture
def ledgers(tmp_path):
    """On the laptop, the session `asker` has asked a question. The desk has answered it."""
    laptop, desk = create_ledgers(tmp_path, "laptop", "desk")
    for ledger, session in ((laptop, "asker"), (laptop, "other"), (desk, "remote")):
        routing.register_listener(
            ledger.state, session, [SHOP], "", routing.load_live_listeners(ledger.state)
        )
    question, _ = mail_commands.send_message(laptop, SHOP, "project:blog", "Which URL?", session="asker")
    exchange_events(laptop, desk)
    desk.reply_id, _ = mail_commands.send_message(desk, "project:blog", SHOP, "/prices", reply_to=question)
    exchange_events(laptop, desk)
    return laptop, desk


def list_recipients(*ledgers):
    return sorted(
        session
        for ledger in ledgers
        for session in routing.load_live_listeners(ledger.state)
        if routing.list_deliverable_ids(ledger, SHOP, session, routing.load_live_listeners(ledger.state), 1)
    )


def test_reply_is_due_only_in_the_asking_session_until_it_ends(ledgers):
    laptop, desk = ledgers
    assert list_recipients(laptop, desk) == ["asker"]
    routing.remove_listener(laptop.state, "asker")
    assert list_recipients(laptop, desk) == ["other"]
    body = {"session": "asker", "project": "shop", "time": time.time(), "text": "", "state": "ended"}
    laptop.append("memory.handover", body)
    exchange_events(laptop, desk)
    assert list_recipients(desk) == ["remote"]


def test_reply_reaches_another_machine_after_the_timeout(ledgers):
    with mock.patch("time.time", return_value=time.time() + 3601):
        assert list_recipients(*ledgers) == ["asker", "remote"]


def test_resent_reply_is_due_in_any_session(ledgers):
    laptop, desk = ledgers
    mail_commands.mark_message(laptop, desk.reply_id, "resent", "operator")
    assert list_recipients(laptop) == ["asker", "other"]
