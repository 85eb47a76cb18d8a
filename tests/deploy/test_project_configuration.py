"""A project's settings, servers, skills, agents and commands go through the same plan as everything else."""

import json
import shutil

import pytest

from tests.deploy.remote.helpers import write_machine_inventory
from tests.deploy.stat_cache_helpers import builds_full_plan
from tests.support.hooks import run_hook
from tests.vault.helpers import deploy_files, set_secret

LAYER = "layers/project/shop"
SETTINGS = ".claude/settings.local.json"
SKILL = "skills/release/SKILL.md"
SKILL_TEXT = "---\ndescription: Use for a release.\n---\nTag it.\n"

pytestmark = pytest.mark.slow


def read_json(path):
    return json.loads(path.read_text())


def read_project_entries(home):
    return read_json(home / ".claude.json").get("projects", {}) if (home / ".claude.json").exists() else {}


def write_layer(machine, **server_keys):
    machine.write_repo_file(f"{LAYER}/settings.json", {"permissions": {"allow": ["Bash(make *)"]}})
    machine.write_repo_file(f"{LAYER}/mcp.json", {"mcpServers": {"db": {"command": "db", **server_keys}}})
    machine.write_repo_file(f"{LAYER}/{SKILL}", SKILL_TEXT)


def commit_file(machine, directory, name, text):
    machine.write(directory / name, text)
    machine.run_git("add", "-f", name, cwd=directory)
    machine.run_git("commit", "-qm", "Track", cwd=directory)


def test_overlays_local_edits_rollback_and_uninstall(machine):
    shop = machine.add_project("shop")
    exclude_text = (shop / ".git/info/exclude").read_text()
    write_layer(machine)
    machine.write_repo_file(f"overlays/all/{LAYER}/settings.json.j2", '{"env": {"HOST": "{{ machine }}"}}')
    deploy_files(machine)
    settings = {"permissions": {"allow": ["Bash(make *)"]}, "env": {"HOST": "laptop"}}
    assert read_json(shop / SETTINGS) == settings
    assert read_project_entries(machine.home) == {str(shop): {"mcpServers": {"db": {"command": "db"}}}}
    assert not (shop / ".claude/rules").exists()
    assert f"{LAYER}/settings.json.j2" in machine.run_afleet("explain", shop / SETTINGS, "env.HOST").output
    assert f"{LAYER}/mcp.json" in machine.run_afleet("explain", "~/.claude.json", "mcpServers.db").output
    tool_call = {"tool_name": "Write", "tool_input": {"file_path": f"{shop}/.claude/{SKILL}", "content": ""}}
    replies = run_hook(machine, "PreToolUse", shop, **tool_call)
    assert f"{machine.repo}/{LAYER}/{SKILL}" in "".join(reply.stdout for reply in replies)

    settings["permissions"]["allow"].append("Bash(ls)")  # "don't ask again"
    machine.write(shop / SETTINGS, settings | {"env": {"HOST": "edited"}})
    assert "edited" in machine.run_afleet("status", expected_exit_code=1).output
    machine.write(shop / SETTINGS, settings)

    removals = f"files: [{LAYER}/mcp.json, {LAYER}/skills]\n{LAYER}/settings.json: {{env: }}\n"
    machine.write_repo_file("overlays/laptop/remove.yaml", removals)
    assert "matches" not in deploy_files(machine).output
    assert read_json(shop / SETTINGS) == {"permissions": settings["permissions"]}
    assert (read_project_entries(machine.home), (shop / ".claude/skills").exists()) == ({}, False)
    machine.run_afleet("rollback")
    assert (shop / ".claude" / SKILL).read_text() == SKILL_TEXT
    assert machine.run_git("status", "--short", cwd=shop) == ""

    machine.run_afleet("uninstall", "--yes")
    assert read_json(shop / SETTINGS) == {"permissions": {"allow": ["Bash(ls)"]}}
    assert (shop / ".git/info/exclude").read_text() == f"{exclude_text}/{SETTINGS}\n"


def test_file_that_cannot_be_removed_stays_excluded(machine):
    shop = machine.add_project("shop")
    exclude_text = (shop / ".git/info/exclude").read_text()
    write_layer(machine)
    deploy_files(machine)
    machine.write(shop / ".claude" / SKILL, "edited")
    shutil.rmtree(machine.repo / LAYER)
    deploy_files(machine, expected_exit_code=1)
    assert (shop / ".claude" / SKILL).read_text() == "edited"
    assert machine.run_git("status", "--short", cwd=shop) == ""
    deploy_files(machine, "--force")
    assert (shop / ".git/info/exclude").read_text() == exclude_text


