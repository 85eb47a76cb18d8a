"""Write imported mail and memories to the ledger. Repeating an import, on any machine, adds no duplicates."""

from afleet.importers.agent_fleet.inbox import ImportedMessage
from afleet.importers.agent_fleet.markdown import fold_text
from afleet.importers.agent_fleet.reader import SourceReader
from afleet.importers.agent_fleet.repo_writer import compute_short_digest
from afleet.importers.agent_fleet.sessions import ImportedMemory
from afleet.pack.ledger.events import Event
from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import commands as mail_commands
from afleet.pack.mail.queries import is_message_open
from afleet.pack.memory import handover, marks, tasks
from afleet.pack.memory import topic as memory_topic
from afleet.pack.memory.markdown import SHORT_ID_LENGTH, get_first_line
from afleet.pack.memory.records import MemoryEntry
from afleet.repo.model import Project

TEMPORARY_ORIGIN = "import"  # of imported events, until they are reassigned to this machine's origin
MAX_MACHINE_NAME_LENGTH = 64


def write_message(ledger: Ledger, reader: SourceReader, message: ImportedMessage) -> None:
    """Send `message` unless an earlier import did. In that case, close it if it is now done."""
    # This meta key outlives the message, which may be pruned.
    meta_key = "import " + _compute_id(message.to, message.text)
    if sent_id := ledger.get(meta_key):
        if message.is_done and is_message_open(ledger, sent_id):
            mail_commands.mark_message(ledger, sent_id, "done", message.to)
            reader.report.add_imported("closed messages", sent_id)
    elif len(message.text.encode()) > mail_commands.MAX_MESSAGE_BYTES:
        reader.report.add_skipped(*message.location, "This item is over 256 KB. Put its text in a file.")
    elif not message.is_done:
        # Sessions wrote these messages, so the sender is never the operator.
        sender = message.sender or f"machine:{ledger.machine}"
        text = reader.redact_secrets(message.text)
        # The idempotency key is the masked text, which is the same if another machine imports the item.
        message_id, is_new = mail_commands.send_message(
            ledger, sender, message.to, text, priority=message.priority, key=text
        )
        ledger.set(meta_key, message_id)
        if is_new:
            reader.report.add_imported("messages", f"{message.to}: {get_first_line({'text': text})}")


def write_memories(
    ledger: Ledger, reader: SourceReader, project: Project, entries: list[ImportedMemory]
) -> None:
    """Add each of `entries` that the ledger has never had to the memory of `project`."""
    latest_handover_time = _get_latest_native_handover_time(ledger, project.id)
    entries_by_id = {
        _compute_id(project.id, entry.kind, entry.date_key, entry.text): entry
        for entry in entries
        if entry.kind != "task"
    }
    events: list[Event] = []
    for event_id, entry in entries_by_id.items():
        kind = f"memory.{entry.kind}"
        if ledger.is_known_event(event_id, kind):
            continue
        if len(entry.text.encode()) > handover.MAX_TEXT_BYTES:
            reader.report.add_skipped(*entry.location, "This entry is over 1 MB. Split it.")
            continue
        machine = _sanitize_machine_name(reader.redact_secrets(entry.machine)) or ledger.machine
        text = reader.redact_secrets(entry.text)
        summary = get_first_line({"text": text})
        body = {
            "project": project.id,
            "time": entry.time,
            "text": text,
            "session": event_id,
            "imported": True,
            "first_line": summary,
        }
        if entry.kind == "handover":
            body["state"] = entry.state
        if project.share:
            events.append(
                Event(TEMPORARY_ORIGIN, len(events) + 1, event_id, 0, entry.time, machine, kind, body)
            )
        else:
            # An unshared row always has this machine's name, so the text records the original one.
            body["text"] = f"{text}\n\nWritten on {machine}."
            ledger.write_checkpoint(kind, event_id, body, share=False)
        reader.report.add_imported(entry.kind + "s", f"{project.name}: {summary}")

        # Newer handovers may displace this one from the next session's briefing.
        if entry.has_open_work and project.share and latest_handover_time > entry.time:
            command = f"afleet history --id {event_id[:SHORT_ID_LENGTH]}"
            reminder = f"Work was left open before the import: {summary}\n`{command}`"
            write_message(ledger, reader, ImportedMessage(f"project:{project.id}", reminder, entry.location))
    # Unlike `append`, this keeps each event's id and machine.
    ledger.ingest_events(events)
    ledger.reassign_events("origin = ?", TEMPORARY_ORIGIN)
    _write_tasks(ledger, reader, project, [entry for entry in entries if entry.kind == "task"])


