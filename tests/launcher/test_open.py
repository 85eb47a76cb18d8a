import shutil

import pytest

pytestmark = pytest.mark.usefixtures("client")


def test_claude_code_starts_in_the_project_with_the_arguments_as_typed(machine):
    shop = machine.add_project("shop", path="code/my shop")
    machine.write_repo_file("inventory/machines.yaml", "machines:\n  laptop: {claude_dir: ~/other}\n")
    output = machine.run_afleet(
        "open", "Shop", "--", "--help", "a $b", "--", "-p", expected_exit_code=7
    ).stdout
    assert output == f"started in {shop} with config {machine.home}/other\n[--help]\n[a $b]\n[--]\n[-p]\n"
    assert 'Did you mean "shop"?' in machine.run_afleet("open", "shpo", expected_exit_code=1).stderr


def test_a_missing_project_is_cloned_once_that_is_agreed(machine):
    source = machine.add_project("source")
    machine.run_afleet("project", "add", "shop", "new/shop", "--repo", source)
    assert "--yes" in machine.run_afleet("open", "shop", expected_exit_code=2).stderr
    assert not (machine.home / "new").exists()
    assert (
        f"started in {machine.home}/new/shop"
        in machine.run_afleet("open", "shop", "--yes", expected_exit_code=7).stdout
    )
    assert (machine.home / "new/shop/README.md").exists()
    shutil.rmtree(source)
    assert "`repo:`" in machine.run_afleet("open", "source", expected_exit_code=1).stderr


@pytest.mark.slow
def test_without_a_terminal_the_projects_are_listed(machine, new_machine):
    assert "usage:" in new_machine("newcomer").run_afleet().stdout
    assert "afleet project scan" in machine.run_afleet().stdout
    machine.add_project("blog")
    machine.write(machine.add_project("shop", "--priority", "1") / "new.txt", "")
    machine.run_afleet("send", "shop", "Hello")
    rows = [line.split() for line in machine.run_afleet().stdout.splitlines()[1:]]
    assert rows == [["shop", "1", "1", "main", "*1"], ["blog", "3", "main"]]
    assert machine.run_json("open")[0]["git"] == {"branch": "main", "changed": 1, "ahead": 0, "behind": 0}


@pytest.mark.slow
def test_fleet_repo_opens_on_the_onboarding_until_no_step_is_left(machine):
    def open_fleet_repo(*arguments):
        output = machine.run_afleet("open", "fleet", *arguments, expected_exit_code=7).stdout
        return output.partition(f"started in {machine.repo} with config unset\n")[2].split()

    assert open_fleet_repo() == ["[/fleet:onboarding]"]
    assert (machine.plugin / "skills/onboarding/SKILL.md").is_file()
    machine.add_project("shop")
    assert open_fleet_repo("--", "--continue") == ["[--continue]"]
    broken_file = machine.write_repo_file("overlays/all/settings.json", "{")
    assert open_fleet_repo() == ["[/fleet:onboarding]"]
    broken_file.unlink()
    machine.run_afleet("onboarding", "skip", "profile", "remote", "machines", "secrets")
    assert open_fleet_repo() == ["[/fleet:onboarding]"]
    machine.run_afleet("deploy", "--files-only")
    assert open_fleet_repo() == []
    machine.write_repo_file("layers/global/new.md", "An uncommitted rule.\n")
    assert open_fleet_repo() == []


def test_repo_other_than_the_enrolled_one_opens_without_a_deploy(machine):
    machine.run_git("clone", "-q", machine.repo, machine.home / "other")
    output = machine.run_afleet("--repo", "other", "open", "fleet", expected_exit_code=7).stdout
    assert output == f"started in {machine.home}/other with config unset\n"
    assert not machine.plugin.exists()


def test_existing_fleet_opens_its_repo_without_onboarding_even_if_a_project_has_its_name(machine):
    project = machine.add_project("Fleet")
    for name, directory in (("fleet", project), ("@fleet", machine.repo)):
        output = machine.run_afleet("open", name, expected_exit_code=7).stdout
        assert output == f"started in {directory} with config unset\n"
    assert not machine.plugin.exists()
    assert [row["name"] for row in machine.run_json("open")] == ["Fleet"]
