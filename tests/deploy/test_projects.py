"""Project directories that are moved, deleted or restored."""

import pytest

RULE = "layers/project/shop/rule.md"


@pytest.fixture
def shop(machine):
    machine.write_repo_file(RULE, "rule")
    directory = machine.add_project("shop")
    machine.run_afleet("deploy")
    return directory


def test_files_that_moved_with_a_project_stay_managed(machine, shop):
    moved = shop.rename(machine.home / "neuer Läden")
    machine.write_repo_file("inventory/projects.yaml", "projects:\n  shop: {path: ~/neuer Läden}\n")
    machine.run_afleet("deploy")
    machine.run_afleet("uninstall", "--yes")
    assert not list(moved.rglob("rule.md"))
    assert "fleet" not in (moved / ".git/info/exclude").read_text()
    assert not (machine.state / "deploy").exists()


@pytest.mark.slow
def test_rule_removal_is_deferred_while_the_project_directory_is_missing(machine, shop):
    moved = shop.rename(machine.home / "away")
    (machine.repo / RULE).unlink()
    machine.run_afleet("deploy")
    moved.rename(shop)
    machine.run_afleet("deploy")
    assert not list(shop.rglob("rule.md"))


@pytest.mark.slow
def test_new_enclosing_repository_gets_the_exclude_pattern(machine):
    machine.write_repo_file(RULE, "rule")
    directory = machine.write("mono/shop/README.md", "shop").parent
    machine.run_afleet("project", "add", "shop", directory)
    machine.run_afleet("deploy")
    machine.run_git("init", "-q", cwd=directory.parent)
    machine.run_afleet("deploy")
    assert "rule.md" not in machine.run_git("status", "--short", "-uall", cwd=directory)


@pytest.mark.slow
def test_rollback_does_not_recreate_a_deleted_project_directory(machine, shop):
    machine.write_repo_file("layers/global/new.md", "new")
    machine.run_afleet("deploy")
    shop.rename(machine.home / "away")
    machine.run_afleet("rollback")
    assert not shop.exists()
