"""No command reports success while the deployed hooks are off."""

import json
import shutil

import pytest

from afleet.pack.guards import GUARDS
from tests.deploy.remote.helpers import write_machine_inventory
from tests.support import claude
from tests.support.hooks import get_denial_reason, run_hook
from tests.support.machine import CHECKOUT
from tests.support.mock_api import make_tool_call
from tests.support.sshd import start_ssh_hosts

WRAPPER = (CHECKOUT / "hooks/safe-run.sh").read_text()
SILENT_WRAPPER = "#!/bin/sh\nexit 0\n"
NOTE = "overlays/all/claude/note.md"


@pytest.fixture
def deployed(machine, setup_cache):
    def deploy():
        machine.write_repo_file(
            "inventory/projects.yaml", "projects: {shop: {path: ~/shop}, blog: {path: ~/blog}}"
        )
        for name in ("shop", "blog"):
            machine.write(f"{name}/README.md", "")
        machine.run_afleet("deploy")

    setup_cache.run_step(deploy, machine)
    return machine


def is_guarded(machine):
    return 'project "blog"' in (get_denial_reason(machine, machine.home / "shop", "~/blog/a") or "")


def truncate_bytecode(plugin, module):
    directory, _, name = module.rpartition("/")
    [path] = (plugin / "pack" / directory).glob(f"__pycache__/{name}.*.pyc")
    path.write_bytes(path.read_bytes()[:40])


@pytest.mark.parametrize(
    "module", ["hooks/dispatch", "guards/boundary", "shell/programs/git", "hooks/handlers/handover"]
)
@pytest.mark.slow
def test_truncated_bytecode_fails_status_until_a_deploy_repairs_it(deployed, module):
    truncate_bytecode(deployed.plugin, module)
    before = deployed.snapshot()
    [status] = deployed.run_json("status", expected_exit_code=1)
    assert "EOFError" in status["hook_problems"][0]
    assert status["failing_hooks"]
    assert "EOFError" in deployed.run_afleet("deploy", "--dry-run", expected_exit_code=1).stdout
    assert deployed.snapshot() == before
    assert "deploy --force" in deployed.run_afleet("doctor", expected_exit_code=1).stdout

    flags = ["--force"] if module == "hooks/dispatch" else []
    assert "compiled again" in deployed.run_afleet("deploy", *flags).stdout
    assert is_guarded(deployed)
    assert deployed.run_json("status")[0]["failing_hooks"] == []


@pytest.mark.slow
def test_a_repair_removes_only_the_bytecode_of_deployed_modules(deployed):
    foreign = deployed.write(deployed.plugin / "pack/mine/__pycache__/mine.cpython-39.pyc", "mine")
    truncate_bytecode(deployed.plugin, "hooks/dispatch")
    deployed.run_afleet("deploy", "--force")
    assert foreign.read_text() == "mine"


@pytest.mark.slow
def test_a_repair_clears_the_failure_that_a_session_recorded(deployed):
    truncate_bytecode(deployed.plugin, "hooks/dispatch")
    run_hook(deployed, "Stop", deployed.home)
    deployed.run_afleet("deploy", "--force")
    assert deployed.run_json("status")[0]["failing_hooks"] == []
    assert "last run" not in deployed.run_afleet("doctor").stdout


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("pack/guards/boundary.py", "def check_tool_call(effects, request):\n    return None\n"),
        ("hooks/safe-run.sh", ""),
        ("hooks/hooks.json", '{"hooks": {}}'),
        ("hooks/hooks.json", '{"hooks": [3]}'),
        ("machine.json", "{"),
        (".claude-plugin/plugin.json", "{"),
    ],
)
@pytest.mark.slow
def test_an_edit_that_silences_the_guards_fails_every_command_until_forced(deployed, path, content):
    deployed.write(deployed.plugin / path, content)
    for command in ("status", "deploy", "doctor"):
        assert "not in force" in deployed.run_afleet(command, expected_exit_code=1).stdout
    check = deployed.run_afleet("guard", "check", "touch ~/blog/a", "--cwd", "shop", expected_exit_code=None)
    assert not check.stdout.startswith("deny")
    deployed.run_afleet("deploy", "--force")
    assert is_guarded(deployed)
    deployed.run_afleet("status")


@pytest.mark.parametrize(
    ("path", "setting"),
    [
        (".claude/settings.json", {"disableAllHooks": True}),
        (".claude/settings.json", {"enabledPlugins": {"fleet@skills-dir": False}}),
        (".claude/settings.json", {"enabledPlugins": {"fleet@market": True}}),
        (".claude/settings.json", {"env": {"CLAUDE_CODE_SAFE_MODE": "1"}}),
        (".claude/skills/other/.claude-plugin/plugin.json", {"name": "fleet"}),
        ("shop/.claude/settings.local.json", {"disableAllHooks": True}),
    ],
)
@pytest.mark.slow
def test_a_setting_that_turns_the_hooks_off_fails_every_command(deployed, path, setting):
    settings = deployed.settings if path == ".claude/settings.json" else {}
    deployed.write(path, settings | setting)
    for command in ("status", "deploy", "doctor"):
        output = deployed.run_afleet(command, expected_exit_code=1).stdout
        assert f"{path} turns afleet's hooks and guards off" in output
    check = deployed.run_json("guard", "check", "touch ~/blog/a", "--cwd", "shop", expected_exit_code=1)
    assert check["verdict"] == "allow"
    assert path in check["failures"][0]
    deployed.write(path, settings)
    deployed.run_afleet("status")