def test_worktree_copies_and_tracked_files(machine):
    shop = machine.add_project("shop")
    commit_file(machine, shop, ".claude/skills/team/SKILL.md", "team")
    write_layer(machine)
    deploy_files(machine)
    machine.write_repo_file("layers/global/new.md", "new")
    machine.commit()
    deploy_files(machine)
    assert not builds_full_plan(machine, "deploy", "--files-only")

    worktree = machine.home / "tree [1]"
    machine.run_git("worktree", "add", "-q", "--detach", worktree, cwd=shop)
    notice = "".join(reply.stdout for reply in run_hook(machine, "SessionStart", worktree, source="startup"))
    assert f"{shop}/.claude/{SKILL}" in notice
    machine.run_afleet("sync", "--unattended")
    assert (worktree / ".claude" / SKILL).read_text() == SKILL_TEXT
    assert machine.run_git("status", "--short", cwd=worktree) == ""
    assert SKILL not in "".join(reply.stdout for reply in run_hook(machine, "SubagentStart", worktree))
    machine.run_git("worktree", "remove", worktree, cwd=shop)

    for name in (SETTINGS, f".claude/{SKILL}"):
        commit_file(machine, shop, name, (shop / name).read_text())
    machine.write_repo_file(f"{LAYER}/settings.json", {"model": "opus"})
    shutil.rmtree(machine.repo / LAYER / "skills")
    assert "tracks this file" in deploy_files(machine, "--force", expected_exit_code=1).output
    assert "tree [1]" not in (machine.state / "deploy/receipt.json").read_text()
    machine.run_afleet("uninstall", "--yes")
    assert machine.run_git("status", "--short", cwd=shop) == ""


def test_moved_project_is_cleaned_up_and_overlapping_project_is_withheld(machine):
    shop = machine.add_project("shop")
    write_layer(machine)
    (machine.repo / LAYER / SKILL).unlink()
    deploy_files(machine)
    moved = shop.rename(machine.home / "moved")
    deploy_files(machine)
    assert (read_project_entries(machine.home), (moved / ".claude").exists()) == ({}, False)

    (moved / "api").mkdir()
    projects = "projects: {shop: {path: ~/moved}, api: {path: ~/moved/api}, home: {path: '~'}}"
    machine.write_repo_file("inventory/projects.yaml", projects)
    machine.write_repo_file(f"layers/project/home/{SKILL}", SKILL_TEXT)
    output = deploy_files(machine).output
    assert 'also load it in project "api"' in output
    assert "also load it in the home directory" in output
    assert (read_project_entries(machine.home), (moved / ".claude").exists()) == ({}, False)
    assert not (machine.claude / SKILL).exists()


def test_ssh_machine_needs_the_secret_only_if_it_has_the_project(machine, serve):
    [host] = serve(1)
    write_machine_inventory(machine, server="host1")
    machine.write_repo_file("inventory/projects.yaml", "projects: {shop: {path: ~/shop}}")
    machine.commit()
    set_secret(machine, "DB", "value-1234", "--machines", "laptop")
    write_layer(machine, env={"TOKEN": "${secret:DB}"})
    deploy_files(machine, "server")
    host.write("shop/README.md", "")
    assert 'not scoped to machine "server"' in deploy_files(machine, "server", expected_exit_code=1).output

    write_layer(machine)
    host.run("git init -q shop")
    deploy_files(machine, "server")
    assert list(read_project_entries(host.home)) == [str(host.home / "shop")]
    assert (host.home / "shop/.claude" / SKILL).exists()
    assert host.run("git -C shop status --short") == "?? README.md\n"


def test_check_reports_lines(machine):
    machine.write_repo_file("inventory/projects.yaml", "projects: {shop: {path: ~/shop}}")
    machine.write_repo_file(f"{LAYER}/settings.json", {"model": 1, "disableAllHooks": True})
    write_server = {"mcpServers": {"db": {"command": "db", "env": {"A": "${secret:NONE}"}}}}
    machine.write_repo_file(f"{LAYER}/mcp.json", write_server)
    machine.write_repo_file(f"{LAYER}/skills/notes.md", "a former rule")
    machine.write_repo_file(f"{LAYER}/agents/notes.md", "a former rule")
    machine.write_repo_file(f"{LAYER}/.mcp.json", {})
    output = machine.run_afleet("check", expected_exit_code=1).output
    for location in (
        "settings.json:2",
        "settings.json:3",
        "mcp.json:6",
        "skills/notes.md",
        "agents/notes.md",
    ):
        assert f"{LAYER}/{location}" in output
    assert 'Did you mean "mcp.json"' in output


def test_check_refuses_project_settings_that_undo_strict_mode(machine):
    machine.write_repo_file("inventory/projects.yaml", "projects: {shop: {path: ~/shop}}")
    machine.write_repo_file("hooks/hooks.yaml", "guards: {boundary: {strict: true}}\n")
    sandbox = {"enabled": False, "failIfUnavailable": False, "allowUnsandboxedCommands": True}
    machine.write_repo_file(f"overlays/laptop/{LAYER}/settings.json", {"sandbox": sandbox})
    output = machine.run_afleet("check", expected_exit_code=1).output
    for line_number, key in enumerate(sandbox, 3):
        assert (
            f"{LAYER}/settings.json:{line_number}: error: sandbox.{key} turns the strict boundary off"
            in output
        )
