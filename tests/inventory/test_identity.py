"""A project's data follows a rename, and a reused name inherits none of it."""

import random
from contextlib import closing

import pytest

from afleet.agents import placement
from afleet.console.views import projects as project_views
from afleet.health import notifications
from afleet.health.findings import Report
from afleet.inventory import projects
from afleet.memory import service as memory_service
from afleet.pack.auto_memory.location import compute_slug
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.ledger.minimal_config import create_minimal_config, create_project_config
from afleet.pack.paths import get_local_paths
from afleet.pack.status import agents
from afleet.repo import loader
from afleet.repo.yaml_scalars import replace_scalars
from tests.ledger.helpers import sync_ledgers
from tests.support.hooks import get_denial_reason, run_hook

PROJECTS = "inventory/projects.yaml"


def list_texts(machine, *command):
    return sorted(entry["text"] for entry in machine.run_json(*command))


def get_memory_index(machine, directory):
    return machine.claude / "projects" / compute_slug(str(directory)) / "memory/MEMORY.md"


@pytest.mark.slow
def test_rename_rewrites_the_fleet_repo_in_one_commit_and_can_be_undone(machine):
    contents = {
        PROJECTS: "\ufeffprojects:\r\n  # the shop\r\n  shop:  # sells\r\n    path: ~/shop\r\n"
        "  blog:\r\n    path: ~/blog\r\n    may_write:\r\n      - 'shop'  # prices\r\n",
        "inventory/rules.yaml": "allow:\n  - {from: shop, to: [project:shop, project:shops]}  # shop\n",
        "inventory/squads/duo.yaml": "project: shop\nroles: {shop: {charter: shop}}\n",
        "layers/project/shop/rules.md": "Use cents.\n",
        "layers/project/shops.md": "Unrelated.\n",
        "overlays/work/layers/project/shop.md.j2": "At work.\n",
        "overlays/work/remove.yaml": "files: [layers/project/shop/rules.md]\n"
        "layers/project/shop/settings.json: {model: null}\n",
    }
    for path, content in contents.items():
        machine.write_repo_file(path, content)
    machine.commit()
    start_commit = machine.run_git("rev-parse", "HEAD")

    def rename(*names, **options):
        return machine.run_afleet("project", "rename", *names, **options).output

    assert "temporary name" in rename("shop", "blog", expected_exit_code=1)
    assert "layers/project/shops.md exists" in rename("shop", "shops", expected_exit_code=1)
    assert "letter case" in rename("shop", "Blog", expected_exit_code=1)
    rename("shop", "store")
    assert machine.run_git("rev-parse", "HEAD~") == start_commit
    assert machine.run_git("status", "--porcelain") == ""
    assert {path: (machine.repo / path).read_bytes().decode() for path in list(contents)[:3]} == {
        PROJECTS: "\ufeffprojects:\r\n  # the shop\r\n  store:  # sells\r\n    path: ~/shop\r\n    "
        "id: shop\r\n"
        "  blog:\r\n    path: ~/blog\r\n    may_write:\r\n      - 'store'  # prices\r\n",
        "inventory/rules.yaml": "allow:\n  - {from: shop, to: [project:store, project:shops]}  # shop\n",
        "inventory/squads/duo.yaml": "project: store\nroles: {shop: {charter: shop}}\n",
    }
    assert (machine.repo / "overlays/work/remove.yaml").read_text().count("layers/project/store/") == 2
    assert (machine.repo / "overlays/work/layers/project/store.md.j2").exists()
    assert not (machine.repo / "layers/project/shop").exists()

    renamed = (machine.repo / PROJECTS).read_bytes()
    machine.write_repo_file(PROJECTS, renamed + b"  shop: {path: ~/other}\r\n")
    assert 'memory and mail of project "store"' in machine.run_afleet("check", expected_exit_code=1).output
    machine.write_repo_file(PROJECTS, renamed)
    rename("store", "shop")
    assert machine.run_git("diff", start_commit) == ""


@pytest.mark.parametrize(
    ("before", "new_value", "after"),
    [
        ("é: [a, 'a', ab]", "no", "é: [\"no\", 'no', ab]"),
        ("x: &a a\ny: *a", "12", 'x: &a "12"\ny: *a'),
    ],
)
def test_replaced_scalar_stays_a_string(before, new_value, after):
    assert (
        replace_scalars(before.encode(), lambda _, value: new_value if value == "a" else None)
        == after.encode()
    )