def test_an_overlay_that_turns_the_hooks_off_is_refused_unless_the_guards_are_off(machine):
    machine.write_repo_file("overlays/all/settings.json", {"disableAllHooks": True})
    assert "overlays/all/settings.json:" in machine.run_afleet("deploy", expected_exit_code=1).output
    assert not (machine.claude / "settings.json").exists()
    guards = {key: {"enabled": False} for key in GUARDS}
    machine.write_repo_file("hooks/hooks.yaml", {"guards": guards})
    machine.run_afleet("deploy", expected_exit_code=None)
    assert machine.settings["disableAllHooks"]


def test_adopt_skips_a_setting_that_turns_the_hooks_off(machine):
    machine.write(".claude/settings.json", {"disableAllHooks": True, "model": "opus"})
    assert "turns afleet's hooks and guards off" in machine.run_afleet("adopt", "--yes").stdout
    assert json.loads((machine.repo / "overlays/all/settings.json").read_text()) == {"model": "opus"}


@pytest.mark.slow
def test_a_guard_that_a_local_edit_removes_is_a_failing_hook(deployed):
    config = json.loads((deployed.plugin / "machine.json").read_text())
    deployed.write(deployed.plugin / "machine.json", config | {"guards": []})
    assert deployed.run_json("status", expected_exit_code=1)[0]["failing_hooks"] == ["PreToolUse"]
    assert "not in force" in deployed.run_afleet("doctor", expected_exit_code=1).stdout
    deployed.run_afleet("deploy", "--force")
    assert is_guarded(deployed)


def test_status_checks_hooks_that_have_no_receipt(deployed):
    shutil.rmtree(deployed.state / "deploy")
    truncate_bytecode(deployed.plugin, "guards/boundary")
    assert "not in force" in deployed.run_afleet("status", expected_exit_code=1).stdout


@pytest.mark.slow
def test_a_stray_module_that_shadows_a_guard_is_named(deployed):
    stray = deployed.write(deployed.plugin / "pack/guards/boundary/__init__.py", "")
    assert f"remove {stray}" in deployed.run_afleet("deploy", "--force", expected_exit_code=1).stdout


def test_local_settings_override_a_projects_disabled_hooks(deployed):
    deployed.write("shop/.claude/settings.json", {"disableAllHooks": True})
    deployed.write("shop/.claude/settings.local.json", {"disableAllHooks": False})
    assert deployed.run_json("status")[0]["hook_problems"] == []


@pytest.mark.slow
def test_guards_disabled_in_the_fleet_repo_pass_verification(deployed):
    guards = {key: {"enabled": False} for key in GUARDS}
    deployed.write_repo_file("hooks/hooks.yaml", {"guards": guards})
    deployed.run_afleet("deploy")
    assert deployed.run_json("status")[0]["hook_problems"] == []
    assert "turns the boundary guard off" in deployed.run_afleet("doctor").stdout


@pytest.mark.slow
def test_a_deploy_that_breaks_the_hooks_is_undone(deployed):
    deployed.write_repo_file(NOTE, "first")
    deployed.run_afleet("deploy")
    deployed.write_repo_file(NOTE, "second")
    wrapper = deployed.write_repo_file("hooks/safe-run.sh", SILENT_WRAPPER)
    for flags in ([], ["--force"]):
        output = deployed.run_afleet("deploy", *flags, expected_exit_code=1).stdout
        assert "previous hooks stay in force" in output
        assert is_guarded(deployed)
        assert (deployed.claude / "note.md").read_text() == "first"

    wrapper.unlink()
    deployed.run_afleet("deploy")
    assert (deployed.claude / "note.md").read_text() == "second"
    deployed.run_afleet("rollback")
    assert (deployed.claude / "note.md").read_text() == "first"


@pytest.mark.slow
def test_a_deploy_that_is_killed_during_its_check_is_undone_by_the_next(deployed):
    killer = f'[ ! -e "$HOME/kill" ] || {{ kill -s KILL "$(cat "$HOME/kill")"; }}\n{SILENT_WRAPPER}'
    deployed.write_repo_file("hooks/safe-run.sh", killer)
    deployed.run("sh", "-c", "echo $$ >kill; exec afleet deploy", expected_exit_code=-9)
    (deployed.home / "kill").unlink()
    assert "previous hooks stay in force" in deployed.run_afleet("deploy", expected_exit_code=1).stdout
    assert is_guarded(deployed)


