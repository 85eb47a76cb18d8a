"""Ownership of files, keys and list entries: user-owned, repo-owned, or locally edited."""

import json
import os
import shutil

import pytest

from tests.deploy.interruption import run_until_rename
from tests.support.verdicts import run_in_terminal

pytestmark = pytest.mark.slow

TOKEN = "ghp_" + "aB3dE6gH9" * 4
SETTINGS = "overlays/all/settings.json"
MCP = "overlays/all/mcp.json"
RULE = "Bash(make *)"
USER_FILES = {
    ".claude/commands/go.md": "mine",
    ".claude/settings.json": {
        "permissions": {"allow": [RULE]},
        "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]},
    },
    ".claude.json": {"mcpServers": {"github": {"command": "server", "env": {"GH": TOKEN}}}},
}


def read_json(machine, path):
    return json.loads((machine.home / path).read_text())


def list_stop_commands(machine):
    return [
        entry["command"] for group in machine.settings["hooks"].get("Stop", []) for entry in group["hooks"]
    ]


def find_plaintext_token(machine):
    return [
        path for path in machine.home.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()
    ]


def assert_user_files(machine):
    assert (machine.claude / "commands/go.md").read_text() == "mine"
    for path in (".claude/settings.json", ".claude.json"):
        assert read_json(machine, path) == USER_FILES[path]


@pytest.fixture
def adopted(machine):
    for path, content in USER_FILES.items():
        machine.write(path, content)
    machine.run_afleet("adopt", "--yes")
    return machine


