"""`afleet explain` names the source of a deployed file or key."""

import pytest


@pytest.mark.parametrize(
    ("arguments", "source"),
    [
        (["~/.claude.json", "mcpServers.docs.command"], "overlays/all/mcp.json"),
        (["statusLine.command"], "overlays/laptop/settings.json"),
        (["settings.json", "Bash(make *)"], "overlays/laptop/settings.json"),
        (["skills/fleet/hooks/hooks.json"], "afleet"),
    ],
)
def test_explain_names_the_source_of_a_key_or_a_part_of_one(machine, arguments, source):
    machine.write_repo_file("overlays/all/mcp.json", {"mcpServers": {"docs": {"command": "docs"}}})
    settings = {
        "statusLine": {"type": "command", "command": "date"},
        "permissions": {"allow": ["Bash(make *)"]},
    }
    machine.write_repo_file("overlays/laptop/settings.json", settings)
    assert [entry["source"] for entry in machine.run_json("explain", *arguments)] == [source]


def test_explain_masks_a_token_in_a_permission(machine):
    token = "ghp_" + "a1B2c3" * 6
    machine.write_repo_file(
        "overlays/all/settings.json", {"permissions": {"allow": [f"Bash(login {token})"]}}
    )
    output = machine.run_afleet("explain", "permissions").stdout
    assert "Bash(login" in output
    assert token not in output


@pytest.mark.slow
def test_explain_names_every_file_of_a_merged_value_and_the_one_that_sets_a_part(machine):
    def list_sources(*arguments):
        [entry] = machine.run_json("explain", *arguments)
        return [
            path.removeprefix(f"{machine.repo}/") for path in (entry["edit"] or "", *entry["merged_with"])
        ]

    template, overlay = "overlays/all/mcp.json.j2", "overlays/laptop/mcp.json"
    machine.write_repo_file(template, {"mcpServers": {"docs": {"command": "{{ home }}/docs"}}})
    machine.write_repo_file(overlay, {"mcpServers": {"docs": {"env": {"LEVEL": "debug"}}}})
    machine.write_repo_file("layers/domains/software/go.md.j2", "Use Go on {{ machine }}.\n")
    machine.write_repo_file("overlays/laptop/hooks/hooks.yaml", "commands: [{deny: dropdb}]\n")
    assert list_sources("mcpServers.docs") == [overlay, template]
    assert list_sources("mcpServers.docs.command") == [template]
    assert list_sources("skills/fleet/skills/software") == [
        "layers/domains/software/SKILL.md",
        "layers/domains/software/go.md.j2",
    ]
    assert list_sources("skills/fleet/machine.json") == [
        "",
        "hooks/hooks.yaml",
        "overlays/laptop/hooks/hooks.yaml",
    ]
