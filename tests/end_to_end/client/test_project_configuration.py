"""The real client loads a project's local configuration only in that project and its worktrees."""

import sys

import pytest

from tests.support.claude import run_session
from tests.support.machine import CHECKOUT
from tests.vault.helpers import MARKER, ROTATED_MARKER, deploy_files, find_files_with_marker, set_secret
from tests.vault.mcp_server import compute_digest

SERVER = {
    "command": sys.executable,
    "args": [str(CHECKOUT / "tests/vault/mcp_server.py")],
    "env": {"TOKEN": "${secret:DB_TOKEN}"},
}
ALL_PARTS = {"setting", "server", "skill", "agent", "command"}


def write_layer(machine, name):
    layer = f"layers/project/{name}"
    machine.write_repo_file(f"{layer}/settings.json", {"model": f"{name}-setting"})
    machine.write_repo_file(f"{layer}/mcp.json", {"mcpServers": {f"{name}-server": SERVER}})
    machine.write_repo_file(f"{layer}/skills/{name}-skill/SKILL.md", "---\ndescription: x\n---\nSKILL_BODY\n")
    machine.write_repo_file(f"{layer}/agents/a.md", f"---\nname: {name}-agent\ndescription: x\n---\nx\n")
    machine.write_repo_file(f"{layer}/commands/{name}-command.md", "x\n")


def list_loaded_parts(machine, directory, name, *flags):
    session = run_session(machine, directory, "Done.", flags=flags)
    assert "SKILL_BODY" not in session.sent()[0]
    event = next(event for event in session.events if event.get("subtype") == "init")
    servers = [server["name"] for server in event["mcp_servers"] if server["status"] == "connected"]
    names = [event["model"], *servers, *event["slash_commands"], *event["agents"]]
    return {entry.removeprefix(f"{name}-") for entry in names if entry.startswith(f"{name}-")}


def add_worktree(machine, repository, path):
    machine.run_git("worktree", "add", "-q", "--detach", path, cwd=repository)
    return path


@pytest.mark.slow
def test_configuration_loads_in_the_project_and_new_worktrees_only(machine):
    shop = machine.add_project("shop")
    blog = machine.add_project("blog")
    set_secret(machine, "DB_TOKEN")
    write_layer(machine, "shop")
    deploy_files(machine)
    worktree = add_worktree(machine, shop, machine.home / "tree")

    assert list_loaded_parts(machine, shop, "shop") == ALL_PARTS
    assert list_loaded_parts(machine, worktree, "shop") == ALL_PARTS
    assert list_loaded_parts(machine, blog, "shop") == set()
    for checkout in (shop, worktree):
        assert machine.run_git("status", "--short", cwd=checkout) == ""
    assert list_loaded_parts(machine, shop, "shop", "--worktree", "fresh") == ALL_PARTS

    set_secret(machine, "DB_TOKEN", ROTATED_MARKER)
    deploy_files(machine)
    session = run_session(machine, worktree, {"name": "mcp__shop-server__digest", "input": {}}, "Done.")
    assert compute_digest(ROTATED_MARKER) in str(session.results())
    assert compute_digest(MARKER) not in str(session.results())
    assert find_files_with_marker(machine.home) == []


@pytest.mark.slow
def test_monorepo_package_configuration_loads_in_that_package_only(machine):
    repository = machine.write("mono/api/README.md", "api").parents[1]
    machine.write("mono/web/README.md", "web")
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        machine.run_git(*step, cwd=repository)
    machine.write_repo_file("inventory/projects.yaml", "projects: {api: {path: ~/mono/api}}")
    machine.commit()
    set_secret(machine, "DB_TOKEN")
    write_layer(machine, "api")
    worktree = add_worktree(machine, repository, machine.home / "tree")
    deploy_files(machine)

    for checkout in (repository, worktree):
        assert list_loaded_parts(machine, checkout / "api", "api") == ALL_PARTS
        assert machine.run_git("status", "--short", cwd=checkout) == ""
    assert list_loaded_parts(machine, repository / "web", "api") == set()

    # A worktree that no deploy has seen gets its files from its first session, and a deploy owns them.
    package = add_worktree(machine, repository, machine.home / "later") / "api"
    session = run_session(machine, package, "Done.")
    assert "until Claude Code is restarted here" in session.sent()[0]
    assert list_loaded_parts(machine, package, "api") == ALL_PARTS
    assert machine.run_git("status", "--short", cwd=package) == ""
    assert "up to date" in machine.run_afleet("deploy", "--dry-run").stdout
    machine.run_afleet("rollback", "--yes")
    assert sorted(path.name for path in package.iterdir()) == ["README.md"]
