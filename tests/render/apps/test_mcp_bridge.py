"""The deployed bridge entry, between the SDK's client and the SDK's server."""

import hashlib
import socket
import subprocess
import sys
from pathlib import Path

import anyio
import pytest
from mcp import Client, MCPError, StdioServerParameters

from tests.render.apps.helpers import enable_apps, read_server_entries
from tests.support.sshd import find_free_port
from tests.vault.helpers import (
    MARKER,
    contains_marker,
    deploy_files,
    find_files_with_marker,
    set_secret,
    write_mcp_servers,
)


@pytest.fixture
def address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, Path(__file__).with_name("http_server.py"), str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as server:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            server.kill()


def deploy_bridge_entries(machine, **urls):
    set_secret(machine, "KEY")
    enable_apps(machine, "cursor")
    headers = {"Authorization": "Bearer ${secret:KEY}"}
    write_mcp_servers(
        machine, **{kind: {"type": kind, "url": url, "headers": headers} for kind, url in urls.items()}
    )
    deploy_files(machine)
    return read_server_entries(machine.home, ".cursor/mcp.json")


async def call_digest_tool(machine, entry, mode):
    parameters = StdioServerParameters(**entry | {"env": machine.env | entry["env"]})
    async with Client(parameters, mode=mode) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["digest"]
        return (await client.call_tool("digest", {"salt": "é"})).content[0].text


@pytest.mark.slow
def test_bridge_sends_the_secret_header_to_the_server(machine, address):
    bridge_entries = deploy_bridge_entries(machine, http=f"{address}/mcp", sse=f"{address}/sse")
    expected = hashlib.sha256(f"éBearer {MARKER}".encode()).hexdigest()
    for transport, mode in (("http", "legacy"), ("http", "2026-07-28"), ("sse", "legacy")):
        assert anyio.run(call_digest_tool, machine, bridge_entries[transport], mode) == expected
    assert not find_files_with_marker(machine.home)


@pytest.mark.slow
def test_unreachable_server_error_contains_no_secret(machine):
    url = f"http://127.0.0.1:{find_free_port('127.0.0.1')}/mcp"
    bridge_entries = deploy_bridge_entries(machine, http=url, sse=url)
    with pytest.RaisesGroup(
        pytest.RaisesExc(MCPError, match="ConnectError"), flatten_subgroups=True, allow_unwrapped=True
    ):
        anyio.run(call_digest_tool, machine, bridge_entries["http"], "legacy")
    output = machine.run_afleet(
        *bridge_entries["sse"]["args"], env=bridge_entries["sse"]["env"], expected_exit_code=1
    ).output
    assert "Check its url" in output
    assert not contains_marker(output)


@pytest.mark.slow
def test_bridge_substitutes_secrets_in_the_url(machine, address):
    set_secret(machine, "KEY")
    set_secret(machine, "ADDRESS", f"{address}/mcp")
    enable_apps(machine, "cursor")
    write_mcp_servers(
        machine,
        docs={
            "type": "http",
            "url": "${secret:ADDRESS}?key=${secret:KEY}",
            "headers": {"Authorization": "a"},
        },
    )
    deploy_files(machine)
    for path in (".claude.json", ".cursor/mcp.json"):
        entry = read_server_entries(machine.home, path)["docs"]
        assert address not in str(entry)
        assert (
            anyio.run(call_digest_tool, machine, entry, "legacy") == hashlib.sha256("éa".encode()).hexdigest()
        )
    assert not find_files_with_marker(machine.home)
