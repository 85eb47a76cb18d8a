"""Report the parts of a setup that an adoption of the whole setup leaves on this machine."""

import json
import os
from pathlib import Path

from afleet.adopt import runtime_state
from afleet.adopt.proposal import Proposal
from afleet.pack.json_types import JsonObject

# Keys of ~/.claude.json that `/config` sets. The file's other top-level keys are the client's state.
PREFERENCES = ("autoCompactEnabled", "diffTool", "editorMode", "preferredNotifChannel", "theme", "verbose")


def report_entries(proposal: Proposal) -> None:
    """Report each entry of the Claude directory that is not accounted for. A directory is one entry."""
    paths = proposal.paths
    accounted_paths = {*proposal.examined_paths, *proposal.deployed_targets, *proposal.builder.targets}
    accounted_paths.add(f"{paths.claude}/settings.json")
    reported_paths = (
        paths.expand_path(display_path)
        for display_path in proposal.skipped_items
        if display_path.startswith(("~/", "/"))
    )
    accounted_paths.update(reported_paths)
    ancestors = {str(parent) for path in accounted_paths for parent in Path(path).parents}
    stack = [paths.claude] if os.path.isdir(paths.claude) else []
    while stack:
        directory = stack.pop()
        try:
            names = sorted(set(os.listdir(directory)) - runtime_state.IGNORED_NAMES)
        except OSError as error:
            proposal.skip_unreadable_path(directory, error)
            continue
        for entry_name in names:
            path = f"{directory}/{entry_name}"
            name = os.path.relpath(path, paths.claude)
            if path in accounted_paths or runtime_state.is_client_state(name):
                continue
            if path in ancestors and os.path.isdir(path):
                stack.append(path)
            else:
                proposal.skip_path(path, _describe_entry(name, paths.shorten_path(path)))


def _describe_entry(name: str, display_path: str) -> str:
    if name in (".mcp.json", "mcp.json"):
        return (
            f"Claude Code does not read it here. `afleet adopt {display_path}` enables its servers; "
            "then delete it"
        )
    if name.startswith(("skills/fleet/", "rules/fleet/")):
        return "this directory is reserved for afleet. Move it elsewhere, then adopt again"
    reason = runtime_state.describe_definite_state(name)
    return reason or f"it is not on the allow-list. `afleet adopt {display_path}` adopts it"


def report_client_config(proposal: Proposal, client_config: JsonObject) -> None:
    """Report the per-project configuration and the preferences in `client_config`, from ~/.claude.json."""
    paths = proposal.paths
    display_path = paths.shorten_path(paths.claude_json)
    if preferences := [key for key in PREFERENCES if key in client_config]:
        proposal.skipped_items[f"{display_path} {', '.join(preferences)}"] = (
            "only MCP servers are adopted from this file. Set preferences with /config on each machine"
        )
    for directory, project in get_mapping(client_config, "projects").items():
        location = f"{display_path} project {paths.shorten_path(directory)}"
        if isinstance(project, dict) and project.get("allowedTools"):
            proposal.skipped_items[f"{location} allowedTools"] = (
                "they are permissions in an old format. Add them to that project's settings.json"
            )
        path = f"{directory}/.mcp.json"
        if path in proposal.deployed_targets:
            continue
        if servers := get_mapping(_load_json(path), "mcpServers"):
            proposal.skipped_items.setdefault(
                paths.shorten_path(path), f"its servers ({', '.join(servers)}) belong to that project"
            )


def get_mapping(parent: object, key: str) -> JsonObject:
    value = parent.get(key) if isinstance(parent, dict) else None
    return value if isinstance(value, dict) else {}


def _load_json(path: str) -> JsonObject:
    """Return the JSON object in the file at `path`, or {} if Claude Code could not load it either."""
    try:
        content = json.loads(Path(path).read_bytes()) if os.path.isfile(path) else None
    except OSError, ValueError:
        return {}
    return content if isinstance(content, dict) else {}
