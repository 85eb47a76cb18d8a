"""Clearance requests and the guard log, in Chromium on a fleet of two machines."""

import time

import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE, find_card, fits_viewport
from tests.support.verdicts import check_command, check_write, run_in_terminal
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow
TOKEN = "ghp_" + "aB3dE6gH9" * 4


def list_states(machine):
    machine.run_afleet("ledger", "sync")
    listed = machine.run_json("clear", "--list")
    return ["open"] * len(listed["requests"]) + [grant["state"] for grant in listed["grants"]]


def test_local_request_is_granted_revoked_and_refused_by_path_and_machine(machine, console, page):
    shop = machine.home / "code/shop"
    path = machine.home / ".ssh/<b>authorized_keys"
    assert check_command(machine, shop, f"echo hunter2 | tee '{path}'")[0] == "ask"
    card = find_card(page, "in project shop called Bash")
    expect(card).to_contain_text(f"tee: {path}")
    expect(card).not_to_contain_text("hunter2")
    page.set_viewport_size(PHONE)
    assert fits_viewport(page)

    page.get_by_role("button", name=f"Grant {path} on laptop for ten minutes").click()
    expect(page.get_by_text(f"Sessions may change {path} on laptop for ten minutes.")).to_be_visible()
    expect(find_card(page, "The grant expires at")).to_contain_text("active")
    assert check_write(machine, shop, path)[0] == "pass"

    page.get_by_role("button", name=f"Revoke {path} on laptop").click()
    expect(page.get_by_text(f"Revoked clearance for {path} on laptop.")).to_be_visible()
    assert check_write(machine, shop, path)[0] == "ask"

    page.reload()
    page.get_by_role("button", name=f"Refuse {path} on laptop").click()
    expect(page.get_by_text(f"Refused clearance for {path} on laptop.")).to_be_visible()
    assert "the operator refused" in check_write(machine, shop, path)[1]
    assert machine.run_json("clear", "--list") == {"requests": [], "grants": []}


def test_remote_request_is_answered_without_a_command_on_its_machine(machine, desk, console, page):
    shop = desk.home / "code/shop"
    path = desk.home / ".ssh/config"
    assert check_command(desk, shop, f"touch ../blog/{TOKEN}")[0] == "deny"
    assert check_write(desk, shop, path)[0] == "ask"
    wait_until(lambda: list_states(machine) == ["open"], description="desk's request")
    assert "no open request" in run_in_terminal(machine, "clear", path.parent, "--machine", "desk").stderr
    assert run_in_terminal(machine, "clear", path, "--machine", "desk", CLAUDECODE="1").returncode == 1

    page.get_by_role("button", name=f"Grant {path} on desk for ten minutes").click()
    expect(
        page.get_by_text(f"The grant for {path} on desk is pending until desk confirms it.")
    ).to_be_visible()
    wait_until((desk.state / "clearances.json").exists, description="the grant on desk")
    assert check_write(desk, shop, path)[0] == "pass"
    assert check_write(machine, machine.home / "code/shop", machine.home / ".ssh/config")[0] == "ask"
    run_in_terminal(machine, "clear", "--refuse", "~/.ssh/config").check_returncode()
    desk.run_afleet("ledger", "sync")
    assert list_states(machine) == ["active"]

    assert "pending" in run_in_terminal(machine, "clear", "--revoke", path, "--machine", "desk").stdout
    machine.run_afleet("ledger", "sync")
    assert list_states(desk) == []
    assert list_states(machine) == []

    entries = machine.run_json("guard", "log")
    verdicts = [entry["verdict"] for entry in entries if entry["machine"] == "desk"]
    assert verdicts == ["deny", "ask", "granted", "revoked"]
    assert TOKEN not in str(entries)
    page.get_by_role("link", name="Guard log").click()
    expect(page.locator("article h3")).to_have_text([entry["subject"] for entry in reversed(entries)])
    expect(find_card(page, "boundary guard in shop on desk")).to_be_visible()


def test_unshared_project_keeps_its_requests_and_refusals(machine, desk):
    diary = desk.add_project("diary")
    desk.run_afleet("project", "set", "diary", "--no-share")
    desk.run_afleet("deploy", "--files-only")
    assert check_write(desk, diary, desk.home / ".bashrc")[0] == "ask"
    assert check_write(desk, desk.home / "code/shop", diary / "notes.md")[0] == "deny"
    assert check_write(desk, desk.home / "code/shop", desk.home / "code/blog/notes.md")[0] == "deny"
    assert list_states(desk) == ["open"]
    assert list_states(machine) == []
    for path in (desk.home / ".bashrc", diary / ".mcp.json"):
        run_in_terminal(desk, "clear", path).check_returncode()
    assert list_states(desk) == ["active", "active"]
    assert list_states(machine) == []
    assert [entry["subject"] for entry in machine.run_json("guard", "log")] == [
        str(desk.home / "code/blog/notes.md")
    ]


def test_use_of_a_grant_restarts_a_killed_poller(desk):
    path = str(desk.home / ".ssh/config")
    now = int(time.time())
    stored = {"summary": {"id": "1", "path": path}, "state": "granted", "changed": now, "is_shared": True}
    desk.write(desk.state / "clearance-requests.json", {"format": 1, "requests": [stored]})
    desk.write(desk.state / "clearances.json", {"format": 1, "granted": {path: now}})
    assert check_write(desk, desk.home / "code/shop", path)[0] == "pass"
    assert (desk.state / "started/clearances").exists()
    (desk.state / "clearance-requests.json").unlink()  # ends the poller
