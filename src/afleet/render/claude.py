"""Render Claude Code's settings and MCP servers, and the files that overlays copy into its directory."""

from collections.abc import Iterator

from afleet.pack.converge import slots
from afleet.render import secrets
from afleet.render.apps.servers import iter_servers
from afleet.render.builder import BundleBuilder
from afleet.render.overlays import OverlayStack
from afleet.repo import source_cache
from afleet.repo.schema import KeyPath, WarningMessage, format_suggestion
lazy from afleet.pack.json_types import JsonObject
lazy from afleet.repo import claude_settings

# Each of these describes one command, so its keys must not be merged with those of the user's value.
ATOMIC_KEYS = {"statusLine", "fileSuggestion"}
# The files that Claude Code also writes, and the overlay document to use for each.
SHARED_FILES = {"settings.json": "settings.json", ".claude.json": "mcp.json"}
# The required key of each type of MCP server.
SERVER_TYPES = {"stdio": "command"} | dict.fromkeys(("http", "streamable-http", "sse", "ws"), "url")


def render_claude_files(builder: BundleBuilder) -> None:
    _render_copied_files(builder)
    for slot, value, origin in iter_document_slots(builder.stack, "settings.json"):
        builder.add_slot(builder.paths.claude + "/settings.json", slot, value, origin)
    _render_mcp_servers(builder)


def _render_copied_files(builder: BundleBuilder) -> None:
    stack = builder.stack
    for name, source in stack.iter_files("claude/"):
        if name in SHARED_FILES:
            document = SHARED_FILES[name]
            message = f"Claude Code also writes this file. Put your keys in the overlay's {document} instead."
            stack.add_problem(source.origin, message)
        else:
            builder.copy_file(f"{builder.paths.claude}/{name}", source)


def iter_document_slots(stack: OverlayStack, document: str) -> Iterator[tuple[str, object, str]]:
    """Validate the merged settings `document`, and yield the name, value and origin of each slot."""
    settings = stack.documents[document]
    # Only the merged settings show whether an overlay has left out, or removed, a required key.
    for key_path, message, is_warning in _list_missing_keys(settings):
        origin = stack.find_origin(document, key_path)
        stack.add_problem(origin, WarningMessage(message) if is_warning else message, key_path)
    for key_path, slot, value in iter_settings_slots(settings):
        yield slot, value, stack.find_origin(document, key_path)


@source_cache.memoize
def _list_missing_keys(settings: JsonObject) -> list[tuple[KeyPath, str, bool]]:
    """Return the key path and message of each missing key, and whether it is only a warning."""
    return [
        (key_path, str(message), isinstance(message, WarningMessage))
        for key_path, message in claude_settings.find_missing_keys(settings)
    ]


def check_servers(stack: OverlayStack, document: str) -> None:
    """Report each server of the merged `document` that Claude Code could not start."""
    for name, server in stack.documents[document].get("mcpServers", {}).items():
        key_path = ("mcpServers", name)
        origin = stack.find_origin(document, key_path)
        if not server.get("command") and not server.get("url"):
            stack.add_problem(origin, f'server "{name}" has neither "command" nor "url". Add one.', key_path)
        elif advice := _check_server_type(server):
            stack.problems.warn(origin, f'Claude Code skips server "{name}". {advice}', key_path)


def _render_mcp_servers(builder: BundleBuilder) -> None:
    check_servers(builder.stack, "mcp.json")
    for name, server, origin in iter_servers(builder):
        entry = secrets.resolve_server_secrets(builder, server)
        builder.add_slot(builder.paths.claude_json, slots.make_key_slot(["mcpServers", name]), entry, origin)


def _check_server_type(server: JsonObject) -> str | None:
    """Return advice if the `type` of `server` is inconsistent with its other keys."""
    if "type" not in server:
        return None if server.get("command") else 'Add "type": "http" beside its "url".'
    server_type = server["type"]
    if server_type not in SERVER_TYPES:
        hint = format_suggestion(server_type, SERVER_TYPES) or f" Use one of {', '.join(SERVER_TYPES)}."
        return f'Its type "{server_type}" is unknown.{hint}'
    key = SERVER_TYPES[server_type]
    return None if server.get(key) else f'Its type "{server_type}" needs "{key}".'


def iter_settings_slots(value: object, path: tuple[str, ...] = ()) -> Iterator[tuple[KeyPath, str, object]]:
    """Yield the key path, slot name and value of each smallest part of the settings that afleet manages."""
    if path[:1] == ("hooks",) and not isinstance(value, dict if len(path) == 1 else list):
        return  # Claude Code skips it, and validation has already warned
    if path and (not isinstance(value, dict | list) or path[0] in ATOMIC_KEYS):
        yield path, slots.make_key_slot(path), value
    elif path and not value:
        yield path, slots.make_container_slot(path), value
    elif isinstance(value, dict):
        for key, entry in value.items():
            yield from iter_settings_slots(entry, (*path, key))
    elif isinstance(value, list) and path[0] == "hooks":
        for index, group in enumerate(value):
            for entry in _list_hook_entries(group):
                yield (*path, index), slots.make_hook_slot(path[1], group.get("matcher"), entry), entry
    elif isinstance(value, list):
        for index, entry in enumerate(value):
            yield (*path, index), slots.make_item_slot(path, entry), entry


def _list_hook_entries(group: object) -> list[JsonObject]:
    """Return the hooks of a matcher `group`, without the malformed ones, which Claude Code also skips."""
    if not isinstance(group, dict) or not isinstance(group.get("matcher", ""), str):
        return []
    entries = group.get("hooks")
    return [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []
