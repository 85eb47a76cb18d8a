"""Render this machine's MCP servers into the config file of each app that the fleet lists."""

import re
from collections.abc import Callable

from afleet.pack.converge import slots
from afleet.render import secrets
from afleet.render.apps.catalog import APP_CATALOG, App, ConfigLocation, list_config_locations
from afleet.render.apps.servers import AFLEET_SERVER_NAME, AFLEET_SERVER_VARIABLES, iter_servers
from afleet.render.apps.variables import VARIABLE, wrap_in_shell
from afleet.render.builder import BundleBuilder
from afleet.render.facts import Facts
lazy from afleet.pack.json_types import JsonObject

WINDOWS_DIRECTORIES_FILE = "windows-folders"  # in the config directory; probe.sh reads it
LINUX_ONLY_VARIABLES = ("PATH", "HOME")  # in `env`, these would affect wsl.exe itself
STDIO_KEYS = ("type", "command", "args", "env", "cwd")
REMOTE_KEYS = ("type", "url", "headers")


def render_app_servers(builder: BundleBuilder) -> None:
    for name, app in APP_CATALOG.items():
        if builder.is_app_enabled(name):
            for location in list_config_locations(name, builder.facts):
                _add_servers(builder, app._replace(url_key=location.url_key or app.url_key), location)
    _warn_about_dropped_keys(builder)


def _warn_about_dropped_keys(builder: BundleBuilder) -> None:
    titles = ", ".join(app.title for name, app in APP_CATALOG.items() if builder.is_app_enabled(name))
    if not titles:
        return
    for name, entry, _ in iter_servers(builder):
        if describe_unportable_feature(entry):
            continue
        portable_keys = STDIO_KEYS if entry.get("command") else REMOTE_KEYS
        for key, value in entry.items():
            if key not in portable_keys and value not in ("", [], {}):
                key_path = ("mcpServers", name, key)
                message = f'key "{key}" of server "{name}" is dropped for {titles}. Only Claude Code gets it.'
                builder.stack.problems.warn(
                    builder.stack.find_origin("mcp.json", key_path), message, key_path
                )


def describe_unportable_feature(entry: JsonObject) -> str:
    """Return the feature of `entry` that only Claude Code supports, or an empty string."""
    if entry.get("command"):
        return ""
    if "headersHelper" in entry:
        return "its headersHelper"
    return "" if _get_transport(entry) in ("http", "sse") else f'type "{entry["type"]}"'


def _add_servers(builder: BundleBuilder, app: App, location: ConfigLocation) -> None:
    for name, configured_entry, origin in iter_servers(builder):
        if describe_unportable_feature(configured_entry):
            continue
        entry = _convert_entry(builder, app, configured_entry)
        if configured_entry.get("command") and not app.variable_template:
            entry = wrap_in_shell(
                entry, lists_inherited=app.file_format == "toml" and not location.is_windows
            )
        if location.is_windows and "command" in entry:
            entry = _wrap_in_wsl(entry, builder.facts)
        if app.file_format == "toml":
            name = re.sub(r"[^\w:@/.-]", "_", name, flags=re.ASCII)
            entry = _adapt_for_codex(entry)
            if (
                name == AFLEET_SERVER_NAME
            ):  # without AFLEET_AGENT, a child agent in a terminal would count as a lead
                entry["env_vars"] = sorted({*entry.get("env_vars", ()), *AFLEET_SERVER_VARIABLES})
        if app.servers_key == "servers" and "command" in entry:
            entry = {"type": "stdio", **entry}
        builder.add_slot(
            location.path, slots.make_key_slot([app.servers_key, name]), entry, origin, app.file_format
        )
        if location.required_directory:
            builder.targets[location.path]["needs"] = location.required_directory
    windows = builder.facts.windows
    if location.is_windows and windows and not builder.machine.windows_home:
        # Cache the directories, because a deploy over SSH or from a timer may be unable to query Windows.
        text = f"1\n{windows.home}\n{windows.roaming}\n{windows.local}\n"
        builder.add_file(f"{builder.paths.config}/{WINDOWS_DIRECTORIES_FILE}", text.encode())