def remove_adopted_sources(machine):
    for path in ("overlays/all/claude/commands/go.md", MCP):
        (machine.repo / path).unlink()
    machine.write_repo_file(
        SETTINGS, {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say bye"}]}]}}
    )


@pytest.mark.parametrize("deploy_first", [True, False])
def test_adopted_items_are_repo_owned_until_uninstall(adopted, deploy_first):
    if deploy_first:
        adopted.run_afleet("deploy")
    remove_adopted_sources(adopted)
    adopted.run_afleet("deploy")
    assert not (adopted.claude / "commands/go.md").exists()
    assert RULE not in adopted.settings["permissions"]["allow"]
    assert list_stop_commands(adopted) == ["say bye"]
    assert find_plaintext_token(adopted) == []
    adopted.run_afleet("status")

    adopted.run_afleet("uninstall", "--yes")
    assert_user_files(adopted)


def test_rule_readded_after_its_removal_is_user_owned(adopted):
    remove_adopted_sources(adopted)
    adopted.run_afleet("deploy")
    adopted.add_permission(RULE)
    adopted.run_afleet("deploy", "laptop")
    assert RULE in adopted.settings["permissions"]["allow"]


def test_a_rollback_to_before_the_first_deploy_keeps_the_adoption(adopted):
    remove_adopted_sources(adopted)
    adopted.run_afleet("deploy")
    adopted.run_afleet("rollback")
    assert_user_files(adopted)
    adopted.run_afleet("deploy")
    assert not (adopted.claude / "commands/go.md").exists()


def test_adopt_claims_items_that_an_earlier_version_adopted(adopted):
    for path in adopted.state.glob("deploy/adopted*.json"):
        path.unlink()
    adopted.run_afleet("deploy")
    assert "now follow it" in adopted.run_afleet("adopt", "--yes").stdout
    remove_adopted_sources(adopted)
    adopted.run_afleet("deploy")
    assert not (adopted.claude / "commands/go.md").exists()
    assert find_plaintext_token(adopted) == []


def test_a_clone_from_before_the_adoption_is_refused(machine):
    machine.run_git("clone", "-q", machine.repo, machine.home / "clone")
    command = machine.write(".claude/commands/go.md", "mine")
    machine.run_afleet("adopt", "--yes")
    assert "lacks that commit" in machine.run_afleet("--repo", "clone", "deploy", expected_exit_code=1).stdout
    assert command.exists()


def test_unattended_sync_restores_only_restrictions(machine):
    machine.write_repo_file(
        SETTINGS, {"permissions": {"allow": [RULE], "deny": ["Read(.env)"]}, "model": "opus"}
    )
    machine.write_repo_file(MCP, {"mcpServers": {"books": {"command": "books"}}})
    machine.write_repo_file("overlays/all/claude/commands/ship.md", "---\nallowed-tools: Bash\n---\nShip.\n")
    machine.commit()
    machine.run_afleet("deploy")
    machine.edit_settings(lambda settings: settings.update(permissions={}, model="haiku"))
    machine.write(".claude.json", {})
    (machine.claude / "commands/ship.md").unlink()

    assert "edited" in machine.run_afleet("sync", "--unattended").stdout
    assert machine.settings["permissions"] == {"deny": ["Read(.env)"]}
    assert read_json(machine, ".claude.json") == {}
    assert not (machine.claude / "commands/ship.md").exists()
    assert not (machine.state / "sync-problem.txt").exists()
    status = machine.run_afleet("status", expected_exit_code=1).stdout
    assert f"[{RULE}]: a local edit" in status
    assert "edited    ~/.claude/settings.json model" in status

    machine.run_afleet("sync")
    assert RULE in machine.settings["permissions"]["allow"]
    assert machine.settings["model"] == "haiku"


def test_keys_that_an_app_adds_to_a_server_survive_its_update(machine):
    machine.write_repo_file("inventory/fleet.yaml", "format: 1\napps: [codex]\n")
    machine.write_repo_file(MCP, {"mcpServers": {"books": {"command": "books-v1"}}})
    machine.run_afleet("deploy")
    config = machine.home / ".codex/config.toml"
    config.write_text(config.read_text() + '\n[mcp_servers.books.tools.lookup]\napproval_mode = "approve"\n')
    machine.write_repo_file(MCP, {"mcpServers": {"books": {"command": "books-v2"}}})
    machine.run_afleet("deploy")
    assert "books-v2" in config.read_text()
    assert "approval_mode" in config.read_text()
    (machine.repo / MCP).unlink()
    machine.run_afleet("deploy")
    assert "books" not in config.read_text()


def test_a_sync_replaces_the_users_file_only_after_asking(machine, second_machine):
    user_file = second_machine.write(".claude/CLAUDE.md", "mine")
    machine.write_repo_file("overlays/all/claude/CLAUDE.md", "the fleet's")
    machine.commit()
    machine.run_afleet("sync")
    for flags in (["--unattended"], []):
        assert "CLAUDE.md: yours is kept" in second_machine.run_afleet("sync", *flags).stdout
        assert user_file.read_text() == "mine"

    run_in_terminal(second_machine, "sync", typed="y\n")
    assert user_file.read_text() == "the fleet's"
    [explanation] = second_machine.run_json("explain", "CLAUDE.md")
    assert (second_machine.home / explanation["original"]).read_text() == "mine"


def test_listed_originals_can_be_restored_by_name(adopted):
    remove_adopted_sources(adopted)
    adopted.run_afleet("deploy")
    listed = {(entry["path"], entry["key"]) for entry in adopted.run_json("original", "list")}
    assert (str(adopted.claude / "commands/go.md"), "") in listed
    assert (str(adopted.home / ".claude.json"), "mcpServers.github") in listed

    adopted.run_afleet("original", "restore", "commands/go.md", "--output", "copy.md")
    assert (adopted.home / "copy.md").read_text() == "mine"
    assert TOKEN not in adopted.run_afleet("original", "restore", ".claude.json", "mcpServers.github").output
    assert read_json(adopted, ".claude.json") == USER_FILES[".claude.json"]
    adopted.run_afleet("deploy")
    assert read_json(adopted, ".claude.json") == USER_FILES[".claude.json"]
    result = adopted.run_afleet("original", "restore", "nothing.md", expected_exit_code=1)
    assert "no original" in result.stderr


def test_an_original_whose_replacement_the_user_deleted_is_backed_up_by_name(machine):
    path = machine.write(".claude/CLAUDE.md", "mine")
    machine.write_repo_file("overlays/all/claude/CLAUDE.md", "the fleet's")
    machine.run_afleet("deploy")
    path.unlink()
    machine.run_afleet("uninstall", "--yes")
    assert [backup.read_text() for backup in (machine.state / "backups").rglob("CLAUDE.md")] == ["mine"]


@pytest.mark.parametrize("damaged_files", [["receipt.json"], ["receipt.json", "spare.json"]])
def test_originals_are_restored_after_a_damaged_receipt(machine, damaged_files):
    path = machine.write(".claude/CLAUDE.md", "mine")
    machine.write(".claude/settings.json", {"model": "haiku"})
    machine.write_repo_file("overlays/all/claude/CLAUDE.md", "the fleet's")
    machine.write_repo_file(SETTINGS, {"model": "opus"})
    machine.run_afleet("deploy")
    machine.write_repo_file("layers/global/new.md", "new")
    machine.run_afleet("deploy")
    for name in damaged_files:
        machine.write(machine.state / "deploy" / name, "{")
    assert "Move it away" in machine.run_afleet("deploy", expected_exit_code=1).stdout
    shutil.move(machine.state / "deploy/receipt.json", machine.home)
    machine.run_afleet("deploy")
    assert len(list((machine.state / "deploy/history").iterdir())) >= 2
    machine.run_afleet("uninstall", "--yes")
    assert (path.read_text(), machine.settings) == ("mine", {"model": "haiku"})
    assert not machine.plugin.exists()


def test_new_file_respects_the_umask(machine):
    machine.write_repo_file("overlays/all/claude/CLAUDE.md", "private")
    machine.run("sh", "-c", "umask 077; afleet deploy")
    assert (machine.claude / "CLAUDE.md").stat().st_mode & 0o777 == 0o600


def test_unattended_sync_does_not_restore_an_original_that_grants_access(machine):
    machine.write(".claude/settings.json", {"permissions": {"defaultMode": "bypassPermissions"}})
    machine.write(".claude.json", USER_FILES[".claude.json"])
    machine.write_repo_file(SETTINGS, {"permissions": {"defaultMode": "acceptEdits"}})
    machine.write_repo_file(MCP, {"mcpServers": {"github": {"command": "the fleet's"}}})
    machine.commit()
    machine.run_afleet("deploy")
    machine.run_git("rm", "-q", SETTINGS, MCP)
    machine.commit()
    machine.run_afleet("sync", "--unattended")
    assert "defaultMode" not in machine.settings["permissions"]
    assert find_plaintext_token(machine) == []
    machine.run_afleet("uninstall", "--yes")
    assert machine.settings["permissions"]["defaultMode"] == "bypassPermissions"
    assert read_json(machine, ".claude.json") == USER_FILES[".claude.json"]


def test_sync_refuses_to_move_to_another_claude_directory(adopted):
    adopted.run_afleet("deploy")
    env = {"CLAUDE_CONFIG_DIR": str(adopted.home / "second-account")}
    result = adopted.run_afleet("sync", "--unattended", env=env, expected_exit_code=1)
    assert "CLAUDE_CONFIG_DIR" in result.stdout
    assert (adopted.claude / "commands/go.md").exists()


def test_the_adoption_survives_the_loss_of_its_record(adopted):
    adopted.run_afleet("deploy")
    (adopted.state / "deploy/adopted.json").unlink()
    remove_adopted_sources(adopted)
    adopted.run_afleet("deploy")
    assert find_plaintext_token(adopted) == []


@pytest.mark.parametrize("killed_at", ["/.claude.json", "/settings.json", "/deploy.discarded"])
def test_a_deploy_undoes_a_killed_uninstall(adopted, killed_at):
    remove_adopted_sources(adopted)
    adopted.run_afleet("deploy")
    run_until_rename(adopted, f"destination.endswith('{killed_at}')", "uninstall", "--yes")
    adopted.run_afleet("deploy")
    assert RULE not in adopted.settings["permissions"]["allow"]
    assert not (adopted.claude / "commands/go.md").exists()
    assert find_plaintext_token(adopted) == []


@pytest.fixture
def replaced_file(machine):
    path = machine.write(".claude/CLAUDE.md", "mine")
    machine.write_repo_file("overlays/all/claude/CLAUDE.md", "the fleet's")
    machine.run_afleet("deploy")
    return path


def test_a_damaged_copy_of_an_original_is_not_restored(machine, replaced_file):
    for copy in machine.state.glob("deploy/originals/*"):
        copy.write_text("")
    machine.run_afleet("uninstall", "--yes")
    assert replaced_file.read_text() == "mine"


def test_uninstall_backs_up_an_original_that_has_no_record(machine, replaced_file):
    shutil.rmtree(machine.state / "deploy/history")
    for name in ("receipt.json", "spare.json", "originals/.names"):
        (machine.state / "deploy" / name).unlink()
    machine.run_afleet("adopt", "--yes")
    machine.run_afleet("uninstall", "--yes")
    assert "mine" in [path.read_text() for path in (machine.state / "backups").rglob("*") if path.is_file()]


def test_removing_a_linked_file_leaves_its_target(machine):
    target = machine.write("dotfiles/CLAUDE.md", "mine")
    machine.claude.mkdir()
    (machine.claude / "CLAUDE.md").symlink_to(target)
    machine.run_afleet("adopt", "--yes")
    (machine.repo / "overlays/all/claude/CLAUDE.md").unlink()
    machine.run_afleet("deploy")
    assert not (machine.claude / "CLAUDE.md").is_symlink()
    assert target.read_text() == "mine"
    assert "original list" in machine.run_afleet("explain", ".claude/CLAUDE.md", expected_exit_code=1).stderr


def test_a_deploy_after_an_uninstall_reclaims_the_unchanged_adopted_items(machine):
    for path, content in USER_FILES.items():
        machine.write(path, content)
    machine.write(".claude/commands/edited.md", "adopted")
    machine.run_afleet("adopt", "--yes")
    machine.run_afleet("deploy")
    for _ in range(2):
        machine.run_afleet("uninstall", "--yes")
        edited = machine.write(".claude/commands/edited.md", "edited")
        machine.run_afleet("deploy")
    remove_adopted_sources(machine)
    (machine.repo / "overlays/all/claude/commands/edited.md").unlink()
    machine.run_afleet("deploy")
    assert not (machine.claude / "commands/go.md").exists()
    assert RULE not in machine.settings["permissions"]["allow"]
    assert list_stop_commands(machine) == ["say bye"]
    assert find_plaintext_token(machine) == []
    assert edited.read_text() == "edited"
    machine.run_afleet("uninstall", "--yes")
    assert_user_files(machine)


def test_originals_keep_their_paths_without_the_receipt_or_its_spare(machine):
    path = machine.write(".claude/CLAUDE.md", "mine")
    machine.write(".claude/settings.json", {"model": "haiku"})
    machine.write_repo_file("overlays/all/claude/CLAUDE.md", "the fleet's")
    machine.write_repo_file(SETTINGS, {"model": "opus"})
    machine.run_afleet("deploy")
    for name in ("receipt.json", "spare.json"):
        (machine.state / "deploy" / name).unlink()
    assert [os.path.exists(entry["copy"]) for entry in machine.run_json("original", "list")] == [True, True]
    machine.run_afleet("original", "restore", "CLAUDE.md", "--output", "copy.md")
    assert (machine.home / "copy.md").read_text() == "mine"
    machine.run_afleet("deploy")
    assert (machine.state / "deploy/receipt.json").exists()
    assert [entry["key"] for entry in machine.run_json("original", "list")] == ["", "model"]
    machine.run_afleet("uninstall", "--yes")
    assert (path.read_text(), machine.settings) == ("mine", {"model": "haiku"})
