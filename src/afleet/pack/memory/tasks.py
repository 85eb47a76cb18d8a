"""The backlog: the state of tasks, and the next steps in handovers that repeat a task."""

from __future__ import annotations

import json

from . import topic as memory_topic
from .topic import DEFAULT_PRIORITY, PRIORITIES, has_closed_tasks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection
    from sqlite3 import Connection

    from ..json_types import JsonObject
    from ..ledger.store import Ledger
    from .records import MemoryEntry

UNPROVEN_PREFIX = "Shipped but unproven: "
# How afleet 0.1 began the note for an imported backlog item -> how its task begins.
BACKLOG_NOTE_PREFIXES = {"Backlog: ": "", "Backlog, shipped but unproven: ": UNPROVEN_PREFIX}
STEP_MARKUP_WORDS = ("-", "*", "+", "[", "]", "next:")
MIN_FRAGMENT_LENGTH = 50  # a passage that splits a line has at least this much of it
PRIORITY_TAG_PATTERN = r"(?i)(\*\*|`|)\[P(\d)\]\1[ \t]*"


def parse_backlog_note(text: str) -> tuple[str, str] | None:
    """Return the task's text and priority if `text` starts with one of BACKLOG_NOTE_PREFIXES."""
    import re

    label, separator, item = text.partition(": ")
    prefix = BACKLOG_NOTE_PREFIXES.get(label + separator)
    if prefix is None:
        return None
    tag = re.search(PRIORITY_TAG_PATTERN, item.partition("\n")[0])
    if not tag:
        return prefix + item, DEFAULT_PRIORITY
    untagged = (item[: tag.start()] + item[tag.end() :]).strip()
    return prefix + (untagged or item), PRIORITIES[min(int(tag[2]), len(PRIORITIES) - 1)]


def convert_backlog_note(body: JsonObject, machine: str) -> JsonObject | None:
    """Return the body of a task if the imported note `body` is a backlog item."""
    from .markdown import get_first_line

    parsed = parse_backlog_note(body["text"].removesuffix(f"\n\nWritten on {machine}."))
    if not parsed:
        return None
    text, priority = parsed
    return {**body, "text": text, "priority": priority, "first_line": get_first_line({"text": text})}


def refresh_task(db: Connection, entry_id: str) -> None:
    """Derive the task's row from its entry and its marks. Do nothing if there is no such task."""
    query = "SELECT project, clock, body FROM memory WHERE id = ? AND kind = 'task'"
    if not (row := db.execute(query, (entry_id,)).fetchone()):
        return
    body = json.loads(row["body"])
    initial_priority = body["priority"] if body.get("priority") in PRIORITIES else DEFAULT_PRIORITY
    values = {"done": 0, "priority": PRIORITIES.index(initial_priority)}
    values.update(db.execute("SELECT field, value FROM memory_marks WHERE entry = ?", (entry_id,)))
    # An import dates the items of a file in descending order.
    position = -body["time"] if body.get("imported") else row["clock"]
    db.execute(
        "REPLACE INTO memory_tasks VALUES (?, ?, ?, ?, ?, ?)",
        (entry_id, row["project"], values["done"], values["priority"], position, get_text_key(body["text"])),
    )


def get_text_key(text: str) -> str:
    """Return `text` without the list markup, label, case and spacing in which copies of a step differ."""
    words = memory_topic.normalize_for_search(text).split()
    for index, word in enumerate(words):
        if word not in STEP_MARKUP_WORDS and not (word[:-1].isdigit() and word[-1] in ".)"):
            return " ".join(words[index:]).rstrip(".")
    return " ".join(words)


def list_tasks(
    ledger: Ledger, project: str, *, done: bool = False, limit: int = -1, offset: int = 0
) -> list[MemoryEntry]:
    """Return the tasks of `project`, or of all projects if it is empty, by priority and then oldest first."""
    condition = "project = ?1 AND done = ?2" if project else "done = ?2"
    clauses = f"{condition} ORDER BY priority, position, id LIMIT ?3 OFFSET ?4"
    return _select_tasks(ledger, clauses, project, done, limit, offset)


def count_open_tasks(ledger: Ledger, project: str) -> int:
    query = "SELECT count(*) FROM memory_tasks WHERE project = ? AND done = 0"
    return int(ledger.db.execute(query, (project,)).fetchone()[0])


def find_tasks_by_text(ledger: Ledger, project: str, text: str) -> list[MemoryEntry]:
    """Return the tasks that have the key of `text`, open ones first."""
    return _select_tasks(ledger, "project = ? AND key = ? ORDER BY +done, id", project, get_text_key(text))


