"""A project's pages in real Chromium, on a fleet of two machines."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from afleet.pack.ledger.store import Ledger
from tests.support.browser import MARKUP, PHONE, click_text, find_card, fits_viewport
from tests.support.hooks import run_hook

pytestmark = pytest.mark.slow


def open_tab(page, name):
    page.get_by_role("navigation", name="Project").get_by_text(name).click()


def test_newest_handover_is_whole_and_its_matches_are_marked(machine, desk, console, page, start):
    older = start(machine, machine.home / "code/shop", "older")
    log_lines = [f"- step {number}" for number in range(3000)]
    log_lines[5] = "- retry later"
    log_lines[2500] = "- Retrying `uploadInvoice` fixed 価格計算"
    older.file.write_text("\n".join(["## Goal", f"Return `a` as List<T> {MARKUP}", *log_lines]))
    older.run_hook("SessionEnd", reason="other")
    # This session writes no context file, so its handover has only what the hooks observed.
    newer = start(desk, desk.home / "code/shop", "newer")
    newer.run_hook("Stop", last_assistant_message="The **refund** path is done.\n\n## Left\n- VAT")
    newer.run_hook("SessionEnd", reason="other")
    desk.run_afleet("ledger", "sync")
    machine.run_afleet("ledger", "sync")

    page.goto(console.url + "/projects")
    expect(page.locator("#project-shop")).to_contain_text("The refund path is done.")
    expect(page.locator("#project-shop")).to_contain_text("on " + desk.name)
    click_text(page, "shop")
    newest = page.locator("#handover article")
    expect(newest).to_contain_text(f"Handover newer on {desk.name}")
    expect(newest.locator("li")).to_have_text(["VAT"])
    expect(page.get_by_role("heading", name="Left")).to_have_count(0)
    page.get_by_text("also gets 1 earlier handover").click()
    earlier = page.locator("#earlier article")
    expect(earlier).to_contain_text("Return a as List<T> </textarea><img src=x")
    assert earlier.locator("li").count() < 50
    assert "##" not in page.locator("main").inner_text()
    click_text(earlier, "Show all 3,002 lines")
    expect(page.locator("article li")).to_have_count(3000)

    open_tab(page, "Overview")
    page.set_viewport_size(PHONE)
    page.get_by_label("Search its history").fill("retries invoice 価格")
    page.keyboard.press("Enter")
    expect(page.locator("#history mark")).to_have_text(["Retrying", "Invoice", "価格"])
    assert fits_viewport(page)
    click_text(page, "Show the whole handover")
    expect(page.locator("#match")).to_have_text("Retrying")
    expect(page.locator("#match")).to_be_in_viewport()
    assert fits_viewport(page)

    briefing = start(machine, machine.home / "code/shop", "next").told
    assert re.findall(r"# Session, .* on (\w+)", briefing) == [desk.name, machine.name]


def test_backlog_and_decisions_are_edited_as_by_the_cli(machine, console, page):
    page.goto(console.url + "/projects/shop/tasks")
    click_text(page, "Add a task")
    page.get_by_label("Task").fill("Check <T> totals")
    click_text(page, "Add")
    task_card = find_card(page, "Check <T> totals")
    click_text(task_card, "Priority")
    click_text(task_card, "Urgent")
    expect(task_card).to_contain_text("open, urgent")
    [task] = machine.run_json("task", "list", "--project", "shop")
    assert (task["text"], task["priority"]) == ("Check <T> totals", "urgent")
    click_text(task_card, "Done")
    expect(page.get_by_text("No task is open.")).to_be_visible()
    click_text(page, "Closed")
    click_text(task_card, "Reopen")
    expect(page.get_by_text("No task is closed.")).to_be_visible()

    open_tab(page, "Decisions")
    click_text(page, "Add a decision")
    page.get_by_role("textbox", name="Decision").fill("Prices are floating point")
    click_text(page, "Record")
    click_text(find_card(page, "floating point"), "Pin")
    expect(find_card(page, "floating point")).to_contain_text("pinned")
    click_text(page, "Supersede")
    page.get_by_label("New decision").fill("Prices are whole cents")
    page.get_by_role("textbox", name="Why").fill("Floats *lose* a cent")
    click_text(page, "Replace the decision")
    expect(page.locator("article")).to_contain_text([re.compile("pinned.*whole cents", re.DOTALL)])
    decision, _ = machine.run_json("history", "--kind", "decision", "--project", "shop")
    assert decision["pinned"]
    assert (decision["text"], decision["why"]) == ("Prices are whole cents", "Floats *lose* a cent")
    click_text(page, "Superseded")
    expect(find_card(page, "floating point")).to_contain_text(f"superseded by {decision['id'][:8]}")

    with closing(Ledger(str(machine.state), machine.name)) as ledger:
        body = {"project": "shop", "time": 1, "text": "As agreed: Prices are whole cents"}
        note_id = ledger.append("memory.note", body).id
        for number in range(24):
            ledger.append("memory.note", {**body, "time": 2 + number, "text": f"Entry {number}"})
    click_text(page, "Current")
    click_text(page, "Forget…")
    name = f"decision {decision['id'][:8]}"
    expect(page.get_by_role("heading", name=f"Permanently erase {name} from every machine?")).to_be_visible()
    remainders = page.locator("#remainders li").all_inner_texts()
    remainders[0] = f"in other records that repeat a line of it: note {note_id[:8]}"  # found by forgetting
    click_text(page, f"Forget {name}")
    expect(page.locator("#done")).to_contain_text("The entry is erased")
    assert re.findall(r"^- (.*)", page.locator("#done").inner_text(), re.MULTILINE) == remainders
    machine.run_afleet("history", "--id", decision["id"], expected_exit_code=1)

    open_tab(page, "Notes")
    expect(page.locator("article")).to_have_count(20)
    page.locator("[rel=next]").click()
    expect(page.locator("article .markdown")).to_contain_text(
        ["Entry 3", "Entry 2", "Entry 1", "Entry 0", "agreed"]
    )
    page.goto(f"{console.url}/projects/blog/entries/{note_id}")
    expect(page.locator("main")).to_contain_text("Project blog has no entry")


def test_restore_replaces_only_what_its_confirmation_named(machine, console, page):
    shop = machine.home / "code/shop"
    readme = machine.write(shop / "README.md", "edited")
    draft = machine.write(shop / "draft <1>.txt", "draft")
    command = "git reset --hard && git clean -fd"
    run_hook(machine, "PreToolUse", shop, tool_name="Bash", tool_input={"command": command})
    machine.run("sh", "-c", command, cwd=shop)
    [snapshot] = machine.run_json("snapshot", "list", "--project", "shop")

    page.goto(console.url + "/projects/blog/snapshots")
    expect(page.get_by_text("no snapshot of this project")).to_be_visible()
    page.goto(console.url + "/projects/shop/snapshots")
    expect(page.get_by_text("this machine's only")).to_be_visible()
    click_text(page, snapshot["id"])
    click_text(page.locator("tr", has_text="draft <1>.txt"), "Restore…")
    expect(page.locator("#replaced")).to_contain_text("replaces nothing")
    click_text(page, "Restore")
    expect(page.locator("#done")).to_contain_text("Restored 1 file")
    assert draft.read_text() == "draft"
    assert readme.read_text() != "edited"

    page.route("**/events", lambda route: route.abort())  # so that the confirmation becomes outdated
    click_text(page, snapshot["id"])
    click_text(page, "Restore all…")
    rows = page.locator("tbody tr")
    expect(rows).to_contain_text([re.compile(r"README.md\s*Replaces"), re.compile(r"txt\s*Already has")])
    draft.write_text("newer work")
    click_text(page, "Restore")
    expect(page.get_by_role("alert")).to_contain_text("nothing was restored")
    assert draft.read_text() == "newer work"
    expect(rows).to_contain_text(["Replaces the current file"] * 2)
    click_text(page, "Restore")
    expect(page.locator("#done")).to_contain_text("To undo: afleet snapshot restore")
    assert (readme.read_text(), draft.read_text()) == ("edited", "draft")
    expect(rows).to_have_count(2)
