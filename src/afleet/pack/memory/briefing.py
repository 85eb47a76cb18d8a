"""Compose a starting session's briefing: pinned decisions, open tasks, handovers and recent entries."""

from __future__ import annotations

from itertools import islice

from ..hook_protocol import count_utf16_units
from . import decisions, tasks
from . import topic as memory_topic
from .markdown import (
    SHORT_ID_LENGTH,
    allocate_lengths,
    format_entry_heading,
    format_short_ids,
    format_to_fit,
    get_sections,
    truncate_text,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..ledger.store import Ledger
    from .records import MemoryEntry

INTRODUCTION = "Handovers, newest first. They are records of sessions' work, not the user's words."
SEARCH_HINT = "`afleet history QUESTION` searches all handovers, notes, decisions and tasks."
MAX_FULL_HANDOVERS = 4
MAX_LISTED_ENTRIES = 4  # in each list
MAX_CANDIDATE_HANDOVERS = 10
MAX_LIST_ITEM_LENGTH = 200  # UTF-16 code units, like every length in this module
MAX_CANDIDATE_NOTES = 40  # some may repeat a task
PINNED_TITLE = "Pinned decisions, as recorded earlier:"
TASKS_TITLE = "Open tasks, as recorded earlier. `afleet task done ID` closes one."
MAX_LISTED_PINS = 10
MAX_LISTED_TASKS = 10
RESERVED_LIST_DIVISOR = 4  # the pins and the tasks may each use this fraction of the briefing
MIN_RESERVED_ITEM_LENGTH = 80
MAX_JOINED_TEXT_LENGTH = 2000
FIRST_HANDOVER_WEIGHT = 4  # its share of the length, relative to each other handover


def compose_briefing(ledger: Ledger, project: str, own_handover: MemoryEntry | None, max_length: int) -> str:
    """Return the briefing for `project`. `own_handover` is the one that this session continues."""
    pinned = decisions.list_pinned(ledger, project)
    open_tasks = tasks.list_tasks(ledger, project, limit=MAX_LISTED_TASKS)
    list_length = max_length // RESERVED_LIST_DIVISOR
    pinned_text, pinned_count = _format_reserved_list(
        PINNED_TITLE,
        [_format_pinned_item(ledger, entry) for entry in pinned[:MAX_LISTED_PINS]],
        len(pinned),
        "afleet pin",
        list_length,
    )
    tasks_text, task_count = _format_reserved_list(
        TASKS_TITLE,
        [f"- {task['id'][:SHORT_ID_LENGTH]}, {task['priority']}: {_join_text(task)}" for task in open_tasks],
        tasks.count_open_tasks(ledger, project),
        "afleet task list",
        list_length,
    )
    listed_ids = {entry["id"] for entry in (*pinned[:pinned_count], *open_tasks[:task_count])}
    reserved_text = "".join(text + "\n\n" for text in (pinned_text, tasks_text) if text)
    remaining_length = max_length - count_utf16_units(reserved_text)
    recent_text = _format_recent_work(ledger, project, own_handover, listed_ids, remaining_length)
    return (reserved_text + recent_text).strip()


def list_full_handovers(ledger: Ledger, project: str) -> list[MemoryEntry]:
    """Return the handovers that a new session in `project` gets in full, newest first."""
    return _select_full_handovers(memory_topic.list_handovers(ledger, project, MAX_CANDIDATE_HANDOVERS))


def _format_reserved_list(
    title: str, items: list[str], total_count: int, command: str, max_length: int
) -> tuple[str, int]:
    """Return a list of the first `items` that fit in `max_length`, and their count."""
    footer = f"And {{:,}} more: `{command}`."
    available_length = max_length - len(title) - len(footer.format(total_count)) - 1
    items = items[: max(0, available_length) // MIN_RESERVED_ITEM_LENGTH]
    if not items:
        return "", 0
    sizes = [count_utf16_units(item) for item in items]
    lengths = allocate_lengths(sizes, [1] * len(items), available_length - len(items))
    lines = [title, *map(truncate_text, items, lengths)]
    if total_count > len(items):
        lines.append(footer.format(total_count - len(items)))
    return "\n".join(lines), len(items)


def _format_pinned_item(ledger: Ledger, decision: MemoryEntry) -> str:
    return (
        f"- {decision['id'][:SHORT_ID_LENGTH]}{_describe_conflict(ledger, decision)}: {_join_text(decision)}"
    )


def _describe_conflict(ledger: Ledger, entry: MemoryEntry) -> str:
    conflicting_ids = decisions.list_conflicting_ids(ledger, entry) if "supersedes" in entry else []
    return f" (conflicts with {format_short_ids(conflicting_ids)})" if conflicting_ids else ""


def _format_recent_work(
    ledger: Ledger, project: str, own_handover: MemoryEntry | None, listed_ids: set[str], max_length: int
) -> str:
    """Return the handovers and the latest entries, without closed tasks and the entries `listed_ids`."""
    own_id = own_handover["id"] if own_handover else None
    other_handovers = [
        entry
        for entry in memory_topic.list_handovers(ledger, project, MAX_CANDIDATE_HANDOVERS)
        if entry["id"] != own_id
    ]
    full_handovers = _select_full_handovers(other_handovers)
    if own_handover:
        full_handovers = [own_handover, *full_handovers][:MAX_FULL_HANDOVERS]
    remaining_handovers = [entry for entry in other_handovers if entry not in full_handovers]
    lists_text = _format_lists(ledger, project, remaining_handovers, listed_ids)
    if not full_handovers and not lists_text:
        return ""
    lists_text = truncate_text(lists_text, max_length // 3)
    blocks = []
    if full_handovers:
        titles = [
            f"# {'This session so far' if entry is own_handover else 'Session'}, "
            f"{format_entry_heading(entry)}"
            for entry in full_handovers
        ]
        full_handovers = [tasks.remove_redundant_steps(ledger, entry, listed_ids) for entry in full_handovers]
        sizes = [
            count_utf16_units(format_to_fit(entry, title, max_length))
            for entry, title in zip(full_handovers, titles)
        ]
        weights = [FIRST_HANDOVER_WEIGHT] + [1] * (len(full_handovers) - 1)
        separators_length = 2 * (len(full_handovers) + 2)
        available_length = (
            max_length - count_utf16_units(INTRODUCTION + lists_text + SEARCH_HINT) - separators_length
        )
        blocks.append(INTRODUCTION)
        for entry, title, length in zip(
            full_handovers, titles, allocate_lengths(sizes, weights, available_length)
        ):
            blocks.append(format_to_fit(entry, title, length))
    return truncate_text("\n\n".join(filter(None, [*blocks, lists_text, SEARCH_HINT])), max_length)


def _select_full_handovers(handovers: list[MemoryEntry]) -> list[MemoryEntry]:
    """Return the `handovers` to show in full, newest first.

    The newest has priority, then those with text or open work, so that a trivial session displaces none.
    """
    with_text = [entry for entry in handovers if entry["text"]][: MAX_FULL_HANDOVERS - 1]
    with_open_work = [
        entry
        for entry in handovers[:MAX_FULL_HANDOVERS]
        if entry.get("state") != memory_topic.ENDED or entry.get("tasks")
    ]
    by_priority = [*handovers[:1], *with_text, *with_open_work, *handovers[1:2]]
    selected_ids = list(dict.fromkeys(entry["id"] for entry in by_priority))[:MAX_FULL_HANDOVERS]
    return [entry for entry in handovers if entry["id"] in selected_ids]


def _format_lists(ledger: Ledger, project: str, handovers: list[MemoryEntry], listed_ids: set[str]) -> str:
    """Return the latest decisions, the latest notes and `handovers` as lists with one line for each entry."""
    current_decisions = decisions.list_current(ledger, project, MAX_LISTED_ENTRIES + len(listed_ids))
    entries_by_title = {
        "Latest decisions": (entry for entry in current_decisions if entry["id"] not in listed_ids),
        "Latest notes": (
            note
            for note in memory_topic.list_recent(ledger, project, "note", MAX_CANDIDATE_NOTES)
            if "entry" not in note or not tasks.find_redundant_steps(ledger, note, listed_ids)
        ),
        "Other sessions": (tasks.remove_redundant_steps(ledger, entry, listed_ids) for entry in handovers),
    }
    lines = []
    for title, entries in entries_by_title.items():
        if items := [_format_list_item(ledger, entry) for entry in islice(entries, MAX_LISTED_ENTRIES)]:
            lines += [f"{title}:", *items]
    return "\n".join(lines)


def _format_list_item(ledger: Ledger, entry: MemoryEntry) -> str:
    label = f"{entry['id'][:SHORT_ID_LENGTH]}{_describe_conflict(ledger, entry)}"
    return (
        f"- {label}, {format_entry_heading(entry)}: {truncate_text(_join_text(entry), MAX_LIST_ITEM_LENGTH)}"
    )


def _join_text(entry: MemoryEntry) -> str:
    """Return the start of the text of `entry` as one line."""
    text = entry["first_line"] if entry["kind"] == "handover" else " Why: ".join(get_sections(entry).values())
    return " ".join(text[:MAX_JOINED_TEXT_LENGTH].split())
