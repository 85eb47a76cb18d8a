"""The data of the agent and squad pages."""

from contextlib import closing
from typing import TypedDict

from afleet.agents import observation
from afleet.agents.records import ObservedAgent
from afleet.overview import sources
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.mail import queries as mail_queries
from afleet.pack.mail import topic as mail_topic
from afleet.pack.mail.records import MailMessage
from afleet.pack.status import agents
from afleet.repo import machine_config
from afleet.squads import status as squad_status
from afleet.squads.records import SquadStatus


class MailThread(TypedDict):
    id: str
    messages: list[MailMessage]  # oldest first


class AgentDetails(ObservedAgent):
    timeline: list[MailMessage]  # newest first
    threads: list[MailThread]  # `timeline`, grouped
    next_cursor: str  # empty on the last page


class SquadRow(SquadStatus):
    description: str
    problem: str  # why its blueprint cannot be loaded
    default_project: str  # the blueprint's, if it names one
    members: int


def list_agents(label: str = "") -> list[ObservedAgent]:
    """Return the active agents that have `label`, or all of them if it is empty."""
    with closing(ledger_connection.open_ledger()) as ledger:
        records = observation.list_agents(ledger)
    return [agent for agent in records if not label or label.lower() in agent["labels"]]


def list_labels() -> list[str]:
    with closing(ledger_connection.open_ledger()) as ledger:
        return sorted({label for agent in agents.list_agents(ledger) for label in agent["labels"]})


def get_agent(name: str, cursor: str = "") -> AgentDetails:
    """Return the agent, with the page of its mail that follows `cursor`."""
    with closing(ledger_connection.open_ledger()) as ledger:
        agent = observation.observe_agent(ledger, agents.get_agent(ledger, name))
        timeline = mail_queries.list_timeline(
            ledger, mail_topic.AGENT_PREFIX + agent["id"], mail_queries.PAGE_SIZE, cursor
        )
    threads: dict[str, list[MailMessage]] = {}
    for message in timeline:
        threads.setdefault(message["thread"], []).insert(0, message)
    return {
        **agent,
        "timeline": timeline,
        "threads": [{"id": thread_id, "messages": messages} for thread_id, messages in threads.items()],
        "next_cursor": timeline[-1]["cursor"] if len(timeline) == mail_queries.PAGE_SIZE else "",
    }


def list_squads(repo: str | None = None) -> list[SquadRow]:
    """Return the squads that have a blueprint or members."""
    loaded = sources.load_blueprints(machine_config.find_repo(repo))
    blueprints = {name: None if isinstance(value, str) else value for name, value in loaded.items()}
    with closing(ledger_connection.open_ledger()) as ledger:
        statuses = squad_status.list_squad_statuses(ledger, blueprints)
    rows: list[SquadRow] = []
    for status in statuses:
        blueprint = blueprints.get(status["name"])
        rows.append(
            {
                **status,
                "description": blueprint.description if blueprint else "",
                "problem": ""
                if blueprint
                else str(loaded.get(status["name"], squad_status.MISSING_BLUEPRINT)),
                "default_project": blueprint.project if blueprint else "",
                "members": squad_status.count_members(status),
            }
        )
    return rows
