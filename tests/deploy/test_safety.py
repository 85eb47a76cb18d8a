"""Killed deploys, concurrent writes, outdated clones and masking in diffs."""

import json
import os
import subprocess

import pytest

from afleet.pack import files
from afleet.pack.converge import service, slots
from tests.deploy.interruption import run_until_rename
from tests.support.machine import BIN

XDG_DIRECTORIES = (".local", ".cache", ".config")


def write_sources(machine, text):
    machine.write_repo_file("overlays/all/settings.json", {"model": text, "permissions": {"deny": [text]}})
    machine.write_repo_file("overlays/all/mcp.json", {"mcpServers": {text: {"command": text}}})
    machine.write_repo_file("overlays/all/claude/commands/same.md", text)
    machine.write_repo_file(f"overlays/all/claude/{text}/only.md", text)


@pytest.mark.slow
@pytest.mark.parametrize("rename_count", range(1, 14))
def test_a_deploy_killed_at_any_write_is_completed_by_the_next(machine, rename_count):
    machine.write(".claude/settings.json", '{"model": "mine"}')
    machine.write(".claude/second/only.md", "mine")
    original = machine.snapshot(*XDG_DIRECTORIES)
    write_sources(machine, "first")
    machine.run_afleet("deploy")
    write_sources(machine, "second")
    run_until_rename(
        machine, f"count == {rename_count}", "deploy", expected_exit_code=-9 if rename_count < 12 else None
    )
    write_sources(machine, "third")
    machine.run_afleet("deploy")
    assert machine.settings["permissions"]["deny"] == ["third"]
    assert list(json.loads((machine.home / ".claude.json").read_text())["mcpServers"]) == ["third"]
    machine.run_afleet("uninstall", "--yes")
    assert machine.snapshot(*XDG_DIRECTORIES) == original


def kill_at_last_write(machine, *command):
    run_until_rename(machine, "destination.endswith('deploy/receipt.json')", *command)


@pytest.mark.slow
@pytest.mark.parametrize(("killed_command", "model"), [("deploy", "second"), ("rollback", "first")])
def test_rollback_recovers_from_a_killed_run(machine, killed_command, model):
    for text in ("first", "second"):
        write_sources(machine, text)
        machine.run_afleet("deploy")
    write_sources(machine, "third")
    kill_at_last_write(machine, killed_command)
    machine.run_afleet("rollback")
    assert machine.settings["model"] == (machine.claude / "commands/same.md").read_text() == model


@pytest.mark.slow
def test_original_restored_by_a_killed_deploy_is_not_a_local_edit(machine):
    machine.write(".claude/settings.json", '{"model": "mine"}')
    machine.write(".claude/first/only.md", "mine")
    write_sources(machine, "first")
    machine.run_afleet("deploy")
    machine.run_git("stash", "--include-untracked")
    kill_at_last_write(machine, "deploy")
    machine.run_git("stash", "pop")
    machine.run_afleet("deploy")
    machine.run_afleet("uninstall", "--yes")
    assert machine.settings["model"] == (machine.claude / "first/only.md").read_text() == "mine"


def test_a_write_by_claude_code_between_plan_and_rename_is_kept(machine, monkeypatch):
    path = machine.write(".claude.json", {"old": 1})
    real_fsync = os.fsync
    writes = []

    def write_concurrently(descriptor):
        if os.path.exists(files.get_staging_path(str(path), "new")) and not writes:
            writes.append(path.write_text('{"old": 1, "new": 2}'))
        real_fsync(descriptor)

    monkeypatch.setattr(os, "fsync", write_concurrently)
    target = {"format": "json", "slots": {slots.make_key_slot(["ours"]): {"value": 3, "source": "x"}}}
    bundle = {"machine": "m", "state": str(machine.state), "pack": "", "python": "", "excludes": {}}
    origin = {"commit": None, "dirty": True}
    service.handle_request(
        {"bundle": bundle | {"targets": {str(path): target}}, "origin": origin, "apply": True}
    )
    assert writes
    assert json.loads(path.read_text()) == {"old": 1, "new": 2, "ours": 3}


