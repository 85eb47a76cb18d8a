"""The location and format of each app's MCP server configuration."""

from typing import NamedTuple

from afleet.render.facts import Facts, WindowsFacts


class App(NamedTuple):
    title: str
    programs: tuple[str, ...]  # the executables by which `doctor` detects it
    file_format: str = "jsonc"
    servers_key: str = "mcpServers"
    url_key: str = "url"  # the key of a remote server's URL
    headers_key: str = "headers"
    transports: tuple[str, ...] = ("http", "sse")  # any other transport uses `afleet secret bridge`
    transport_key: str = ""  # the key that names the transport, if the app requires one
    variable_template: str = ""  # the format of an environment variable reference, if the app expands them


APP_CATALOG = {
    "antigravity": App("Antigravity", ("antigravity", "agy"), url_key="serverUrl"),
    "claude-desktop": App("Claude Desktop", ("claude-desktop",), transports=()),
    "codex": App(
        "Codex", ("codex",), "toml", "mcp_servers", headers_key="http_headers", transports=("http",)
    ),
    "cursor": App("Cursor", ("cursor", "cursor-agent"), variable_template="${{env:{}}}"),
    "gemini": App("Gemini CLI", ("gemini",), transport_key="type", variable_template="${{{}}}"),
    "hermes": App(
        "Hermes", ("hermes",), "yaml", "mcp_servers", transports=("http",), variable_template="${{{}}}"
    ),
    "lm-studio": App("LM Studio", ("lm-studio", "lms")),
    "vscode": App(
        "VS Code", ("code",), servers_key="servers", transport_key="type", variable_template="${{env:{}}}"
    ),
    "windsurf": App(
        "Windsurf", ("windsurf", "devin"), transport_key="transport", variable_template="${{env:{}}}"
    ),
}
DESKTOP_CONFIG_PATH = "Claude/claude_desktop_config.json"
# The suffix is derived from the publisher, so it is the same on every machine.
DESKTOP_PACKAGE_DIRECTORY = "Packages/Claude_pzs8sxrjxfjjc"


class ConfigLocation(NamedTuple):
    path: str
    required_directory: str = ""  # the file is written only if this directory exists
    is_windows: bool = False  # whether a Windows program reads it, on a WSL machine
    url_key: str = ""  # overrides the app's key for a remote server's URL


def list_config_locations(name: str, facts: Facts) -> list[ConfigLocation]:
    """Return the main config file of app `name`, then those of its older or other editions."""
    home = facts.paths.home
    windows = facts.windows
    config_directory = facts.paths.xdg["config"]
    support_directory = (
        f"{home}/Library/Application Support" if facts.platform == "macos" else config_directory
    )
    if name == "codex":
        native_locations = [ConfigLocation(facts.codex + "/config.toml")]
    else:
        native_locations = _list_locations_in_home(
            name, home, support_directory, config_directory, facts.lm_studio
        )
    if not windows or name in ("gemini", "hermes"):
        return native_locations
    windows_locations = _list_windows_locations(name, windows)
    if name in ("codex", "antigravity"):  # these also have a CLI that runs inside WSL
        return native_locations + windows_locations
    return windows_locations


def _list_windows_locations(name: str, windows: WindowsFacts) -> list[ConfigLocation]:
    candidates = _list_locations_in_home(
        name, windows.home, windows.roaming, windows.roaming, windows.lm_studio
    )
    if name == "claude-desktop":
        package = f"{windows.local}/{DESKTOP_PACKAGE_DIRECTORY}"
        candidates.append(ConfigLocation(f"{package}/LocalCache/Roaming/{DESKTOP_CONFIG_PATH}", package))
    # Require the home, so that nothing is written below the mount point of an unmounted drive.
    return [
        ConfigLocation(
            location.path,
            location.required_directory or windows.home,
            is_windows=True,
            url_key=location.url_key,
        )
        for location in candidates
    ]


def _list_locations_in_home(
    name: str, home: str, support_directory: str, config_directory: str, lm_studio_directory: str
) -> list[ConfigLocation]:
    def make_optional_location(directory: str, filename: str, url_key: str = "") -> ConfigLocation:
        return ConfigLocation(f"{home}/{directory}/{filename}", f"{home}/{directory}", url_key=url_key)

    return {
        "antigravity": [
            ConfigLocation(f"{home}/.gemini/config/mcp_config.json"),
            make_optional_location(".gemini/antigravity", "mcp_config.json"),
        ],
        "claude-desktop": [ConfigLocation(f"{support_directory}/{DESKTOP_CONFIG_PATH}")],
        "codex": [make_optional_location(".codex", "config.toml")],
        "cursor": [ConfigLocation(f"{home}/.cursor/mcp.json")],
        "gemini": [ConfigLocation(f"{home}/.gemini/settings.json")],
        "hermes": [ConfigLocation(f"{home}/.hermes/config.yaml")],
        "lm-studio": [ConfigLocation(f"{lm_studio_directory or home + '/.lmstudio'}/mcp.json")],
        "vscode": [
            ConfigLocation(f"{support_directory}/Code/User/mcp.json"),
            make_optional_location(".vscode-server", "data/User/mcp.json"),
        ],
        "windsurf": [
            ConfigLocation(f"{config_directory}/devin/mcp_config.json"),
            make_optional_location(".codeium/windsurf", "mcp_config.json", "serverUrl"),
        ],
    }[name]
