"""The data of the console's pages, read in this process from fleets that real commands and hooks changed."""

import gc
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest import mock

import pytest

from afleet.console import demo
from afleet.console.pages import TEMPLATES
from afleet.console.views import agents as agent_views
from afleet.console.views import machines as machine_views
from afleet.console.views import mail as mail_views
from afleet.console.views import projects as project_views
from afleet.console.views.context_cost import get_context_cost
from afleet.console.views.rules import get_rules_page
from afleet.guards import clearances
from afleet.guards import service as guard_service
from afleet.mail.mailbox import Mailbox
from afleet.overview import sources
from afleet.overview.data_version import get_data_version
from afleet.overview.pending_actions import get_pending_actions
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.ledger.store import Ledger
from afleet.pack.memory import marks
from afleet.squads.handoffs import accept_handoff
from bench import large_fleet
from tests.support.hooks import run_hook


@pytest.fixture
def demo_home(tmp_path):
    with mock.patch.dict(os.environ):
        demo.enter_demo_fleet(str(tmp_path))
        yield tmp_path


@pytest.fixture
def laptop(machine):
    with mock.patch.dict(os.environ, machine.env, clear=True):
        yield machine


def read_all_pages():
    assert get_data_version()
    assert get_pending_actions()
    assert machine_views.get_machines_page()
    assert project_views.list_projects()
    assert agent_views.list_squads()
    assert mail_views.get_address_book()["addresses"]
    assert guard_service.list_audit_entries(100)
    assert project_views.get_project(None, "SHOP", "rounds once")["decisions"]
    assert agent_views.get_agent("release-coder-1")["threads"]
    assert "agent:index-builder" in get_rules_page(None, "log-watcher")["reach"]


def test_new_fleet_has_no_pending_actions(laptop):
    assert get_pending_actions()["count"] == 0


def test_demo_has_every_kind_of_pending_action_and_leaves_the_home_empty(tmp_path):
    original_home = os.environ["HOME"]
    with mock.patch.dict(os.environ):
        demo.enter_demo_fleet(str(tmp_path))
        pending = get_pending_actions()
    kinds = ("questions", "blocked", "clearances", "approvals", "stuck", "agents", "joining")
    assert {kind: len(pending[kind]) for kind in kinds} == dict.fromkeys(kinds, 1)
    assert pending["count"] == len(kinds)
    assert os.listdir(original_home) == []


def test_handled_item_is_removed_and_changes_the_data_version(demo_home):
    pending = get_pending_actions()
    mailbox = Mailbox(None, "operator")
    steps = {
        "questions": lambda item: mailbox.reply(item["id"], "Keep the old one."),
        "stuck": lambda item: mailbox.mark([item["id"]], "resent"),
        "approvals": lambda item: accept_handoff(None, item["id"]),
        "clearances": lambda item: clearances.answer_from_console(
            "grant", item["machine"], item["path"], item["id"]
        ),
    }
    for kind, step in steps.items():
        before = get_data_version()
        assert get_data_version() == before
        step(pending[kind][0])
        assert get_pending_actions()[kind] == []
        assert get_data_version() != before


def test_questions_beyond_one_page_are_counted(demo_home):
    mailbox = Mailbox(None, "token:script")
    for number in range(60):
        mailbox.send("operator", f"Question {number}?")
    pending = get_pending_actions()
    assert (len(pending["questions"]), pending["omitted"]["questions"]) == (50, 11)


def test_clearance_request_is_pending_until_it_is_granted(laptop):
    laptop.run_afleet("deploy", "--files-only")
    path = str(laptop.home / ".ssh/it's mine")

    def run_write_hook():
        return run_hook(laptop, "PreToolUse", laptop.home, tool_name="Write", tool_input={"file_path": path})

    assert "afleet clear" in str(run_write_hook())
    run_write_hook()
    assert [request["path"] for request in get_pending_actions()["clearances"]] == [path]
    [request] = get_pending_actions()["clearances"]
    clearances.answer_from_console("grant", "laptop", path, request["id"])
    assert get_pending_actions()["clearances"] == []
    assert "afleet clear" not in str(run_write_hook())


def test_repo_edit_invalidates_the_cache(demo_home, monkeypatch):
    monkeypatch.setattr(sources, "MIN_FILE_AGE_NANOSECONDS", 0)
    previous_version = get_data_version()
    previous_count = len(project_views.list_projects())
    with (demo_home / "fleet/inventory/projects.yaml").open("a") as file:
        file.write("  blog: {path: ~/code/blog}\n")
    assert len(project_views.list_projects()) == previous_count + 1
    assert get_data_version() != previous_version


def test_project_list_shows_each_new_checkpoint(demo_home):
    with closing(ledger_connection.open_ledger()) as ledger:
        for line in ("First", "Second"):
            body = {"project": "shop", "session": "s", "time": 2**32, "text": line, "first_line": line}
            ledger.write_checkpoint("memory.handover", "s", body)
            assert project_views.list_projects()[0]["handover"].summary == line


def test_project_page_has_current_decisions_and_finds_tasks(demo_home):
    body = {"project": "shop", "time": 2**32, "text": "Zebra"}
    with closing(ledger_connection.open_ledger()) as ledger:
        old_id = ledger.append("memory.decision", body).id
        ledger.append("memory.decision", {**body, "supersedes": [old_id]})
        ledger.append("memory.task", body)
    page = project_views.get_project(None, "shop", "zebra")
    assert old_id not in [card.entry["id"] for card in page["decisions"]]
    assert sorted(card.entry["kind"] for card in page["history"]) == ["decision", "decision", "task"]


