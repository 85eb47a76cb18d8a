"""Regression scenarios, taken from failures of similar tools."""

import json

import pytest

SETTINGS = "overlays/all/settings.json"
MCP = "overlays/all/mcp.json"
XDG_DIRECTORIES = (".local", ".cache", ".config")


def make_hook_group(command, matcher="Bash"):
    return {"matcher": matcher, "hooks": [{"type": "command", "command": command}]}


def list_commands(settings, event="PreToolUse"):
    return [entry["command"] for group in settings["hooks"][event] for entry in group["hooks"]]


@pytest.mark.slow
def test_deploy_preserves_settings_that_claude_code_added(machine):
    machine.write_repo_file(SETTINGS, {"model": "opus", "hooks": {"PreToolUse": [make_hook_group("ours")]}})
    machine.run_afleet("deploy")
    machine.add_permission("Bash(make *)")

    def edit_like_claude_code(settings):
        settings["toggle"] = True
        settings["hooks"]["PreToolUse"].append(make_hook_group("theirs"))

    machine.edit_settings(edit_like_claude_code)
    machine.write_repo_file(SETTINGS, {"model": "sonnet", "hooks": {"PreToolUse": [make_hook_group("ours")]}})
    machine.run_afleet("deploy")
    settings = machine.settings
    assert (settings["model"], settings["toggle"], list_commands(settings)) == (
        "sonnet",
        True,
        ["ours", "theirs"],
    )
    assert "Bash(make *)" in settings["permissions"]["allow"]
    before = machine.snapshot(times=True)
    assert "up to date" in machine.run_afleet("deploy").stdout
    assert machine.snapshot(times=True) == before


@pytest.mark.slow
def test_local_edit_of_a_managed_key_is_kept_until_forced(machine):
    machine.write_repo_file(SETTINGS, {"model": "opus"})
    machine.run_afleet("deploy")
    machine.edit_settings(lambda settings: settings.update(model="haiku"))
    machine.write_repo_file(SETTINGS, {"model": "opus", "language": "French"})
    assert "settings.json model" in machine.run_afleet("deploy", expected_exit_code=1).stdout
    assert (machine.settings["model"], machine.settings["language"]) == ("haiku", "French")
    machine.run_afleet("deploy", "--force")
    assert machine.settings["model"] == "opus"
    (backup,) = (machine.state / "backups").rglob("settings.json")
    assert json.loads(backup.read_text())["model"] == "haiku"


@pytest.mark.slow
def test_each_machine_gets_only_its_own_overlays(machine, new_machine):
    machine.write_repo_file(
        "inventory/machines.yaml", "machines:\n  laptop: {overlays: [home]}\n  desk: {overlays: [work]}\n"
    )
    machine.write_repo_file("overlays/all/settings.json.j2", '{"env": {"DATA": "{{ home }}/data"}}')
    machine.write_repo_file("overlays/home/claude/commands/games.md", "games")
    machine.write_repo_file("overlays/work/claude/commands/report.md", "report")
    machine.write(".claude/plugins/cache/big", "cache")
    second_machine = new_machine("desk", "Sam Smith")
    second_machine.run_afleet("init", machine.repo, "--machine", "desk")
    for current, other, command in (
        (machine, second_machine, "games.md"),
        (second_machine, machine, "report.md"),
    ):
        current.run_afleet("deploy")
        assert current.settings["env"]["DATA"] == f"{current.home}/data"
        assert [path.name for path in (current.claude / "commands").iterdir()] == [command]
        files = [path for path in current.claude.rglob("*") if path.is_file()]
        assert not [path for path in files if str(other.home).encode() in path.read_bytes()]
    assert not (second_machine.claude / "plugins").exists()