def list_linked_ids(ledger: Ledger, entry_id: str) -> list[str]:
    """Return the task of the note `entry_id`, or the note of the task, if `note --next` stored both."""
    entry = memory_topic.get_entry(ledger, entry_id)
    if not entry or entry["kind"] != "task":
        return [entry["entry"]] if entry and "entry" in entry else []
    query = "SELECT id FROM memory WHERE project = ? AND kind = 'note' AND instr(body, ?)"
    return [row[0] for row in ledger.db.execute(query, (entry["project"], f'"entry": "{entry_id}"'))]


def _select_tasks(ledger: Ledger, clauses: str, *parameters: object) -> list[MemoryEntry]:
    rows = ledger.db.execute(f"SELECT id FROM memory_tasks WHERE {clauses}", parameters).fetchall()
    entries = [entry for (entry_id,) in rows if (entry := memory_topic.get_entry(ledger, entry_id))]
    annotate_tasks(ledger, entries)
    return entries


def annotate_tasks(ledger: Ledger, entries: list[MemoryEntry]) -> None:
    """Set `done` and the current `priority` on each task among `entries`."""
    tasks_by_id = {entry["id"]: entry for entry in entries if entry["kind"] == "task"}
    query = "SELECT id, done, priority FROM memory_tasks WHERE id IN (SELECT value FROM json_each(?))"
    for entry_id, done, priority in ledger.db.execute(query, (json.dumps(list(tasks_by_id)),)):
        tasks_by_id[entry_id].update({"done": bool(done), "priority": PRIORITIES[priority]})


def find_redundant_steps(ledger: Ledger, entry: MemoryEntry, listed_ids: Collection[str] = ()) -> list[str]:
    """Return the next steps of `entry` that repeat one of the tasks `listed_ids`, or only closed tasks."""
    project = entry["project"]
    if not ledger.db.execute("SELECT 1 FROM memory_tasks WHERE project = ?", (project,)).fetchone():
        return []
    from .markdown import list_next_steps

    def is_redundant(step: str) -> bool:
        query = "SELECT id, done FROM memory_tasks WHERE project = ? AND key = ?"
        rows = ledger.db.execute(query, (project, get_text_key(step))).fetchall()
        return bool(rows) and (all(row["done"] for row in rows) or any(row[0] in listed_ids for row in rows))

    steps = list_next_steps(entry["text"]) if entry["kind"] == "handover" else [entry["text"]]
    return [step for step in (*steps, *entry.get("tasks", ())) if is_redundant(step)]


def annotate_closed_steps(ledger: Ledger, entries: list[MemoryEntry]) -> None:
    """Mark the next steps in the handovers and notes among `entries` whose tasks are closed."""
    projects = {
        project for project in {entry["project"] for entry in entries} if has_closed_tasks(ledger, project)
    }
    for entry in entries:
        has_steps = entry["project"] in projects and (entry["kind"] == "handover" or "entry" in entry)
        if has_steps and (closed_steps := find_redundant_steps(ledger, entry)):
            if entry["kind"] == "handover":
                entry["first_line"] = remove_redundant_steps(ledger, entry)["first_line"]
                entry["closed_steps"] = closed_steps
                if "passage" in entry:
                    entry["passage"] = mark_closed_steps(entry["passage"], closed_steps)
            else:
                entry["done"] = True


def is_step_line(line: str, steps: Collection[str]) -> bool:
    """Return whether `line` of a passage is a line of one of `steps`, or a fragment of a long one."""
    text = line.strip().removeprefix("- ")
    if len(text) >= MIN_FRAGMENT_LENGTH:
        return any(text in step for step in steps)
    step_lines = (step_line for step in steps for step_line in step.split("\n"))
    return bool(text) and any(text == step_line.strip().removeprefix("- ") for step_line in step_lines)


def mark_closed_steps(text: str, closed_steps: Collection[str]) -> str:
    """Return `text` with "(done)" at the start of each line of `closed_steps`."""
    lines = text.split("\n")
    for index, line in enumerate(lines):
        if is_step_line(line, closed_steps):
            content = line.lstrip(" \t").removeprefix("- ")
            lines[index] = f"{line.removesuffix(content)}(done) {content}"
    return "\n".join(lines)


def remove_redundant_steps(
    ledger: Ledger, handover: MemoryEntry, listed_ids: Collection[str] = ()
) -> MemoryEntry:
    """Return `handover` without the steps that `find_redundant_steps` returns."""
    redundant_steps = set(find_redundant_steps(ledger, handover, listed_ids))
    if not redundant_steps:
        return handover
    from .markdown import get_first_line, list_next_steps, split_next_steps

    steps = [step for step in list_next_steps(handover["text"]) if step not in redundant_steps]
    result = handover.copy()
    result["text"] = "\n".join([split_next_steps(handover["text"])[1], "# Next steps", *steps])
    result["tasks"] = [task for task in handover.get("tasks", ()) if task not in redundant_steps]
    result["first_line"] = get_first_line(result)
    return result
