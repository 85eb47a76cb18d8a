"""`afleet onboarding` derives each step's state from the fleet repo and the machine."""

import json

import pytest

from afleet.onboarding.steps import STEP_CHECKS
from afleet.repo_exchange.commits import FETCHED_REF_PREFIX


def read_steps(machine):
    return {row["step"]: row for row in machine.run_json("onboarding", "status")}


def list_steps_in_state(machine, state):
    return [name for name, row in read_steps(machine).items() if row["state"] == state]


def test_status_writes_nothing_and_suggests_project_directories(machine):
    for name in ("work/api", "work/web", "play/game"):
        machine.write(f"{name}/.git/HEAD", "")
    directories = [
        machine.home / name for name in ("play/game", "work/api", "work/web", "deleted/old", "fleet")
    ]
    machine.write(".claude.json", {"projects": {str(directory): {} for directory in directories}})
    machine.write(".claude/CLAUDE.md", "Be brief.\n")
    before = machine.snapshot(".cache")
    steps = read_steps(machine)
    assert machine.snapshot(".cache") == before
    assert [row["state"] for row in steps.values()] == ["todo"] * 7
    assert steps["projects"]["detail"].endswith("in ~/work, ~/play.")
    assert "overlays/all/claude/CLAUDE.md" in steps["adopt"]["detail"]


@pytest.mark.slow
def test_skipped_step_stays_skipped_until_it_is_done_or_reopened(machine):
    result = machine.run_afleet("onboarding", "skip", "profile", "remot", expected_exit_code=2)
    assert 'Did you mean "remote"?' in result.stderr
    machine.write(machine.state / "onboarding.json", "{ damaged")
    machine.run_afleet("onboarding", "skip", "profile", "remote", "machines")
    assert list_steps_in_state(machine, "skipped") == ["profile", "remote", "machines"]
    machine.write_repo_file("overlays/laptop/layers/global/profile.md.j2", "On {{ machine }}.\n")
    machine.run_afleet("onboarding", "reopen", "remote")
    machine.write(".claude/settings.json", "{ damaged")
    steps = read_steps(machine)
    assert [steps[name]["state"] for name in ("profile", "remote", "machines")] == ["done", "todo", "skipped"]
    assert "settings.json" in steps["adopt"]["detail"]
    assert "uncommitted" in steps["deploy"]["detail"]


@pytest.mark.slow
def test_half_finished_steps_are_not_done(machine):
    machine.run_afleet("init", machine.repo, "--remote", machine.home / "missing.git")
    assert machine.run_git("log", "-1", "--format=%s") == "Set the remote"
    machine.run_afleet("machine", "add", "server")
    machine.run_afleet("secret", "set", "TOKEN", "--machines", "laptop", input="value")
    steps = read_steps(machine)
    expected_details = {"remote": "has not completed", "machines": "Without a key", "secrets": "recovery key"}
    for name, detail in expected_details.items():
        assert steps[name]["state"] == "todo"
        assert detail in steps[name]["detail"]


@pytest.mark.slow
def test_unreachable_remote_is_noted_and_the_last_status_ends_the_onboarding(machine):
    machine.run_git("init", "-q", "--bare", machine.home / "remote.git")
    machine.run_afleet("init", machine.repo, "--remote", machine.home / "remote.git")
    machine.run_git("update-ref", FETCHED_REF_PREFIX + "main", "HEAD")
    (machine.home / "remote.git").rename(machine.home / "moved.git")
    machine.run_afleet("onboarding", "skip", *STEP_CHECKS)
    assert "could not be fetched" in read_steps(machine)["machines"]["detail"]
    assert json.loads((machine.state / "onboarding.json").read_text())["phase"] == "finished"