def test_removal_from_the_repo_removes_only_unedited_managed_items(machine):
    skill = machine.write_repo_file("overlays/all/claude/skills/old/SKILL.md", "old")
    edited = machine.write_repo_file("overlays/all/claude/commands/edited.md", "ours")
    machine.write_repo_file(
        SETTINGS, {"permissions": {"deny": ["Read(a)"]}, "hooks": {"PreToolUse": [make_hook_group("ours")]}}
    )
    machine.write_repo_file(MCP, {"mcpServers": {"ours": {"command": "a"}}})
    machine.write(".claude.json", {"mcpServers": {"theirs": {"command": "b"}}})
    machine.write(
        ".claude/settings.json",
        {"permissions": {"deny": ["Read(b)"]}, "hooks": {"PreToolUse": [make_hook_group("x")]}},
    )
    machine.write(".claude/skills/mine/SKILL.md", "mine")
    machine.run_afleet("deploy")
    machine.write(".claude/commands/edited.md", "edited here")
    for path in (skill, edited, machine.repo / SETTINGS, machine.repo / MCP):
        path.unlink()
    assert "commands/edited.md" in machine.run_afleet("deploy", expected_exit_code=1).stdout
    assert sorted(path.name for path in (machine.claude / "skills").iterdir()) == ["fleet", "mine"]
    assert (machine.claude / "commands/edited.md").read_text() == "edited here"
    assert (machine.settings["permissions"]["deny"], list_commands(machine.settings)) == (["Read(b)"], ["x"])
    assert list(json.loads((machine.home / ".claude.json").read_text())["mcpServers"]) == ["theirs"]


@pytest.mark.slow
def test_uninstall_after_two_deploys_restores_the_original_files(machine):
    machine.write(
        ".claude/settings.json", '\ufeff{\r\n\t"model": "haiku", "permissions": {"allow": []}}', 0o640
    )
    machine.write(".claude/commands/go.md", "mine", 0o700)
    machine.write(".claude.json", '{"userID":"ü"}', 0o600)
    project = machine.add_project("shop")
    before = machine.snapshot(*XDG_DIRECTORIES)
    for version in ("one", "two"):
        machine.write_repo_file(
            SETTINGS, {"model": version, "hooks": {"Stop": [make_hook_group(version)]}, "env": {}}
        )
        machine.write_repo_file(MCP, {"mcpServers": {version: {"command": version}}})
        machine.write_repo_file("overlays/all/claude/commands/go.md", version)
        machine.write_repo_file(f"layers/project/shop/{version}.md", version)
        machine.run_afleet("deploy")
        assert (machine.claude / "commands/go.md").read_text() == machine.settings["model"] == version
        assert machine.run_git("status", "--porcelain", cwd=project) == ""
    machine.run_afleet("uninstall", "--yes")
    index = "code/shop/.git/index"
    assert machine.snapshot(*XDG_DIRECTORIES, index) == {
        path: entry for path, entry in before.items() if path != index
    }


@pytest.mark.slow
@pytest.mark.parametrize("content", ['{"projects": {"a"', "", "[]", '{"mcpServers": 3}'])
def test_corrupt_shared_file_is_not_modified(machine, content):
    machine.write_repo_file(MCP, {"mcpServers": {"ours": {"command": "a"}}})
    path = machine.write(".claude.json", content)
    assert ".claude.json" in machine.run_afleet("deploy", "--force", expected_exit_code=1).stdout
    assert path.read_text() == content
    path.write_text('{"oauthAccount": {"id": 1}, "cut": "\\ud83d"}')
    machine.run_afleet("deploy")
    assert json.loads(path.read_text()) == {
        "oauthAccount": {"id": 1},
        "cut": "\ud83d",
        "mcpServers": {"ours": {"command": "a"}},
    }


