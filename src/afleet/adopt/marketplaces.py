"""Adopt what another machine needs to install this machine's plugins."""

import os

from afleet.adopt import files, runtime_state
from afleet.adopt.overlay_writer import ManualEditRequiredError, OverlayDocument
from afleet.adopt.proposal import AdoptedItem, Proposal, get_overlay_name
from afleet.pack.client_plugins import (
    LOCAL_SOURCE_TYPES,
    MARKETPLACES_KEY,
    OFFICIAL_MARKETPLACE,
    PluginState,
    get_mapping,
)
from afleet.pack.converge.slots import make_key_slot
from afleet.pack.files import read_json_object
from afleet.pack.json_types import JsonObject
from afleet.pack.projects import is_within

MANIFEST_FILE = "/.claude-plugin/marketplace.json"
COPY_DIRECTORY = "marketplaces"  # below the Claude directory
SETTINGS_DOCUMENT = "settings.json"


def add_known_marketplaces(proposal: Proposal, settings: JsonObject) -> JsonObject:
    """Return `settings` with each marketplace that only known_marketplaces.json has and a plugin uses."""
    known = PluginState(proposal.paths.claude, proposal.paths.state).read_known_marketplaces()
    # A marketplace stays known after the repo drops it, so an unused one must not return to the repo.
    used_names = {
        plugin_id.partition("@")[2]
        for plugin_id, is_enabled in get_mapping(settings, "enabledPlugins").items()
        if is_enabled
    }
    declared = get_mapping(settings, MARKETPLACES_KEY)
    excluded_names = {OFFICIAL_MARKETPLACE, *declared}
    excluded_names.update(get_mapping(proposal.stack.documents[SETTINGS_DOCUMENT], MARKETPLACES_KEY))
    additions = {}
    for name, entry in known.items():
        source = get_mapping(entry, "source")
        if name in excluded_names or not source:
            continue
        if name in used_names:
            additions[name] = {"source": source}
        else:
            proposal.skipped_items[f"marketplace {name}"] = (
                f"no enabled plugin uses it. Add it to {MARKETPLACES_KEY} in settings.json, then adopt again"
            )
    return settings | {MARKETPLACES_KEY: declared | additions} if additions else settings


def adopt_local_marketplaces(proposal: Proposal) -> None:
    """Adopt the files of each local marketplace that this adoption adds to the settings."""
    previous = get_mapping(proposal.stack.documents[SETTINGS_DOCUMENT], MARKETPLACES_KEY)
    stack = proposal.build_stack()
    for name, entry in get_mapping(stack.documents[SETTINGS_DOCUMENT], MARKETPLACES_KEY).items():
        source = get_mapping(entry, "source")
        if name in previous or source.get("source") not in LOCAL_SOURCE_TYPES or "path" not in source:
            continue
        origin = stack.find_origin(SETTINGS_DOCUMENT, (MARKETPLACES_KEY, name, "source", "path"))
        try:
            _adopt_marketplace(proposal, name, str(source["path"]), get_overlay_name(origin))
        except ManualEditRequiredError as error:
            proposal.skipped_items[f"marketplace {name}"] = (
                f"{error}, so other machines will lack its plugins"
            )


def _adopt_marketplace(proposal: Proposal, name: str, source_path: str, overlay: str) -> None:
    paths = proposal.paths
    path = os.path.normpath(os.path.join(paths.home, paths.expand_path(source_path)))
    root = path.removesuffix(MANIFEST_FILE)
    if not os.path.isfile(root + MANIFEST_FILE) or os.path.basename(name) != name or name.startswith("."):
        raise ManualEditRequiredError(f"{paths.shorten_path(root)} has no {MANIFEST_FILE[1:]} for it")
    directories = _list_directories(root)
    relative_root = os.path.relpath(root, paths.claude)
    if is_within(root, paths.claude) and not runtime_state.is_client_state(relative_root.split("/")[0]):
        files.adopt_files(proposal, [os.path.relpath(entry, paths.claude) for entry in directories], {})
        return
    if overlay == proposal.machine_name:
        return  # no other machine gets the setting
    copy_name = f"{COPY_DIRECTORY}/{name}"
    for directory in directories:
        destination = os.path.join(f"overlays/{overlay}/claude/{copy_name}", os.path.relpath(directory, root))
        files.copy_directory(proposal, directory, destination)
    slot = make_key_slot([MARKETPLACES_KEY, name, "source", "path"])
    copy_path = f"{paths.claude}/{copy_name}{path.removeprefix(root)}"
    for target_overlay, value in ((overlay, copy_path), (proposal.machine_name, source_path)):
        document = OverlayDocument(proposal, target_overlay, SETTINGS_DOCUMENT)
        document.set_slot(slot, value)
        document.save()
    proposal.adopted_items.append(AdoptedItem(document.path, f"{MARKETPLACES_KEY}.{name}.source.path"))
    proposal.add_note(
        f"Marketplace {name} stays at {paths.shorten_path(root)} on this machine. The others get the copy "
        f"in overlays/{overlay}/claude/{copy_name}, which does not follow later edits."
    )


def _list_directories(root: str) -> list[str]:
    """Return the directories of the marketplace at `root`, which can be a repository with other content."""
    manifest = read_json_object(root + MANIFEST_FILE)
    plugin_root = str(get_mapping(manifest, "metadata").get("pluginRoot", "."))
    plugins = manifest.get("plugins")
    directories = {os.path.dirname(root + MANIFEST_FILE)}
    for plugin in plugins if isinstance(plugins, list) else []:
        if isinstance(plugin, dict) and isinstance(source := plugin.get("source"), str):
            base = "." if source.startswith(".") else plugin_root
            directories.add(os.path.normpath(os.path.join(root, base, source)))
    if root in directories:
        return [root]
    return sorted(directory for directory in directories if is_within(directory, root))