@pytest.mark.slow
def test_concurrent_deploys_do_not_interleave(machine):
    clones = [machine.home / name for name in "abcd"]
    for clone in clones:
        machine.run_git("clone", "-q", machine.repo, clone)
        for number in range(60):
            machine.write(clone / f"overlays/all/claude/commands/{number}.md", clone.name)
    processes = [
        subprocess.Popen(
            [BIN / "afleet", "--repo", clone, "deploy"], env=machine.env, stdout=subprocess.DEVNULL
        )
        for clone in clones
    ]
    assert 0 in [process.wait() for process in processes]
    (winner,) = {path.read_text() for path in (machine.claude / "commands").iterdir()}
    machine.run_afleet("--repo", machine.home / winner, "status")


@pytest.mark.slow
def test_deploy_from_an_outdated_clone_requires_force(machine):
    clone = machine.home / "clone"
    machine.run_git("clone", "-q", machine.repo, clone)
    machine.write_repo_file("layers/global/new.md", "new")
    machine.commit()
    machine.run_afleet("deploy")
    assert "lacks that commit" in machine.run_afleet("--repo", clone, "deploy", expected_exit_code=1).stdout
    machine.run_git("fetch", "-q", cwd=clone)
    assert "is behind" in machine.run_afleet("--repo", clone, "deploy", expected_exit_code=1).stdout
    machine.run_git("commit", "-q", "--amend", "-m", "Reworded")
    machine.run_afleet("deploy")
    assert list(machine.claude.rglob("new.md"))
    machine.run_afleet("--repo", clone, "deploy", "--force")
    assert not list(machine.claude.rglob("new.md"))


def test_dry_run_shows_a_masked_diff_without_writing(machine):
    token = "ghp_" + "a1B2c3" * 6
    machine.write(".claude.json", {"mcpServers": {"a": {"command": "old", "env": {"PIN": "correct horse"}}}})
    machine.write(".claude/notes.md", f"use {token}\n")
    machine.write_repo_file("overlays/all/mcp.json", {"mcpServers": {"a": {"command": "new"}}})
    machine.write_repo_file("overlays/all/claude/notes.md", "use the vault\n")
    before = machine.snapshot(times=True)
    output = machine.run_afleet("deploy", "--dry-run", "--diff").stdout
    assert machine.snapshot(times=True) == before
    assert '+  "command": "new"' in output
    assert "+use the vault" in output
    assert token not in output
    assert "correct horse" not in output


def test_diff_masks_a_password_identified_only_by_its_key(machine):
    machine.write(".claude/settings.json", {"env": {"DB": "hunter2"}})
    machine.write_repo_file(
        "overlays/all/settings.json", {"env": {"DB": "none", "API_TOKEN": "0a1b2c3d4e5f"}}
    )
    output = machine.run_afleet("status", "--diff", expected_exit_code=1).stdout
    assert '"none"' in output
    assert "hunter2" not in output
    assert "0a1b2c3d4e5f" not in output


@pytest.mark.slow
def test_source_can_change_between_directory_and_file(machine):
    inner = machine.write_repo_file("overlays/all/claude/thing/inner.md", "inner")
    machine.run_afleet("deploy")
    inner.unlink()
    inner.parent.rmdir()
    inner.parent.write_text("file")
    machine.run_afleet("deploy")
    assert (machine.claude / "thing").read_text() == "file"
    inner.parent.unlink()
    machine.write_repo_file(inner, "inner")
    machine.run_afleet("deploy")
    assert (machine.claude / "thing/inner.md").read_text() == "inner"


@pytest.mark.slow
@pytest.mark.parametrize("content", ["{", '{"format": 1}'])
def test_deploy_reports_a_damaged_receipt(machine, content):
    machine.run_afleet("deploy")
    (machine.state / "deploy/receipt.json").write_text(content)
    assert "receipt.json is damaged" in machine.run_afleet("deploy", expected_exit_code=1).stdout


@pytest.mark.slow
def test_empty_git_directory_above_a_project_is_ignored(machine):
    (machine.home / ".git").mkdir()
    machine.write("notes/a.md", "a")
    machine.run_afleet("project", "add", "notes", "notes", "--domain", "writing")
    machine.run_afleet("deploy")
    assert list((machine.home / ".git").iterdir()) == []
