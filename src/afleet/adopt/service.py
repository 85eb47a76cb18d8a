"""Build the proposal for an adoption, and commit it."""

import contextlib
import logging
import os
from collections.abc import Iterable
from typing import NamedTuple

from afleet.adopt import files, local_edits, marketplaces, references, runtime_state, unadopted, warnings
from afleet.adopt.claims import Claims
from afleet.adopt.entries import MCP_DOCUMENT, SETTINGS_DOCUMENT, Entry
from afleet.adopt.overlay_writer import ManualEditRequiredError
from afleet.adopt.projects import ProjectAdopters
from afleet.adopt.proposal import ADOPTED_FROM_KEY, Proposal
from afleet.adopt.references import Reference
from afleet.adopt.settings import DocumentAdopter, read_document
from afleet.pack.errors import AfleetError, UsageError
from afleet.pack.json_types import JsonObject
from afleet.pack.projects import is_within
from afleet.pack.verify.prerequisites import LOCAL_SETTINGS_FILE
from afleet.render.bundle import Renderer
from afleet.repo import claude_files, git, inventory
from afleet.repo.edit import RepoEdit, open_edit
from afleet.repo.schema import format_key_path
from afleet.repo.secret_names import get_ciphertext_path
from afleet.secrets import service as secret_service
from afleet.vault import store

# The top-level keys whose values run a program.
COMMAND_KEYS = ("hooks", "statusLine", "subagentStatusLine", "fileSuggestion", "mcpServers")

logger = logging.getLogger(__name__)


class _LocalDocuments(NamedTuple):
    settings: JsonObject  # settings.json
    client_config: JsonObject  # ~/.claude.json
    settings_adopter: DocumentAdopter
    server_adopter: DocumentAdopter
    projects: ProjectAdopters


def propose_adoption(
    root: str, path: str | None, key: str | None, overlay: str | None, remove_missing: bool
) -> Proposal:
    """Return the proposal to adopt `path`, its `key`, or else the whole setup. Nothing is written."""
    if path and remove_missing:
        raise UsageError("--remove-missing applies only to the whole setup. Omit PATH.")
    proposal = Proposal(root, overlay)
    try:
        if path:
            _adopt_path(proposal, path, key)
        else:
            _adopt_whole_setup(proposal, remove_missing)
    except ManualEditRequiredError as error:
        raise AfleetError(f"{path or root}: {error}. Nothing was changed.") from None
    if path and proposal.skipped_items and not proposal.adopted_items:
        reasons = "".join(f"{item}: {reason}.\n" for item, reason in proposal.skipped_items.items())
        raise AfleetError(reasons + "Nothing was changed.")
    _drop_unreferenced_secrets(proposal)
    warnings.note_machine_conflicts(proposal)
    logger.debug(
        "proposal: %d items adopted, %d skipped", len(proposal.adopted_items), len(proposal.skipped_items)
    )
    return proposal


def _drop_unreferenced_secrets(proposal: Proposal) -> None:
    """Remove the secrets that were extracted from a server that was then skipped."""
    written_data = b"".join(
        source.data for path, source in proposal.edit.changed.items() if source and MCP_DOCUMENT in path
    )
    proposal.secrets = {
        name: secret
        for name, secret in proposal.secrets.items()
        if f"${{secret:{name}}}".encode() in written_data
    }


def _read_local_documents(proposal: Proposal) -> _LocalDocuments:
    """Read the documents. Call this first: it records their tokens, which any other file may repeat."""
    paths = proposal.paths
    settings_path = f"{paths.claude}/{SETTINGS_DOCUMENT}"
    settings = read_document(proposal, settings_path, claude_files.LIVE_SETTINGS)
    if proposal.is_whole_setup:
        settings = marketplaces.add_known_marketplaces(proposal, settings)
    client_config = read_document(proposal, paths.claude_json)
    return _LocalDocuments(
        settings,
        client_config,
        DocumentAdopter(proposal, SETTINGS_DOCUMENT, settings_path, settings),
        DocumentAdopter(proposal, MCP_DOCUMENT, paths.claude_json, client_config),
        ProjectAdopters(proposal, client_config),
    )


