"""Homes and projects that move, are copied, or are reached through a link."""

import json
import shutil

import pytest

from tests.support.hooks import get_denial_reason, run_hook
from tests.support.machine import Machine
from tests.vault.helpers import set_secret

pytestmark = pytest.mark.slow


@pytest.fixture
def deployed(machine):
    machine.write(".claude/CLAUDE.md", "mine")
    machine.write_repo_file("overlays/all/claude/CLAUDE.md", "the fleet's")
    machine.write_repo_file("layers/project/shop/rule.md", "rule")
    machine.add_project("shop")
    set_secret(machine, "NPM", "made-up-value")
    machine.write_repo_file("overlays/all/secrets.yaml", "files: {~/.npmrc: 'token=${secret:NPM}'}\n")
    machine.run_afleet("deploy")
    return machine


def convert_to_released_format(machine):
    """Rewrite the records as the first release stored them, without the home directory and inodes."""
    for path in [*machine.state.glob("deploy/**/receipt.json"), machine.state / "secret-files.json"]:
        record = json.loads(path.read_text())
        del record["home"]
        for target in record.get("targets", {}).values():
            target.pop("inode", None)
        path.write_text(json.dumps(record))
    for name in ("identity", "spare.json", "originals/.names", "verified"):
        (machine.state / "deploy" / name).unlink()


@pytest.mark.parametrize("is_released_format", [False, True])
@pytest.mark.parametrize("is_copy", [False, True])
def test_records_are_relocated_after_the_home_directory_moves(deployed, is_copy, is_released_format):
    if is_released_format:
        convert_to_released_format(deployed)
    new_home = deployed.home.with_name("new home")
    command = ["cp", "-a"] if is_copy else ["mv"]
    deployed.run(*command, deployed.home, new_home, cwd="/")
    before = deployed.snapshot(times=True)
    moved = Machine("laptop", new_home)

    moved.run_afleet("deploy")
    assert str(deployed.home) not in (moved.claude / "settings.json").read_text()
    assert get_denial_reason(moved, "/", "~/code/shop/a")
    moved.run_afleet("uninstall", "--yes")
    assert (moved.claude / "CLAUDE.md").read_text() == "mine"
    for path in (moved.plugin, new_home / ".npmrc", new_home / "code/shop/.claude"):
        assert not path.exists()
    assert deployed.snapshot(times=True) == before


def test_a_home_reached_through_a_link_is_the_same_home(machine):
    link = machine.home.with_name("link")
    link.symlink_to(machine.home)
    machine.run_afleet("deploy", env={"HOME": str(link)})
    assert "laptop: up to date" in machine.run_afleet("deploy").stdout
    machine.run_afleet("doctor")


def test_symlink_alias_of_the_claude_directory_removes_no_files(machine):
    machine.run_afleet("deploy")
    (machine.home / "alias").symlink_to(machine.claude)
    machine.env["CLAUDE_CONFIG_DIR"] = str(machine.home / "alias")
    machine.run_afleet("deploy")
    assert (machine.plugin / "pack/hooks/run.py").exists()
    machine.run_afleet("status")


@pytest.mark.parametrize(
    ("destination", "is_released_format"), [("code/store", True), ("archive/old/x", False)]
)
def test_rules_are_removed_from_a_renamed_project(deployed, destination, is_released_format):
    if is_released_format:
        convert_to_released_format(deployed)
    moved = deployed.home / destination
    moved.parent.mkdir(parents=True, exist_ok=True)
    (deployed.home / "code/shop").rename(moved)
    deployed.run_afleet("deploy")
    assert not (moved / ".claude").exists()
    assert "fleet" not in (moved / ".git/info/exclude").read_text()


def test_a_dotfiles_repo_ignores_the_plugin(machine):
    dotfiles = machine.write("dotfiles/claude-skills/notes/SKILL.md", "Notes\n").parents[2]
    machine.run_git("init", "-q", cwd=dotfiles)
    machine.claude.mkdir()
    (machine.claude / "skills").symlink_to(dotfiles / "claude-skills")
    assert machine.run_afleet("deploy").stdout.count(f"followed to {dotfiles}") == 1
    assert machine.run_git("status", "--short", "-uall", cwd=dotfiles) == "?? claude-skills/notes/SKILL.md"


def test_a_hook_refuses_another_machines_plugin(machine):
    machine.run_afleet("deploy")
    config = json.loads((machine.plugin / "machine.json").read_text())
    machine.write(machine.plugin / "machine.json", config | {"machine": "desk"})
    reply = json.loads(run_hook(machine, "SessionStart", machine.home, session_id="one")[0].stdout)
    assert "another machine" in reply["systemMessage"]
    assert "machine desk" not in reply["hookSpecificOutput"]["additionalContext"]
    shutil.rmtree(machine.plugin)
    machine.run_afleet("deploy")


def test_a_copied_home_does_not_write_through_a_link_into_the_old_one(machine):
    (machine.home / "dotfiles").mkdir()
    machine.claude.symlink_to(machine.home / "dotfiles")
    machine.run_afleet("deploy")
    copy = machine.home.with_name("copy")
    machine.run("cp", "-a", machine.home, copy)
    before = machine.snapshot(times=True)
    for command in (["deploy"], ["uninstall", "--yes"]):
        assert "Point the link" in Machine("laptop", copy).run_afleet(*command, expected_exit_code=1).output
    assert machine.snapshot(times=True) == before


def test_rollback_refuses_a_deploy_from_before_the_home_directory_moved(deployed):
    moved = Machine("laptop", deployed.home.rename(deployed.home.with_name("moved")))
    moved.run_afleet("deploy")
    assert str(deployed.home) in moved.run_afleet("rollback", expected_exit_code=1).stderr
    moved.run_afleet("status")


def test_rules_are_removed_from_a_project_that_a_new_clone_replaced(deployed):
    old = (deployed.home / "code/shop").rename(deployed.home / "code/shop-old")
    deployed.run_git("clone", "-q", old, "shop", cwd=old.parent)
    deployed.run_afleet("deploy")
    assert not (old / ".claude").exists()
    assert (deployed.home / "code/shop/.claude/rules/fleet/rule.md").exists()
