"""Record, supersede and pin decisions."""

from collections.abc import Sequence
from contextlib import closing

from afleet.memory import entries
from afleet.pack.errors import AfleetError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.memory import decisions
from afleet.pack.memory.markdown import SHORT_ID_LENGTH, format_short_ids
lazy from afleet.pack.ledger.store import Ledger
lazy from afleet.pack.memory.records import MemoryEntry


def record_decision(
    text: str, reason: str = "", project: str = "", *, supersedes: Sequence[str] = (), pin: bool = False
) -> MemoryEntry:
    """Store a decision that replaces those whose ids start with `supersedes`, and that inherits their pin."""
    config = entries.load_config()
    content: MemoryEntry = {
        "text": entries.validate_text(text),
        "why": entries.validate_text(reason) if reason else "",
    }
    project = entries.require_scope(config, project, "decision")
    with closing(ledger_connection.open_ledger()) as ledger, ledger:
        predecessors = [_find_current_decision(ledger, prefix, project) for prefix in supersedes]
        if predecessors:
            decisions.annotate_decisions(ledger, predecessors)
            lineage = {id_ for entry in predecessors for id_ in (entry["id"], *entry.get("supersedes", ()))}
            content["supersedes"] = sorted(lineage)
        decision = entries.store_entry(ledger, config, "decision", project, content)
        # A mark of its own keeps the pin if the predecessor is forgotten.
        if pin or any(entry.get("pinned") for entry in predecessors):
            entries.mark_entry(ledger, config, decision, "pinned", True)
    entries.publish_changes(config, project)
    return entries.build_public_entries(config, [decision])[0]


def set_pinned(id_prefix: str, project: str = "", *, pinned: bool) -> MemoryEntry:
    config = entries.load_config()
    with closing(ledger_connection.open_ledger()) as ledger, ledger:
        decision = _find_current_decision(ledger, id_prefix, entries.find_scope(ledger, config, project))
        entries.mark_entry(ledger, config, decision, "pinned", pinned)
    entries.publish_changes(config, decision["project"])
    return entries.build_public_entries(config, [decision])[0]


def list_pinned(project: str = "") -> list[MemoryEntry]:
    config = entries.load_config()
    with closing(ledger_connection.open_ledger()) as ledger:
        pinned = decisions.list_pinned(ledger, entries.find_scope(ledger, config, project))
    return entries.build_public_entries(config, pinned)


def _find_current_decision(ledger: Ledger, id_prefix: str, project: str) -> MemoryEntry:
    decision = entries.find_entry(ledger, id_prefix, "decision", project)
    if successors := decisions.list_successors(ledger, decision["id"]):
        raise AfleetError(
            f"Decision {decision['id'][:SHORT_ID_LENGTH]} is already superseded by "
            f"{format_short_ids([entry['id'] for entry in successors])}, so nothing was changed. "
            "Give the id of the current decision."
        )
    return decision
