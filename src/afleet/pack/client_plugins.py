"""Find the plugins and marketplaces that a bundle enables and Claude Code has not installed.

This reads the client's own records and starts no client. deploy/post_deploy/plugins.py installs them.
"""

from __future__ import annotations

import os

from .files import read_json_object

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from .converge.messages import Bundle
    from .json_types import JsonObject

    # PLUGINS_KEY or MARKETPLACES_KEY, the name below that key, and the settings file. It is sent between
    # machines and can appear in arguments, so it holds no source: a URL can contain credentials.
    Requirement = Sequence[str]

PLUGINS_KEY = "enabledPlugins"
MARKETPLACES_KEY = "extraKnownMarketplaces"
OFFICIAL_MARKETPLACE = "claude-plugins-official"  # the client adds it only in an interactive session
OFFICIAL_SOURCE = {"source": "github", "repo": "anthropics/claude-plugins-official"}
PSEUDO_MARKETPLACES = ("", "builtin", "inline", "skills-dir")  # their plugins need no installation
LOCAL_SOURCE_TYPES = ("directory", "file")
SOURCE_IDENTITY_KEYS = ("source", "repo", "url", "ref", "path", "package")
DIRECTORY_VARIABLE = "CLAUDE_CODE_PLUGIN_CACHE_DIR"
PROJECT_SETTINGS_FILE = "/.claude/settings.local.json"
UNVERIFIED_FILE = "/unverified-plugins.json"  # below the state directory


class PluginState:
    """Reads the settings and the client's records. `planned` has, by path, settings not yet written."""

    def __init__(self, claude: str, state: str, planned: dict[str, JsonObject] | None = None) -> None:
        self.settings_path = claude + "/settings.json"
        self.unverified_path = state + UNVERIFIED_FILE
        self._planned = planned or {}
        self.environment = get_mapping(read_json_object(self.settings_path), "env")
        directory = self.environment.get(DIRECTORY_VARIABLE) or os.environ.get(DIRECTORY_VARIABLE)
        self.directory = os.path.expanduser(str(directory or claude + "/plugins"))

    def read_settings(self, path: str, key: str) -> JsonObject:
        return {**get_mapping(read_json_object(path), key), **get_mapping(self._planned.get(path), key)}

    def read_known_marketplaces(self) -> JsonObject:
        return read_json_object(self.directory + "/known_marketplaces.json")

    def select_active(self, requirements: Iterable[Requirement]) -> list[Requirement]:
        """Return the `requirements` that the user has not turned off or deleted, each name once."""
        active: dict[tuple[str, str], Requirement] = {}
        for key, name, path in requirements:
            if (key, name) not in active and self.read_settings(path, key).get(name):
                active[key, name] = [key, name, path]
        return list(active.values())

    def find_sources(self, requirements: Iterable[Requirement]) -> dict[str, JsonObject]:
        """Return the source of each marketplace of `requirements`, or {} for one that nothing declares."""
        known = self.read_known_marketplaces()
        sources: dict[str, JsonObject] = {}
        for requirement in requirements:
            name, path = get_marketplace_name(requirement), requirement[2]
            # The client has one marketplace of each name, so the user's settings precede any project's.
            for settings_path in (self.settings_path, path, os.path.dirname(path) + "/settings.json"):
                if not sources.get(name):
                    entry = self.read_settings(settings_path, MARKETPLACES_KEY).get(name)
                    sources[name] = _resolve_source(get_mapping(entry, "source"), settings_path)
        if sources.get(OFFICIAL_MARKETPLACE) == {} and OFFICIAL_MARKETPLACE not in known:
            sources[OFFICIAL_MARKETPLACE] = dict(OFFICIAL_SOURCE)
        return sources

    def find_marketplace_problem(self, name: str, source: JsonObject) -> str:
        """Return why the client does not have the marketplace `name` from `source`, or an empty string."""
        entry = get_mapping(self.read_known_marketplaces(), name)
        if not entry:
            return "it is not installed" if source else ""
        if source and not is_same_source(source, get_mapping(entry, "source")):
            return "its source has changed"
        return "" if os.path.exists(str(entry.get("installLocation"))) else "its files are missing"

    def find_plugin_problem(self, plugin_id: str) -> str:
        installed = get_mapping(read_json_object(self.directory + "/installed_plugins.json"), "plugins")
        entries = installed.get(plugin_id)
        paths = [
            str(entry.get("installPath"))
            for entry in (entries if isinstance(entries, list) else [])
            if isinstance(entry, dict) and entry.get("scope") in ("user", "managed")
        ]
        if not paths:
            return "it is not installed"
        if plugin_id in read_json_object(self.unverified_path):
            return "its last installation failed"
        return "" if any(map(os.path.exists, paths)) else "its files are missing"

    def find_missing(self, requirements: Iterable[Requirement]) -> list[list[str]]:
        """Return each active requirement that is not met, with the reason as a fourth item."""
        active = self.select_active(requirements)
        sources = self.find_sources(active)
        problems = {name: self.find_marketplace_problem(name, source) for name, source in sources.items()}
        missing = []
        for requirement in active:
            key, name, _ = requirement
            reason = problems[get_marketplace_name(requirement)]
            if key == PLUGINS_KEY:
                reason = self.find_plugin_problem(name) or (reason and "its marketplace must be fetched")
            if reason:
                missing.append([*requirement, reason])
        return missing


