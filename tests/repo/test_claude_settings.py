"""Validation of settings.json. tests/end_to_end/client/test_settings.py compares it with the real client."""

import pytest

from afleet.repo.hook_events import EVENTS
from tests.support.settings_probes import ACCEPTED_SETTINGS, VOIDING_SETTINGS

PATH = "overlays/all/settings.json"
SETTINGS_PATH = "/home/dev/.claude/settings.json"


@pytest.mark.parametrize("settings", VOIDING_SETTINGS, ids=str)
def test_setting_that_invalidates_the_file_is_an_error(render_repo, settings):
    assert render_repo({PATH: settings}).errors.startswith(f"{PATH}:1: ")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"theme": "blue"}, 'theme is "blue", but must be one of "auto"'),
        ({"permisions": {}}, 'no setting "permisions". Did you mean "permissions"?'),
        ({"permissions": {"denyy": ["Bash"]}}, 'no setting "permissions.denyy"'),
        ({"permissions": {"deny": ["bash(rm *)"]}}, "skips this rule"),
        ({"permissions": {"deny": ["WebFetch(https://example.com)"]}}, "WebFetch(domain:"),
        ({"hooks": {"stop": None}}, 'Did you mean "Stop"?'),
        ({"hooks": {"Stop": [5, {"hooks": 5}, {"hooks": [5]}], "Setup": 5}}, "hooks.Stop[0] is 5"),
        ({"hooks": None}, "hooks is empty"),
    ],
)
def test_a_value_that_the_client_skips_is_a_warning(render_repo, settings, expected):
    rendered = render_repo({PATH: settings})
    assert not rendered.errors
    assert expected in rendered.warnings
    assert not any('"hooks"' in slot for slot in rendered.builder.targets[SETTINGS_PATH]["slots"])


def test_a_required_key_is_checked_in_the_merged_settings(render_repo):
    files = {
        PATH: {"statusLine": {"type": "command", "command": "a"}},
        "overlays/laptop/settings.json": {"statusLine": {"padding": 1}},
    }
    assert not render_repo(files).errors
    removal = {"overlays/laptop/remove.yaml": "settings.json: {statusLine: [type]}"}
    assert 'statusLine has no "type"' in render_repo(files | removal).errors


def test_accepted_settings_deploy_without_drift(machine):
    machine.write_repo_file(PATH, ACCEPTED_SETTINGS)
    assert machine.run_afleet("deploy", "--files-only").stderr == ""
    assert machine.settings["attribution"] is False
    assert machine.settings["env"] == ACCEPTED_SETTINGS["env"]
    machine.run_afleet("status", "--json")


def test_hooks_yaml_registers_a_script_for_every_event(render_repo):
    policy = {"handlers": {event: [{"script": "mine.sh"}] for event in EVENTS}}
    rendered = render_repo({"hooks/hooks.yaml": policy, "hooks/mine.sh": "#!/bin/sh\n"})
    assert rendered.read_text("skills/fleet/hooks/hooks.json").count("hooks/mine.sh") == 35


@pytest.mark.parametrize(
    ("server", "expected"),
    [
        ({"url": "https://a.example"}, 'Add "type": "http"'),
        ({"type": "stdio", "url": "https://a.example"}, 'needs "command"'),
        ({"type": "http", "command": "a"}, 'needs "url"'),
        ({"type": "HTTP", "url": "https://a.example"}, 'Did you mean "http"?'),
        ({"type": "streamable-http", "url": "https://a.example"}, None),
        ({"command": "a"}, None),
    ],
)
def test_a_server_that_the_client_skips_is_a_warning(render_repo, server, expected):
    rendered = render_repo({"overlays/all/mcp.json": {"mcpServers": {"docs": server}}})
    assert not rendered.errors
    if expected:
        assert expected in rendered.warnings
    else:
        assert not rendered.warnings