def _adopt_whole_setup(proposal: Proposal, remove_missing: bool) -> None:
    proposal.is_whole_setup = True
    documents = _read_local_documents(proposal)
    adopters = (documents.settings_adopter, documents.server_adopter)
    projects = documents.projects
    all_adopters = (*adopters, *projects.settings_adopters.values(), *projects.server_adopters)
    for adopter in all_adopters:
        adopter.adopt_entries()
    entries = [entry for adopter in all_adopters for entry in adopter.local_entries.values()]
    dependencies = files.adopt_files(
        proposal, files.list_allowed_names(proposal), _scan_commands(proposal, entries)
    )
    dependencies.report_unadopted()
    marketplaces.adopt_local_marketplaces(proposal)
    if remove_missing:
        files.remove_missing_files(proposal)
        for adopter in adopters:
            adopter.remove_missing_entries()

    unadopted.report_entries(proposal)
    projects.report_skipped_items()
    unadopted.report_client_config(proposal, documents.client_config)
    if documents.settings.get("mcpServers"):
        proposal.skipped_items[f"{documents.settings_adopter.display_path} mcpServers"] = (
            "Claude Code ignores it here. `afleet adopt settings.json mcpServers` enables its servers; "
            "then delete the key"
        )
    if proposal.adopted_items:
        commands = [entry.value for entry in entries if entry.key_path[0] in COMMAND_KEYS]
        warnings.note_missing_command_files(proposal, commands)
        if (
            not proposal.builder.fleet.settings.get(ADOPTED_FROM_KEY)
            and proposal.choose_overlay(differs_from_repo=False) == "all"
        ):
            proposal.edit.set_key(inventory.SETTINGS_PATH, [ADOPTED_FROM_KEY], proposal.machine_name)


def _scan_commands(proposal: Proposal, entries: Iterable[Entry]) -> dict[str, Iterable[Reference]]:
    """Return the references of the `entries` that run a program, by their key, such as `hooks.Stop`."""
    commands: dict[str, list[object]] = {}
    for entry in entries:
        if entry.key_path[0] in COMMAND_KEYS:
            commands.setdefault(format_key_path(entry.key_path[:2]), []).append(entry.value)
    return {key: references.scan_value(proposal.paths, values) for key, values in commands.items()}


def _adopt_with_dependencies(
    proposal: Proposal, names: Iterable[str] = (), entries: Iterable[Entry] = (), edited_path: str = ""
) -> None:
    """Adopt the files `names`, and the dependencies of those, of `entries` and of `edited_path`."""
    referrers = _scan_commands(proposal, entries)
    if edited_path:
        referrers[proposal.paths.shorten_path(edited_path)] = references.scan_file(
            proposal.paths, edited_path
        )
    dependencies = files.adopt_files(proposal, names, referrers, is_explicit=True)
    if proposal.adopted_items:
        dependencies.report_unadopted()


def _resolve_path_argument(proposal: Proposal, argument: str) -> str:
    """Return the path that a deploy uses for `argument`.

    A relative path is tried in the working directory first, and then in the Claude directory.
    """
    paths = proposal.paths
    in_working_directory = os.path.abspath(os.path.expanduser(argument))
    in_claude_directory = os.path.normpath(os.path.join(paths.claude, argument))
    real_claude_directory = os.path.realpath(paths.claude)
    project_settings_paths = [
        directory + LOCAL_SETTINGS_FILE for _, directory in proposal.builder.iter_projects()
    ]
    managed_by_real_path = {
        os.path.realpath(path): path
        for path in (*proposal.deployed_targets, paths.claude_json, *project_settings_paths)
    }
    for path in (in_working_directory, in_claude_directory):
        real_path = os.path.realpath(path)
        if path in proposal.deployed_targets or (is_within(path, paths.claude) and os.path.lexists(path)):
            return path
        if real_path in managed_by_real_path:
            return managed_by_real_path[real_path]
        if is_within(real_path, real_claude_directory) and os.path.exists(real_path):
            return paths.claude + real_path.removeprefix(real_claude_directory)
    if os.path.isfile(in_working_directory) and in_working_directory.endswith("mcp.json"):
        return in_working_directory
    raise AfleetError(
        f"{argument} is neither in {paths.shorten_path(paths.claude)} nor a file that afleet deployed. "
        "`afleet status` names the files that differ."
    )


