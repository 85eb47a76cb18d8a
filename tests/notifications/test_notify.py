"""`afleet notify` against a webhook on loopback."""

import base64
import json
import subprocess
from collections import defaultdict
from contextlib import closing
from types import SimpleNamespace

import pytest

from afleet.notifications import service
from afleet.notifications.items import Item, format_line
from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import commands as mail_commands
from tests.support.machine import BIN
from tests.support.waiting import wait_until
from tests.support.webhook import TOPIC, configure_notifications, start_webhook

TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "Qw7Er9"


@pytest.fixture
def webhook():
    with start_webhook() as server:
        yield server


def send_new_items(machine, **options):
    return machine.run_afleet("notify", "send", **options).output


@pytest.mark.slow
def test_one_machine_posts_each_item_once_and_without_its_text(machine, second_machine, webhook):
    assert "Notifications are off" in send_new_items(machine, expected_exit_code=1)
    shop = machine.add_project("shop")
    configure_notifications(machine, webhook.url, "desk")
    machine.run_afleet("sync")
    second_machine.run_afleet("sync")
    assert send_new_items(second_machine) == ""

    machine.run_afleet("send", "operator", "Confidential question", cwd=shop)
    machine.run_afleet("ledger", "sync")
    assert 'Only "desk" posts' in send_new_items(machine, expected_exit_code=1)
    assert "1 new item" in send_new_items(second_machine)
    assert send_new_items(second_machine) == ""
    assert webhook.bodies == ["afleet needs you: a message from shop on laptop"]


@pytest.mark.slow
def test_failed_post_is_reported_without_the_url_and_repeated(machine, webhook):
    shop = machine.add_project("shop")
    configure_notifications(machine, webhook.url, "laptop", format="slack", include_text="true")
    machine.run_afleet("send", "operator", "<!channel> R&D\nsecond line", cwd=shop)
    webhook.status = 500
    output = machine.run_afleet("--debug", "notify", "send", expected_exit_code=1).output
    output += machine.run_afleet("doctor", expected_exit_code=1).output
    assert "The last notification was not posted. The webhook answered with HTTP status 500" in output
    assert TOPIC not in output + (machine.state / "logs/notify.log").read_text()

    webhook.status = 200
    assert "1 new item" in send_new_items(machine)
    assert json.loads(webhook.bodies[-1])["text"].endswith("laptop: &lt;!channel&gt; R&amp;D second line")
    assert json.loads((machine.state / "notifications.json").read_text())["error"] == ""

    machine.run_afleet("secret", "set", "notify-url", input=f"example.org/{TOPIC}")
    output = machine.run_afleet("notify", "test", expected_exit_code=1).output
    assert "is not an http or https URL" in output
    assert TOPIC not in output


@pytest.mark.slow
def test_watcher_posts_past_the_first_page_while_a_hanging_webhook_delays_no_command(machine, webhook):
    shop = machine.add_project("shop")
    configure_notifications(machine, webhook.url.replace("//", "//:tk_1@"), "laptop")
    with closing(Ledger(str(machine.state), machine.name)) as ledger:
        for number in range(60):
            mail_commands.send_message(ledger, "project:shop", "operator", f"Question {number}")
    webhook.may_answer.clear()
    with subprocess.Popen([BIN / "afleet", "notify", "watch"], env=machine.env) as watcher:
        try:
            wait_until(lambda: webhook.bodies)
            machine.run_afleet("send", "operator", "One more", cwd=shop)
            webhook.may_answer.set()
            wait_until(lambda: len(webhook.bodies) == 2)
        finally:
            watcher.terminate()
    assert webhook.bodies[0].endswith("; and 57 more")
    assert webhook.bodies[1] == "afleet needs you: a message from shop on laptop"
    assert webhook.authorization == "Basic " + base64.b64encode(b":tk_1").decode()


def test_line_is_one_short_line_without_credentials():
    items = [Item(str(number), "a message", "x\r\n\x1b " * 47 + TOKEN + " y" * 999) for number in range(9)]
    line = format_line(items, include_text=True)
    assert line.isprintable()
    assert len(line) < 1000
    assert "ghp_" not in line


@pytest.fixture
def post_at(tmp_path, monkeypatch):
    """Return a function that posts the pending items that it is given at a time, and returns their number."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(service, "load_settings", lambda root: {"machine": "laptop"})
    monkeypatch.setattr(service.machine_config, "get_machine_name", lambda: "laptop")
    monkeypatch.setattr(service.webhook, "post_line", lambda *arguments: None)

    def post_items(now, **groups):
        monkeypatch.setattr(service, "time", SimpleNamespace(time=lambda: now))
        monkeypatch.setattr(service, "get_pending_actions", lambda *arguments: defaultdict(list, groups))
        return service.post_new_items("")

    return post_items


def test_agent_that_blocks_again_is_posted_ten_minutes_after_it_left(post_at):
    agent = {"id": "a1", "run": "r1", "name": "tester", "machine": "desk", "state": "blocked", "note": ""}
    assert [post_at(now, blocked=[agent]) for now in (1, 1000)] == [1, 0]
    assert post_at(2000) == 0
    assert [post_at(now, blocked=[agent]) for now in (2010, 2599, 2600, 9000)] == [0, 0, 1, 0]


def test_new_request_for_an_answered_path_is_posted(post_at):
    request = {"project": "shop", "machine": "desk", "path": "/etc/hosts"}
    assert [post_at(1, clearances=[request | {"id": request_id}]) for request_id in "aab"] == [1, 0, 1]


@pytest.mark.parametrize(
    ("machine_name", "url", "expected_error"),
    [
        (None, "${secret:url}", "machine"),
        ("lapto", "${secret:url}", 'notify names machine "lapto"'),
        ("laptop", "${secret:url}", 'notify.url needs secret "url"'),
        ("laptop", f"https://example.org/{TOPIC}", "notify.url must be ${secret:NAME}"),
    ],
)
def test_invalid_section_is_an_error(machine, machine_name, url, expected_error):
    section = {"machine": machine_name, "url": url, "format": "ntfy"}
    machine.write_repo_file("inventory/fleet.yaml", json.dumps({"notify": section}))
    output = machine.run_afleet("check", expected_exit_code=1).output
    assert expected_error in output
    assert TOPIC not in output
