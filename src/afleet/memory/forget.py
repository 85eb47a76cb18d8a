"""Forget one entry: confirm, write its tombstone, erase the local copies and report what remains."""

import json
from collections.abc import Callable, Collection
from contextlib import closing
from typing import NamedTuple

from afleet.memory import erasure
from afleet.memory import service as memory_service
from afleet.pack.auto_memory import topic as auto_memory_topic
from afleet.pack.errors import AfleetError, UsageError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.ledger import tombstones
from afleet.pack.ledger.store import Ledger
from afleet.pack.memory import handover, tasks
from afleet.pack.memory import topic as memory_topic
from afleet.pack.memory.markdown import SHORT_ID_LENGTH, format_markdown
from afleet.pack.memory.records import MemoryEntry
from afleet.pack.search.passages import get_prose
from afleet.progress import ProgressCallback

MAX_PREVIEW_LENGTH = 1000
MIN_QUOTE_LENGTH = 12  # a shorter line would match unrelated records
MAX_QUOTE_LENGTH = 160
MAX_LISTED_QUOTES = 10
RECORD_REMAINDER = "in other records that repeat a line of it: {}"
POSSIBLE_REMAINDER = "in any other record or auto-memory file that repeats it; the result lists those"
AUTO_MEMORY_REMAINDER = (
    "in Claude Code's auto-memory, on every machine: {}. Delete it there if the current version has it, then "
    "run `afleet ledger prune --older-than 0`, which also drops all earlier handovers and finished mail"
)
SHARED_REMAINDERS = (
    "on each other machine that has it, until that machine's next exchange; a machine with an afleet that "
    "lacks `forget` shows it until the next prune, and has it in free space until it is upgraded",
    "encrypted, on the git remote, on the PostgreSQL server and in each machine's clone of the batches, if "
    "it was published there, until `afleet ledger prune`",
)
EXTERNAL_REMAINDER = (
    "in the transcripts of the sessions and agents that wrote or received it, in shell history, in an "
    "import's source files and in your backups, which afleet does not change"
)


class ForgetPreview(NamedTuple):
    question: str
    side_effects: list[str]  # what is erased with the entry
    remainders: list[str]  # where its text can remain afterwards


def preview_forget(ledger: Ledger, entry: MemoryEntry) -> ForgetPreview:
    """Return what `forget_entry` would ask. Only that function scans all events for copies of `entry`."""
    remainders = [POSSIBLE_REMAINDER, *SHARED_REMAINDERS, EXTERNAL_REMAINDER]
    return ForgetPreview(_format_question(entry), _list_side_effects(ledger, entry), remainders)


def forget_entry(id_prefix: str, confirm: Callable[[str], None], report_progress: ProgressCallback) -> None:
    """Erase the entry whose id starts with `id_prefix`. `confirm` gets a question, and raises to cancel."""
    id_prefix = handover.sanitize_text(id_prefix, masked=False).lower()
    if not id_prefix:
        raise UsageError("ID is empty, so nothing was erased. `afleet history` lists the ids.")
    with closing(ledger_connection.open_ledger()) as ledger:
        if _is_already_forgotten(ledger, id_prefix):
            _finish_erasure(ledger)
            report_progress(f'The entry "{id_prefix}" is already forgotten, and erased from this machine.')
            return
        entry = memory_service.get_entry(id_prefix)
        report_progress(_format_preview(ledger, entry))
        confirm(_format_question(entry))
        with ledger:
            entry_ids = [entry["id"], *tasks.list_linked_ids(ledger, entry["id"])]
            shared_ids = [entry_id for entry_id in entry_ids if tombstones.forget_entry(ledger, entry_id)]
        is_shared = bool(shared_ids)
        if is_shared:
            ledger_connection.schedule_exchange()
        quotes = _list_quotes(ledger, entry, entry_ids)
        report_progress(
            f"Forgot {format_entry_name(entry)}." + ("" if is_shared else " It never left this machine.")
        )
        report_progress("Its text remains:")
        for remainder in (*quotes, *(SHARED_REMAINDERS if is_shared else ()), EXTERNAL_REMAINDER):
            report_progress(f"- {remainder}")
        _finish_erasure(ledger)
        report_progress("The entry is erased from this machine's ledger and indexes.")