def _adopt_path(proposal: Proposal, argument: str, key: str | None) -> None:
    """Adopt the file or directory that the command-line `argument` names, or only its `key`."""
    paths = proposal.paths
    path = _resolve_path_argument(proposal, argument)
    name = os.path.relpath(path, paths.claude)
    documents = _read_local_documents(proposal)
    if path == paths.claude_json:
        _adopt_servers(proposal, documents, key)
    elif path in documents.projects.settings_adopters:
        _adopt_document(proposal, documents.projects.settings_adopters[path], key)
    elif reason := documents.projects.skipped_items.get(paths.shorten_path(path)):
        proposal.skip_path(path, reason)
    elif name == SETTINGS_DOCUMENT and key and key.startswith("mcpServers"):
        _adopt_inactive_servers(proposal, path, documents.settings, key)
    elif name == SETTINGS_DOCUMENT:
        _adopt_document(proposal, documents.settings_adopter, key)
    elif os.path.basename(path) in ("mcp.json", ".mcp.json") and path not in proposal.deployed_targets:
        content = read_document(proposal, path)
        if "mcpServers" not in content:  # a plugin's file has the servers at the top level
            content = {"mcpServers": content}
        _adopt_inactive_servers(proposal, path, content, key)
    elif key:
        raise UsageError(
            f"{argument} is adopted whole. KEY applies only to settings.json and ~/.claude.json."
        )
    elif path in proposal.deployed_targets and proposal.deployed_targets[path]["format"] == "file":
        local_edits.adopt_local_edit(proposal, path)
        _adopt_with_dependencies(proposal, edited_path=path)
    elif name == ".":
        _adopt_whole_setup(proposal, remove_missing=False)
    elif name.startswith("../"):
        raise AfleetError(f"{argument} is another program's file. Make the change in the fleet repo.")
    elif reason := runtime_state.describe_definite_state(name):
        raise AfleetError(f"{argument}: {reason}.")
    else:
        _adopt_with_dependencies(proposal, names=[name])


def _adopt_servers(proposal: Proposal, documents: _LocalDocuments, key: str | None) -> None:
    """Adopt the servers in ~/.claude.json at user scope, or those of the project that `key` names."""
    for adopter in documents.projects.server_adopters:
        if key and key.startswith(adopter.key_prefix + "mcpServers"):
            _adopt_document(proposal, adopter, key.removeprefix(adopter.key_prefix))
            return
    _adopt_document(proposal, documents.server_adopter, key)


def _adopt_document(proposal: Proposal, adopter: DocumentAdopter, key: str | None) -> None:
    adopter.adopt_entries(is_explicit=True, key=key)
    _adopt_with_dependencies(proposal, entries=adopter.adopted_entries)


def _adopt_inactive_servers(proposal: Proposal, path: str, content: JsonObject, key: str | None) -> None:
    """Adopt the MCP servers in the file at `path`, which afleet does not deploy servers to."""
    _adopt_document(proposal, DocumentAdopter(proposal, MCP_DOCUMENT, path, content), key)
    if proposal.secrets:
        proposal.add_note(
            f"{proposal.paths.shorten_path(path)} still holds the token. Delete it there after the deploy."
        )


def apply_proposal(root: str, proposal: Proposal) -> str | None:
    """Commit `proposal` atomically. Return the path of the recovery key, if one had to be generated."""
    with contextlib.ExitStack() as on_failure:
        with open_edit(root, f"Adopt from {proposal.machine_name}") as edit:
            recovery_file = _stage_proposal(edit, proposal)
            rendered = Renderer(edit.tree, {}, proposal.machine_name).validate(proposal.probe_output)
            claims = Claims(proposal.builder, rendered or proposal.builder, proposal.is_whole_setup)
            on_failure.callback(claims.withdraw)
            claims.save_unconfirmed()
        on_failure.pop_all()
    claims.confirm(git.get_head(root))
    logger.info("adopted %d items from %s", len(proposal.adopted_items), proposal.machine_name)
    return recovery_file


def claim_unchanged_items(root: str, proposal: Proposal) -> int:
    """Claim the local items that the fleet repo already has, without a commit. Return their count."""
    claims = Claims(proposal.builder, proposal.builder, proposal.is_whole_setup)
    claims.save_unconfirmed()
    claims.confirm(git.get_head(root))
    return len(claims.added_claims)


def _stage_proposal(edit: RepoEdit, proposal: Proposal) -> str | None:
    """Copy the changes of `proposal` into `edit`. Return the path of a new recovery key, or None."""
    for path in (*proposal.edit.changed, *map(get_ciphertext_path, proposal.secrets)):
        if edit.tree.get(path) != proposal.original_tree.get(path):
            raise AfleetError(f"{path} has changed since the preview. Nothing was changed: adopt again.")
    for path, source in proposal.edit.changed.items():
        if source:
            edit.write_file(path, source.data, source.mode)
        else:
            edit.remove_file(path)
    edit.assignments |= proposal.edit.assignments
    recovery_file = secret_service.ensure_keys(edit) if proposal.secrets else None
    fleet = edit.validate_inventory()
    for name, (value, scope) in proposal.secrets.items():
        store.write_secret(edit, fleet, name, value, scope)
    return recovery_file
