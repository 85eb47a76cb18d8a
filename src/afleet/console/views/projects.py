"""The data of the project pages."""

from collections.abc import Mapping
from contextlib import closing
from typing import TypedDict

from afleet.agents import observation
from afleet.agents.records import ObservedAgent
from afleet.console.views import entry_cards
from afleet.console.views.entry_cards import EntryCard
from afleet.launcher import service as launcher_service
from afleet.launcher.service import Handover
from afleet.memory import search
from afleet.memory.forget import ForgetPreview, preview_forget
from afleet.overview import sources
from afleet.pack.errors import AfleetError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import queries as mail_queries
from afleet.pack.mail.records import MailMessage
from afleet.pack.memory import briefing, handover
from afleet.pack.memory import decisions as memory_decisions
from afleet.pack.memory import tasks as memory_tasks
from afleet.pack.memory import topic as memory_topic
from afleet.pack.memory.records import MemoryEntry
from afleet.pack.status import health
from afleet.repo import machine_config

MAX_RECENT_ENTRIES = 5  # in each list of a project's overview
ENTRIES_PER_PAGE = 20
SEARCH_BATCH_SIZE = 3 * ENTRIES_PER_PAGE + 1


class ProjectRow(TypedDict):
    name: str
    priority: int
    mail_count: int
    handover: Handover | None
    health: Mapping[str, object] | None  # the result of the last tick


class ProjectHeader(TypedDict):
    """What every page of a project has."""

    name: str
    id: str
    directory: str
    priority: int


class ProjectDetails(ProjectHeader):
    handovers: list[EntryCard]  # those that the next session gets in full, newest first
    tasks: list[EntryCard]  # the open ones, by priority
    decisions: list[EntryCard]
    notes: list[EntryCard]
    mail: list[MailMessage]
    truncated: list[str]  # those of "tasks", "decisions", "notes" and "mail" that omit entries
    health: Mapping[str, object] | None
    query: str
    history: list[EntryCard]  # one page of the matches of `query`
    next_match_offset: int  # 0 on the last page
    agents: list[ObservedAgent]


class EntryList(ProjectHeader):
    cards: list[EntryCard]
    next_offset: int  # 0 on the last page


class EntryDetails(ProjectHeader):
    card: EntryCard


class ForgetDetails(EntryDetails):
    preview: ForgetPreview


def list_projects(repo: str | None = None) -> list[ProjectRow]:
    fleet = sources.load_fleet(machine_config.find_repo(repo))
    with closing(ledger_connection.open_ledger()) as ledger:
        handover.recover_sessions(ledger)
        memory_version = memory_topic.get_table_version(ledger)
        health_by_project = health.get_latest_results(ledger)
    cache_key = (ledger.state, memory_version, [project.id for project in fleet.projects.values()])
    handovers = sources.get_or_compute(
        "handovers", [], lambda: launcher_service.load_handovers(fleet), cache_key
    )
    return [
        {
            "name": project.name,
            "priority": project.priority,
            "mail_count": project.mail,
            "handover": project.handover,
            "health": health_by_project.get(fleet.projects[project.name].id),
        }
        for project in launcher_service.list_choices(fleet, handovers)
    ]


def get_header(repo: str | None, name: str) -> ProjectHeader:
    fleet = sources.load_fleet(machine_config.find_repo(repo))
    # A renamed project has its first name as its id, which keeps open pages and bookmarks working.
    new_names = {project.id: project.name for project in fleet.projects.values()}
    project = launcher_service.find_choice(
        fleet, name if name in fleet.projects else new_names.get(name, name)
    )
    return {
        "name": project.name,
        "id": fleet.projects[project.name].id,
        "directory": project.directory,
        "priority": project.priority,
    }


