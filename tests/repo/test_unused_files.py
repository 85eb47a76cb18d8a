"""Every file in a fleet repo's own directories has an effect or gets a message."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

INVENTORY = {
    "inventory/machines.yaml": "machines: {laptop: {overlays: [work]}}",
    "inventory/projects.yaml": "projects: {shop: {path: ~/shop}}",
    "overlays/work/.gitkeep": "",
}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("hooks/hooks.yml", 'hooks/hooks.yml: has no effect. Did you mean "hooks.yaml"?'),
        ("hooks/format.sh", "hooks/format.sh: has no effect. No handler"),
        ("overlays/all/hooks/settings.json", "overlays/all/hooks/settings.json: has no effect"),
        ("overlays/all/.mcp.json", '.mcp.json: has no effect. Did you mean "mcp.json"?'),
        ("overlays/.settings.json", "overlays/.settings.json: has no effect"),
        ("overlays/all/claude/.mcp.json", "mcp.json at the top of the overlay"),
        ("overlays/all/claude/claude.md", '"CLAUDE.md"'),
        ("overlays/all/claude/skills/review.md", "skills/NAME/SKILL.md"),
        ("overlays/all/claude/skills/group/review/SKILL.md", "skills/NAME/SKILL.md"),
        ("overlays/all/claude/skills/z/skill.md", 'z/skill.md: has no effect. Did you mean "SKILL.md"?'),
        ("overlays/all/claude/command/ship.md", 'Did you mean "commands"?'),
        ("overlays/all/claude/agents/critic.txt", "ends in .md"),
        ("overlays/linux/settings.json", "overlays/linux/: applies only to a Linux that is not"),
        ("overlays/ubuntu/settings.json", 'overlays/ubuntu/: has no effect. Did you mean "debian"?'),
        ("overlays/lapto/settings.json", 'overlays/lapto/: has no effect. Did you mean "laptop"?'),
        ("layers/project/shpo/rules.md", 'layers/project/shpo/: has no effect. Did you mean "shop"?'),
        ("overlays/work/layers/project/shpo.md.j2", "overlays/work/layers/project/shpo.md.j2: has no effect"),
        ("layers/project/shop/notes.txt", "notes.txt: has no effect"),
        ("layers/globl/style.md", 'layers/globl/: has no effect. Did you mean "global"?'),
        ("layers/style.md", "layers/style.md: has no effect"),
        ("layers/global/style.MD", "ends in .md"),
        ("layers/global/.style.md", "starts with a dot"),
        ("layers/domains/sql.txt", "layers/domains/sql.txt: has no effect"),
        ("layers/domains/data/sql/SKILL.md", "layers/domains/data/: has no effect"),
        ("inventory/machines.json", 'Did you mean "inventory/machines.yaml"?'),
        ("inventory/projects.yaml.j2", "inventory/projects.yaml.j2: has no effect"),
        ("inventory/squads/Review Team.yaml", "Review Team.yaml: has no effect"),
        ("inventory/group_data/wrok.py", 'Did you mean "work"?'),
    ],
)
def test_a_file_with_no_effect_is_a_warning(render_repo, path, expected):
    rendered = render_repo(INVENTORY | {path: "{}"})
    assert not rendered.errors
    assert expected in rendered.warnings


def test_files_with_an_effect_get_no_warning(render_repo):
    hook = {"type": "command", "command": "~/.claude/skills/fleet/hooks/notify.sh"}
    files = {
        "hooks/hooks.yaml": "handlers: {Stop: [{script: ./stop.py}]}",
        "hooks/stop.py": "from lib import text\nimport helper",
        "overlays/all/settings.json": {"hooks": {"Stop": [{"hooks": [hook]}]}},
        "overlays/macos/settings.json": {"model": "opus"},
        "overlays/work/remove.yaml": "settings.json: {model: }\nfiles: [layers/domains/writing/]",
        "layers/global/style.md": "See @words.txt",
    }
    empty_paths = """hooks/helper.py hooks/lib/__init__.py hooks/lib/text.py hooks/notify.sh hooks/README.md
        layers/README.md layers/.gitignore layers/global/words.txt layers/domains/software/data/table.csv
        layers/project/shop.md layers/references/a.pdf overlays/laptop/claude/skills/a/SKILL.md
        overlays/all/claude/skills/a/run.sh overlays/all/claude/statusline.sh inventory/hosts.py
        inventory/group_data/work.py inventory/squads/review.yaml inventory/imported.json"""
    rendered = render_repo(INVENTORY | files | dict.fromkeys(empty_paths.split(), ""))
    assert (rendered.errors, rendered.warnings) == ("", "")


DIRECTORIES = "layers hooks claude global foundation domains project references shop software other .other"
NAMES = "a.md a.md.j2 SKILL.md a.txt .a.md a.yaml a.yml a.json shop.md _template.md .mcp.json a"


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.sampled_from(["layers", "hooks", "inventory", "overlays", "overlays/work", "overlays/work/layers"]),
    st.lists(st.sampled_from(DIRECTORIES.split()), max_size=3),
    st.sampled_from(NAMES.split()),
)
def test_any_file_is_deployed_or_gets_a_message(render_repo, parent, directories, name):
    path = "/".join([parent, *directories, name])
    rendered = render_repo(INVENTORY | {path: "MARKER"})
    is_deployed = rendered.builder and any(b"MARKER" in data for data in rendered.builder.blobs.values())
    is_template = path.endswith("layers/project/_template.md")
    assert is_deployed or rendered.errors or rendered.warnings or is_template


def test_a_file_that_another_replaces_at_its_target_is_a_warning(render_repo):
    files = {"layers/global/a.md": "one", "overlays/all/claude/rules/fleet/a.md": "two"}
    assert "layers/global/a.md: has no effect" in render_repo(files).warnings


@pytest.mark.parametrize(
    "removal",
    [
        "files: [commands/ship.md]",
        "settings.json: {permissions: {allow: ['Bash(make*)']}}",
        "settings.json: {modle: }",
        "mcp.json: {mcpServers: [github]}",
    ],
)
def test_a_removal_that_matches_nothing_is_a_warning(render_repo, removal):
    files = {
        "overlays/all/claude/commands/ship.md": "",
        "overlays/all/settings.json": {"model": "opus", "permissions": {"allow": ["Bash(make *)"]}},
        "overlays/laptop/remove.yaml": removal,
    }
    assert "overlays/laptop/remove.yaml:1: nothing in an earlier overlay" in render_repo(files).warnings


@pytest.mark.slow
def test_cached_commands_repeat_the_warnings(machine):
    machine.write_repo_file("overlays/office/.gitkeep", "")
    machine.write_repo_file("inventory/machines.yaml", "machines: {laptop: {overlays: [office]}}")
    assert machine.run_afleet("deploy", "--files-only").stderr == ""
    for path in ("settings.json", "deploy/extra.py", "kits/ci.yml", "overlays/sever/mcp.json"):
        machine.write_repo_file(path, "{}")
        assert path.removesuffix("mcp.json") + ": has no effect" in machine.run_afleet("status").stderr
    machine.write_repo_file("layers/global/a.md", "A change, so that the deploy saves its stat cache.")
    expected = machine.run_afleet("deploy", "--files-only").stderr
    assert expected.count("warning: ") == 4
    assert machine.run_afleet("deploy", "--files-only").stderr == expected
    assert machine.run_afleet("status").stderr == expected
    assert json.loads(machine.run_afleet("status", "--json").stdout)[0]["ok"]
    assert machine.run_afleet("doctor").stdout.count("has no effect") == 4


@pytest.mark.parametrize(
    ("value", "is_warning"),
    [
        *((text, True) for text in ("${secrets:KEY}", "${{ secrets.KEY }}", "{secret:KEY}", "$secret:KEY")),
        *((text, False) for text in ("${SECRETS:-none}", "${SECRET_KEY}", "$SECRETS:/run", "secrets:read")),
    ],
)
def test_a_misspelled_secret_reference_is_a_warning(render_repo, value, is_warning):
    servers = {"mcpServers": {"api": {"command": "true", "env": {"KEY": value}}}}
    rendered = render_repo({"overlays/all/mcp.json": servers})
    assert not rendered.errors
    assert ("Write ${secret:NAME}" in rendered.warnings) == is_warning


@pytest.mark.slow
def test_sync_and_deploy_warn_about_broken_front_matter_in_a_copied_file(machine):
    path = "overlays/all/claude/agents/critic.md"
    machine.write_repo_file(path, "---\nname: critic\ndisallowed-tools: Bash\n---\nText\n")
    assert machine.run_afleet("deploy", "--files-only").stderr == ""
    machine.write_repo_file(path, "---\nname: critic\nText\n")
    warnings = machine.run_afleet("deploy", "--files-only").stderr
    assert f"warning: {path}:1: the front matter has no closing line" in warnings
    assert machine.run_afleet("sync", "--files-only").stderr == warnings


@pytest.mark.parametrize("path", ["overlays/all/claude/commands/a.md.j2", "layers/global/a.md.j2"])
def test_broken_front_matter_in_a_template_is_a_warning(render_repo, path):
    assert f"{path}:1: the front matter" in render_repo({path: "---\nname: {{ machine }}\n"}).warnings