def _get_transport(entry: JsonObject) -> str:
    return str(entry.get("type", "http")).removeprefix("streamable-")


def _convert_entry(builder: BundleBuilder, app: App, configured_entry: JsonObject) -> JsonObject:
    """Return the server entry in the format of `app`, without unknown keys, which some apps reject."""
    server = _map_strings(configured_entry, lambda text: text.replace("${HOME}", builder.paths.home))
    headers = server.get("headers", {})
    transport = _get_transport(server)
    if server.get("command"):
        server = secrets.resolve_server_secrets(builder, server)
    elif (
        secrets.list_referenced_secrets([headers, server["url"]])
        or transport not in app.transports
        or _needs_variable_expansion(app, server)
    ):
        server = secrets.build_bridge_entry(builder, transport, server["url"], headers)
    if server.get("command"):
        entry = {"command": server["command"], "args": server.get("args", [])}
        entry |= {key: server[key] for key in ("env", "cwd") if server.get(key)}
    else:
        entry = {app.transport_key: transport} if app.transport_key else {}
        entry[app.url_key] = server["url"]
        if headers:
            entry[app.headers_key] = headers

    def convert_variable(match: re.Match[str]) -> str:
        has_default = match[2] is not None
        return (
            app.variable_template.format(match[1]) if app.variable_template and not has_default else match[0]
        )

    return _map_strings(entry, lambda text: VARIABLE.sub(convert_variable, text))


def _needs_variable_expansion(app: App, server: JsonObject) -> bool:
    """Return whether the URL or a header has a variable reference that `app` would not expand."""
    texts = [server["url"], *server.get("headers", {}).values()]
    return any(
        not app.variable_template or match[2] is not None
        for text in texts
        for match in VARIABLE.finditer(text)
    )


def _map_strings(entry: JsonObject, transform: Callable[[str], str]) -> JsonObject:
    """Return a copy of `entry` with `transform` applied to each string value, at any depth."""

    def map_value(value: object) -> object:
        if isinstance(value, dict):
            return _map_strings(value, transform)
        if isinstance(value, list):
            return [map_value(item) for item in value]
        return transform(value) if isinstance(value, str) else value

    return {key: map_value(value) for key, value in entry.items()}


def _adapt_for_codex(entry: JsonObject) -> JsonObject:
    """Return `entry` with `env_vars`, because Codex passes a server only the variables listed there."""
    env = entry.get("env", {})
    variable_names = {
        match[1] for text in [*env.values(), *entry.get("args", [])] for match in VARIABLE.finditer(text)
    }
    if not variable_names:
        return entry
    explicit_env = {key: value for key, value in env.items() if value != f"${{{key}}}"}
    return entry | {"env": explicit_env, "env_vars": sorted(variable_names)}


def _wrap_in_wsl(entry: JsonObject, facts: Facts) -> JsonObject:
    """Return `entry` run through wsl.exe. Variables use WSLENV, since other processes can read arguments."""
    assert facts.windows
    env = entry.get("env", {})
    args = ["-d", facts.windows.distribution] if facts.windows.distribution else []
    args += ["-u", facts.user, "--cd", entry.get("cwd", facts.paths.home), "-e", "/usr/bin/env"]
    args += [f"{key}={env[key]}" for key in LINUX_ONLY_VARIABLES if key in env]
    forwarded_env = {key: value for key, value in env.items() if key not in LINUX_ONLY_VARIABLES}
    wrapped: JsonObject = {"command": "wsl.exe", "args": [*args, entry["command"], *entry["args"]]}
    if forwarded_env:
        wrapped["env"] = forwarded_env | {"WSLENV": ":".join(forwarded_env)}
    return wrapped
