"""Collect everything that waits for the operator."""

from contextlib import closing
from typing import TypedDict

from afleet.agents import failure_notices, observation
from afleet.agents.records import ObservedAgent
from afleet.guards.clearances import Clearance, ClearanceRequest, list_clearances
from afleet.overview import sources
from afleet.overview.join_requests import JoinRequestRow, list_join_requests
from afleet.overview.remote_fetch import get_fetch_state
from afleet.pack.errors import AfleetError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.mail import queries as mail_queries
from afleet.pack.mail import topic as mail_topic
from afleet.pack.mail.records import MailMessage
from afleet.repo import machine_config
from afleet.squads import handoffs
from afleet.squads.records import PendingHandoff


class PendingActions(TypedDict):
    questions: list[MailMessage]  # unanswered mail to the operator, highest priority first
    blocked: list[ObservedAgent]  # the agents that wait for a person
    clearances: list[ClearanceRequest]  # oldest first
    grants: list[Clearance]  # active or pending; not in `count`
    approvals: list[PendingHandoff]
    stuck: list[MailMessage]
    agents: list[ObservedAgent]  # those that are down, crashed or unplaced
    joining: list[JoinRequestRow]
    problems: list[str]  # errors in reading the above
    fetch_error: str | None  # if set, items from other machines may be missing
    omitted: dict[str, int]  # how many items `questions` and `stuck` leave out
    count: int  # of all items, including the omitted ones


def get_pending_actions(
    repo: str | None = None, message_limit: int = mail_queries.PAGE_SIZE
) -> PendingActions:
    """Return what waits, with at most `message_limit` questions and as many stuck messages."""
    root = machine_config.find_repo(repo)
    with closing(ledger_connection.open_ledger()) as ledger:
        approvals = handoffs.list_pending_handoffs(ledger)
        agents = observation.list_agents(ledger)
        failed_agents = [agent for agent in agents if agent["state"] in observation.DOWN_STATES]
        # These messages are shown as the approval or the agent that they are about.
        excluded_ids = [handoff["id"] for handoff in approvals]
        excluded_ids += failure_notices.list_open_notice_ids(ledger, failed_agents)
        questions, omitted_question_count = mail_queries.list_pending(
            ledger, mail_topic.OPERATOR, excluded_ids, message_limit
        )
        stuck_messages = mail_queries.list_stuck(ledger, message_limit)
        stuck_count = mail_queries.count_stuck(ledger)
    blocked_agents = [agent for agent in agents if agent["state"] == "blocked"]
    clearances = list_clearances()
    join_requests = []
    problems = sources.list_inventory_errors(root)
    try:
        join_requests = list_join_requests(root)
    except AfleetError as error:
        problems.append(str(error))
    omitted = {"questions": omitted_question_count, "stuck": max(0, stuck_count - len(stuck_messages))}
    groups = (
        questions,
        blocked_agents,
        clearances["requests"],
        approvals,
        stuck_messages,
        failed_agents,
        join_requests,
        problems,
    )
    return {
        "questions": questions,
        "blocked": blocked_agents,
        "clearances": clearances["requests"],
        "grants": clearances["grants"],
        "approvals": approvals,
        "stuck": stuck_messages,
        "agents": failed_agents,
        "joining": join_requests,
        "problems": problems,
        "fetch_error": get_fetch_state().error,
        "omitted": omitted,
        "count": sum(len(group) for group in groups) + sum(omitted.values()),
    }
