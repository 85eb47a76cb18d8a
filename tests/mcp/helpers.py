"""Connect the SDK's client to a real `afleet mcp` process."""

import contextlib

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from afleet.pack.ledger.store import Ledger
from afleet.pack.status import agents
from tests.support.machine import BIN


class ToolCaller:
    """Calls a tool by name, and returns the text of its result."""

    def __init__(self, portal, client, pid_file):
        self.portal = portal
        self.client = client
        self.pid = int(pid_file.read_text())

    def _call(self, tool, arguments, expects_error):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        text = "".join(block.text for block in result.content)
        assert bool(result.is_error) == expects_error, text
        return text

    def __call__(self, tool, /, **arguments):
        return self._call(tool, arguments, False)

    def expect_error(self, tool, /, **arguments):
        return self._call(tool, arguments, True)


@contextlib.contextmanager
def connect_mcp_client(machine, cwd=None, **env):
    pid_file = machine.home.parent / "mcp.pid"
    server_parameters = StdioServerParameters(
        command="/bin/sh",
        args=["-c", 'echo $$ >"$0"; exec "$1" mcp', str(pid_file), str(BIN / "afleet")],
        env=machine.env | env,
        cwd=cwd or machine.home,
    )
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server_parameters)) as client,
    ):
        yield ToolCaller(portal, client, pid_file)


def add_stopped_agent(machine, name, **fields):
    """Record an agent that needs no supervisor. Its id is `name` followed by 1."""
    fields = {"backend": "claude", "project": "shop", "machine": machine.name, **fields}
    agents.set_fields(Ledger(str(machine.state), machine.name), name + "1", name=name, **fields)