@pytest.mark.slow
def test_a_first_deploy_with_broken_hooks_fails(machine):
    machine.write_repo_file("hooks/safe-run.sh", SILENT_WRAPPER)
    for _ in range(2):
        assert "printed no reply" in machine.run_afleet("deploy", expected_exit_code=1).stdout


@pytest.mark.slow
def test_deploy_is_not_reverted_if_the_hooks_were_already_broken(deployed):
    deployed.write(deployed.plugin / "pack/hooks/run.py", "syntax error(")
    deployed.write_repo_file("inventory/projects.yaml", "projects: {shop: {path: ~/shop}}")
    assert "not in force" in deployed.run_afleet("deploy", expected_exit_code=1).stdout
    assert list(json.loads((deployed.plugin / "machine.json").read_text())["projects"]) == ["shop"]


@pytest.mark.slow
def test_verification_runs_each_builtin_hook_without_side_effects(machine):
    machine.write_repo_file("inventory/fleet.yaml", "format: 1\napps: [codex, gemini]\n")
    machine.write_repo_file("hooks/mine.sh", '#!/bin/sh\ntouch "$HOME/ran"\n')
    machine.write_repo_file("hooks/hooks.yaml", "handlers: {Stop: [{script: mine.sh}]}")
    machine.write_repo_file(
        "hooks/safe-run.sh", WRAPPER.replace("shift 3\n", 'shift 3\necho "$name" >>"$HOME/calls"\n')
    )
    machine.run_afleet("deploy", env={"CLAUDE_PROJECT_DIR": "/"})

    called = set((machine.home / "calls").read_text().splitlines())
    registered = set(json.loads((machine.plugin / "hooks/hooks.json").read_text())["hooks"])
    assert registered | {"Codex PreToolUse", "Gemini project layer"} <= called
    assert not (machine.home / "ran").exists()
    assert machine.run_json("guard", "log") == []
    assert machine.run_json("history") == []
    for name in ("heartbeats", "hook-failures.log", "failing", "context", "sessions", "started"):
        assert not (machine.state / name).exists()


@pytest.mark.parametrize("first_line", ["#!/no/such/shell\n", "#!/bin/sh\r\n", "#!/usr/bin/env MISSING\n"])
@pytest.mark.slow
def test_a_user_script_that_cannot_start_fails_the_deploy(deployed, first_line):
    deployed.write_repo_file("hooks/mine.sh", first_line)
    deployed.write_repo_file("hooks/hooks.yaml", "handlers: {Stop: [{script: mine.sh}]}")
    for command in ("deploy", "deploy", "status"):
        assert "Stop mine.sh hook cannot start" in deployed.run_afleet(command, expected_exit_code=1).stdout
    assert is_guarded(deployed)


def test_status_runs_the_guards_even_where_no_file_has_changed(machine):
    machine.write_repo_file(
        "hooks/safe-run.sh", WRAPPER.replace("shift 3\n", 'shift 3\n[ ! -e "$HOME/off" ] || exit 0\n')
    )
    machine.run_afleet("deploy")
    machine.run_afleet("status")
    machine.write("off", "")
    assert "not in force" in machine.run_afleet("status", expected_exit_code=1).stdout


@pytest.mark.slow
def test_verification_over_ssh_needs_no_extra_command(machine):
    with start_ssh_hosts(1, machine.home) as (server,):
        write_machine_inventory(machine, server="host1")
        plugin = server.home / ".claude/skills/fleet"

        def deploy_server(expected_exit_code=0):
            command_count = server.commands()
            output = machine.run_afleet(
                "deploy", "server", "--files-only", expected_exit_code=expected_exit_code
            ).stdout
            assert server.commands() - command_count <= 3  # facts, plan, apply
            return output

        deploy_server()
        truncate_bytecode(plugin, "guards/boundary")
        [status] = machine.run_json("status", "server", expected_exit_code=1)
        assert "PreToolUse" in status["failing_hooks"]
        assert "compiled again" in deploy_server()
        machine.run_afleet("status", "server")

        machine.write_repo_file("hooks/safe-run.sh", SILENT_WRAPPER)
        assert "previous hooks stay in force" in deploy_server(expected_exit_code=1)
        assert (plugin / "hooks/safe-run.sh").read_text() == WRAPPER


@pytest.mark.slow
def test_real_client_continues_after_one_failure_notice(deployed):
    shutil.rmtree(deployed.plugin / "pack/hooks")
    steps = [make_tool_call("Bash", command=f"touch {name}") for name in ("one", "two")]
    session = claude.run_session(deployed, deployed.home / "shop", *steps, "Done.")
    assert (deployed.home / "shop/two").exists()
    assert session.sent()[-1].count("its guards are off") == 1
    assert any("systemMessage" in hook["output"] for hook in session.hooks)


@pytest.mark.slow
def test_status_does_not_advise_adopting_an_edited_pack_file(deployed):
    deployed.write(deployed.plugin / "pack/guards/boundary.py", "def (")
    output = deployed.run_afleet("status", expected_exit_code=1).output
    assert "deploy --force" in output
    assert "afleet adopt" not in output
