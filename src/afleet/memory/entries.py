"""What the memory commands share: the caller's project, and storing, finding and marking an entry."""

import json
import os
import time
from collections.abc import Iterable

from afleet.pack import files, session
from afleet.pack.errors import AfleetError, UsageError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.ledger import exchange_trigger
from afleet.pack.ledger.events import generate_id
from afleet.pack.memory import handover
from afleet.pack.memory import topic as memory_topic
from afleet.pack.memory.markdown import SHORT_ID_LENGTH, get_first_line
from afleet.pack.paths import get_local_paths
from afleet.pack.project_names import build_project_names
from afleet.pack.projects import get_project_id
lazy from afleet.pack.hook_config import HookConfig
lazy from afleet.pack.ledger.minimal_config import create_project_config
lazy from afleet.pack.ledger.store import Ledger
lazy from afleet.pack.memory import marks
lazy from afleet.pack.memory.records import MemoryEntry
lazy from afleet.repo import loader, machine_config
lazy from afleet.repo.schema import format_suggestion

LISTING_COMMANDS = {"task": "afleet task list", "decision": "afleet history --kind decision"}


def get_caller_scope(config: HookConfig) -> str:
    """Return the caller's project, the directory of a session outside any project, or ""."""
    session_id, current_project = session.get_current_session(config)
    record = session.load_record(config["places"]["state"], session_id) if session_id else None
    return handover.get_memory_scope(record) if record else current_project


def require_scope(config: HookConfig, project: str, kind: str) -> str:
    """Return the project for a new entry of `kind`: `project`, or else the caller's."""
    scope = resolve_project(config, project) if project else get_caller_scope(config)
    if not scope:
        raise UsageError(
            f"{os.getcwd()} is in no deployed project, so the {kind} was not stored. "
            "Change to a project's directory, or add --project NAME."
        )
    return scope


def find_scope(ledger: Ledger, config: HookConfig, project: str) -> str:
    """Return the project whose entries a command reads, or "" for all projects."""
    return resolve_stored_project(ledger, config, project) if project else get_caller_scope(config)


def resolve_stored_project(ledger: Ledger, config: HookConfig, project: str) -> str:
    """Like `resolve_project`, but accept any project with entries, since a removed one keeps its history."""
    project_id = build_project_names(config["projects"]).get_id(project)
    has_entries = memory_topic.search_entries(ledger, [], project_id, limit=1)
    return project_id if has_entries else resolve_project(config, project)


def store_entry(
    ledger: Ledger, config: HookConfig, kind: str, project: str, content: MemoryEntry
) -> MemoryEntry:
    """Store `content` as a note, a decision or a task of `project`, and return the entry."""
    body: MemoryEntry = {
        **content,
        "project": project,
        "time": time.time(),
        "first_line": get_first_line(content),
        "session": session.get_current_session(config)[0],
    }
    if handover.is_shared(config, project):
        event = ledger.append(f"memory.{kind}", body)
    else:
        event = ledger.write_checkpoint(f"memory.{kind}", generate_id(), body, share=False)
    return {**body, "id": event.id, "kind": kind, "machine": ledger.machine}


def mark_entry(ledger: Ledger, config: HookConfig, entry: MemoryEntry, field: str, value: object) -> None:
    if build_project_names(config["projects"]).is_registered(entry["project"]):
        share = handover.is_shared(config, entry["project"])
    else:  # the project is removed, or not deployed here yet
        share = any(ledger.select_events("id = ?", entry["id"]))
    marks.write_mark(ledger, entry["id"], field, value, share=share)


def publish_changes(config: HookConfig, project: str) -> None:
    """Schedule an exchange, if `project` is shared. Call it after the commit."""
    if handover.is_shared(config, project):
        ledger_connection.schedule_exchange(config)


