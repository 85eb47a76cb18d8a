"""Add, list and update the tasks in a project's backlog."""

from collections.abc import Sequence
from contextlib import closing
from typing import Literal

from afleet.memory import entries
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.memory import tasks
from afleet.pack.memory.markdown import SHORT_ID_LENGTH
from afleet.pack.memory.topic import DEFAULT_PRIORITY
lazy from afleet.pack.hook_config import HookConfig
lazy from afleet.pack.ledger.store import Ledger
lazy from afleet.pack.memory.records import MemoryEntry

type Outcome = Literal["added", "reopened", "exists"]
OUTCOME_MESSAGES: dict[Outcome, str] = {
    "added": "Added task {id} to {project}, with {priority} priority.",
    "reopened": "Reopened task {id} of {project}, which has the same text, with {priority} priority.",
    "exists": "Task {id} of {project} has the same text, and is open with {priority} priority.",
}


def add_task(text: str, project: str = "", priority: str = "") -> tuple[MemoryEntry, Outcome]:
    config = entries.load_config()
    text = entries.validate_text(text)
    project = entries.require_scope(config, project, "task")
    with closing(ledger_connection.open_ledger()) as ledger:
        task, outcome = store_task(ledger, config, project, text, priority)
    entries.publish_changes(config, project)
    return entries.build_public_entries(config, [task])[0], outcome


def store_task(
    ledger: Ledger, config: HookConfig, project: str, text: str, priority: str = ""
) -> tuple[MemoryEntry, Outcome]:
    """Make `text` an open task. If a task has that text already, reuse it."""
    with ledger:
        if duplicates := tasks.find_tasks_by_text(ledger, project, text):
            task = duplicates[0]
            outcome: Outcome = "reopened" if task["done"] else "exists"
            _mark_task(ledger, config, task, False if task["done"] else None, priority)
            return task, outcome
        content: MemoryEntry = {"text": text, "priority": priority or DEFAULT_PRIORITY}
        return {**entries.store_entry(ledger, config, "task", project, content), "done": False}, "added"


def describe_outcome(task: MemoryEntry, outcome: Outcome) -> str:
    return OUTCOME_MESSAGES[outcome].format_map({**task, "id": task["id"][:SHORT_ID_LENGTH]})


def list_tasks(project: str = "", states: Sequence[bool] = (False,)) -> list[MemoryEntry]:
    """Return the tasks whose `done` is in `states`. A caller outside any project gets those of all."""
    config = entries.load_config()
    with closing(ledger_connection.open_ledger()) as ledger:
        project = entries.find_scope(ledger, config, project)
        return entries.build_public_entries(
            config, (task for done in states for task in tasks.list_tasks(ledger, project, done=done))
        )


def update_tasks(
    id_prefixes: Sequence[str], project: str = "", *, done: bool | None = None, priority: str = ""
) -> list[MemoryEntry]:
    """Set `done` and `priority`, where given, on all of the tasks or, if an id is invalid, on none."""
    config = entries.load_config()
    with closing(ledger_connection.open_ledger()) as ledger, ledger:
        project = entries.find_scope(ledger, config, project)
        selected_tasks = [entries.find_entry(ledger, prefix, "task", project) for prefix in id_prefixes]
        for task in selected_tasks:
            _mark_task(ledger, config, task, done, priority)
    for changed_project in {task["project"] for task in selected_tasks}:
        entries.publish_changes(config, changed_project)
    return entries.build_public_entries(config, selected_tasks)


def _mark_task(
    ledger: Ledger, config: HookConfig, task: MemoryEntry, done: bool | None, priority: str
) -> None:
    # A value that seems unchanged is written too, so that it wins over an earlier mark that has not arrived.
    if done is not None:
        entries.mark_entry(ledger, config, task, "done", done)
    if priority:
        entries.mark_entry(ledger, config, task, "priority", priority)
    tasks.annotate_tasks(ledger, [task])
