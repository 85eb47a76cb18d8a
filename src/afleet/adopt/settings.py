"""Adopt the keys of Claude Code's settings.json, and its MCP servers."""

import functools
import json
import shlex
from typing import NamedTuple

from afleet.adopt import overlay_writer, secrets, warnings
from afleet.adopt.entries import (
    MCP_DOCUMENT,
    Entry,
    filter_entries,
    get_slot_values,
    get_stack_entries,
    has_value,
    iter_entries,
)
from afleet.adopt.overlay_writer import ManualEditRequiredError
from afleet.adopt.proposal import AdoptedItem, Proposal, get_overlay_name
from afleet.pack import files
from afleet.pack.converge import slots
from afleet.pack.converge.compare import is_same_value
from afleet.pack.converge.slots import ABSENT
from afleet.pack.credentials import mask_credentials
from afleet.pack.errors import AfleetError
from afleet.pack.json_types import JsonObject
from afleet.pack.verify.switches import find_disabling_keys
from afleet.render.overlays import BASE
from afleet.repo import claude_files
from afleet.repo.project_files import get_document_project, get_document_type
from afleet.repo.schema import Validator, format_key_path
from afleet.repo.tree import SourceFile
from afleet.repo.validation import ValidationErrors

CLIENT_STATE_KEYS = {"feedbackSurveyState"}
CONSENT_KEYS = {
    "skipDangerousModePermissionPrompt",
    "skipAutoPermissionPrompt",
    "bypassPermissionsModeAccepted",
}


class OverlayChange(NamedTuple):
    entry: Entry  # its value is ABSENT for a removal
    overlay: str


def read_document(proposal: Proposal, path: str, validator: Validator = claude_files.ANY_MAP) -> JsonObject:
    """Return the validated content of the local JSON file at `path`, or {} if it is missing."""
    data = files.read_file(path)
    if data is None:
        return {}
    problems = ValidationErrors()
    content: JsonObject = problems.load_document(
        SourceFile(data, 0, proposal.paths.shorten_path(path)), validator
    )
    if problems.errors:
        raise AfleetError(
            mask_credentials("\n".join(problems.errors))
            + "\nNothing was changed. Repair it, then adopt again."
        )
    return content


