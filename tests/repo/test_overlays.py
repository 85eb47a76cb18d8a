"""Merging, ordering and removal across overlays."""

import json

import pytest

from afleet.render.facts import parse_facts
from afleet.render.overlays import get_overlay_order
from afleet.repo.model import Machine


def test_overlay_documents_merge_in_precedence_order(machine):
    machine.write_repo_file("inventory/machines.yaml", "machines:\n  laptop: {overlays: [work]}\n")
    for name in ("all", "work", "laptop", "unused"):
        machine.write_repo_file(
            f"overlays/{name}/settings.json", {"model": name, "permissions": {"deny": [name, "same"]}}
        )
    machine.write_repo_file(
        "overlays/all/mcp.json",
        {"mcpServers": {"a": {"command": "a", "args": ["1"], "env": {"A": "${A:-b}"}}}},
    )
    machine.write_repo_file("overlays/work/mcp.json", {"mcpServers": {"a": {"args": ["2"]}}})
    machine.run_afleet("deploy")
    assert machine.settings["model"] == "laptop"
    assert machine.settings["permissions"]["deny"] == ["all", "same", "work", "laptop"]
    servers = json.loads((machine.home / ".claude.json").read_text())["mcpServers"]
    assert servers == {"a": {"command": "a", "args": ["2"], "env": {"A": "${A:-b}"}}}
    entries = machine.run_json("explain", "~/.claude/settings.json", "permissions.deny")
    assert [entry["overlay"] for entry in entries] == ["all", "laptop", "work", "laptop"]


def test_remove_yaml_deletes_files_keys_and_list_entries(machine):
    stop = [{"hooks": [{"type": "command", "command": name} for name in ("afplay", "log")]}]
    machine.write_repo_file(
        "overlays/all/settings.json",
        {"model": "a", "permissions": {"deny": ["x", "y"]}, "hooks": {"Stop": stop}},
    )
    machine.write_repo_file("overlays/all/claude/commands/a.md", "a")
    machine.write_repo_file(
        "overlays/laptop/remove.yaml",
        "files: [claude/commands, layers/domains/writing/]\n"
        "settings.json:\n  model:\n  permissions: {deny: [x]}\n  hooks: {Stop: [{command: afplay}]}\n",
    )
    machine.run_afleet("deploy")
    assert "model" not in machine.settings
    assert machine.settings["permissions"]["deny"] == ["y"]
    assert machine.settings["hooks"]["Stop"] == [{"hooks": [{"type": "command", "command": "log"}]}]
    assert not (machine.claude / "commands").exists()
    assert not list(machine.claude.rglob("writing"))


def test_only_j2_files_are_rendered_as_templates(machine):
    machine.write_repo_file("inventory/machines.yaml", "machines:\n  laptop: {vars: {python: 3.10}}\n")
    machine.write_repo_file("overlays/all/claude/a.md.j2", "\ufeff{{ vars.python }} on {{ machine }}\n")
    machine.write_repo_file("overlays/all/claude/run", b"{{ x }}\r\n\xff\0", 0o755)
    machine.run_afleet("deploy")
    assert (machine.claude / "a.md").read_text() == "3.10 on laptop\n"
    assert (machine.claude / "run").read_bytes() == b"{{ x }}\r\n\xff\0"
    assert (machine.claude / "run").stat().st_mode & 0o777 == 0o755


@pytest.mark.slow
def test_explain_says_how_to_change_a_built_in_file(machine):
    machine.run_afleet("deploy")
    deployed = next(machine.claude.rglob("conduct.md"))
    (entry,) = machine.run_json("explain", deployed)
    assert entry["built_in"]
    assert entry["edit"] == str(machine.repo / "layers/global/conduct.md")
    machine.write_repo_file(entry["edit"], "mine")
    machine.run_afleet("deploy")
    assert deployed.read_text().strip() == "mine"
    assert f"edit: {entry['edit']}" in machine.run_afleet("explain", deployed).stdout
    assert "does not manage" in machine.run_afleet("explain", "~/.bashrc", expected_exit_code=1).stderr


@pytest.mark.parametrize(
    ("probe_output", "platforms"),
    [
        ({"UNAME": "Darwin 24.1.0"}, ["macos"]),
        ({"UNAME": "Linux 6.8.0", "ID": "pop", "ID_LIKE": "ubuntu debian"}, ["debian"]),
        ({"UNAME": "Linux 6.5.0-valve22", "ID": "steamos", "ID_LIKE": "arch"}, ["arch"]),
        ({"UNAME": "Linux 5.14.0", "ID": "rocky", "ID_LIKE": "rhel centos fedora"}, ["fedora"]),
        ({"UNAME": "Linux 5.15.167.4-microsoft-standard-WSL2", "ID": "ubuntu"}, ["debian", "wsl"]),
    ],
)
def test_platform_overlay_comes_between_all_and_listed_overlays(probe_output, platforms):
    machine = Machine("box", None, ["work"], {}, None)
    facts = parse_facts({"HOME": "/home/a", "USER": "a", **probe_output}, machine)
    assert get_overlay_order(machine, facts) == ["", "all", *platforms, "work", "box"]
