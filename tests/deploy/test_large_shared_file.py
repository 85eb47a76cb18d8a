"""~/.claude.json grows to tens of megabytes, and a running client rewrites it all the time."""

import json
import threading

import pytest

from tests.deploy.remote.helpers import write_machine_inventory
from tests.support.sshd import start_ssh_hosts

pytestmark = pytest.mark.slow

TOKEN = "ghp_" + "aB3dE6gH9" * 4
SERVERS = {"mcpServers": {"ours": {"command": "a"}}}


def test_a_deploy_succeeds_while_the_client_rewrites_the_file_in_place(machine):
    history = {f"/code/{index}": {"note": "text " * 40} for index in range(9000)}
    path = machine.write(".claude.json", {"projects": history, "writes": 0})
    assert path.stat().st_size > 2_000_000
    machine.write_repo_file("overlays/all/mcp.json", SERVERS)
    stop = threading.Event()

    def rewrite_file():
        while not stop.wait(0.3):
            content = json.loads(path.read_text())
            path.write_text(json.dumps(content | {"writes": content["writes"] + 1}, indent=2))

    writer = threading.Thread(target=rewrite_file)
    writer.start()
    try:
        assert "mcpServers.ours" in machine.run_afleet("deploy").stdout
    finally:
        stop.set()
        writer.join()
    content = json.loads(path.read_text())
    assert content["writes"] > 0
    assert content["projects"] == history
    assert max(copy.stat().st_size for copy in (machine.state / "deploy").rglob("*")) < 1_000_000


def test_machine_without_afleet_stores_no_plaintext_copy_of_a_token(machine):
    with start_ssh_hosts(1, machine.home) as (server,):
        write_machine_inventory(machine, server="host1")
        user_servers = {"theirs": {"command": "b", "env": {"GH": TOKEN}}}
        path = server.write(".claude.json", json.dumps({"mcpServers": user_servers}))
        machine.write_repo_file("overlays/all/mcp.json", SERVERS)
        machine.run_afleet("deploy", "server", "--files-only")
        server.write(
            ".claude.json", json.dumps({"mcpServers": user_servers | {"ours": {"command": "edited"}}})
        )
        machine.run_afleet("deploy", "server", "--files-only", "--force")

        files = [file for file in server.home.rglob("*") if file.is_file()]
        assert [file for file in files if TOKEN.encode() in file.read_bytes()] == [path]
        assert any(b'"edited"' in file.read_bytes() for file in files if "backups" in file.parts)
        machine.run_afleet("uninstall", "server", "--yes")
        assert json.loads(path.read_text()) == {"mcpServers": user_servers}
