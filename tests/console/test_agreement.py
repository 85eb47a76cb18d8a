"""Each page shows the facts that the CLI prints as JSON, through a series of faults and repairs."""

import pytest
from playwright.sync_api import expect

from tests.support.console import create_client
from tests.support.hooks import run_hook

pytestmark = pytest.mark.slow

# The other keys of `machine_status` are timestamps, which differ between two measurements.
API_KEYS = ("machine", "reached", "state", "stale", "commit", "dirty", "drift", "failing_hooks")


def format_drift(drift):
    return {None: "unknown", 0: "none", 1: "1 difference"}.get(drift, f"{drift} differences")


def compare_machines(machine, page, api):
    """Compare the open Machines page and the REST API with `status` and `doctor`. Return the laptop's row."""
    rows = machine.run_json("status", expected_exit_code=None)
    for row in rows:
        hooks = "failing" if row["failing_hooks"] else "ok"
        tags = page.locator(f"#machine-{row['machine']} .tag")
        expect(tags).to_have_text([row["state"], format_drift(row["drift"]), hooks])
        expect(page.locator(f"#machine-{row['machine']} code")).to_have_text(row["commit"][:10])
        details = page.locator(f"#details-{row['machine']}")
        paths = [change["path"].replace(str(machine.home), "~") for change in row["changes"]]
        expect(details.locator("li")).to_have_count(len(paths))
        for text in [*paths, *row["hook_problems"]]:
            expect(details).to_contain_text(text.replace("`", ""))
    expect(page.get_by_text("This clone has")).to_have_count(int(rows[0]["unpublished_commits"] > 0))
    api_rows = api.get("/api/v1/status").json()["machine_status"]
    assert [[row[key] for key in API_KEYS] for row in api_rows] == [
        [row[key] for key in API_KEYS] for row in rows
    ]

    laptop = next(row for row in rows if row["machine"] == "laptop")
    findings = "\n".join(finding["text"] for finding in machine.run_json("doctor", expected_exit_code=None))
    assert ("The hooks are not in force" in findings) == bool(laptop["failing_hooks"])
    assert ("The deployed files match" in findings) == (laptop["drift"] == 0)
    assert ("unpublished commit" in findings) == bool(laptop["unpublished_commits"])
    return laptop


def compare_other_pages(machine, page, url):
    """Compare each other page with its command, and return what they show."""
    page.goto(url + "/agents")
    agents = machine.run_json("agent", "list")
    expect(page.locator("tbody tr")).to_have_count(len(agents))
    for agent in agents:
        row = page.locator(f"#agent-{agent['id']}")
        expect(row.locator("[data-label=State] .tag")).to_have_text(agent["state"])
        expect(row.locator("[data-label=Machine]")).to_have_text(agent["machine"])

    page.goto(url + "/projects")
    projects = machine.run_json("project", "list")
    expect(page.locator("tbody tr")).to_have_count(len(projects))
    for project in projects:
        priority = page.locator(f"#project-{project['name']} [data-label=Priority]")
        expect(priority).to_have_text(str(project["priority"]))

    page.goto(url)
    messages = machine.run_json("inbox", "--to", "operator")
    expect(page.locator("#questions article")).to_contain_text([message["text"] for message in messages])
    expect(page.locator("#questions article")).to_have_count(len(messages))

    page.goto(url + "/context")
    cost = machine.run_json("context")
    expect(page.locator(".lead")).to_contain_text(f"starts with {cost['always']:,} B")

    page.goto(url + "/guards")
    entries = machine.run_json("guard", "log")[::-1]
    expect(page.locator("article h3")).to_have_text([entry["subject"] for entry in entries])
    expect(page.locator("article .tag")).to_have_text([entry["verdict"] for entry in entries])
    return {"agents": agents, "projects": projects, "messages": messages, "cost": cost, "denials": entries}


def test_pages_agree_with_the_cli_through_faults_and_repairs(console, page, machine, desk):
    api = create_client(console, machine.run_afleet("console", "token", "add", "test").stdout.strip())
    other_page = page.context.new_page()
    page.goto(console.url + "/machines")  # it stays open, so it must follow each change by itself
    expect(page.locator("#machine-laptop .good")).to_have_text(["current", "none", "ok"])

    shop = machine.home / "code/shop"
    run_hook(machine, "PreToolUse", shop, tool_name="Write", tool_input={"file_path": f"{shop}/../blog/a"})
    desk.run_afleet("send", "operator", "Is the backup done?")
    desk.run_afleet("ledger", "sync")
    rule = machine.write_repo_file("layers/global/style.md", "Keep commits small.\n")
    fleet_settings = machine.repo / "inventory/fleet.yaml"
    fleet_settings.write_text(fleet_settings.read_text() + "agents: {commands: {cat: cat}}\n")
    machine.commit()
    machine.run_afleet(
        "agent", "start", "tester", "--project", "shop", "--machine", "desk", "--command", "cat"
    )
    # afleet does not manage this key, so only the check of the hooks can notice it.
    settings = machine.write(shop / ".claude/settings.json", {"disableAllHooks": True})
    laptop = compare_machines(machine, page, api)
    assert (laptop["drift"], laptop["failing_hooks"], laptop["unpublished_commits"]) == (1, ["all"], 1)
    faulty = compare_other_pages(machine, other_page, console.url)
    assert [len(faulty[name]) for name in ("agents", "projects", "messages", "denials")] == [1, 2, 1, 1]

    settings.unlink()
    bytecode = next(machine.plugin.glob("pack/hooks/__pycache__/dispatch.*.pyc"))
    bytecode.write_bytes(bytecode.read_bytes()[:40])
    assert "PreToolUse" in compare_machines(machine, page, api)["failing_hooks"]

    machine.run_afleet("done", faulty["messages"][0]["id"])
    machine.run_afleet("agent", "stop", "tester")
    rule.unlink()
    machine.commit()
    machine.run_afleet("project", "remove", "blog")
    machine.run_afleet("deploy", "--force")
    laptop = compare_machines(machine, page, api)
    assert (laptop["state"], laptop["failing_hooks"], laptop["unpublished_commits"]) == ("current", [], 0)
    repaired = compare_other_pages(machine, other_page, console.url)
    assert [len(repaired[name]) for name in ("projects", "messages")] == [1, 0]
    assert repaired["cost"]["always"] < faulty["cost"]["always"]
