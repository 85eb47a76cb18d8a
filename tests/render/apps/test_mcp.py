"""Rendering of mcp.json into the config files of the other apps."""

import json
import sys

import pytest

from afleet.repo.model import APPS
from tests.deploy.remote.helpers import write_machine_inventory
from tests.render.apps.helpers import CONFIG_FILES, enable_apps, read_server_entries
from tests.support.machine import BIN, CHECKOUT, require_program
from tests.vault.helpers import deploy_files, find_files_with_marker, set_secret, write_mcp_servers

STDIO = {"command": sys.executable, "args": [f"{CHECKOUT}/tests/vault/mcp_server.py"]}
URL = "http://127.0.0.1:9/mcp"
USER_FILES = {
    ".codex/config.toml": '# mine\nmodel = "o9"  # fast\n\n[mcp_servers.own]\ncommand = "own"\n',
    ".hermes/config.yaml": "# mine\nmodel: big  # fast\nmcp_servers:\n  own:\n    command: own\n",
    ".cursor/mcp.json": '// mine\n{\n\t"mcpServers": {\n\t\t"own": {"command": "own"}, // fast\n\t},\n}\n',
}


@pytest.mark.slow
def test_listed_apps_get_the_servers_without_plaintext_secrets(machine):
    set_secret(machine, "KEY")
    write_mcp_servers(
        machine,
        local=STDIO | {"env": {"TOKEN": "${secret:KEY}"}},
        keyed={"type": "http", "url": URL, "headers": {"X-Key": "${secret:KEY}"}},
        public={"type": "http", "url": URL, "headers": {"X-Team": "${TEAM}"}},
        helped={"type": "http", "url": URL, "headersHelper": "mine"},
    )
    deploy_files(machine)
    assert [path for path in CONFIG_FILES if (machine.home / path).exists()] == [".claude.json"]

    enable_apps(machine, *APPS)
    deploy_files(machine)
    for path in list(CONFIG_FILES)[1:]:
        server_entries = read_server_entries(machine.home, path)
        assert set(server_entries) == {"local", "keyed", "public"}, path
        assert [server_entries[name]["args"][1] for name in ("local", "keyed")] == ["launch", "bridge"]
    assert read_server_entries(machine.home, ".cursor/mcp.json")["public"]["headers"] == {
        "X-Team": "${env:TEAM}"
    }
    assert read_server_entries(machine.home, ".codex/config.toml")["public"]["env_vars"] == ["TEAM"]
    assert not find_files_with_marker(machine.home)
    output = machine.run_afleet("doctor", expected_exit_code=None).output
    assert 'Only Claude Code gets MCP server "helped"' in output

    machine.write_repo_file("inventory/machines.yaml", "machines:\n  laptop: {apps: [cursor]}\n")
    write_mcp_servers(machine, local=STDIO)
    deploy_files(machine)
    assert [path for path in CONFIG_FILES if (machine.home / path).exists()] == [
        ".claude.json",
        ".cursor/mcp.json",
    ]


@pytest.mark.slow
def test_comments_survive_deploy_rollback_and_uninstall_in_each_format(machine):
    paths = [machine.write(path, text) for path, text in USER_FILES.items()]
    enable_apps(machine, "codex", "hermes", "cursor")
    write_mcp_servers(machine, demo={"command": "first"})
    assert "mcp_servers.demo" in deploy_files(machine, "--dry-run", expected_exit_code=None).output
    deploy_files(machine)
    first = [path.read_text() for path in paths]
    assert all(word in text for text in first for word in (" mine", " fast", "own", "first"))

    for path, text in zip(paths, first, strict=True):
        path.write_text(text.replace("first", "edited"))
        assert machine.run_afleet("status", expected_exit_code=1).output.count(".demo") == 1
        path.write_text(text)
    write_mcp_servers(machine, demo={"command": "second", "env": {"A": "b"}})
    deploy_files(machine)
    machine.run_afleet("rollback")
    assert [path.read_text().strip() for path in paths] == [text.strip() for text in first]

    paths[0].write_text(paths[0].read_text() + "# added later\n")
    machine.run_afleet("uninstall", "--yes")
    assert "# added later" in paths[0].read_text()
    assert "demo" not in paths[0].read_text()
    assert [path.read_text() for path in paths[1:]] == list(USER_FILES.values())[1:]


