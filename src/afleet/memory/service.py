"""Record notes, and search them together with the other entries."""

import os
from contextlib import closing

from afleet.memory import entries, erasure, search
from afleet.pack import files, session
from afleet.pack.errors import AfleetError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.memory import handover
from afleet.pack.memory import topic as memory_topic
from afleet.pack.memory.markdown import SHORT_ID_LENGTH, list_next_steps
from afleet.pack.memory.tasks import get_text_key
lazy from afleet.memory import backlog
lazy from afleet.pack.hook_config import HookConfig
lazy from afleet.pack.ledger.store import Ledger
lazy from afleet.pack.memory.records import MemoryEntry


def add_note(text: str, project: str = "", *, next_step: bool = False) -> str:
    """Add `text` to the session's context file, or else to a project's notes. Return where it went.

    A `next_step` also becomes a task, and is not added again while that task is open.
    """
    config = entries.load_config()
    text = entries.validate_text(text)
    state_directory = config["places"]["state"]
    session_id, current_project = session.get_current_session(config)
    record = session.load_record(state_directory, session_id) if session_id else None
    scope = entries.require_scope(config, project, "note")
    with closing(ledger_connection.open_ledger()) as ledger:
        if (project and scope != current_project) or ledger.is_forgotten(session_id):
            record = None
        if record:
            destination = session.get_context_path(state_directory, session_id)
            _append_to_context_file(destination, text, next_step=next_step)
            handover.checkpoint_if_stale(ledger, config, record)
            task = backlog.store_task(ledger, config, scope, text)[0] if next_step else None
        else:
            destination = f"the notes of {entries.get_project_name(config, scope)}"
            task = _store_note(ledger, config, scope, text, next_step=next_step)
    if task or not record:
        entries.publish_changes(config, scope)
    if not task:
        return destination
    return f"{destination}, and to the backlog as task {task['id'][:SHORT_ID_LENGTH]}"


def _store_note(
    ledger: Ledger, config: HookConfig, project: str, text: str, *, next_step: bool
) -> MemoryEntry | None:
    """Store a note. For a `next_step`, return its task."""
    if not next_step:
        entries.store_entry(ledger, config, "note", project, {"text": text})
        return None
    with ledger:
        task, outcome = backlog.store_task(ledger, config, project, text)
        if outcome == "added":  # an older afleet shows only the note
            entries.store_entry(
                ledger, config, "note", project, {"text": f"Next: {text}", "entry": task["id"]}
            )
    return task


def search_history(
    query: str, project: str = "", kind: str = "", limit: int = -1, *, all_projects: bool = False
) -> list[MemoryEntry]:
    """Return the entries that match `query`, best first; with an empty `query`, newest first.

    Without `project` or `all_projects`, search the caller's project, or all if the caller is in none.
    """
    config = entries.load_config()
    with closing(ledger_connection.open_ledger()) as ledger:
        handover.recover_sessions(ledger)
        erasure.finish_erasure(ledger)
        if project:
            project = entries.resolve_stored_project(ledger, config, project)
        elif not all_projects:
            _, project = session.get_current_session(config)
        matches = search.search_entries(ledger, query, project, kind, limit)
    return entries.build_public_entries(config, matches)


def update_indexes() -> None:
    with closing(ledger_connection.open_ledger()) as ledger:
        search.update_indexes(ledger)


def get_entry(id_prefix: str) -> MemoryEntry:
    """Return the one entry whose id starts with `id_prefix`."""
    with closing(ledger_connection.open_ledger()) as ledger:
        handover.recover_sessions(ledger)
        matches = memory_topic.list_by_id_prefix(
            ledger, handover.sanitize_text(id_prefix, masked=False).lower(), 2
        )
        search.annotate_entries(ledger, matches)
    if len(matches) != 1:
        cause = "Several entries have ids that start" if matches else "No entry has an id that starts"
        raise AfleetError(f'{cause} with "{id_prefix}". `afleet history --all --json` lists them in full.')
    return entries.build_public_entries(entries.load_config(), matches)[0]


def _append_to_context_file(path: str, text: str, *, next_step: bool) -> None:
    """Append `text` as a list item, after its heading unless that is already the file's last heading."""
    heading = "## Next steps" if next_step else "## Notes"
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    with files.Lock(path), open(path, "a+b") as file:  # subagents share the file
        file.seek(0)
        existing = file.read()
        if next_step:
            steps = list_next_steps(existing.decode("utf-8-sig", "replace"))
            if get_text_key(text) in map(get_text_key, steps):
                return
        headings = [line.strip() for line in existing.split(b"\n") if line.startswith(b"#")]
        addition = ""
        if existing and not existing.endswith(b"\n"):
            addition += "\n"
        if headings[-1:] != [heading.encode()]:
            if existing:
                addition += "\n"
            addition += heading + "\n"
        addition += "- " + text.replace("\n", "\n  ") + "\n"
        data = addition.encode()
        if len(existing) + len(data) > handover.MAX_TEXT_BYTES:
            raise AfleetError(
                f"{path} would exceed the limit of 1 MB, so the note was not added. Shorten the file."
            )
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