@pytest.mark.slow
def test_deploy_restores_hooks_that_status_reports_as_deleted(machine):
    machine.write_repo_file(SETTINGS, {"hooks": {"PreToolUse": [make_hook_group("lint.sh")]}})
    machine.run_afleet("deploy")
    machine.run_afleet("status")
    machine.add_permission("Bash(ls)")
    machine.edit_settings(lambda settings: settings.pop("hooks"))
    (machine.plugin / "hooks/hooks.json").unlink()
    output = machine.run_afleet("status", expected_exit_code=1).stdout
    assert "lint.sh" in output
    assert "hooks/hooks.json" in output
    machine.run_afleet("deploy")
    assert list_commands(machine.settings) == ["lint.sh"]
    assert "Bash(ls)" in machine.settings["permissions"]["allow"]
    machine.run_afleet("status")


@pytest.mark.slow
def test_changed_hook_is_updated_in_place(machine):
    def deploy_hook(timeout):
        group = {"hooks": [{"type": "command", "command": "a", "timeout": timeout, "note": "ours"}]}
        machine.write_repo_file(SETTINGS, {"hooks": {"Stop": [group]}})
        return machine.run_afleet("deploy").stdout

    deploy_hook(1)
    machine.edit_settings(lambda settings: settings["hooks"]["Stop"][0]["hooks"][0].pop("note"))
    assert "laptop: up to date" in deploy_hook(1)
    assert "laptop: 1 updated\n" in deploy_hook(2)
    timeouts = [entry["timeout"] for group in machine.settings["hooks"]["Stop"] for entry in group["hooks"]]
    assert timeouts == [2]


def test_symlinked_settings_file_is_replaced_only_with_replace_links(machine):
    target = machine.write("dotfiles/settings.json", {"theme": "dark"})
    machine.claude.mkdir()
    link = machine.claude / "settings.json"
    link.symlink_to(target)
    machine.write_repo_file(SETTINGS, {"model": "opus"})
    assert str(target) in machine.run_afleet("deploy").stdout
    assert link.is_symlink()
    assert json.loads(target.read_text())["model"] == "opus"
    machine.write_repo_file(SETTINGS, {"model": "haiku"})
    machine.run_afleet("deploy", "--replace-links")
    assert not link.is_symlink()
    assert (machine.settings["model"], json.loads(target.read_text())["model"]) == ("haiku", "opus")


@pytest.mark.slow
@pytest.mark.parametrize("configured_by", ["variable", "inventory"])
def test_custom_claude_directory_receives_all_files(machine, configured_by):
    if configured_by == "variable":
        machine.env["CLAUDE_CONFIG_DIR"] = str(machine.home / "moved")
    else:
        machine.write_repo_file("inventory/machines.yaml", "machines:\n  laptop: {claude_dir: ~/moved}\n")
    machine.write_repo_file(MCP, {"mcpServers": {"a": {"command": "a"}}})
    machine.run_afleet("deploy")
    names = {path.name for path in (machine.home / "moved").iterdir()}
    assert names >= {".claude.json", "settings.json", "skills"}
    assert not machine.claude.exists()
    assert not (machine.home / ".claude.json").exists()


@pytest.mark.slow
def test_mcp_servers_in_settings_json_are_reported(machine):
    machine.write(".claude/settings.json", {"mcpServers": {"lost": {"command": "a"}}})
    machine.run_afleet("deploy")
    assert "ignores the mcpServers in ~/.claude/settings.json: lost" in machine.run_afleet("doctor").stdout
    machine.write_repo_file(SETTINGS, {"mcpServers": {"lost": {"command": "a"}}})
    assert "mcp.json" in machine.run_afleet("deploy", expected_exit_code=1).stderr


@pytest.mark.slow
def test_machine_name_is_checked_against_the_inventory(machine):
    machine.write_repo_file("layers/global/name.md.j2", "I am {{ machine }}.")
    machine.run_afleet("deploy")
    assert "I am laptop." in next(machine.claude.rglob("name.md")).read_text()
    assert "Known machines: laptop" in machine.run_afleet("deploy", "lapto", expected_exit_code=1).stderr
    machine.write_repo_file("inventory/machines.yaml", "machines:\n  desk:\n  server:\n")
    assert "Known machines: desk, server" in machine.run_afleet("deploy", expected_exit_code=1).stderr
