"""Mail and message rules in real Chromium, on a fleet of two machines."""

import json
import os
import signal
from contextlib import closing

import pytest
from playwright.sync_api import expect

from afleet.pack.ledger import exchange_trigger
from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import commands as mail_commands
from afleet.pack.status import agents
from tests.support.browser import MARKUP, PHONE, click_text, find_card, fits_viewport
from tests.support.claude import open_idle_session
from tests.support.console import start_console
from tests.support.mock_api import make_tool_call
from tests.support.postgres import Postgres, stop_live
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def open_ledger(machine):
    return closing(Ledger(str(machine.state), machine.name))


def answer_question(page, question, answer):
    card = find_card(page, question)
    click_text(card, "Answer")
    card.get_by_label("Your answer").fill(answer)
    with page.expect_navigation():
        click_text(card, "Send answer")
    expect(page.get_by_text("Your answer is sent.")).to_be_visible()


def read_all_pages(page):
    """Return the texts of the messages on this page and the following ones."""
    texts = []
    while True:
        page.wait_for_load_state()
        texts += page.locator("article .text").all_text_contents()
        if not page.locator("[rel=next]").count():
            return texts
        with page.expect_navigation():
            page.locator("[rel=next]").click()


def test_all_mail_can_be_paged_and_filtered(machine, console, page):
    shop_texts = [f"Shop {number}" for number in range(102)]
    with open_ledger(machine) as ledger, ledger:
        message_id = None
        message_ids = []
        for number, text in enumerate(shop_texts):
            addresses = ("project:shop", "operator") if number % 2 else ("operator", "project:shop")
            message_id, _ = mail_commands.send_message(ledger, *addresses, text, reply_to=message_id)
            message_ids.append(message_id)
            if number > 1:
                mail_commands.mark_message(ledger, message_id, "done", "operator")
        mail_commands.send_message(ledger, "project:blog", "machine:desk", MARKUP)
        mail_commands.mark_message(ledger, message_ids[1], "acknowledged", "operator")
    page.set_viewport_size(PHONE)
    page.goto(console.url + "/mail")
    assert fits_viewport(page)
    assert read_all_pages(page) == [MARKUP, *shop_texts[::-1]]
    page.goto(console.url + "/mail?project=shop")
    assert read_all_pages(page) == shop_texts[::-1]
    page.get_by_label("Direction").select_option("sent")
    with page.expect_navigation():
        click_text(page, "Filter")
    assert read_all_pages(page) == shop_texts[::-2]
    page.goto(console.url + "/mail?address=operator&state=open")
    assert read_all_pages(page) == ["Shop 1", "Shop 0"]
    click_text(find_card(page, "Shop 1"), "Mark done")
    expect(page.locator("article .text")).to_have_text(["Shop 0"])
    page.goto(console.url + "/mail?project=shpo")
    expect(page.locator("#filter-error")).to_contain_text('Did you mean "project:shop"?')

    page.goto(console.url + "/mail?project=shop")
    click_text(find_card(page, "Shop 101"), "Thread")
    expect(page.locator("h1")).to_have_text("Thread")
    expect(find_card(page, "Shop 101")).to_be_visible()
    with page.expect_navigation():
        click_text(page, "Read from the start")
    assert read_all_pages(page) == shop_texts


