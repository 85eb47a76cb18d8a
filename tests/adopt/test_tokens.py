"""Literal tokens in an adopted setup become secrets, or are kept out of the fleet repo."""

import hashlib
import json

import pytest

from afleet.pack.converge.receipt import ReceiptStore
from afleet.pack.credentials.variables import extract_credential
from tests.adopt.setups import API_KEY, TOKEN, find_plaintext, make_command_hook, read_mcp_servers
from tests.support.machine import BIN
from tests.support.sshd import start_ssh_hosts

SERVERS = {
    "github": {"command": "sh", "args": ["-c", "echo $GH"], "env": {"GH": TOKEN, "MODE": "fast"}},
    "docs": {"type": "http", "url": "http://127.0.0.1:1/", "headers": {"Authorization": f"Bearer {API_KEY}"}},
}


def read_launched_token(machine):
    """Start the deployed "github" server, and return the token that it receives."""
    server = read_mcp_servers(machine)["github"]
    return machine.run(server["command"], *server["args"], env=server["env"]).stdout.strip()


@pytest.mark.slow
def test_adopted_tokens_leave_no_plaintext_until_uninstall(machine):
    path = machine.write(".claude.json", {"userID": "me", "mcpServers": SERVERS}, 0o600)
    original = path.read_bytes()
    output = machine.run_afleet("adopt", "--dry-run", "--diff").output
    assert not list(machine.home.glob("afleet-recovery*"))
    output += machine.run_afleet("adopt", "--yes", "--diff").output
    assert "nothing to adopt" in machine.run_afleet("adopt").stdout
    output += machine.run_afleet("deploy", "--diff").output
    assert TOKEN not in output
    assert API_KEY not in output
    assert read_launched_token(machine) == TOKEN
    assert (
        f"Bearer {API_KEY}"
        in machine.run("sh", "-c", read_mcp_servers(machine)["docs"]["headersHelper"]).stdout
    )
    assert find_plaintext(machine, TOKEN) == find_plaintext(machine, API_KEY) == []

    key = machine.home / ".config/afleet/keys/machine.key"
    key.rename(key.with_name("away"))
    assert "this machine's key" in machine.run_afleet("uninstall", "--yes", expected_exit_code=1).stdout
    key.with_name("away").rename(key)
    machine.run_afleet("uninstall", "--yes")
    assert path.read_bytes() == original


@pytest.mark.slow
def test_token_that_replaces_a_launcher_becomes_a_secret(machine):
    machine.write(".claude.json", {"mcpServers": SERVERS})
    machine.run_afleet("adopt", "--yes")
    machine.run_afleet("deploy")
    new_token = TOKEN.replace("7", "8")
    edited = read_mcp_servers(machine) | {"github": SERVERS["github"] | {"env": {"GH": new_token}}}
    edited["docs"]["url"] += "v2"
    machine.write(".claude.json", {"mcpServers": edited})
    assert "swaps the token" in machine.run_afleet("adopt", "~/.claude.json", "--yes").stdout
    assert "Bearer ${secret:DOCS_AUTHORIZATION}" in (machine.repo / "overlays/all/mcp.json").read_text()
    machine.run_afleet("deploy")
    assert (read_launched_token(machine), find_plaintext(machine, new_token)) == (new_token, [])
    machine.run_afleet("rollback")
    assert (read_launched_token(machine), find_plaintext(machine, new_token)) == (TOKEN, [])


@pytest.mark.slow
def test_force_encrypts_the_backup_of_a_replaced_token(machine):
    machine.write_repo_file("overlays/all/mcp.json", {"mcpServers": {"github": {"command": "server"}}})
    machine.run_afleet("deploy")
    machine.write(".claude.json", {"mcpServers": {"github": SERVERS["github"]}})
    assert ".claude.json.age" in machine.run_afleet("deploy", "--force").stdout
    assert find_plaintext(machine, TOKEN) == []
    machine.run_afleet("rollback")
    assert read_mcp_servers(machine)["github"] == SERVERS["github"]


