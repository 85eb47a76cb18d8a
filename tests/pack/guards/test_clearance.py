"""The clearance guard: sensitive files, the fleet repo, grants and operator commands."""

import json
import re
import shlex
import tempfile
from pathlib import Path

import pytest

from afleet.cli.parser import build_parser
from afleet.pack.effects import Command
from afleet.pack.guards import operator_commands
from afleet.pack.hook_protocol import HookRequest
from tests.cli.test_cli import iter_parsers
from tests.support.hooks import run_hook
from tests.support.verdicts import check_command, check_write, run_in_terminal


@pytest.fixture
def shop(machine, setup_cache):
    def deploy():
        machine.add_project("shop")
        machine.write_repo_file(
            "hooks/hooks.yaml", "guards: {clearance: {paths: [~/.aws, '*.tfvars', ops/**/prod]}}"
        )
        machine.run_afleet("deploy", "--files-only")

    setup_cache.run_step(deploy, machine)
    return machine.home / "code/shop"


@pytest.mark.slow
def test_only_sensitive_files_need_clearance(machine, shop):
    (machine.home / ".zshrc").symlink_to(machine.write("dotfiles/zshrc", ""))
    sensitive = """
        ~/.claude/settings.json .claude/settings.local.json sub/.claude/Settings.json .mcp.json ~/.claude.json
        /etc/claude-code/managed-settings.json ~/.claude/skills/fleet/pack/guards/boundary.py
        ~/.claude/skills/fleet/machine.json ~/.claude/skills/fleet/hooks/hooks.json
        ~/.local/state/afleet/clearances.json ~/.config/afleet/machine.json ~/fleet/hooks/a.sh
        ~/fleet/deploy/site.py ~/.bashrc ~/dotfiles/zshrc ~/.ssh/config ~/.aws/config a/b.tfvars
        ops/a/b/prod/c ~/.cache/afleet/fleet.json
    """
    ordinary = """
        .vscode/settings.json .claude/agents/a.md hooks/a.sh ~/.claude/plans/a.md ~/.claude/CLAUDE.md
        ~/.local/state/afleet/context/s1.md ~/.ssh-notes ~/dotfiles/vimrc b.tfvars.md ops/production
    """
    assert [path for path in sensitive.split() if check_write(machine, shop, path)[0] != "ask"] == []
    assert [path for path in ordinary.split() if check_write(machine, shop, path)[0] != "pass"] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mode", "path", "verdict"),
    [
        ("auto", "~/.bashrc", "deny"),
        ("auto", "~/fleet/layers/a.md", "ask"),
        ("acceptEdits", "~/.bashrc", "ask"),
    ],
)
def test_ask_becomes_deny_when_the_user_would_not_be_prompted(machine, shop, mode, path, verdict):
    payload = {"tool_name": "Write", "tool_input": {"file_path": path}, "permission_mode": mode}
    reply = json.loads(run_hook(machine, "PreToolUse", shop, **payload)[0].stdout)
    assert reply["hookSpecificOutput"]["permissionDecision"] == verdict


@pytest.mark.slow
def test_service_files_need_clearance_and_throwaway_settings_do_not(machine, shop):
    with tempfile.TemporaryDirectory(dir="/tmp") as temporary_directory:
        root = Path(temporary_directory).resolve()
        for name in ("throwaway", "project"):
            machine.write(root / name / ".claude/settings.json", {})
        machine.run_afleet("project", "add", "project", root / "project")
        machine.run_afleet("deploy", "--files-only")
        machine.write(".config/systemd/user/afleet-sync.timer", "")
        ordinary = (
            f"cd {root}/throwaway; echo > .claude/settings.json; echo > .mcp.json; mv .claude old; "
            "touch ~/.config/systemd/user/mine.service ~/Library/LaunchAgents/mine.plist ~/afleet-a.service"
        )
        assert check_command(machine, shop, ordinary) == ("pass", "")
        for directory, command in (
            (root / "throwaway", "touch .mcp.json"),
            (root / "throwaway", "touch ../.mcp.json"),
            (root / "project", "mkdir sub; touch sub/.mcp.json"),
            (shop, "touch /tmp/.mcp.json"),
            (shop, "touch ~/unregistered/.mcp.json"),
            (shop, "touch ~/Library/LaunchAgents/afleet-sync.plist"),
            (shop, "touch ~/.config/systemd/user/afleet-sync.service.d/override.conf"),
            (shop, "mv ~/.config/systemd ~/old"),
        ):
            assert "needs the operator's clearance" in check_command(machine, directory, command)[1], command


@pytest.mark.slow
def test_claude_commands_that_change_settings_need_clearance(machine, shop):
    for command in ("mcp add db -- npx db", "mcp remove -s project db", "plugin disable fleet"):
        assert check_command(machine, shop, f"claude {command}")[0] == "ask", command
    assert check_command(machine, shop, "claude mcp list; claude mcp add --help")[0] == "pass"


@pytest.mark.slow
def test_recursive_change_above_a_sensitive_file_needs_clearance(machine, shop):
    machine.write(shop / ".claude/settings.json", {})
    machine.write(shop / "infra/eu/a.tfvars", "")
    machine.write(shop / "build/a", "")
    for command in ("rm -r .claude", "mv infra old", "rm -rf ~/.config", "echo x >> ~/.bashrc"):
        assert check_command(machine, shop, command)[0] == "ask", command
    for command in ("rm -r build", "git pull", "cat ~/.bashrc .claude/settings.json"):
        assert check_command(machine, shop, command)[0] == "pass", command


