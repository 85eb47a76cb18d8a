"""UserPromptSubmit: add the few earlier entries of the session's project that bear on the prompt."""

from __future__ import annotations

import os
import sqlite3

from ... import files, session
from ...hook_protocol import HookRequest, HookResponse
from ...memory import topic as memory_topic
from ...search import recall
from ...search.index import Index

# The event also fires for mail wakeups and for the client's notices of background tasks.
GENERATED_PROMPT_PREFIXES = ("afleet: ", "<task-notification>")
RECALLED_DIRECTORY = "/recalled/"  # below the state directory; a session's file lists checksums of passages
RECALLED_RETENTION_SECONDS = 30 * 24 * 3600
BUSY_TIMEOUT_SECONDS = 0.2
INDEXING_TIMEOUT_SECONDS = 0.4
INDEX_JOB_INTERVAL_SECONDS = 60


def handle_event(request: HookRequest, response: HookResponse) -> None:
    prompt = request.payload.get("prompt")
    if not (request.config.get("recall") and request.session_id and isinstance(prompt, str)):
        return
    if prompt.startswith(GENERATED_PROMPT_PREFIXES):
        return
    index = Index(request.ledger, busy_timeout=BUSY_TIMEOUT_SECONDS)
    try:
        if _prepare_index(request, index):
            _add_recalled_passages(request, response, index, prompt)
    except sqlite3.OperationalError:
        pass  # the index is busy, the disk is full, or SQLite lacks FTS5, which `afleet doctor` reports
    except sqlite3.DatabaseError as error:
        if type(error) is not sqlite3.DatabaseError:
            raise
        index.remove_file()  # it is damaged, and the next prompt creates it again


def _prepare_index(request: HookRequest, index: Index) -> bool:
    """Index what is new, or leave a large backlog to a background process. Return whether to search."""
    indexed_row = index.get_indexed_row()
    # The session's own handover changes at each turn, and is never recalled.
    if indexed_row is not None and not memory_topic.has_entries_after(
        index.ledger, indexed_row, request.session_id
    ):
        return True
    try:
        is_complete = index.update(timeout=INDEXING_TIMEOUT_SECONDS)
    except BlockingIOError:
        return indexed_row is not None
    if not is_complete:
        from ... import background

        background.run_afleet(request.config, "index", ["index"], INDEX_JOB_INTERVAL_SECONDS)
    return True


def _add_recalled_passages(request: HookRequest, response: HookResponse, index: Index, prompt: str) -> None:
    scope = request.project_id or os.path.realpath(request.start_directory)
    matches = recall.find_relevant_matches(index, prompt, scope, request.session_id)
    if not matches:
        return
    directory = request.paths["state"] + RECALLED_DIRECTORY
    path = directory + session.sanitize_session_id(request.session_id)
    recalled = (files.read_file(path) or b"").split()
    new_matches = {key: match for match in matches if (key := recall.get_passage_key(match)) not in recalled}
    if new_matches and response.get_remaining_units() >= recall.MAX_CONTEXT_UNITS:
        response.context.append(recall.format_matches(list(new_matches.values())))
        files.write_private(path, b"\n".join([*recalled, *new_matches]))
        if not recalled:
            files.remove_old_files(directory, RECALLED_RETENTION_SECONDS)
