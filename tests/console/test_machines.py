"""The Machines and Context pages in Chromium, on a real fleet."""

import os
import time
from contextlib import closing
from unittest import mock

import pytest
from playwright.sync_api import expect

from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.ledger.events import Event, generate_id
from afleet.pack.status import machines
from tests.support.browser import PHONE, fits_viewport
from tests.support.console import start_console

pytestmark = pytest.mark.slow


def find_tag(page, name, column):
    return page.locator(f"#machine-{name} [data-label={column}] .tag")


def expect_tag(page, name, column, text, is_green=False):
    tag = find_tag(page, name, column)
    expect(tag).to_have_text(text)
    (expect(tag).to_contain_class if is_green else expect(tag).not_to_contain_class)("good")


def test_open_page_names_local_edits_and_undeployed_commits(console, page, machine):
    source = machine.write_repo_file("layers/global/style.md", "Keep commits small.\n")
    machine.commit()
    page.goto(console.url + "/machines")
    changes = page.locator("#details-laptop li")
    expect(changes).to_have_text(["to deploy ~/.claude/rules/fleet/style.md"])
    expect(page.locator("main")).to_contain_text("This clone has 1 unpublished commit")
    expect_tag(page, "laptop", "State", "behind")
    expect_tag(page, "desk", "State", "behind")
    expect(page.locator("#details-desk")).to_contain_text("It cannot get unpublished commits")

    machine.run_afleet("deploy")
    expect_tag(page, "laptop", "Drift", "none", is_green=True)
    expect(page.locator("main")).not_to_contain_text("This clone has")
    expect(page.locator("#fetch-state")).to_contain_text("Last fetched from the remote")

    deployed = machine.claude / "rules/fleet/style.md"
    original = deployed.read_text()
    deployed.write_text("Edited by hand.\n")
    machine.write(source.with_name("tests.md"), "Run the tests.\n")
    expect(changes).to_contain_text(["edited here ~/.claude/rules/fleet/style.md", "to deploy"])
    expect_tag(page, "laptop", "Drift", "2 differences")
    page.set_viewport_size(PHONE)
    assert fits_viewport(page)

    deployed.write_text(original)
    source.with_name("tests.md").unlink()
    expect_tag(page, "laptop", "State", "current", is_green=True)
    expect(changes).to_have_count(0)


def test_old_or_missing_report_is_never_green(console, page, machine):
    page.goto(console.url + "/machines")
    expect_tag(page, "desk", "State", "current", is_green=True)
    expect_tag(page, "desk", "Hooks", "ok", is_green=True)

    deploy = {"commit": machine.run_git("rev-parse", "HEAD"), "dirty": False, "drift": 0}

    def receive_report(sequence, age_seconds, **parts):
        now = time.time()
        body = {"name": "desk", **parts}
        clock = int(now * 1000) + sequence
        event = Event(
            "old", sequence, generate_id(), clock, now - age_seconds, "desk", machines.CONTACT_KIND, body
        )
        with (
            mock.patch.dict(os.environ, machine.env, clear=True),
            closing(ledger_connection.open_ledger()) as ledger,
        ):
            ledger.ingest_events([event])

    receive_report(1, 3 * 86400, deploy=deploy, health={"version": "0.1.0", "failing_hooks": []})
    expect(page.locator("#machine-desk [data-label='Last contact']")).to_contain_text("old report")
    expect(page.locator("#machine-desk .good")).to_have_count(0)

    receive_report(2, 0, deploy=deploy)  # as the released afleet records a deploy over SSH
    expect_tag(page, "desk", "State", "current", is_green=True)
    expect_tag(page, "desk", "Hooks", "ok")
    expect(page.locator("#machine-desk [data-label=Hooks]")).to_contain_text("checked 3 d")

    machine.run_afleet("machine", "add", "spare")
    expect(page.locator("#machine-spare .tag")).to_have_text(["unknown"] * 3)
    expect(page.locator("#machine-spare .good")).to_have_count(0)


def test_ssh_machine_shows_what_the_last_deploy_or_status_saw(machine, serve, page):
    [host] = serve(1)
    machine.write_repo_file(
        "inventory/machines.yaml", f"machines:\n  laptop: {{}}\n  server: {{ssh: {host.name}}}\n"
    )
    machine.write_repo_file("layers/global/style.md", "Keep commits small.\n")
    machine.commit()
    with start_console(machine) as console:
        page.goto(console.link)
        page.goto(console.url + "/machines")
        expect_tag(page, "server", "State", "unknown")
        assert host.commands() == 0

        machine.run_afleet("deploy", "server")
        expect_tag(page, "server", "State", "current", is_green=True)
        expect_tag(page, "server", "Hooks", "ok", is_green=True)

        host.write(".claude/rules/fleet/style.md", "Edited by hand.\n")
        manifest = host.home / ".claude/skills/other/.claude-plugin/plugin.json"
        host.write(manifest, '{"name": "fleet"}')
        [row] = machine.run_json("status", "server", expected_exit_code=1)
        assert (row["state"], row["drift"], row["failing_hooks"]) == ("behind", 1, ["all"])
        expect_tag(page, "server", "State", "behind")
        expect_tag(page, "server", "Drift", "1 difference")
        expect_tag(page, "server", "Hooks", "failing")

        host.write(".claude/rules/fleet/style.md", "Keep commits small.\n")
        manifest.unlink()
        assert "up to date" in machine.run_afleet("deploy", "server").stdout
        expect(page.locator("#machine-server .good")).to_have_text(["current", "none", "ok"])


def test_context_page_counts_an_overlay_as_the_command_does(console, page, machine):
    page.goto(console.url + "/context")
    before = machine.run_json("context")
    expect(page.locator(".lead")).to_contain_text(f"{before['always']:,} B")
    for path, text in {
        "CLAUDE.md": "m" * 9000,
        "rules/overlay.md": "r" * 7000,
        "skills/deploy/SKILL.md": f"---\nname: deploy\ndescription: {'d' * 500}\n---\n" + "s" * 5000,
    }.items():
        machine.write_repo_file(f"overlays/laptop/claude/{path}", text)
    cost = machine.run_json("context")
    assert cost["always"] - before["always"] >= 9000 + 7000 + 500
    assert cost["on_demand"] - before["on_demand"] >= 5000
    expect(page.locator(".lead")).to_contain_text(f"starts with {cost['always']:,} B")
    expect(page.locator(".lead")).to_contain_text(f"Another {cost['on_demand']:,} B")
    rows = [f"{row['name']} {row['always']:,} B {row['on_demand']:,} B" for row in cost["layers"]]
    expect(page.locator("table").first.locator("tbody tr")).to_have_text(rows, use_inner_text=True)
    for name in ("CLAUDE.md", "overlay.md", "SKILL.md"):
        expect(page.locator("table").last).to_contain_text(name)