@pytest.mark.slow
def test_data_follows_a_swap_while_a_session_runs_and_a_machine_is_offline(machine, second_machine, start):
    machine.run_afleet("sync")
    shop, blog = machine.add_project("shop"), machine.add_project("blog", "--test-first")
    other_shop = second_machine.write("code/shop/README.md", "").parent
    second_machine.run_git("init", "-q", cwd=other_shop)
    machine.write_repo_file("layers/project/shop/rules.md", "SHOP_LAYER\n")
    machine.write_repo_file("inventory/rules.yaml", "allow: [{from: project:blog, to: project:shop}]\n")
    machine.commit()
    for member in (machine, second_machine):
        member.run_afleet("sync")
    session, blog_session = start(machine, shop, "running"), start(machine, blog, "sender")
    session.run_afleet("note", "CONTEXT_BEFORE")
    session.run_afleet("decide", "Round with quantize_cents in the checkout ledger")
    blog_session.run_afleet("refactor", "Split the module", cwd=blog)
    blog_session.run_afleet("send", "shop", "MAIL_BEFORE")
    index_path = machine.write(get_memory_index(machine, shop), "- kept\n- deleted\n")
    sync_ledgers(machine, second_machine)

    for names in (("shop", "spare"), ("blog", "shop"), ("spare", "blog")):
        machine.run_afleet("project", "rename", *names)
    machine.run_afleet("deploy", "--files-only")
    index_path.write_text("- kept\n")
    second_machine.run_afleet("task", "add", "OFFLINE_TASK", "--project", "shop")
    second_machine.run_afleet("send", "project:shop", "OFFLINE_MAIL")
    assert "for project:blog." in blog_session.run_afleet("send", "blog", "MAIL_AFTER").stdout
    assert "no rule lets project:blog" in session.run_afleet("send", "shop", "x", expected_exit_code=1).output
    assert get_denial_reason(machine, blog, blog / "cart.py", session_id="sender") is None
    assert "test-first" in get_denial_reason(machine, blog, blog / "cart.py", session_id="other")
    assert "from project shop on laptop to project blog" in session.run_hook("UserPromptSubmit", prompt="go")
    session.run_afleet("note", "CONTEXT_AFTER")
    session.run_hook("SessionEnd")
    for member in (machine, second_machine, machine):
        member.run_afleet("sync")

    for member, directory in ((machine, shop), (second_machine, other_shop)):
        mail = list_texts(member, "inbox", "--project", "blog")
        assert mail == ["MAIL_AFTER", "MAIL_BEFORE", "OFFLINE_MAIL"]
        entries = member.run_json("history", "--all")
        assert {(entry["kind"], entry["project"]) for entry in entries} == {
            (kind, "blog") for kind in ("handover", "decision", "task")
        }
        assert get_memory_index(member, directory).read_text() == "- kept\n"
        assert "SHOP_LAYER" in (directory / ".claude/rules/fleet/rules.md").read_text()
    briefing = start(second_machine, other_shop, "next").told
    for text in ("project blog", "CONTEXT_BEFORE", "CONTEXT_AFTER", "OFFLINE_TASK", "OFFLINE_MAIL"):
        assert text in briefing
    assert len(machine.run_json("history", "quantize_cents", "--project", "blog")) == 1
    assert machine.run_json("history", "--project", "shop") == []
    assert {row["name"]: row["mail"] for row in machine.run_json("open")}["blog"] == 3


@pytest.mark.slow
def test_reused_name_inherits_nothing_and_the_same_repository_gets_its_data_back(machine, shop, start):
    machine.write_repo_file("layers/project/shop/rules.md", "OLD_LAYER\n")
    machine.commit()
    machine.run_afleet("note", "--next", "OLD_TASK", "--project", "shop")
    machine.run_afleet("send", "shop", "OLD_MAIL")
    index_path = machine.write(get_memory_index(machine, shop), "- OLD_MEMORY\n")
    run_hook(machine, "Stop", shop)
    assert "removed/shop/" in machine.run_afleet("project", "remove", "shop").stdout

    old_shop = shop.rename(shop.with_name("old"))
    machine.run_git("init", "-q", shop)
    assert "gets none" in machine.run_afleet("project", "add", "shop", shop).stdout
    machine.run_afleet("deploy", "--files-only")
    assert "OLD_" not in start(machine, shop, "new").told
    assert not index_path.exists()
    assert not (shop / ".claude/rules/fleet").exists()
    assert list_texts(machine, "inbox", "--project", "shop") == []
    assert list_texts(machine, "inbox", "--project", "shop@former") == ["OLD_MAIL"]
    assert list_texts(machine, "task", "list", "--project", "shop@former") == ["OLD_TASK"]

    machine.run_afleet("project", "remove", "shop")
    assert "back" in machine.run_afleet("project", "add", "shop", old_shop).stdout
    machine.run_afleet("deploy", "--files-only")
    briefing = start(machine, old_shop, "restored").told
    assert "OLD_TASK" in briefing
    assert "OLD_MAIL" in briefing
    assert get_memory_index(machine, old_shop).read_text() == "- OLD_MEMORY\n"
    assert "OLD_LAYER" in (old_shop / ".claude/rules/fleet/rules.md").read_text()
    assert "id:" not in (machine.repo / PROJECTS).read_text()

    # A hand edit removes the project and leaves its layer. The next project's layer is written in advance.
    machine.write_repo_file(PROJECTS, "projects: {}\n")
    machine.commit()
    machine.write_repo_file("layers/project/shop/new.md", "NEW_LAYER\n")
    machine.commit()
    assert "gets none" in machine.run_afleet("project", "add", "shop", old_shop, "--fresh").stdout
    assert [path.name for path in (machine.repo / "layers/project/shop").iterdir()] == ["new.md"]
    assert machine.run_git("status", "--porcelain") == ""


