"""Expansion of `${NAME}` in stdio servers, for apps that do not expand variables."""

import json
import tomllib

SERVER = {
    "command": "sh",
    "args": [
        "-c",
        'printf "%s|" "$@" "$URL" "$SAME" "$FIXED"',
        "sh",
        "--root=${ROOT}/it's",
        '${UNSET:-`a` "$b"}',
    ],
    "env": {"URL": "http://${HOST}/", "SAME": "${SAME}", "FIXED": "$x"},
}


def test_variables_are_expanded_for_an_app_that_expands_none(machine):
    machine.write_repo_file("inventory/fleet.yaml", "apps: [lm-studio, codex]\n")
    machine.write_repo_file("overlays/all/mcp.json", {"mcpServers": {"demo": SERVER}})
    machine.run_afleet("deploy", "--files-only")
    lm_studio = json.loads((machine.home / ".lmstudio/mcp.json").read_text())["mcpServers"]["demo"]
    codex = tomllib.loads((machine.home / ".codex/config.toml").read_text())["mcp_servers"]["demo"]
    assert codex["env_vars"] == ["HOST", "ROOT", "SAME", "UNSET"]
    for entry in (lm_studio, codex):
        command = [entry["command"], *entry["args"]]
        environment = {"ROOT": "/a $(b)", "HOST": "h", "SAME": "s"} | entry["env"]
        output = machine.run(*command, env=environment).stdout
        assert output == '--root=/a $(b)/it\'s|`a` "$b"|http://h/|s|$x|'
        # An empty value would turn `${ROOT}/` into the root directory.
        del environment["ROOT"]
        failed = machine.run(*command, env=environment, expected_exit_code=None)
        assert failed.stdout == ""
        assert "ROOT" in failed.stderr