def _write_tasks(ledger: Ledger, reader: SourceReader, project: Project, items: list[ImportedMemory]) -> None:
    """Add the new backlog `items`, and copy a changed priority or a tick to the task of each known one."""
    items_by_key: dict[str, tuple[ImportedMemory, str, str]] = {}
    for item in items:
        if len(item.text.encode()) > handover.MAX_TEXT_BYTES:
            reader.report.add_skipped(*item.location, "This item is over 1 MB. Split it.")
        elif parsed := tasks.parse_backlog_note(reader.redact_secrets(item.text)):
            key = tasks.get_text_key(parsed[0].removeprefix(tasks.UNPROVEN_PREFIX))
            # An item that is listed as both done and open was requested again, so it stays open.
            if key not in items_by_key or items_by_key[key][0].is_done:
                items_by_key[key] = (item, *parsed)
    for item, text, priority in items_by_key.values():
        event_id = _compute_id(project.id, "note", "", item.text)  # as afleet 0.1 computes it
        stored_tasks = _find_tasks(ledger, project.id, event_id, text)
        is_new = not (stored_tasks or _was_imported(ledger, project.id, item))
        if is_new:
            content: MemoryEntry = {"text": text, "priority": priority, "time": item.time}
            _store_task(ledger, project, event_id, content)
            stored_tasks = _find_tasks(ledger, project.id, event_id, text)
            reader.report.add_imported("tasks", f"{project.name}: {get_first_line(content)}")
        for task in stored_tasks:
            # An import never reopens a task, because this checkout may be older than another machine's.
            changes: dict[str, object] = {"done": True} if item.is_done and not task["done"] else {}
            if priority != task["priority"]:
                changes["priority"] = priority
            for field, value in changes.items():
                if task.get("imported") and not marks.is_set_by_command(ledger, task["id"], field):
                    marks.write_mark(ledger, task["id"], field, value, share=project.share, imported=True)
                    if not is_new:
                        reader.report.add_imported("task updates", f"{project.name}: {task['first_line']}")


def _was_imported(ledger: Ledger, project_id: str, item: ImportedMemory) -> bool:
    """Return whether `item` was stored with any checkbox, even if it has been forgotten since."""
    return any(
        ledger.is_known_event(
            _compute_id(project_id, "note", "", prefix + item.text.partition(": ")[2]), kind
        )
        for prefix in tasks.BACKLOG_NOTE_PREFIXES
        for kind in ("memory.note", "memory.task")
    )


def _find_tasks(ledger: Ledger, project_id: str, event_id: str, text: str) -> list[MemoryEntry]:
    """Return the tasks for a backlog item, whose checkbox and priority may have changed since an import."""
    plain_text = text.removeprefix(tasks.UNPROVEN_PREFIX)
    matches = [
        task
        for variant in (plain_text, tasks.UNPROVEN_PREFIX + plain_text)
        for task in tasks.find_tasks_by_text(ledger, project_id, variant)
    ]
    if not matches and (task := memory_topic.get_entry(ledger, event_id)):  # it was masked differently
        matches = [task]
        tasks.annotate_tasks(ledger, matches)
    return matches


def _store_task(ledger: Ledger, project: Project, event_id: str, content: MemoryEntry) -> None:
    body = {**content, "project": project.id, "imported": True, "first_line": get_first_line(content)}
    if not project.share:
        ledger.write_checkpoint("memory.task", event_id, body, share=False)
        return
    event = Event(TEMPORARY_ORIGIN, 1, event_id, 0, content["time"], ledger.machine, "memory.task", body)
    ledger.ingest_events([event])
    ledger.reassign_events("origin = ?", TEMPORARY_ORIGIN)


def _compute_id(*parts: str) -> str:
    return compute_short_digest("\n".join(map(fold_text, parts)).encode())


def _sanitize_machine_name(name: str) -> str:
    """Truncate `name`, and remove control characters, for which a transport would reject the event."""
    return "".join(filter(str.isprintable, name))[:MAX_MACHINE_NAME_LENGTH]


def _get_latest_native_handover_time(ledger: Ledger, project_id: str) -> float:
    """Return the time of the project's latest handover, or 0 if there is none or it was imported."""
    handovers = memory_topic.list_handovers(ledger, project_id, 1)
    if not handovers or "imported" in handovers[0]:
        return 0
    return handovers[0]["time"]
