"""The console in real Chromium."""

import re

import pytest
from playwright.sync_api import expect

from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import commands as mail_commands
from afleet.pack.mail import topic as mail_topic
from tests.support.browser import DESKTOP, MARKUP, PHONE, click_text, find_card, fits_viewport
from tests.support.console import start_console

pytestmark = pytest.mark.slow


def create_stuck_message(machine, text):
    message_id = machine.run_json("send", "shop", text)["id"]
    ledger = Ledger(str(machine.state), machine.name)
    for number in range(mail_topic.MAX_RECEIVING_SESSIONS):
        mail_commands.mark_message(ledger, message_id, "received", "project:shop", f"session-{number}")
    ledger.db.close()
    return message_id


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_operator_answers_and_resends_mail_that_arrives_live(machine, page, size):
    shop = machine.add_project("shop")
    page.set_viewport_size(size)
    with start_console(machine) as server:
        assert page.goto(server.url).status == 401
        page.goto(server.links[0])
        expect(page.get_by_text("Nothing needs you")).to_be_visible()
        page.evaluate("window.neverReloaded = true")

        question_id = machine.run_json("send", "operator", "Which port?", cwd=shop)["id"]
        click_text(find_card(page, "Which port?"), "Answer")
        answer = find_card(page, "Which port?").get_by_label("Your answer")
        answer.fill("Use\n80")
        machine.run_afleet("send", "operator", MARKUP + "x" * 300, "--priority", "high", cwd=shop)
        # The new question sorts first, but goes last so that the focused field does not move.
        expect(page.locator("article .text")).to_have_text(["Which port?", MARKUP + "x" * 300])
        assert page.locator("main img, main script").count() == 0
        assert page.evaluate("window.neverReloaded")
        assert fits_viewport(page)

        page.keyboard.type("80")  # the refresh kept the text, the focus and the caret
        click_text(find_card(page, "Which port?"), "Send answer")
        expect(page.get_by_text("Your answer is sent.")).to_be_visible()
        expect(find_card(page, "Which port?")).to_have_count(0)
        assert machine.run_json("inbox", question_id, "--thread")[-1]["text"] == "Use\n8080"

        stuck_id = create_stuck_message(machine, "Update the prices")
        click_text(find_card(page, "Update the prices"), "Resend")
        expect(page.get_by_text("The message is waiting again.")).to_be_visible()
        assert machine.run_json("inbox", stuck_id)[0]["state"] == "stored"


def test_draft_is_kept_when_its_question_is_closed_elsewhere(machine, page):
    question_id = machine.run_json("send", "operator", "Which port?", cwd=machine.add_project("shop"))["id"]
    with start_console(machine) as server:
        page.goto(server.link)
        click_text(page, "Answer")
        page.get_by_label("Your answer").fill("A long thought")
        page.locator("h1").click()
        machine.run_afleet("dismiss", question_id)
        expect(page.get_by_text("Nothing needs you")).to_be_visible()
        expect(page.get_by_label("Your answer")).to_have_value("A long thought")


def test_rejected_form_keeps_its_text_without_javascript(machine, browser):
    machine.add_project("shop")
    with start_console(machine) as server, browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(server.link)
        click_text(page, "Compose")
        page.get_by_label("To", exact=True).fill("shpo")
        page.get_by_label("Message").fill(MARKUP)
        click_text(page, "Send")
        expect(page.locator("form").get_by_role("alert")).to_contain_text("shpo")
        expect(page.get_by_label("Message")).to_have_value(MARKUP)
        page.get_by_label("To", exact=True).fill("shop")
        click_text(page, "Send")
        expect(page.get_by_text("The message is sent.")).to_be_visible()
    assert [message["text"] for message in machine.run_json("inbox", "--project", "shop")] == [MARKUP]


def test_every_demo_page_is_labelled_and_fits_a_phone(machine, page):
    page.set_viewport_size(PHONE)
    with start_console(machine, "--demo") as server:
        page.goto(server.link)
        page.keyboard.press("Tab")
        expect(page.get_by_text("Skip to content")).to_be_focused()
        paths = [link.get_attribute("href") for link in page.locator(".side nav a").all()]
        paths += [page.get_by_text("Thread").first.get_attribute("href"), "/projects/shop?q=cent"]
        for path in [*paths, "/agents/release-coder-1?view=threads", "/rules?sender=log-watcher"]:
            assert page.goto(server.url + path).status == 200, path
            expect(page.get_by_text("Nothing here is real.")).to_be_visible()
            assert fits_viewport(page), path
        page.goto(server.url + "/agents?label=ops")
        expect(page.locator("td:first-child a")).to_have_text(["log-watcher", "index-builder"])


