import json

import pytest

from tests.support.hooks import run_hook

OWN = {"type": "command", "command": "date"}


def render_status_line(machine, directory, used=None, session="one"):
    payload = {
        "session_id": session,
        "cwd": "/",
        "workspace": {"project_dir": str(directory)},
        "context_window": {"used_percentage": used, "current_usage": None},
    }
    command = machine.settings["statusLine"]["command"]
    return machine.run("/bin/sh", "-c", command, input=json.dumps(payload), env={"NO_COLOR": "1"}).stdout


def test_it_shows_project_machine_context_mail_and_degraded_hooks(machine):
    shop = machine.add_project("shop")
    machine.run_afleet("deploy")
    assert render_status_line(machine, shop) == "shop · laptop\n"
    assert render_status_line(machine, machine.home, 0) == "no project · laptop · context 0%\n"
    machine.run_afleet("send", "shop", "Hello")
    (machine.plugin / "pack/hooks/run.py").unlink()
    run_hook(machine, "PreToolUse", shop)
    assert render_status_line(machine, shop, 41.6).startswith(
        "shop · laptop · context 42% · mail 1 · hooks degraded (Pre"
    )


@pytest.mark.slow
def test_the_users_own_line_wins_whenever_it_comes_and_is_no_drift(machine):
    machine.write(".claude/settings.json", {"statusLine": OWN})
    machine.run_afleet("deploy", "--force")
    machine.run_afleet("status")
    assert machine.settings["statusLine"] == OWN
    machine.edit_settings(lambda settings: settings.pop("statusLine"))
    machine.run_afleet("deploy")
    assert "laptop" in render_status_line(machine, "/")
    machine.edit_settings(lambda settings: settings.update(statusLine=OWN))
    machine.run_afleet("status", "laptop")
    machine.run_afleet("uninstall", "--yes")
    assert machine.settings == {"statusLine": OWN}


@pytest.mark.slow
def test_a_line_in_the_repo_takes_over_and_gives_way_again(machine):
    machine.run_afleet("deploy")
    source = machine.write_repo_file("overlays/all/settings.json", {"statusLine": OWN})
    machine.run_afleet("deploy")
    assert machine.settings["statusLine"] == OWN
    source.unlink()
    machine.run_afleet("deploy")
    assert "laptop" in render_status_line(machine, "/")
    machine.run_afleet("rollback")
    assert machine.settings["statusLine"] == OWN


@pytest.mark.slow
def test_the_model_is_reminded_once_for_each_fill(machine):
    shop = machine.add_project("shop")
    machine.run_afleet("deploy")

    def reminded(used, event="UserPromptSubmit", session="one", **fields):
        render_status_line(machine, shop, used)
        fields |= {"session_id": session, "tool_name": "Bash", "tool_input": {"command": "true"}}
        return any("filling up" in result.stdout for result in run_hook(machine, event, shop, **fields))

    assert not reminded(60)
    assert not reminded(75, session="other")
    assert [reminded(used) for used in (75, 80, 68, None, 85, 20)] == [True] + [False] * 5
    assert not reminded(72, "PostToolUse", agent_id="subagent")
    assert reminded(72, "PostToolUse")
    (machine.plugin / "pack/hooks/run.py").unlink()  # a prompt that started Python would now fail
    assert not reminded(75)