def test_deploy_without_other_apps_imports_no_format_library(machine):
    write_mcp_servers(machine, demo=STDIO)
    imported = deploy_files(machine, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "converge.plan" in imported
    assert not [name for name in ("tomlkit", "converge.comment_preserving", "httpx2") if name in imported]


@pytest.mark.slow
def test_an_edition_that_appears_later_is_configured_by_the_next_deploy(machine):
    enable_apps(machine, "windsurf", "lm-studio")
    write_mcp_servers(machine, public={"type": "http", "url": URL})
    deploy_files(machine)
    output = machine.run_afleet("doctor", expected_exit_code=None).output
    assert "Windsurf is listed under `apps`, but was not found" in output
    machine.write(".codeium/windsurf/state", "")
    deploy_files(machine)
    assert (
        read_server_entries(machine.home, ".codeium/windsurf/mcp_config.json")["public"]["serverUrl"] == URL
    )
    machine.write(".lmstudio-home-pointer", f"{machine.home}/models\n")
    deploy_files(machine)
    assert read_server_entries(machine.home, "models/mcp.json") == {"public": {"url": URL}}
    machine.write(".cursor/argv.json", "{}")
    output = machine.run_afleet("doctor", expected_exit_code=None).output
    assert "Windsurf was found" in output
    assert "add cursor to `apps`" in output


def test_windows_apps_start_servers_through_wsl_using_cached_directories(machine):
    profile = machine.write("c/Users/Zoë K/ntuser.dat", "").parent
    directories = {"USERPROFILE": "", "APPDATA": r"\AppData\Roaming", "LOCALAPPDATA": r"\AppData\Local"}
    output = "".join(f"{name}=C:\\Users\\Zoë K{suffix}\r\n" for name, suffix in directories.items())
    machine.write("set.txt", output.encode("utf-16-le"))
    for name, body in {
        "uname": "echo Linux 6.6-microsoft-standard-WSL2",
        "cmd.exe": "cat ~/set.txt",
        "wslpath": r"""printf '%s\n' "$HOME/c${2#C:}" | tr '\\' /""",
    }.items():
        machine.write(f"bin/{name}", f"#!/bin/sh\n{body}\n", 0o755)
    machine.env |= {"PATH": f"{machine.home}/bin:{machine.env['PATH']}", "WSL_DISTRO_NAME": "Debian"}
    enable_apps(machine, "claude-desktop", "hermes")
    write_mcp_servers(machine, demo={"command": "demo", "args": ["${HOME}/notes"], "env": {"MODE": "a b"}})
    deploy_files(machine)
    entry = read_server_entries(profile, "AppData/Roaming/Claude/claude_desktop_config.json")["demo"]
    assert [entry["command"], *entry["args"][:2]] == ["wsl.exe", "-d", "Debian"]
    assert entry["args"][-2:] == ["demo", f"{machine.home}/notes"]
    assert entry["env"] == {"MODE": "a b", "WSLENV": "MODE"}
    assert read_server_entries(machine.home, ".hermes/config.yaml")["demo"]["command"] == "demo"
    machine.write("set.txt", "")
    assert "up to date" in deploy_files(machine, "--dry-run").output


@pytest.mark.slow
def test_over_ssh_toml_is_pending_until_the_machine_has_afleet(machine, serve):
    (host,) = serve(1)
    write_machine_inventory(machine, server="host1")
    enable_apps(machine, "codex", "cursor")
    write_mcp_servers(machine, demo=STDIO)
    host.write(".codex/config.toml", USER_FILES[".codex/config.toml"])
    assert "TOML needs this afleet" in deploy_files(machine, "server").output
    assert "demo" in read_server_entries(host.home, ".cursor/mcp.json")
    assert set(read_server_entries(host.home, ".codex/config.toml")) == {"own"}

    host.write(".local/bin/afleet", f'#!/bin/sh\nexec {BIN}/afleet "$@"\n')
    (host.home / ".local/bin/afleet").chmod(0o755)
    deploy_files(machine, "server")
    assert set(read_server_entries(host.home, ".codex/config.toml")) == {"own", "demo"}
    machine.run_afleet("uninstall", "server", "--yes")
    assert (host.home / ".codex/config.toml").read_text() == USER_FILES[".codex/config.toml"]


@pytest.mark.slow
@pytest.mark.parametrize("app", ["gemini", "codex"])
def test_the_real_client_lists_a_deployed_server(machine, app):
    client = require_program(app)
    machine.env["PATH"] += ":" + require_program("node").rpartition("/")[0]
    machine.write(
        ".gemini/settings.json",
        '// mine\n{"privacy": {"usageStatisticsEnabled": false},\n'
        ' "security": {"folderTrust": {"enabled": false}}}\n',
    )
    set_secret(machine, "KEY")
    enable_apps(machine, app)
    write_mcp_servers(machine, demo=STDIO | {"env": {"TOKEN": "${secret:KEY}"}})
    deploy_files(machine)
    if app == "gemini":
        output = machine.run(client, "mcp", "list", env={"GEMINI_API_KEY": "dummy"}).output
        assert [line for line in output.splitlines() if "demo:" in line and "Connected" in line], output
    else:
        (listed,) = json.loads(machine.run(client, "mcp", "list", "--json").stdout)
        assert (listed["name"], listed["transport"]["args"][:2]) == ("demo", ["secret", "launch"])


def test_each_key_dropped_for_other_apps_is_a_warning(machine):
    enable_apps(machine, "cursor", "gemini")
    write_mcp_servers(
        machine,
        local=STDIO | {"type": "stdio", "cwd": "/", "timeout": 5000},
        remote={"type": "http", "url": URL, "oauth": {"clientId": "a"}, "env": {}},
    )
    first, second = machine.run_afleet("deploy", "--dry-run", "--files-only").stderr.splitlines()
    assert 'key "timeout" of server "local" is dropped for Cursor, Gemini CLI' in first
    assert 'key "oauth" of server "remote"' in second