def find_entry(ledger: Ledger, id_prefix: str, kind: str, project: str) -> MemoryEntry:
    """Return the one entry of `kind` in `project` whose id starts with `id_prefix`. "" is any project."""
    prefix = handover.sanitize_text(id_prefix, masked=False).lower()
    listing_hint = f"`{LISTING_COMMANDS[kind]}` shows the ids."
    if not prefix:
        raise UsageError(f"The id of the {kind} is empty. {listing_hint}")
    candidates = memory_topic.list_by_id_prefix(ledger, prefix, -1)
    of_kind = [entry for entry in candidates if entry["kind"] == kind]
    matches = [entry for entry in of_kind if project in ("", entry["project"])]
    if len(matches) == 1:
        return matches[0]
    if matches:
        examples = ", ".join(entry["id"] for entry in matches[:3])
        raise AfleetError(
            f'{len(matches)} {kind}s have ids that start with "{prefix}", such as {examples}. '
            "Give more of the id."
        )
    if len(of_kind) == 1:
        owner = ledger.project_names.get_name(of_kind[0]["project"])
        raise AfleetError(
            f"{kind.title()} {of_kind[0]['id'][:SHORT_ID_LENGTH]} belongs to {owner}, "
            f"not to {ledger.project_names.get_name(project)}. Add --project {owner}."
        )
    if len(candidates) == 1:
        raise AfleetError(
            f'"{prefix}" is the id of a {candidates[0]["kind"]}, not of a {kind}. {listing_hint}'
        )
    raise AfleetError(
        f'No {kind} has an id that starts with "{prefix}". {listing_hint} '
        "If another machine added it, run `afleet ledger sync` first."
    )


def get_project_name(config: HookConfig, project_id: str) -> str:
    return build_project_names(config["projects"]).get_name(project_id)


def build_public_entries(config: HookConfig, stored_entries: Iterable[MemoryEntry]) -> list[MemoryEntry]:
    """Return `stored_entries` without internal keys, and with project names in place of ids."""
    names = build_project_names(config["projects"])
    return [
        {**_remove_internal_keys(entry), "project": names.get_name(entry["project"])}
        for entry in stored_entries
    ]


def _remove_internal_keys(stored_entry: MemoryEntry) -> MemoryEntry:
    public_entry = stored_entry.copy()
    public_entry.pop("stamp", None)
    public_entry.pop("client", None)
    public_entry.pop("session", None)
    public_entry.pop("clock", None)
    public_entry.pop("entry", None)
    return public_entry


def validate_text(text: str) -> str:
    """Return `text` sanitized for storage. Raise UsageError if it is too long or empty."""
    if len(text.encode(errors="replace")) > handover.MAX_TEXT_BYTES:
        raise UsageError(
            "The text is over the limit of 1 MB, and was not stored. Put it in a file, and give the path."
        )
    text = handover.sanitize_text(text)
    if not text:
        raise UsageError(
            "The text is empty, so nothing was stored. Give it in quotes, or - for standard input."
        )
    return text


def resolve_project(config: HookConfig, project: str) -> str:
    """Return the id of the project named `project`, which may be in any letter case."""
    for name in config["projects"]:
        if name.lower() == project.lower():
            return get_project_id(config, name)
    hint = format_suggestion(project, config["projects"]) or " A new project needs `afleet deploy` first."
    raise UsageError(f'This machine knows no project "{project}".{hint}')


def load_config() -> HookConfig:
    """Return the hooks' config, so that a command and a session agree on the current project."""
    path = get_local_paths().plugin + "/machine.json"
    if not os.path.exists(path):
        return _build_config_from_inventory()
    try:
        config: HookConfig = json.loads(files.read_file(path) or b"")
    except ValueError:
        raise AfleetError(f"{path} is damaged. Run `afleet deploy --force`.") from None
    return config


def _build_config_from_inventory() -> HookConfig:
    """Return a config with the keys that this module reads, for a machine that has no deploy."""
    fleet = loader.load_cached_fleet(machine_config.find_repo())
    config = exchange_trigger.load_command_config()
    config["machine"] = machine_config.get_machine_name()
    config["projects"] = {
        name: create_project_config(
            project.id, get_local_paths().expand_path(project.get_path(config["machine"])), project.share
        )
        for name, project in fleet.projects.items()
    }
    return config