def get_mapping(parent: object, key: str) -> JsonObject:
    value = parent.get(key) if isinstance(parent, dict) else None
    return value if isinstance(value, dict) else {}


def get_marketplace_name(requirement: Requirement) -> str:
    key, name = requirement[:2]
    return name if key == MARKETPLACES_KEY else name.partition("@")[2]


def format_subject(requirement: Requirement) -> str:
    return f"{'plugin' if requirement[0] == PLUGINS_KEY else 'marketplace'} {requirement[1]}"


def is_same_source(first: JsonObject, second: JsonObject) -> bool:
    return all(first.get(key) == second.get(key) for key in SOURCE_IDENTITY_KEYS)


def list_requirements(bundle: Bundle) -> list[list[str]]:
    """Return the marketplaces that `bundle` declares and the plugins that it enables."""
    requirements = [
        [key, name, path]
        for path, settings in _extract_settings(bundle).items()
        for key in (MARKETPLACES_KEY, PLUGINS_KEY)
        for name, value in get_mapping(settings, key).items()
        if value
    ]
    return [entry for entry in requirements if get_marketplace_name(entry) not in PSEUDO_MARKETPLACES]


def find_missing_in_bundle(bundle: Bundle, is_deployed: bool) -> list[list[str]]:
    """Return `PluginState.find_missing` for `bundle`. If `is_deployed`, the settings on disk decide."""
    requirements = list_requirements(bundle)
    if not requirements:
        return []
    planned = None if is_deployed else _extract_settings(bundle)
    return PluginState(_get_claude_directory(bundle), bundle["state"], planned).find_missing(requirements)


def _get_claude_directory(bundle: Bundle) -> str:
    return bundle["pack"].rpartition("/skills/")[0]


def _extract_settings(bundle: Bundle) -> dict[str, JsonObject]:
    """Return the plugin and marketplace keys of each settings file in `bundle`, the user's file first."""
    from .converge.slots import parse_slot

    targets = bundle["targets"]
    project_paths = sorted(path for path in targets if path.endswith(PROJECT_SETTINGS_FILE))
    documents: dict[str, JsonObject] = {}
    for path in (_get_claude_directory(bundle) + "/settings.json", *project_paths):
        if path not in targets or not os.path.isdir(targets[path].get("needs", "/")):
            continue
        for slot, record in targets[path]["slots"].items():
            if PLUGINS_KEY not in slot and MARKETPLACES_KEY not in slot:
                continue
            key_path = parse_slot(slot)[1]
            if len(key_path) > 1:
                node = documents.setdefault(path, {})
                for key in key_path[:-1]:
                    node = node.setdefault(key, {})
                node[key_path[-1]] = record["value"]
    return documents


def _resolve_source(source: JsonObject, settings_path: str) -> JsonObject:
    """Return `source` with an absolute local path, which is the form that the client records."""
    if source.get("source") not in LOCAL_SOURCE_TYPES:
        return source
    base = os.path.dirname(os.path.dirname(settings_path))
    path = os.path.join(base, os.path.expanduser(str(source.get("path"))))
    return {**source, "path": os.path.normpath(path)}
