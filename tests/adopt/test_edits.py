"""Adopting local edits of deployed files and keys."""

import json

import pytest

from tests.adopt.setups import make_command_hook


def replace_in_file(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_edited_file_is_adopted_only_when_named(machine):
    source = machine.write_repo_file("overlays/laptop/claude/commands/a.md", "one\n")
    machine.run_afleet("deploy")
    machine.write(".claude/commands/a.md", f"two {machine.home}\n")
    assert "afleet adopt ~/.claude/commands/a.md" in machine.run_afleet("adopt", "--yes").stdout
    machine.run_afleet("adopt", "commands/a.md", "--yes")
    assert not source.exists()
    assert source.with_name("a.md.j2").read_text() == "two {{ home }}\n"
    machine.run_afleet("deploy")

    machine.write(".claude/commands/a.md", "three\n")
    machine.write_repo_file("overlays/laptop/claude/commands/a.md.j2", "four\n")
    assert (
        "also changed" in machine.run_afleet("adopt", "commands/a.md", "--yes", expected_exit_code=1).stderr
    )


@pytest.mark.slow
def test_adopted_edit_preserves_template_logic(machine):
    source = machine.write_repo_file("overlays/all/claude/CLAUDE.md.j2", "On {{ machine }}.\nBe brief.\n")
    machine.write_repo_file(
        "overlays/all/settings.json.j2", '{"a": {{ home | tojson }}, "b": "{{ machine }}", "c": 1}'
    )
    machine.run_afleet("deploy")
    replace_in_file(machine.claude / "CLAUDE.md", "brief", "{{kind}}")
    machine.edit_settings(lambda settings: settings.update(b="other", c=2))
    machine.run_afleet("adopt", "CLAUDE.md", "--yes")
    assert "by hand" in machine.run_afleet("adopt", "settings.json", "--yes").stdout
    assert source.read_text() == "On {{ machine }}.\nBe {{ '{{' }}kind}}.\n"
    template = "".join((machine.repo / "overlays/all/settings.json.j2").read_text().split())
    assert template == '{"a":{{home|tojson}},"b":"{{machine}}","c":2}'
    replace_in_file(machine.claude / "CLAUDE.md", "laptop", "mine")
    machine.run_afleet("adopt", "CLAUDE.md", "--yes", expected_exit_code=1)


@pytest.mark.slow
def test_edit_of_a_layer_file_is_written_to_its_source(machine):
    machine.write_repo_file("layers/domains/go/SKILL.md", "# Go\nFirst page.\n")
    page = machine.write_repo_file("layers/domains/go/tests.md", "Use tables.\nRun vet.\n")
    machine.run_afleet("deploy")
    replace_in_file(machine.plugin / "skills/go/SKILL.md", "tables", "subtests")
    machine.run_afleet("adopt", machine.plugin / "skills/go/SKILL.md", "--yes")
    assert page.read_text() == "Use subtests.\nRun vet.\n"

    rule = machine.claude / "rules/fleet/conduct.md"
    rule.write_text(rule.read_text() + "- Be kind.\n")
    assert "built-in" in machine.run_afleet("adopt", rule, "--yes").stdout
    assert (machine.repo / "layers/global/conduct.md").read_text() == rule.read_text()
    machine.run_afleet("deploy")

    replace_in_file(machine.plugin / "machine.json", "laptop", "other")
    assert (
        "generates"
        in machine.run_afleet("adopt", machine.plugin / "machine.json", expected_exit_code=1).stderr
    )


@pytest.mark.slow
def test_adopting_a_key_changes_only_that_key(machine):
    hooks = {"Stop": [{"hooks": [make_command_hook("old")]}]}
    source = machine.write_repo_file(
        "overlays/all/settings.json", {"model": "opus", "tui": "default", "hooks": hooks}
    )
    machine.run_afleet("deploy")
    hooks = {"Stop": [{"hooks": [make_command_hook("new")]}]}
    machine.edit_settings(lambda settings: settings.update(model="haiku", tui="fullscreen", hooks=hooks))
    machine.run_afleet("adopt", "settings.json", "model", "--yes")
    machine.run_afleet("adopt", "settings.json", "hooks.Stop", "--yes")
    assert json.loads(source.read_text()) == {"model": "haiku", "tui": "default", "hooks": hooks}
    assert (
        "has no modle" in machine.run_afleet("adopt", "settings.json", "modle", expected_exit_code=1).stderr
    )