def test_each_action_removes_its_pending_item(machine, page):
    with start_console(machine, "--demo") as server:
        page.goto(server.link)
        click_text(find_card(page, "ready to merge"), "Retry")
        page.get_by_label("What should change").fill(" ")
        click_text(page, "Send back")
        expect(find_card(page, "ready to merge").get_by_role("alert")).to_contain_text("The note is empty")
        click_text(find_card(page, "invoice-fixer"), "Nudge")
        click_text(find_card(page, "invoice-fixer"), "Send nudge")
        expect(page.get_by_text("The nudge is sent.")).to_be_visible()
        for item, action in (
            ("ready to merge", "Accept"),
            ("tee: /etc/hosts", "Grant /etc/hosts on laptop for ten minutes"),
            ("restore steps", "Dismiss"),
            ("index-builder", "Start again"),
            ("invoice-fixer", "Stop"),
        ):
            click_text(find_card(page, item), action)
            page.wait_for_load_state()
            expect(find_card(page, item)).to_have_count(0)
        click_text(find_card(page, "spare-laptop"), "Approve")
        expect(page.get_by_role("alert")).to_contain_text("admits no machine")


@pytest.mark.usefixtures("remote")
def test_approved_machine_can_be_given_an_agent(machine, page, new_machine):
    machine.add_project("shop")
    machine.run_afleet("sync")
    second_machine = new_machine("desk")
    join_result = second_machine.run_afleet(
        "join", machine.run_git("remote", "get-url", "origin"), second_machine.repo, "--machine", "desk"
    )
    machine.run_afleet("sync")
    with start_console(machine) as server:
        page.goto(server.link)
        click_text(
            find_card(page, re.search(r"fingerprint is ([0-9a-f ]{39})", join_result.output)[1]), "Approve"
        )
        expect(page.get_by_text("desk is approved.")).to_be_visible()
        click_text(page, "Agents")
        click_text(page, "Start an agent")
        page.get_by_label("Name").fill("reviewer")
        page.locator("[name=machine]").select_option("desk")
        click_text(page, "Start")
        expect(page.locator("h1")).to_have_text("reviewer")
    assert [(agent["name"], agent["machine"]) for agent in machine.run_json("agent", "list")] == [
        ("reviewer", "desk")
    ]


def test_long_list_is_paginated(machine, page):
    rows = "".join(f"  p{number:02}: {{path: ~/p{number}}}\n" for number in range(51))
    machine.write_repo_file("inventory/projects.yaml", "projects:\n" + rows)
    with start_console(machine) as server:
        page.goto(server.link)
        click_text(page, "Projects")
        expect(page.locator("tbody tr")).to_have_count(50)
        click_text(page, "Next page →")
        expect(page.locator("td:first-child")).to_have_text(["p50"])


def test_squads_page_retries_a_handoff_and_retires_the_squad(machine, page):
    with start_console(machine, "--demo") as server:
        page.goto(server.link)
        click_text(page, "Squads")
        click_text(page, "Retry")
        page.get_by_label("What should change").fill("Cover refunds")
        click_text(page, "Send back")
        expect(page.get_by_text("The hand-off is sent back.")).to_be_visible()
        click_text(page, "Take down")
        click_text(page, "Retire the members")
        expect(page.locator("#squad-release h2")).to_have_text("release stopping")


def test_project_page_marks_truncated_lists_and_offers_sign_out(machine, page):
    machine.add_project("shop")
    ledger = Ledger(str(machine.state), machine.name)
    for number in range(21):
        entry = {"project": "shop", "time": number, "text": f"Entry {number}", "first_line": "Entry"}
        ledger.append("memory.note", entry)
        if number:
            ledger.append("memory.decision", entry)
        mail_commands.send_message(ledger, "operator", "project:shop", f"Message {number}")
    ledger.db.close()
    page.set_viewport_size(PHONE)
    with start_console(machine) as server:
        page.goto(server.link)
        page.goto(server.url + "/projects/shop")
        for section, label in (
            ("decisions", "All decisions"),
            ("notes", "All notes"),
            ("mail", "Older mail"),
        ):
            expect(page.locator(f"#{section} article")).to_have_count(5)
            expect(page.locator(f"#{section}").get_by_role("link", name=label)).to_be_visible()
        click_text(page, "Menu")
        click_text(page, "Sign out")
        expect(page.get_by_text("You are not signed in")).to_be_visible()