def test_rules_page_resolves_reach_and_a_typo_loses_no_text(machine, desk, console, page):
    with open_ledger(machine) as ledger, ledger:
        for name, label in (("ada", "planner"), ("bob", "builder"), ("cy", "tester")):
            desired = "retired" if name == "cy" else "stopped"
            agents.set_fields(ledger, f"id{name}", name=name, machine="desk", labels=[label], desired=desired)
    rules = "allow:\n  - {from: planner, to: [builder, tester, project:shop, project:gone]}\n"
    machine.write_repo_file("inventory/rules.yaml", rules)
    page.goto(console.url + "/rules")
    reach = ["agent:bob", "label:builder", "operator", "project:shop"]
    assert [row["to"] for row in machine.run_json("rules", "--reach", "ada")] == reach
    expect(page.locator("#reach-idada .tag")).to_have_text(reach)
    expect(page.locator("#rules .warn")).to_have_text(
        ["label:tester (matches nobody)", "project:gone (matches nobody)"]
    )
    assert page.goto(console.url + "/rules?sender=agent:idcy").status == 200
    expect(page.locator("#reach")).to_contain_text('Agent "cy" is retired')

    page.goto(console.url + "/compose?to=shop")
    page.get_by_label("Message").fill(MARKUP)
    machine.write_repo_file("inventory/rules.yaml", rules.replace("from", "form"))
    expect(page.locator("#config-error")).to_contain_text("inventory/rules.yaml:2")
    click_text(page, "Send")
    expect(page.locator("article .text")).to_have_text([MARKUP])
    expect(page.locator("#config-error")).to_contain_text("inventory/rules.yaml:2")
    machine.run_afleet("ledger", "sync")  # the exchange does not depend on the rules
    desk.run_afleet("ledger", "sync")
    assert [message["text"] for message in desk.run_json("inbox", cwd=desk.home / "code/shop")] == [MARKUP]
    thread_url = page.url
    for path, content in (
        ("/machines", "#machine-desk"),
        ("/projects", "td >> text=blog"),
        ("/projects/shop", "#handover"),
        ("/agents", "#agent-idada"),
        ("/squads", "#squad-refine"),
        ("/context", "td >> text=foundation"),
    ):
        assert page.goto(console.url + path).status == 200, path
        expect(page.locator(content).first).to_be_visible()

    page.goto(thread_url)
    click_text(page, "Follow up")
    page.get_by_label("Your follow-up").fill("One more thing")
    machine.write_repo_file("inventory/projects.yaml", "projcts: {}\n")
    click_text(page, "Send follow-up")
    expect(page.get_by_role("alert")).to_contain_text("inventory/projects.yaml:1")
    expect(page.get_by_label("Your follow-up")).to_have_value("One more thing")


def test_answer_wakes_the_idle_claude_code_that_asked(machine, console, page):
    steps = [make_tool_call("Bash", command="afleet send operator 'Which port?'"), "Asked.", "Thanks."]
    with open_idle_session(machine, machine.home / "code/shop", *steps) as (api, finish_turn):
        page.goto(console.url + "/compose?to=shop")
        page.get_by_label("Message").fill("Start the server")
        click_text(page, "Send")
        finish_turn()
        request_count = len(api.requests)
        page.goto(console.url)
        answer_question(page, "Which port?", "Use 8080")
        finish_turn()
        assert "> Use 8080" in json.dumps(api.requests[request_count]["messages"])
    answer = machine.run_json("inbox", "--sent")[0]
    assert (answer["text"], answer["state"]) == ("Use 8080", "received")


def test_answers_close_questions_on_both_machines_through_postgresql_alone(machine, desk, remote, page):
    def is_loop_running():
        return exchange_trigger.wake_live_loop(str(machine.state), b"")

    def get_loop_pid():
        return (machine.state / exchange_trigger.LIVE_LOOP_LOCK.lstrip("/")).read_text().strip()

    with Postgres() as postgres:
        try:
            postgres.use(machine, desk)
            remote.rename(remote.with_name("unreachable.git"))
            assert not is_loop_running()
            with start_console(machine) as server:
                page.goto(server.link)
                wait_until(is_loop_running, description="the console to start the live loop")
                os.kill(int(get_loop_pid()), signal.SIGKILL)  # the console must replace it
                question = desk.run_json("send", "operator", "Which port?", cwd=desk.home / "code/shop")
                desk.run_afleet("send", "operator", "Renew the domain?")  # from the operator
                answer_question(page, "Renew the domain?", "Renewed")
                answer_question(page, "Which port?", "8080")
                expect(page.get_by_text("Nothing needs you")).to_be_visible()
                page.goto(f"{server.url}/mail/{question['id']}")
                expect(find_card(page, "Which port?").locator(".tag")).to_have_text("done")
                expect(page.get_by_text("Answer", exact=True)).to_have_count(0)
                wait_until(lambda: desk.run_json("inbox", question["id"])[0]["state"] == "done")
                for member in (machine, desk):
                    assert [message["text"] for message in member.run_json("inbox")] == ["8080"]
        finally:
            stop_live(machine)
            stop_live(desk)
