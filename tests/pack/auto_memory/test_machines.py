"""Auto-memory between deployed machines, and the directory that the real Claude Code uses."""

import json
import re
from pathlib import Path

import pytest

from afleet.pack.auto_memory import location
from afleet.pack.ledger.minimal_config import create_minimal_config, create_project_config
from tests.deploy.remote.helpers import write_machine_inventory
from tests.ledger.helpers import open_machine_ledger, sync_ledgers
from tests.support.claude import run_session
from tests.support.hooks import run_hook
from tests.support.machine import BIN
from tests.support.mock_api import make_tool_call


def create_config(machine, **projects):
    config = create_minimal_config({"home": str(machine.home), "claude": str(machine.claude)})
    config["projects"] = {
        name: create_project_config(name, str(path), True) for name, path in projects.items()
    }
    return config


def find_directory(machine, project_directory):
    return Path(location.find_directory(create_config(machine, shop=project_directory), "shop")[0])


@pytest.mark.slow
def test_memory_written_on_one_machine_is_in_the_first_request_on_another(machine, second_machine):
    machine.run_afleet("sync")
    shop = machine.add_project("shop")
    other_shop = second_machine.write("code/shop/README.md", "").parent
    second_machine.run_git("init", "-q", cwd=other_shop)
    for member in (machine, second_machine):
        member.run_afleet("sync")
    index_path = find_directory(machine, shop) / "MEMORY.md"
    run_session(machine, shop, make_tool_call("Write", file_path=index_path, content="- PRICES_IN_CENTS\n"))
    [event] = open_machine_ledger(machine).select_events("kind = 'auto_memory.changed'")
    assert event.body["text"] == "- PRICES_IN_CENTS\n"

    # Without the project's directory an exchange writes nothing, which leaves that to SessionStart.
    moved_shop = other_shop.rename(other_shop.with_name("moved"))
    sync_ledgers(machine, second_machine)
    moved_shop.rename(other_shop)
    assert "PRICES_IN_CENTS" in run_session(second_machine, other_shop, "Done.").sent()[0]

    other_index_path = find_directory(second_machine, other_shop) / "MEMORY.md"
    other_index_path.write_text("- PRICES_IN_CENTS\n- desk\n")
    index_path.write_text("- PRICES_IN_CENTS\n- laptop\n")
    (index_path.parent / "photo.png").write_bytes(b"\x89PNG")
    sync_ledgers(machine, second_machine, machine)
    assert index_path.read_text() == other_index_path.read_text()
    assert sorted(index_path.read_text().splitlines()) == ["- PRICES_IN_CENTS", "- desk", "- laptop"]
    assert re.search(
        "photo.png.* not synchronized", machine.run_afleet("doctor", expected_exit_code=None).output
    )


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["long path", "worktree", "local setting"])
def test_directory_is_the_one_that_the_client_uses(new_machine, layout):
    machine = new_machine("laptop")
    name = "a b_é😀" + ("/" + "x" * 100) * 2 if layout == "long path" else "shop"
    project = machine.write(f"{name}/README.md", "").parent
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        machine.run_git(*step, cwd=project)
    if layout == "worktree":
        machine.run_git("worktree", "add", machine.home / "tree", cwd=project)
        project = machine.home / "link"
        project.symlink_to(machine.write("tree/sub/file", "").parent)
    elif layout == "local setting":
        machine.write(project / ".claude/settings.local.json", {"autoMemoryDirectory": "~/notes"})
    machine.write(find_directory(machine, project) / "MEMORY.md", "- REMEMBERED\n")
    assert "REMEMBERED" in run_session(machine, project, "Done.").sent()[0]


def test_directory_that_serves_other_work_is_not_shared(new_machine):
    machine = new_machine("laptop")
    paths = {name: machine.write(f"mono/{name}/file", "").parent for name in ("shop", "blog")}
    machine.write("mono/.git/HEAD", "")
    config = create_config(machine, **paths)
    assert list(location.assign_directories(config)[0].values()) == ["blog"]
    config["projects"]["shop"]["share"] = False
    owners, reasons = location.assign_directories(config)
    assert not owners
    assert "share: false" in reasons["blog"]
    config["projects"]["shop"]["share"] = True
    machine.write(".claude/settings.json", {"autoMemoryDirectory": "~/notes"})
    assert not location.assign_directories(config)[0]


@pytest.mark.slow
def test_hook_captures_only_shared_projects(machine):
    projects = {name: machine.add_project(name) for name in ("shop", "diary")}
    machine.run_afleet("deploy")
    config = json.loads((machine.plugin / "machine.json").read_text())
    config["projects"]["diary"]["share"] = False
    machine.write(machine.plugin / "machine.json", config)
    for name, project in projects.items():
        machine.write(find_directory(machine, project) / "MEMORY.md", name)
        run_hook(machine, "Stop", project, session_id=name)
    events = open_machine_ledger(machine).select_events("kind = 'auto_memory.changed'")
    assert [event.body["text"] for event in events] == ["shop"]


@pytest.mark.slow
def test_deploy_relays_memory_to_and_from_an_ssh_machine(machine, serve):
    [host] = serve(1)
    write_machine_inventory(machine, server="host1")
    machine.commit()
    directory = find_directory(machine, machine.add_project("shop"))
    host.run(f"mkdir -p .local/bin code/shop/.git && ln -s {BIN}/afleet .local/bin/afleet")
    host_directory = f".claude/projects/{location.compute_slug(f'{host.home}/code/shop')}/memory"
    host.run(f"mkdir -p {host_directory} && echo server > {host_directory}/MEMORY.md")
    machine.write(directory / "MEMORY.md", "laptop\n")
    machine.run_afleet("deploy", "laptop")
    open_machine_ledger(machine).close()  # a deploy relays nothing until one side has a ledger
    machine.run_afleet("deploy", "server")
    assert (directory / "MEMORY.md").read_text() == "laptop\nserver\n"
    assert host.run(f"cat {host_directory}/MEMORY.md").split() == ["laptop", "server"]
