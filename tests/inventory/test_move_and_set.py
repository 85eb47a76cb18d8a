"""`afleet project move` and `afleet project set`."""

import pytest
import yaml

from tests.inventory.test_identity import PROJECTS, get_memory_index
from tests.snapshots.test_commands import run_guarded


def read_entry(machine, name):
    return yaml.safe_load((machine.repo / PROJECTS).read_text())["projects"][name]


@pytest.mark.slow
def test_move_takes_the_directory_and_its_local_data_along(machine, shop, start):
    machine.write_repo_file("layers/project/shop/rules.md", "SHOP_LAYER\n")
    machine.commit()
    machine.run_afleet("project", "set", "shop", "--no-share")
    machine.run_afleet("project", "add", "inner", machine.write(shop / "inner/file", "").parent)
    machine.run_afleet("deploy", "--files-only")
    worktrees = [machine.home / "outside", shop / "trees/inside"]
    for worktree in worktrees:
        machine.run_git("worktree", "add", worktree, cwd=shop)
    machine.write(shop / "README.md", "uncommitted")
    run_guarded(machine, shop, "git reset --hard")
    machine.write(get_memory_index(machine, shop), "- PRIVATE\n")
    destination = machine.home / "work/my shop"

    def move(path, *options, **arguments):
        return machine.run_afleet("project", "move", "store", path, *options, **arguments).output

    machine.run_afleet("project", "rename", "shop", "store")
    session = start(machine, shop, "running")
    assert "A session is running" in move(destination, expected_exit_code=1)
    session.kill()
    assert "contains" in move(shop / "below", expected_exit_code=1)
    hook = machine.write_repo_file(".git/hooks/commit-msg", "#!/bin/sh\nexit 1\n", 0o755)
    move(destination, expected_exit_code=1)
    assert shop.exists()
    assert not destination.exists()
    hook.unlink()

    assert "Moved ~/code/shop to ~/work/my shop" in move(destination)
    assert read_entry(machine, "store") == {"path": "~/work/my shop", "share": False, "id": "shop"}
    assert read_entry(machine, "inner") == {"path": "~/work/my shop/inner"}
    machine.run_afleet("deploy", "--files-only")
    machine.run_afleet("status")
    assert not shop.exists()
    assert get_memory_index(machine, destination).read_text() == "- PRIVATE\n"
    for worktree in (worktrees[0], destination / "trees/inside"):
        assert machine.run_git("status", "--porcelain", cwd=worktree) == ""
    assert [item["project"] for item in machine.run_json("snapshot", "list", "--project", "store")] == [
        "store"
    ]
    machine.run_afleet("snapshot", "restore", "latest", "--yes", cwd=destination)
    assert (destination / "README.md").read_text() == "uncommitted"

    machine.run_afleet("machine", "add", "server", "--ssh", "server.invalid")
    final_directory = destination.rename(machine.home / "work/final")
    assert "Neither" in move(machine.home / "typo", expected_exit_code=1)
    scan_output = machine.run_afleet("project", "scan", machine.home / "work").stdout
    assert f"afleet project move store {final_directory}" in scan_output
    assert len(machine.run_json("project", "list")) == 2
    assert "on this machine" in move(final_directory)
    assert read_entry(machine, "store")["paths"] == {"laptop": "~/work/final"}
    move(final_directory, "--all-machines")
    assert read_entry(machine, "store") == {"path": "~/work/final", "share": False, "id": "shop"}


@pytest.mark.slow
@pytest.mark.parametrize("interruption", ["KILL", "INT", "record-only"])
def test_repeating_an_unfinished_move_takes_the_local_data_along(machine, interruption):
    shop = machine.add_project("shop")
    worktree = machine.home / "outside"
    machine.run_git("worktree", "add", worktree, cwd=shop)
    machine.write(get_memory_index(machine, shop), "- PRIVATE\n")
    destination = machine.home / "moved"
    command = ("project", "move", "shop", destination)
    if interruption == "record-only":
        machine.run_afleet(*command, "--record-only")
        shop.rename(destination)
    else:
        script = f'#!/bin/sh\n[ "$1" != committed ] || {{ rm "$0"; kill -{interruption} "$AFLEET_PID"; }}\n'
        machine.write_repo_file(".git/hooks/reference-transaction", script, 0o755)
        shell = ("sh", "-c", 'AFLEET_PID=$$ exec afleet "$@"', "sh")
        assert machine.run(*shell, *command, expected_exit_code=None).returncode != 0
        assert read_entry(machine, "shop") == {"path": "~/moved"}
        assert destination.exists()

    machine.run_afleet(*command)
    assert get_memory_index(machine, destination).read_text() == "- PRIVATE\n"
    assert machine.run_git("status", "--porcelain", cwd=worktree) == ""


@pytest.mark.slow
def test_set_and_unset_every_option(machine):
    original = "projects:\n  shop:  # sells\n    path: ~/shop\n  blog: {path: ~/blog}\n"
    machine.write_repo_file(PROJECTS, original)
    machine.commit()

    def set_options(options, **arguments):
        return machine.run_afleet("project", "set", "shop", *options.split(), **arguments).output

    options = (
        "--priority 0 --repo me/shop --template python-uv --test-command ./check.sh --domain software "
        "--may-write blog --test-first --no-share --path laptop=/srv/shop"
    )
    set_options(options)
    assert read_entry(machine, "shop") == {
        "path": "~/shop",
        "priority": 0,
        "repo": "me/shop",
        "template": "python-uv",
        "test_command": "./check.sh",
        "domains": ["software"],
        "may_write": ["blog"],
        "test_first": True,
        "share": False,
        "paths": {"laptop": "/srv/shop"},
    }
    assert "already has" in set_options(options)
    for invalid in ("--priority 9", "--may-write blgo", "--no-domain x", "--path desk=/x"):
        set_options(f"--no-repo {invalid}", expected_exit_code=1)
    assert read_entry(machine, "shop")["repo"] == "me/shop"
    assert "Give an option" in set_options("", expected_exit_code=2)
    set_options(
        "--no-priority --no-repo --no-template --no-test-command --no-domain software --no-may-write blog "
        "--no-test-first --share --no-path laptop"
    )
    assert (machine.repo / PROJECTS).read_text() == original
    assert machine.run_git("status", "--porcelain") == ""


@pytest.mark.slow
def test_ignored_layer_file_moves_with_the_layer_and_is_never_committed(machine):
    machine.write_repo_file(PROJECTS, "projects: {shop: {path: ~/shop}}\n")
    machine.write_repo_file(".gitignore", "/layers/project/*/private.md\n")
    machine.write_repo_file("layers/project/shop/rules.md", "Use cents.\n")
    machine.write_repo_file("layers/project/shop/private.md", "PRIVATE\n")
    machine.commit()

    assert machine.run_afleet("project", "rename", "shop", "store").stderr == ""
    assert machine.run_git("status", "--porcelain", "--ignored") == "!! layers/project/store/private.md"

    archived_path = "removed/shop/layers/project/store/private.md"
    warning = machine.run_afleet("project", "remove", "store", "--yes").stderr
    assert f"does not ignore its new path {archived_path}" in warning
    assert machine.run_git("status", "--porcelain") == f"?? {archived_path}"
    assert (machine.repo / archived_path).read_text() == "PRIVATE\n"
    assert "PRIVATE" not in machine.run_git("log", "--patch")