def test_entry_page_keeps_the_title_of_next_steps_and_follows_checkpoints(demo_home):
    with closing(ledger_connection.open_ledger()) as ledger:
        for step in ("Tag it", "Ship it"):
            body = {"project": "shop", "session": "s", "time": 1, "text": f"## Next release\n- {step}"}
            ledger.write_checkpoint("memory.handover", "s", body)
            [section] = project_views.get_entry(None, "shop", "s", "release")["card"].sections
            assert section.html.striptags() == f"Next release {step}"
            assert '<mark id="match">release</mark>' in section.html


def test_project_page_shows_the_state_of_tasks_and_decisions(demo_home):
    with closing(ledger_connection.open_ledger()) as ledger:

        def add_entry(kind, text, **fields):
            body = {"project": "shop", "time": 2**32, "text": text, **fields}
            return ledger.append(f"memory.{kind}", body).id

        new_id = add_entry("decision", "Zebra new", supersedes=[add_entry("decision", "Zebra old")])
        marks.write_mark(ledger, new_id, "pinned", True, share=True)
        add_entry("task", "Zebra <open>", priority="high")
        task_id = add_entry("task", "Zebra closed")
        add_entry("note", "Next: Zebra closed", entry=task_id)
        add_entry("handover", "## Next steps\n- Zebra closed", session="s", clock=2**45)
        marks.write_mark(ledger, task_id, "done", True, share=True)
    data = project_views.get_project(None, "shop", "zebra")
    html = TEMPLATES.get_template("project.html").render(
        data=data, query={}, paginate=lambda rows: (rows, None), build_page_url=lambda **_: ""
    )

    def find_card(section, text):
        cards = html.partition(f'<section id="{section}">')[2].partition("</section>")[0].split("<article")
        return next(card for card in cards if text in card)

    assert f">superseded by {new_id[:8]}<" in find_card("history", "</mark> old")
    assert ">done<" in find_card("history", "<p><mark>Zebra</mark> closed<")
    assert ">done<" in find_card("notes", "Zebra closed")
    assert ">pinned<" in find_card("decisions", "Zebra new")
    assert ">open, high<" in find_card("tasks", "Zebra &lt;open&gt;")
    assert "<h3>Done since</h3>" in find_card("handover", "Zebra closed")
    assert task_id not in [card.entry["id"] for card in data["tasks"]]


def test_invalid_inventory_file_hides_no_question_or_member(demo_home):
    for name in ("projects.yaml", "squads/release.yaml", "rules.yaml"):
        path = demo_home / "fleet/inventory" / name
        original = path.read_text()
        path.write_text("a: [")
        pending = get_pending_actions()
        assert pending["questions"]
        assert name in str([pending["problems"], agent_views.list_squads()])
        assert sum(squad["members"] for squad in agent_views.list_squads()) == 2
        path.write_text(original)


def test_cached_reads_parse_nothing_start_no_process_and_leak_no_file(demo_home, monkeypatch):
    monkeypatch.setattr(sources, "MIN_FILE_AGE_NANOSECONDS", 0)
    read_all_pages()
    monkeypatch.setattr(subprocess, "Popen", None)
    monkeypatch.setattr("afleet.repo.validation.ValidationErrors.load_document", None)
    gc.collect()
    gc.disable()  # a connection that only the collector closes is a leak
    try:
        before = len(os.listdir("/dev/fd"))
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: read_all_pages(), range(8)))
        assert len(os.listdir("/dev/fd")) == before
    finally:
        gc.enable()


def test_context_cost_counts_the_bytes_of_each_layer(demo_home):
    def get_layer_costs():
        return {row["name"]: (row["always"], row["on_demand"]) for row in get_context_cost()["layers"]}

    before = get_layer_costs()
    for path, text in {
        "global/new.md": "é" * 50,
        "foundation/python.md": "---\npaths: ['*.py']\n---\n" + "x" * 200,
        "domains/data/SKILL.md": "---\ndescription: 0123456789 words\n---\n" + "x" * 299,
        "project/shop/more.md": "x" * 400,
    }.items():
        file = demo_home / "fleet/layers" / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    increases = {
        name: (sizes[0] - before[name][0], sizes[1] - before[name][1])
        for name, sizes in get_layer_costs().items()
    }
    # Claude Code also sends the path of each rule, which a project's figure includes.
    assert increases.pop("labels")[0] > len(f"{demo_home}/.claude/rules/fleet/new.md")
    assert 0 < increases.pop("project")[0] - 400 - len(str(demo_home)) < 150
    assert increases == {
        "global": (100, 0),
        "foundation": (0, 200),
        "overlays": (0, 0),
        "unmanaged": (0, 0),
        "domains": (16, 300),
        "references": (0, 0),
    }


def test_benchmark_tables_equal_a_rebuild_from_their_events(tmp_path):
    ledger = Ledger(str(tmp_path), "m0")
    large_fleet.fill_ledger(ledger, 5, 3)

    def dump_tables():
        tables = ("memory", "mail", "mail_marks", "mail_waiting")
        rows = (row for table in tables for row in ledger.db.execute(f"SELECT * FROM {table}"))
        return sorted(str(tuple(row)).replace(" ", "") for row in rows)  # SQLite writes JSON without spaces

    copied = dump_tables()
    ledger.rebuild_state()
    assert dump_tables() == copied
