"""The operations on agents and saved conversations that an MCP or REST caller may perform."""

import json
from contextlib import closing
from typing import TypedDict

from afleet.agents import conversations
from afleet.agents import service as agent_service
from afleet.agents.authorization import check_control
from afleet.agents.records import AgentSpec
from afleet.gateway.caller import Caller
from afleet.pack.errors import AfleetError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.ledger.store import Ledger
from afleet.pack.status import agents as agents_topic
from afleet.pack.status.records import AgentRecord
from afleet.repo import loader, machine_config
lazy from afleet.overview.machines import MachineSummary, get_fleet_state

VISIBLE_FIELDS = (
    "id",
    "name",
    "backend",
    "model",
    "rank",
    "parent",
    "role",
    "labels",
    "project",
    "machine",
    "state",
    "note",
    "heartbeat",
    "waiting",
)
MAX_RESULT_ENTRIES = 200
MAX_RESULT_LENGTH = 60_000


class FleetStatus(TypedDict):
    you: str  # the caller's address
    machines: list[str]
    machine_status: list[MachineSummary]  # no path or advice, which a token may not read
    projects: list[str]
    agents: list[dict[str, object]]


def get_fleet_status(caller: Caller) -> FleetStatus:
    root = machine_config.find_repo(caller.repo)
    fleet = loader.load_cached_fleet(caller.repo)
    return {
        "you": caller.address,
        "machines": list(fleet.machines),
        "machine_status": [machine.summary for machine in get_fleet_state(root).machines],
        "projects": list(fleet.projects),
        "agents": [_select_visible_fields(agent) for agent in agent_service.list_agents(caller.repo)],
    }


def spawn_agent(caller: Caller, spec: AgentSpec) -> dict[str, object]:
    if not spec.prompt.strip():
        raise AfleetError("`prompt` is empty, so no agent was started. Describe its task.")
    agent = agent_service.start_agent(caller.repo, spec, caller_id=caller.agent_id, sender=caller.address)
    return _select_visible_fields(agent)


def interrupt_agent(caller: Caller, name: str) -> AgentRecord:
    return agent_service.interrupt_agent(caller.repo, name, caller_id=caller.agent_id)


def stop_agent(caller: Caller, name: str, *, retire: bool) -> dict[str, object]:
    if retire:
        agent = agent_service.retire_agent(caller.repo, name, caller_id=caller.agent_id)
    else:
        agent = agent_service.stop_agent(caller.repo, name, caller_id=caller.agent_id)
    return _select_visible_fields(agent)


def read_transcript(caller: Caller, name: str, line_count: int) -> str:
    text = agent_service.read_agent_logs(name, max(1, line_count), caller_id=caller.agent_id)
    return text[-MAX_RESULT_LENGTH:]


def get_agent_directory(caller: Caller, name: str) -> str:
    """Return the working directory of the agent `name`, which is the caller or one that it controls."""
    with closing(ledger_connection.open_ledger()) as ledger:
        agent = agents_topic.get_agent(ledger, name)
        if agent["id"] != caller.agent_id:
            check_control(ledger, caller.agent_id, agent)
    if agent["machine"] != ledger.machine:
        raise AfleetError(
            f'The files of "{agent["name"]}" are on {agent["machine"]}. Ask it to mail the text, or to push.'
        )
    return agent_service.get_working_directory(agent)


def list_conversations(caller: Caller, app: str, limit: int) -> str:
    """Return the summaries of the conversations that `app` has saved, as JSON Lines."""
    with closing(ledger_connection.open_ledger()) as ledger:
        _check_lead(ledger, caller)
    summaries = conversations.list_conversations(app, min(limit, MAX_RESULT_ENTRIES))
    return "\n".join(json.dumps(summary, ensure_ascii=False) for summary in summaries)


def read_conversation(caller: Caller, app: str, conversation_id: str, limit: int) -> str:
    """Return the last `limit` messages of a saved conversation, as text."""
    with closing(ledger_connection.open_ledger()) as ledger:
        _check_lead(ledger, caller)
    messages = conversations.read_messages(app, conversation_id, min(limit, MAX_RESULT_ENTRIES))
    text = "\n".join(f"{message['role']}: {message['text']}" for message in messages)
    return text[-MAX_RESULT_LENGTH:]


def take_over_conversation(
    caller: Caller, app: str, conversation_id: str, spec: AgentSpec
) -> dict[str, object]:
    """Start the agent `spec` as the continuation of a saved conversation."""
    with closing(ledger_connection.open_ledger()) as ledger:
        _check_lead(ledger, caller)
    conversation = conversations.get_resumable_conversation(app, conversation_id)
    spec = spec._replace(
        backend=conversation["app"],
        workdir=conversation["cwd"],
        resume=conversation["id"],
        machine=ledger.machine,  # no other machine has the conversation
    )
    return spawn_agent(caller, spec)


def _check_lead(ledger: Ledger, caller: Caller) -> None:
    if caller.agent_id and agents_topic.get_agent(ledger, caller.agent_id)["rank"] != "lead":
        raise AfleetError(
            "Saved conversations are the user's, and only a lead reads them. Ask a lead by mail."
        )


def _select_visible_fields(agent: AgentRecord) -> dict[str, object]:
    """Return the VISIBLE_FIELDS of `agent` that are not empty."""
    return {key: agent.get(key) for key in VISIBLE_FIELDS if agent.get(key)}
