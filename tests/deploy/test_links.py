"""Symlinks and special files at the path of a deployed file."""

import os
import shutil

import pytest

FILE = "overlays/all/claude/commands/go.md"


@pytest.mark.slow
@pytest.mark.parametrize("linked", ["commands", "commands/go.md"])
def test_undo_does_not_modify_the_fleet_repo_through_a_symlink(machine, linked):
    for text in ("one", "two"):
        source = machine.write_repo_file(FILE, text)
        machine.run_afleet("deploy")
    link = machine.claude / linked
    if link.is_dir():
        shutil.rmtree(link)
    else:
        link.unlink()
    link.symlink_to(machine.repo / "overlays/all/claude" / linked)
    assert "into a fleet repo" in machine.run_afleet("rollback", expected_exit_code=1).stdout
    machine.run_afleet("uninstall", "--yes")
    assert source.read_text() == "two"


@pytest.mark.slow
def test_deploy_does_not_write_keys_into_the_fleet_repo_through_a_symlink(machine):
    source = machine.write_repo_file("overlays/all/settings.json", '{"model": "opus"}')
    machine.write_repo_file("overlays/laptop/settings.json", {"model": "haiku"})
    machine.claude.mkdir()
    (machine.claude / "settings.json").symlink_to(source)
    assert "--replace-links" in machine.run_afleet("deploy", expected_exit_code=1).stdout
    assert "followed" not in machine.run_afleet("deploy", "--replace-links", "--dry-run").stdout
    machine.run_afleet("deploy", "--replace-links")
    assert (source.read_text(), machine.settings["model"]) == ('{"model": "opus"}', "haiku")


@pytest.mark.slow
def test_uninstall_preserves_a_source_that_links_to_the_deployed_file(machine):
    deployed_file = machine.write(".claude/commands/go.md", "one")
    (machine.repo / "overlays/all/claude").mkdir(parents=True)
    (machine.repo / "overlays/all/claude/commands").symlink_to(deployed_file.parent)
    machine.run_afleet("deploy")
    deployed_file.write_text("two")
    machine.run_afleet("deploy")
    machine.run_afleet("uninstall", "--yes")
    assert deployed_file.read_text() == "two"


@pytest.mark.slow
@pytest.mark.parametrize("linked", ["commands", "commands/go.md"])
def test_dangling_symlink_error_names_its_destination(machine, linked):
    machine.write_repo_file(FILE, "ours")
    link = machine.claude / linked
    link.parent.mkdir(parents=True)
    link.symlink_to(machine.home / "unmounted/there")
    assert "unmounted/there" in machine.run_afleet("deploy", expected_exit_code=1).stdout
    assert link.is_symlink()
    assert not (machine.home / "unmounted").exists()


def test_a_link_to_a_device_or_pipe_is_not_written_through(machine):
    machine.write_repo_file("overlays/all/claude/go.md", "ours")
    pipe = machine.home / "pipe"
    os.mkfifo(pipe)
    machine.claude.mkdir()
    (machine.claude / "go.md").symlink_to(pipe)
    assert "not a regular file" in machine.run_afleet("deploy", expected_exit_code=1).stdout
    assert pipe.is_fifo()


def test_dangling_source_directory_is_not_treated_as_empty(machine):
    machine.write_repo_file(FILE, "ours")
    machine.run_afleet("deploy")
    shutil.rmtree(machine.repo / "overlays")
    (machine.repo / "overlays").symlink_to(machine.home / "unmounted")
    assert "overlays" in machine.run_afleet("deploy", expected_exit_code=1).stderr
    assert (machine.claude / "commands/go.md").exists()


def test_uninstall_succeeds_after_a_created_directory_became_a_symlink(machine):
    machine.write_repo_file(FILE, "ours")
    machine.run_afleet("deploy")
    directory = machine.claude / "commands"
    directory.symlink_to(directory.rename(machine.home / "dotfiles"))
    machine.run_afleet("uninstall", "--yes")
    assert directory.is_symlink()
    assert not list(directory.iterdir())