class DocumentAdopter:
    """Compares the local file at `path` with the overlays' `document`, and adopts the differences.

    Every mapping of entries or values in this class has the normalized slot as its key.
    """

    def __init__(
        self,
        proposal: Proposal,
        document: str,
        path: str,
        content: JsonObject,
        parent_keys: tuple[str, ...] = (),
    ) -> None:
        """`content` is the map at `parent_keys` in the file."""
        self.proposal = proposal
        self.document = document
        self.key_prefix = "".join(key + "." for key in parent_keys)
        self.display_path = proposal.paths.shorten_path(path)
        self.local_entries: dict[str, Entry] = {}
        for entry in iter_entries(document, content):
            self.local_entries.setdefault(entry.normalized_slot, entry)
        self.repo_entries = get_stack_entries(proposal.stack, document)
        self.adopted_entries: list[Entry] = []
        self.deployed_values = get_slot_values(proposal.deployed_targets, path, parent_keys)
        self.desired_values = get_slot_values(proposal.builder.targets, path, parent_keys)
        for value in (content, *(entry.value for entry in self.local_entries.values())):
            proposal.tokens.update(literal.token for literal in secrets.find_literal_tokens(value))

    @property
    def secret_extractor(self) -> secrets.SecretExtractor | None:
        is_server_map = get_document_type(self.document) == MCP_DOCUMENT
        return _get_secret_extractor(self.proposal) if is_server_map else None

    def adopt_entries(self, is_explicit: bool = False, key: str | None = None) -> None:
        """Adopt the local entries that differ from the fleet repo, or only those under `key`.

        Edits to deployed entries are adopted only if `is_explicit`, which means that the user named the file.
        """
        local_entries = filter_entries(self.local_entries, key)
        # Claude Code can drop keys by itself, so a deletion is adopted only for an explicit `key`.
        deleted_entries = self._find_deleted_entries(key) if key else []
        if key and not local_entries and not deleted_entries:
            raise AfleetError(
                f"{self.display_path} has no {self.key_prefix}{key}. "
                "`afleet status` names the keys that differ."
            )
        changes = [
            OverlayChange(entry._replace(value=ABSENT), self._get_source_overlay(entry))
            for entry in deleted_entries
        ]
        for entry in local_entries.values():
            try:
                if change := self._plan_change(entry, is_explicit, is_explicit_key=bool(key)):
                    changes.append(change)
            except ManualEditRequiredError as error:
                self._skip_entry(entry, str(error))
        self._write_changes(changes)

    def remove_missing_entries(self) -> None:
        """Stop deploying to this machine each entry that the overlays have and the local file lacks."""
        machine_overlay = self.proposal.machine_name
        changes = []
        for slot, entry in self.repo_entries.items():
            kind, key_path, _ = slots.parse_slot(entry.slot)
            if slot in self.local_entries or kind == "container":
                continue
            if self._get_source_overlay(entry) == machine_overlay:
                changes.append(OverlayChange(entry._replace(value=ABSENT), machine_overlay))
            elif kind == "hook" and self._has_hook_under_any_matcher(entry):
                self._skip_entry(
                    entry, "remove.yaml cannot distinguish it from the same hook under another matcher"
                )
            else:
                list_item = ABSENT if kind == "key" else entry.value
                removal_file = overlay_writer.add_removal(
                    self.proposal, machine_overlay, [self.document, *key_path], list_item
                )
                self.proposal.adopted_items.append(AdoptedItem(removal_file, entry.label))
        self._write_changes(changes)

    def _find_deleted_entries(self, key: str) -> list[Entry]:
        """Return the entries under `key` that afleet deployed and the local file no longer has."""
        return [
            entry
            for slot, entry in filter_entries(self.repo_entries, key).items()
            if slot in self.deployed_values and slot not in self.local_entries
        ]

    def _has_hook_under_any_matcher(self, hook: Entry) -> bool:
        return any(
            entry.key_path[:2] == hook.key_path[:2] and entry.value == hook.value
            for entry in self.local_entries.values()
        )

    def _get_source_overlay(self, repo_entry: Entry) -> str:
        return get_overlay_name(self.proposal.stack.find_origin(self.document, repo_entry.key_path))

    def _skip_entry(self, entry: Entry, reason: str) -> None:
        # A permission rule or a command can contain a token, so the key path identifies the entry.
        key = mask_credentials(format_key_path(entry.key_path))
        self.proposal.skipped_items[f"{self.display_path} {self.key_prefix}{key}"] = reason

    def _plan_change(self, entry: Entry, is_explicit: bool, is_explicit_key: bool) -> OverlayChange | None:
        """Return the change that adopts the local `entry`, or None if there is nothing to adopt."""
        slot = entry.normalized_slot
        repo_entry = self.repo_entries.get(slot)
        extractor = self.secret_extractor
        for values in (self.deployed_values, self.desired_values):
            if slot in values and has_value(entry, values[slot]):
                return None
        if extractor:
            entry = entry._replace(value=self._prepare_server(entry.value))
            if repo_entry and extractor.is_same_server(repo_entry.value, entry.value):
                return None
        elif entry.key_path[0] in CLIENT_STATE_KEYS or self._is_redundant_container(entry):
            return None
        else:
            self._validate_setting(entry, is_explicit_key)

        # afleet deploys a default status line that no overlay defines. Replacing it is not an edit.
        replaces_default = repo_entry is None and entry.key_path == ("statusLine",)
        is_edit = slot in self.deployed_values and not replaces_default
        overlay = self._choose_overlay(entry, is_edit, is_explicit)
        if extractor:
            server = extractor.extract_secrets(str(entry.key_path[1]), entry.value, overlay or "all")
            if is_edit and server != entry.value:
                self.proposal.add_note(f"The next deploy swaps the token in {entry.label} for its launcher.")
            entry = entry._replace(value=server)
        if repo_entry:
            entry = entry._replace(slot=repo_entry.slot)
        return OverlayChange(entry, overlay)

    def _choose_overlay(self, entry: Entry, is_edit: bool, is_explicit: bool) -> str:
        proposal = self.proposal
        if proposal.requested_overlay:
            return proposal.requested_overlay
        slot = entry.normalized_slot
        if is_edit:
            overlay = self._get_edited_overlay(slot, is_explicit)
        else:
            overlay = proposal.choose_overlay(slot in self.repo_entries or self._repo_has_key_path(entry))
            if overlay == "all" and get_document_project(self.document):
                overlay = BASE  # beside the project's rules
        if entry.key_path == ("permissions", "defaultMode") and entry.value == "bypassPermissions":
            overlay = proposal.machine_name
            proposal.add_note(
                f"permissions.defaultMode is bypassPermissions, so it stays in overlays/{overlay}."
            )
        return overlay

    def _get_edited_overlay(self, slot: str, is_explicit: bool) -> str:
        """Return the overlay that defines the locally edited `slot`. Raise if the edit is not adoptable."""
        if slot not in self.repo_entries:
            raise ManualEditRequiredError(
                "it was edited locally, and no overlay defines it. See `afleet status`"
            )
        repo_entry = self.repo_entries[slot]
        if not is_explicit:
            key = shlex.quote(self.key_prefix + format_key_path(repo_entry.key_path[:2]))
            raise ManualEditRequiredError(
                f"it was edited locally. `afleet adopt {self.display_path} {key}` adopts the edit"
            )
        if self.desired_values.get(slot) != self.deployed_values[slot]:
            raise ManualEditRequiredError(
                "the fleet repo has also changed it. Compare with `afleet status --diff`"
            )
        return self._get_source_overlay(repo_entry)

    def _is_redundant_container(self, entry: Entry) -> bool:
        """Return whether `entry` is an empty map or list for which the fleet repo already has entries."""
        depth = len(entry.key_path)
        return entry.kind == "container" and any(
            repo_entry.key_path[:depth] == entry.key_path for repo_entry in self.repo_entries.values()
        )

    def _repo_has_key_path(self, entry: Entry) -> bool:
        """Return whether the fleet repo has a value of any type, such as a map, at `entry.key_path`."""
        node: object = self.proposal.stack.documents.get(self.document)
        for key in entry.key_path:
            if not isinstance(node, dict) or key not in node:
                return False
            node = node[key]
        return True

    def _validate_setting(self, entry: Entry, is_explicit_key: bool) -> None:
        """Raise ManualEditRequiredError if the setting `entry` must not enter the fleet repo."""
        top_level_key = str(entry.key_path[0])
        if top_level_key in CONSENT_KEYS and not is_explicit_key:
            raise ManualEditRequiredError(
                "it records that a warning was accepted, which each machine must do separately"
            )
        leaf = {str(entry.key_path[-1]): entry.value}
        partial_settings = {top_level_key: leaf} if len(entry.key_path) == 2 else leaf
        if find_disabling_keys(partial_settings):
            raise ManualEditRequiredError("it turns afleet's hooks and guards off")
        scanned_value = {"env": leaf} if top_level_key == "env" else leaf
        has_literal_token = any(secrets.find_literal_tokens(entry.value))
        if has_literal_token or secrets.contains_token(self.proposal, scanned_value):
            raise ManualEditRequiredError(
                "it holds a token, which settings.json cannot get from the vault. Store it with "
                "`afleet secret set NAME`, and have `afleet secret exec NAME -- COMMAND` supply it"
            )
        if _has_secret_reference(entry.value):
            raise ManualEditRequiredError("it names a secret, which settings.json cannot get from the vault")

    def _prepare_server(self, server: JsonObject) -> JsonObject:
        """Return the local `server` in the fleet repo's form. Raise if it is not adoptable."""
        if mismatch := next(iter(claude_files.SERVER(server, ())), None):
            key = format_key_path(mismatch[0]) or "it"
            raise ManualEditRequiredError(f"{key} has the wrong type. Repair it, then adopt again")
        if not server or not (server.get("command") or server.get("url")):
            raise ManualEditRequiredError('it has neither "command" nor "url"')
        if None in server.values() or _has_secret_reference(server):
            raise ManualEditRequiredError(
                "it contains null or ${secret:...}, which a deploy would change. Add it to mcp.json by hand"
            )
        server = secrets.remove_launcher(server)
        if field := secrets.find_undeliverable_field(self.proposal, server):
            reason = (
                f"its {field} holds a token that adopt cannot move to the vault. Move that to a variable or "
                "a header of its own, then adopt again"
            )
            if field == "url":
                reason += ", or add the server to mcp.json with ${secret:NAME} in its url"
            raise ManualEditRequiredError(reason)
        return dict(server)

    def _write_changes(self, changes: list[OverlayChange]) -> None:
        """Write `changes` to their overlays, and record each as adopted or skipped."""
        documents: dict[str, overlay_writer.OverlayDocument] = {}  # by overlay
        written_changes = []
        for change in changes:
            entry, overlay = change
            try:
                document = documents.get(overlay) or overlay_writer.OverlayDocument(
                    self.proposal, overlay, self.document
                )
                document.set_slot(entry.slot, entry.value)
                self._hide_inherited_map(entry, overlay)
            except ManualEditRequiredError as error:
                self._skip_entry(entry, str(error))
                continue
            documents[overlay] = document
            written_changes.append(change)
        if not written_changes:
            return
        for document in documents.values():
            document.save()
        merged_entries = get_stack_entries(self.proposal.build_stack(), self.document)
        for entry, overlay in written_changes:
            self._record_adoption(entry, documents[overlay].path, merged_entries.get(entry.normalized_slot))

    def _hide_inherited_map(self, entry: Entry, overlay: str) -> None:
        """Remove the map that `entry` replaces from lower overlays, because the two would be merged."""
        replaces_map = (
            entry.normalized_slot in self.repo_entries
            and isinstance(entry.value, dict)
            and entry.kind == "key"
        )
        if replaces_map and self.proposal.stack.is_set_before(overlay, self.document, entry.key_path):
            overlay_writer.add_removal(self.proposal, overlay, [self.document, *map(str, entry.key_path)])

    def _record_adoption(self, entry: Entry, source_path: str, merged_entry: Entry | None) -> None:
        """Record `entry` as adopted. Raise if the overlays merge to a different value, `merged_entry`."""
        proposal = self.proposal
        merged_value = merged_entry.value if merged_entry else ABSENT
        if not is_same_value(merged_value, entry.value):
            raise AfleetError(
                f"{entry.label} would not reach this machine from {source_path}, because another "
                f"overlay changes it. Nothing was changed. Try `--overlay {proposal.machine_name}`."
            )
        if entry.value is ABSENT:
            proposal.adopted_items.append(AdoptedItem(source_path, f"{entry.label} (removed)"))
            return
        proposal.adopted_items.append(AdoptedItem(source_path, entry.label))
        self.adopted_entries.append(entry)
        warnings.note_platform_specific_value(
            proposal, format_key_path(entry.key_path[:2]), entry.value, source_path
        )


@functools.cache
def _get_secret_extractor(proposal: Proposal) -> secrets.SecretExtractor:
    """Return the extractor that all documents share, so that two tokens never get the same name."""
    return secrets.SecretExtractor(proposal)


def _has_secret_reference(value: object) -> bool:
    return "${secret:" in json.dumps(value).lower()