def format_entry_name(entry: MemoryEntry) -> str:
    return f"{entry['kind']} {entry['id'][:SHORT_ID_LENGTH]}"


def _format_question(entry: MemoryEntry) -> str:
    return f"Permanently erase {format_entry_name(entry)} from every machine?"


def _is_already_forgotten(ledger: Ledger, id_prefix: str) -> bool:
    if memory_topic.list_by_id_prefix(ledger, id_prefix, 1):
        return False
    return any(entry_id.startswith(id_prefix) for entry_id in tombstones.load_forgotten_ids(ledger))


def _finish_erasure(ledger: Ledger) -> None:
    if remainder := erasure.finish_erasure(ledger):
        raise AfleetError(remainder)


def _format_preview(ledger: Ledger, entry: MemoryEntry) -> str:
    text = format_markdown(entry).strip()
    lines = [text[:MAX_PREVIEW_LENGTH], ""]
    if len(text) > MAX_PREVIEW_LENGTH:
        lines.append(f"`afleet history --id {entry['id']}` shows the rest.")
    return "\n".join([*lines, *_list_side_effects(ledger, entry)])


def _list_side_effects(ledger: Ledger, entry: MemoryEntry) -> list[str]:
    lines = []
    for linked_id in tasks.list_linked_ids(ledger, entry["id"]):
        if linked_entry := memory_topic.get_entry(ledger, linked_id):
            lines.append(f"This also erases {format_entry_name(linked_entry)}, which has the same text.")
    if entry["kind"] == "handover":
        lines.append("This includes all checkpoints and the context file. The session will keep no handover.")
    for directory in erasure.list_repair_backups(ledger.state):
        lines.append(f"This also deletes {directory}, the backup that a repair made.")
    return lines


def _list_quotes(ledger: Ledger, entry: MemoryEntry, erased_ids: Collection[str]) -> list[str]:
    """Describe the other records and the auto-memory files that contain the first long line of `entry`."""
    first_line = entry["first_line"] if entry["text"] else ""
    lines = (line.strip() for line in (first_line, *get_prose(entry).split("\n")))
    texts = (line.removeprefix("- ").removeprefix("Next: ") for line in lines if not line.startswith("#"))
    quote = next((text for text in texts if len(text) >= MIN_QUOTE_LENGTH), "")[:MAX_QUOTE_LENGTH]
    if not quote:
        return []
    query = """SELECT kind, id, body FROM events WHERE instr(body, ?1)
        UNION ALL SELECT kind, id, body FROM latest WHERE instr(body, ?1)"""
    record_names = set()
    file_names = set()
    for kind, event_id, body_json in ledger.db.execute(query, (json.dumps(quote)[1:-1],)).fetchall():
        body = json.loads(body_json)
        if kind == auto_memory_topic.CHANGED_KIND:
            file_names.add(f"{body.get('path')} of {ledger.project_names.get_name(str(body.get('project')))}")
            continue
        topic, _, verb = kind.partition(".")
        id_key = {"memory.handover": "session", "mail.sent": "id"}.get(kind)
        record_id = str(body.get(id_key, event_id))
        if record_id not in erased_ids:
            record_names.add(f"{verb if topic == 'memory' else topic} {record_id[:SHORT_ID_LENGTH]}")
    descriptions = [(RECORD_REMAINDER, record_names), (AUTO_MEMORY_REMAINDER, file_names)]
    return [template.format(_format_names(names)) for template, names in descriptions if names]


def _format_names(names: set[str]) -> str:
    omitted_count = len(names) - MAX_LISTED_QUOTES
    listing = ", ".join(sorted(names)[:MAX_LISTED_QUOTES])
    return f"{listing} and {omitted_count} more" if omitted_count > 0 else listing
