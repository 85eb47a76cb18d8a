"""The MCP servers that one machine should have, independent of the app that runs them."""

from collections.abc import Iterator
from typing import NamedTuple

from afleet.pack import session
from afleet.pack.json_types import JsonObject
from afleet.pack.paths import XDG_DEFAULTS
from afleet.render import secrets
from afleet.render.builder import BundleBuilder
from afleet.repo.inventory import SETTINGS_PATH

AFLEET_SERVER_NAME = "afleet"  # an overlay's server with this name replaces the built-in one
AFLEET_SERVER_VARIABLES = (session.AGENT_ID_VARIABLE, *(f"XDG_{kind.upper()}_HOME" for kind in XDG_DEFAULTS))


class Server(NamedTuple):
    name: str
    entry: JsonObject  # in Claude Code's format, as in mcp.json
    origin: str


def iter_servers(builder: BundleBuilder) -> Iterator[Server]:
    """Yield the machine's servers, except those whose secrets it cannot decrypt yet."""
    stack = builder.stack
    configured_servers = stack.documents["mcp.json"].get("mcpServers", {})
    if builder.fleet.settings.get("mcp") and AFLEET_SERVER_NAME not in configured_servers:
        profile = ["--profile", builder.paths.profile] if builder.paths.profile_directory else []
        yield Server(
            AFLEET_SERVER_NAME, {"command": builder.facts.afleet, "args": [*profile, "mcp"]}, SETTINGS_PATH
        )
    for name, entry in configured_servers.items():
        if (entry.get("command") or entry.get("url")) and secrets.are_secrets_readable(builder, entry):
            yield Server(name, entry, stack.find_origin("mcp.json", ("mcpServers", name)))
