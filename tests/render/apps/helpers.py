"""Helpers for the tests of other apps' MCP configuration."""

import tomllib

import yaml

# Each config file, relative to the home, and the key that contains its servers.
CONFIG_FILES = {
    ".claude.json": "mcpServers",
    ".codex/config.toml": "mcp_servers",
    ".config/Claude/claude_desktop_config.json": "mcpServers",
    ".config/Code/User/mcp.json": "servers",
    ".config/devin/mcp_config.json": "mcpServers",
    ".cursor/mcp.json": "mcpServers",
    ".gemini/config/mcp_config.json": "mcpServers",
    ".gemini/settings.json": "mcpServers",
    ".hermes/config.yaml": "mcp_servers",
    ".lmstudio/mcp.json": "mcpServers",
}


def enable_apps(machine, *apps):
    path = machine.repo / "inventory/fleet.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | {"apps": list(apps)}))


def read_server_entries(home, path):
    parse = tomllib.loads if path.endswith(".toml") else yaml.safe_load
    return parse((home / path).read_text())[CONFIG_FILES.get(path, "mcpServers")]