def get_project(repo: str | None, name: str, query: str = "", match_offset: int = 0) -> ProjectDetails:
    header = get_header(repo, name)
    project_id = header["id"]
    limit = MAX_RECENT_ENTRIES + 1  # the extra entry shows that a list is truncated
    with closing(ledger_connection.open_ledger()) as ledger:
        handover.recover_sessions(ledger)  # as a session does before its briefing
        handovers = briefing.list_full_handovers(ledger, project_id)
        decisions = memory_decisions.list_current(ledger, project_id, limit)
        notes = memory_topic.list_recent(ledger, project_id, "note", limit)
        tasks = memory_tasks.list_tasks(ledger, project_id, limit=limit)
        search.annotate_entries(ledger, [*handovers, *decisions, *notes])
        messages = mail_queries.list_timeline(ledger, f"project:{project_id}", limit)
        counts = {
            "tasks": len(tasks),
            "decisions": len(decisions),
            "notes": len(notes),
            "mail": len(messages),
        }
        matches, next_match_offset = _find_matches(ledger, project_id, query, match_offset)
        return {
            **header,
            "handovers": [entry_cards.build_preview(entry) for entry in handovers],
            "tasks": [entry_cards.build_preview(entry) for entry in tasks[:MAX_RECENT_ENTRIES]],
            "decisions": [entry_cards.build_preview(entry) for entry in decisions[:MAX_RECENT_ENTRIES]],
            "notes": [entry_cards.build_preview(entry) for entry in notes[:MAX_RECENT_ENTRIES]],
            "mail": messages[:MAX_RECENT_ENTRIES],
            "truncated": [kind for kind, count in counts.items() if count > MAX_RECENT_ENTRIES],
            "health": health.get_latest_results(ledger).get(project_id),
            "query": query,
            "history": entry_cards.build_search_results(matches, query),
            "next_match_offset": next_match_offset,
            "agents": [
                agent for agent in observation.list_agents(ledger) if agent["project_id"] == project_id
            ],
        }


def list_entries(repo: str | None, name: str, kind: str, offset: int, *, closed: bool = False) -> EntryList:
    """Return one page of the entries of `kind`. `closed` selects done tasks or superseded decisions."""
    header = get_header(repo, name)
    project_id = header["id"]
    limit = ENTRIES_PER_PAGE + 1  # the extra entry shows a next page
    with closing(ledger_connection.open_ledger()) as ledger:
        if kind == "task":
            entries = memory_tasks.list_tasks(ledger, project_id, done=closed, limit=limit, offset=offset)
        elif kind == "decision":
            list_decisions = memory_decisions.list_superseded if closed else memory_decisions.list_current
            entries = list_decisions(ledger, project_id, limit, offset)
        else:
            filters: list[tuple[str, object]] = [("project = ?", project_id)]
            # Each condition lets SQLite read an index in order. Only handovers can lack text.
            filters += [("written = 1 AND kind = ?" if kind == "note" else "+kind = ?", kind)]
            entries = memory_topic.select_entries(ledger, filters, limit, offset)
        search.annotate_entries(ledger, entries)
    build_card = entry_cards.build_summary if kind == "handover" else entry_cards.build_preview
    return {
        **header,
        "cards": [build_card(entry) for entry in entries[:ENTRIES_PER_PAGE]],
        "next_offset": offset + ENTRIES_PER_PAGE if len(entries) == limit else 0,
    }


def get_entry(repo: str | None, name: str, entry_id: str, query: str = "") -> EntryDetails:
    header = get_header(repo, name)
    with closing(ledger_connection.open_ledger()) as ledger:
        entry = _load_entry(ledger, header, entry_id)
    # A long entry takes hundreds of milliseconds to render, which each live refresh should not repeat.
    card = sources.get_or_compute("entry", [], lambda: entry_cards.build_whole(entry, query), (entry, query))
    return {**header, "card": card}


def get_forget_details(repo: str | None, name: str, entry_id: str) -> ForgetDetails:
    header = get_header(repo, name)
    with closing(ledger_connection.open_ledger()) as ledger:
        entry = _load_entry(ledger, header, entry_id)
        preview = preview_forget(ledger, entry)
    return {**header, "card": entry_cards.build_preview(entry), "preview": preview}


def _load_entry(ledger: Ledger, header: ProjectHeader, entry_id: str) -> MemoryEntry:
    entry = memory_topic.get_entry(ledger, entry_id)
    if not entry or entry["project"] != header["id"]:
        raise AfleetError(
            f'Project {header["name"]} has no entry "{entry_id}". It may have been forgotten or pruned.'
        )
    search.annotate_entries(ledger, [entry])
    return entry


def _find_matches(ledger: Ledger, project_id: str, query: str, offset: int) -> tuple[list[MemoryEntry], int]:
    """Return the page of matches at `offset`, and the offset of the next page, or 0 if there is none."""
    if not query.strip():
        return [], 0
    end = offset + ENTRIES_PER_PAGE
    # The ranking depends on the limit, so the pages of one batch use the same limit.
    limit = (end // SEARCH_BATCH_SIZE + 1) * SEARCH_BATCH_SIZE
    matches = search.search_entries(ledger, query, project_id, limit=limit)
    return matches[offset:end], end if len(matches) > end else 0