@pytest.mark.slow
def test_each_project_has_exactly_its_own_notes_on_two_ledgers(machine, new_machine, monkeypatch):
    """The model keys notes by directory. Each machine writes under the names of its last deploy."""
    generator = random.Random(0)
    root, members = str(machine.repo), [machine, new_machine("desk")]
    registered, deployed, expected = {}, {member: {} for member in members}, {}
    monkeypatch.setattr(ledger_connection, "schedule_exchange", lambda *_: None)

    def deploy_names(member):
        monkeypatch.setenv("HOME", str(machine.home))
        fleet = loader.load_fleet(root)
        monkeypatch.setenv("HOME", str(member.home))
        config = create_minimal_config({"state": get_local_paths().state})
        config["projects"] = {
            name: create_project_config(project.id, registered[name], True)
            for name, project in fleet.projects.items()
        }
        member.write(member.plugin / "machine.json", config)
        deployed[member] = dict(registered)

    for step in range(50):
        monkeypatch.setenv("HOME", str(machine.home))
        name, other_name = generator.sample(["a", "b", "c"], 2)
        member = generator.choice(members)
        action = generator.choice(["note", "note", "deploy", "rename", "rename", "remove"])
        if name not in registered:
            removed = [path for path in expected if path not in registered.values()]
            registered[name] = generator.choice([*removed, f"{machine.home}/code/{step}"])
            expected.setdefault(registered[name], [])
            projects.add_project(root, name, registered[name], {})
        elif action == "rename" and other_name not in registered:
            projects.rename_project(root, name, other_name)
            registered[other_name] = registered.pop(name)
        elif action == "remove":
            projects.remove_project(root, name)
            del registered[name]
        elif action == "deploy" or name not in deployed[member]:
            deploy_names(member)
        else:
            monkeypatch.setenv("HOME", str(member.home))
            memory_service.add_note(f"note {step}", name)
            expected[deployed[member][name]].append(f"note {step}")

    monkeypatch.setenv("HOME", str(machine.home))
    for index, directory in enumerate(expected.keys() - registered.values()):
        registered[f"again{index}"] = directory
        projects.add_project(root, f"again{index}", directory, {})
    events = []
    for member in members:
        deploy_names(member)
        with closing(ledger_connection.open_ledger()) as ledger:
            events += ledger.select_events("1")
    assert len(events) > 5
    for member in members:
        monkeypatch.setenv("HOME", str(member.home))
        with closing(ledger_connection.open_ledger()) as ledger:
            ledger.ingest_events(generator.sample(events, len(events)))
        for name, directory in registered.items():
            actual = [(entry["project"], entry["text"]) for entry in memory_service.search_history("", name)]
            assert sorted(actual) == sorted((name, text) for text in expected[directory])


def test_agents_and_health_results_follow_a_rename(machine, monkeypatch):
    monkeypatch.setenv("HOME", str(machine.home))
    monkeypatch.setattr(ledger_connection, "schedule_exchange", lambda *_: None)
    root, directory = str(machine.repo), str(machine.home / "code/shop")
    projects.add_project(root, "shop", directory, {})
    with closing(ledger_connection.open_ledger()) as ledger:
        agents.set_fields(ledger, "a1", name="coder", project="shop", machine="laptop")
    projects.rename_project(root, "shop", "store")
    projects.add_project(root, "shop", directory + "2", {})
    fleet = loader.load_fleet(root)
    notifications.record_reports(fleet, {"store": Report("me/shop")})
    machine.write(machine.plugin / "machine.json", {"projects": {"store": {"id": "shop"}}})

    renamed, reused = project_views.get_project(root, "store"), project_views.get_project(root, "shop")
    [agent] = renamed["agents"]
    assert agent["project"] == "store"
    assert placement.get_project_name(fleet, agent) == "store"
    assert renamed["health"]["repo"] == "me/shop"
    assert (reused["agents"], reused["health"]) == ([], None)