def test_item_with_an_undeliverable_token_is_skipped(machine):
    servers = {
        "in-args": {"command": "x", "args": ["--api-key", API_KEY]},
        "in-url": {"type": "http", "url": f"http://127.0.0.1:1/?token={API_KEY}"},
        "in-default": {"command": "x", "env": {"GH": f"${{GH:-{TOKEN}}}"}},
    }
    machine.write(".claude.json", {"mcpServers": servers})
    hooks = {"Stop": [{"hooks": [make_command_hook(f"curl -H 'Authorization: Bearer {API_KEY}'")]}]}
    allow = {"allow": [f"Bash(echo {TOKEN})"]}
    machine.write(
        ".claude/settings.json",
        {"env": {"MY_SECRET": "opensesame"}, "hooks": hooks, "permissions": allow, "tui": "default"},
    )
    machine.write(".claude/hooks/a.sh", f'#!/bin/sh\nAPI_KEY="{API_KEY}"\n')
    machine.write(".claude/hooks/b.sh", "DB_PASSWORD='lettersonly'\n")
    machine.write(".claude/commands/a.md", "Log in with opensesame\n")
    output = machine.run_afleet("adopt", "--yes", "--diff").output
    for name in (
        *servers,
        "env.MY_SECRET",
        "hooks.Stop",
        "permissions.allow",
        "a.sh: line 2",
        "a.md: line 1",
    ):
        assert name in output
    history = machine.run_git("log", "-p")
    assert '"tui"' in history
    assert not [token for token in (TOKEN, API_KEY, "opensesame", "lettersonly") if token in history + output]


@pytest.mark.slow
def test_second_machines_token_is_encrypted_only_for_it(machine, create_second_machine):
    machine.write(".claude.json", {"mcpServers": SERVERS})
    machine.run_afleet("adopt", "--yes")
    second_machine = create_second_machine()
    second_token = TOKEN.replace("7", "9")
    second_machine.write(
        ".claude.json", {"mcpServers": {"github": SERVERS["github"] | {"env": {"GH": second_token}}}}
    )
    assert "GH_2, encrypted for desk" in second_machine.run_afleet("adopt", "--yes").stdout
    second_machine.run_afleet("deploy")
    assert (read_launched_token(second_machine), find_plaintext(second_machine, second_token)) == (
        second_token,
        [],
    )


def test_backup_from_before_installation_is_encrypted_later(tmp_path):
    data = TOKEN.encode()
    digest = hashlib.sha256(data).hexdigest()
    store = ReceiptStore(str(tmp_path))
    store.encryptor.command = []
    store.save_copy("originals", digest, data)
    store.encryptor.command = [str(BIN / "afleet")]
    store.encrypt_pending_copies()
    (copy,) = (tmp_path / "deploy/originals").iterdir()
    assert data not in copy.read_bytes()
    assert store.read_copy(digest) == data


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "value", "is_credential"),
    [
        ("DB", "postgres://me:s3cr3t@db.example/x", True),
        ("DB_PASSWORD", "hunter", True),
        ("X-Api-Key", "abcdefgh", True),
        ("ANY", "9f3kq81mz7c4b6x2v5n0d8s1a7", True),
        ("MAX_TOKENS", "30000", False),
        ("SSH_KEY", "~/.ssh/id", False),
        ("Authorization", "Bearer ${TOKEN}", False),
        ("API_KEY", "<paste it>", False),
        ("MODEL", "claude-sonnet-4-5-20250929", False),
    ],
)
def test_credentials_are_distinguished_from_other_values(name, value, is_credential):
    assert bool(extract_credential(name, value)) == is_credential


@pytest.mark.slow
def test_ssh_deploy_encrypts_backups_with_the_remote_afleet(machine):
    with start_ssh_hosts(1, machine.home) as (host,):
        host.write(".local/bin/afleet", f'#!/bin/sh\nexec {BIN}/afleet "$@"\n')
        (host.home / ".local/bin/afleet").chmod(0o755)
        path = host.home / ".claude.json"
        original = json.dumps({"mcpServers": SERVERS})
        host.write(".claude.json", original)
        machine.run_afleet("machine", "add", "server", "--ssh", "host1")
        machine.write_repo_file(
            "overlays/all/mcp.json", {"mcpServers": {name: {"command": "x"} for name in SERVERS}}
        )
        machine.run_afleet("deploy", "server", "--files-only")
        assert not [
            file for file in host.home.rglob("*") if file.is_file() and TOKEN.encode() in file.read_bytes()
        ]
        machine.run_afleet("uninstall", "server", "--yes")
        assert path.read_text() == original
