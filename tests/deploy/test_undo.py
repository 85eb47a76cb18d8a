"""`afleet rollback` and `afleet uninstall`."""

import shutil

import pytest

SETTINGS = "overlays/all/settings.json"
FILE = "overlays/all/claude/commands/go.md"


@pytest.mark.slow
def test_each_rollback_reverts_only_the_changes_of_one_deploy(machine):
    deployed = machine.claude / "commands/go.md"
    for version in ("one", "two", "three"):
        machine.write_repo_file(FILE, version)
        machine.write_repo_file(SETTINGS, {"model": version, "permissions": {"deny": [version]}})
        machine.run_afleet("deploy")
    machine.add_permission("Bash(make *)")
    for version in ("two", "one"):
        machine.run_afleet("rollback")
        assert deployed.read_text() == version
        assert machine.settings["model"] == version
        assert machine.settings["permissions"]["deny"] == [version]
    machine.run_afleet("rollback")
    assert machine.settings == {"permissions": {"allow": ["Bash(make *)"]}}
    assert not machine.plugin.exists()
    assert "no earlier deploy" in machine.run_afleet("rollback", expected_exit_code=1).stderr


@pytest.mark.slow
def test_rollback_restores_an_overwritten_edit_as_a_local_edit(machine):
    machine.write_repo_file(FILE, "ours")
    machine.run_afleet("deploy")
    deployed = machine.write(".claude/commands/go.md", "edited")
    machine.run_afleet("deploy", "--force")
    machine.run_afleet("rollback")
    machine.run_afleet("deploy", expected_exit_code=1)
    assert deployed.read_text() == "edited"


@pytest.mark.slow
def test_uninstall_reverts_only_managed_keys(machine):
    machine.write(".claude/settings.json", {"model": "haiku", "permissions": {"deny": ["Both"]}})
    machine.write_repo_file(
        SETTINGS, {"model": "opus", "language": "French", "permissions": {"deny": ["Both", "Ours"]}}
    )
    machine.run_afleet("deploy")
    machine.edit_settings(lambda settings: settings.update(theme="dark"))
    machine.run_afleet("uninstall", "--yes")
    assert machine.settings == {"model": "haiku", "permissions": {"deny": ["Both"]}, "theme": "dark"}


@pytest.mark.slow
def test_uninstall_without_a_fleet_repo_keeps_a_local_edit(machine):
    machine.write_repo_file(FILE, "ours")
    machine.run_afleet("deploy")
    deployed = machine.write(".claude/commands/go.md", "edited")
    machine.repo.rename(machine.home / "gone")
    machine.run_afleet("uninstall", "--yes", expected_exit_code=1)
    assert deployed.read_text() == "edited"
    assert not machine.plugin.exists()
    machine.run_afleet("uninstall", "--yes", "--force")
    assert not machine.claude.exists()


def test_uninstall_without_a_terminal_requires_the_yes_option(machine):
    machine.run_afleet("deploy")
    assert "--yes" in machine.run_afleet("uninstall", expected_exit_code=2, input="y\n").stderr
    machine.run_afleet("status")


@pytest.mark.slow
def test_file_that_initially_matched_the_repo_is_kept_as_an_original(machine):
    deployed = machine.write(".claude/commands/go.md", "mine")
    machine.write_repo_file(FILE, "mine")
    machine.run_afleet("deploy")
    deployed.write_text("edited")
    machine.write_repo_file(FILE, "ours")
    machine.run_afleet("deploy", "--force")
    machine.run_afleet("uninstall", "--yes")
    assert deployed.read_text() == "mine"


@pytest.mark.slow
def test_forced_retry_of_a_rollback_targets_the_same_deploy(machine):
    for version in ("one", "two"):
        machine.write_repo_file(FILE, version)
        machine.run_afleet("deploy")
    deployed = machine.write(".claude/commands/go.md", "edited")
    assert "--force" in machine.run_afleet("rollback", expected_exit_code=1).stdout
    machine.run_afleet("rollback", "--force")
    assert deployed.read_text() == "one"


@pytest.mark.slow
def test_rollback_skips_a_deploy_that_wrote_nothing(machine):
    for version in ("one", "two"):
        machine.write_repo_file(FILE, version)
        machine.run_afleet("deploy")
    machine.write(".claude/agents", "a file where a directory is needed")
    machine.write_repo_file("overlays/all/claude/agents/new.md", "new")
    assert "not a directory" in machine.run_afleet("deploy", expected_exit_code=1).stdout
    machine.run_afleet("rollback")
    assert (machine.claude / "commands/go.md").read_text() == "one"


@pytest.mark.slow
def test_uninstall_is_complete_after_a_lost_receipt(machine):
    machine.write(".claude/commands/go.md", "mine")
    machine.write_repo_file(FILE, "ours")
    machine.run_afleet("deploy")
    (machine.state / "deploy/receipt.json").unlink()
    machine.run_afleet("deploy")
    machine.run_afleet("uninstall", "--yes")
    assert not machine.plugin.exists()
    assert (machine.claude / "commands/go.md").read_text() == "mine"


@pytest.mark.slow
def test_rollback_undoes_what_a_deploy_restored(machine):
    replaced_file = machine.write(".claude/commands/go.md", "mine")
    machine.write(".claude/settings.json", {"model": "haiku"})
    machine.write_repo_file(FILE, "ours")
    machine.write_repo_file("overlays/all/claude/agents/deleted.md", "deleted")
    dropped_source = machine.write_repo_file("overlays/all/claude/dropped.md", "dropped")
    machine.write_repo_file(SETTINGS, {"model": "opus", "language": "French"})
    machine.run_afleet("deploy")
    machine.write_repo_file("overlays/all/claude/new.md", "new")
    machine.run_afleet("deploy")
    shutil.rmtree(machine.claude / "agents")
    (machine.claude / "dropped.md").unlink()
    machine.edit_settings(lambda settings: settings.pop("language"))
    expected_settings = machine.settings
    dropped_source.unlink()
    (machine.repo / FILE).unlink()
    machine.write_repo_file(SETTINGS, {"language": "French"})
    machine.run_afleet("deploy")
    assert (replaced_file.read_text(), machine.settings["model"]) == ("mine", "haiku")

    machine.run_afleet("rollback")
    assert replaced_file.read_text() == "ours"
    assert machine.settings == expected_settings
    assert not (machine.claude / "agents").exists()
    assert not (machine.claude / "dropped.md").exists()
    machine.write(".claude/dropped.md", "dropped")
    machine.run_afleet("rollback")
    assert (machine.claude / "agents/deleted.md").read_text() == "deleted"
    machine.run_afleet("uninstall", "--yes")
    assert (replaced_file.read_text(), machine.settings) == ("mine", {"model": "haiku"})