@pytest.mark.slow
@pytest.mark.parametrize("registered", [False, True])
def test_editing_the_fleet_repo_from_a_project_needs_clearance(machine, shop, registered):
    if registered:
        machine.run_afleet("project", "add", "fleet", machine.repo)
        machine.run_afleet("deploy", "--files-only")
    layer_path = machine.repo / "layers/global/a.md"
    assert check_write(machine, shop, layer_path)[0] == "ask"
    assert check_command(machine, shop, "git -C ~/fleet reset --hard")[0] == "ask"
    assert check_command(machine, shop, "cd ~/fleet && git add -A && git commit -m x")[0] == "pass"
    assert check_write(machine, machine.repo, layer_path)[0] == "pass"
    for path in (
        "inventory/projects.yaml",
        "layers/project/shop/settings.json",
        "layers/project/a/mcp.json.j2",
    ):
        assert check_write(machine, machine.repo, path)[0] == "ask"


@pytest.mark.slow
def test_suggested_command_grants_one_path_for_ten_minutes(machine, shop):
    path = machine.home / ".ssh/my config"
    suggested_command = re.search(r"`afleet (clear .*?)`", check_write(machine, shop, path)[1])[1]
    assert run_in_terminal(machine, *shlex.split(suggested_command)).returncode == 0
    assert check_write(machine, shop, path)[0] == "pass"
    assert check_command(machine, shop, f"touch '{path}' ~/.ssh/other")[0] == "ask"
    logged_verdicts = [entry["verdict"] for entry in machine.run_json("guard", "log")]
    assert logged_verdicts == ["ask", "granted", "cleared", "ask"]

    document = json.loads((machine.state / "clearances.json").read_text())
    document["granted"][str(path)] -= 600
    machine.write(machine.state / "clearances.json", document)
    assert check_write(machine, shop, path)[0] == "ask"


@pytest.mark.slow
def test_only_the_operator_can_grant_clearance(machine, shop):
    assert "terminal" in machine.run_afleet("clear", "~/.bashrc", expected_exit_code=1).stderr
    assert run_in_terminal(machine, "clear", "~/.bashrc", CLAUDECODE="1").returncode == 1
    assert "whole home" in run_in_terminal(machine, "clear", "~").stderr
    assert check_write(machine, shop, "~/.bashrc")[0] == "ask"
    for command in ("afleet clear ~/.bashrc", "env -u CLAUDECODE script -qc 'afleet clear a' /dev/null"):
        assert check_command(machine, shop, command)[0] == "deny"


@pytest.mark.slow
def test_operator_commands_need_approval_through_any_launcher(machine, shop):
    restricted_commands = [
        "cd /tmp && ~/.local/bin/afleet --debug --repo status uninstall -y",
        "python3 -I -m afleet rollback",
        "afleet forget c86c2829 --yes",
        "uv run --project ~/fleet afleet deploy --force",
        "uvx --from afleet afleet project remove shop",
        "sh -c 'afleet agent start shop --command=sh'",
        "afleet --repo ~/elsewhere deploy",
        "afleet secret exec db -- prog --help",
        "pyinfra inventory/hosts.py deploy/site.py --data force=true",
    ]
    allowed_commands = [
        "git commit -m 'afleet uninstall'",
        "uv run ruff check src/afleet tests",
        "afleet --repo ~/fleet deploy --files-only",
        "afleet uninstall --help; afleet rollback --dry-run; afleet --version",
        "afleet guard check 'afleet clear a'",
        "afleet agent start shop",
        "pyinfra inventory/hosts.py deploy/site.py",
    ]
    assert [
        command for command in restricted_commands if check_command(machine, shop, command)[0] != "ask"
    ] == []
    assert [
        command for command in allowed_commands if check_command(machine, shop, command)[0] != "pass"
    ] == []


def test_only_allowlisted_cli_commands_run_without_approval():
    allowed_pattern = re.compile(
        r"afleet (status|doctor|explain|completion|deploy|sync|note|decide|history|send|inbox|ack|done|reply"
        r"|profile show|squad (status|handoff|pending)|agent ping|check|pin|unpin"
        r"|(task|snapshot|onboarding) \w+"
        r"|context"
        r"|tick|refactor|ledger (status|sync)|guard \w+|\w+ list|project (add|scan)|agent (start|logs|nudge))"
    )
    request = HookRequest("PreToolUse", {}, {"places": {"config": "/nonexistent", "home": "/nonexistent"}})
    commands = [parser.prog for parser in iter_parsers(build_parser()) if parser.get_default("run")]
    assert "afleet machine add" in commands
    for command in {*commands, "afleet not-written-yet"} - {"afleet"}:
        verdict = operator_commands.check_command(Command(command.split(), "/"), request)
        if command in ("afleet clear", "afleet allow"):
            expected = "deny"
        elif allowed_pattern.fullmatch(command):
            expected = None
        else:
            expected = "ask"
        decision = verdict[0] if verdict else None
        assert decision == expected, command
