"""Who may start and control which agent: a lead all of them, a manager its own children, a child none.

`caller_id` is the id of the calling agent, or empty for the operator, who may control every agent.
"""

from collections.abc import Sequence

from afleet.pack.errors import AfleetError, UsageError
from afleet.pack.ledger.store import Ledger
from afleet.pack.status import agents
lazy from afleet.agents.settings import AgentSettings
lazy from afleet.pack.status.records import AgentDefinition, AgentRecord
lazy from afleet.repo.schema import NAME


def check_control(ledger: Ledger, caller_id: str, agent: AgentRecord) -> None:
    """Raise unless the caller may control `agent`."""
    if not caller_id:
        return
    caller = _get_controlling_agent(ledger, caller_id)
    if caller["rank"] != "lead" and agent["parent"] != caller["id"]:
        raise AfleetError(
            f'A manager controls only its own children, and "{agent["name"]}" is not one of them.'
        )


def check_spawn(ledger: Ledger, settings: AgentSettings, caller_id: str, definition: AgentDefinition) -> None:
    """Raise unless the caller may start an agent with `definition`, within the limits of `settings`."""
    rank = definition["rank"]
    if rank not in agents.RANKS:
        raise UsageError(f'"{rank}" is not a rank. Choose from {", ".join(agents.RANKS)}.')
    if caller_id and _get_controlling_agent(ledger, caller_id)["rank"] != "lead" and rank == "lead":
        raise AfleetError("A manager cannot start a lead. Start a manager or a child.")
    agents_by_id = {agent["id"]: agent for agent in agents.list_agents(ledger, include_retired=True)}
    active_count = sum(agent["desired"] != "retired" for agent in agents_by_id.values())
    if active_count >= settings.max_agents:
        raise AfleetError(
            f"The fleet has its limit of {settings.max_agents} agents. "
            "Retire one, or raise agents.max_agents in inventory/fleet.yaml."
        )
    ancestor_id = definition["parent"]
    for _ in range(settings.max_depth):
        if ancestor_id not in agents_by_id:
            return
        ancestor_id = agents_by_id[ancestor_id]["parent"]
    raise AfleetError(
        f"Agents may be nested {settings.max_depth} deep. "
        "Do the work in this agent, or raise agents.max_depth in inventory/fleet.yaml."
    )


def check_name(ledger: Ledger, name: str, labels: Sequence[str] = (), agent_id: str = "") -> None:
    """Raise if `name` or a label is invalid, or if an active agent other than `agent_id` has `name`."""
    for word in (name, *labels):
        if not is_valid_name(word):
            raise UsageError(
                f'"{word}" cannot be a name. Use up to 64 letters, digits, dots, dashes and underscores.'
            )
    existing = agents.find_agent(ledger, name)
    if existing and existing["id"] != agent_id and existing["desired"] != "retired":
        raise AfleetError(
            f'An agent is already named "{existing["name"]}". Choose another name, or retire it.'
        )


def is_valid_name(name: str) -> bool:
    """Return whether `name` can be part of a mail address."""
    mismatches = list(NAME(name, ()))
    return not mismatches and name.lower() != "operator"


def _get_controlling_agent(ledger: Ledger, caller_id: str) -> AgentRecord:
    """Return the calling agent. Raise unless it is an active lead or manager."""
    caller = agents.get_agent(ledger, caller_id)
    if caller["desired"] == "retired" or caller["rank"] not in ("lead", "manager"):
        reason = "retired" if caller["desired"] == "retired" else "a child"
        raise AfleetError(
            f'Agent "{caller["name"]}" is {reason}, and controls no agent. Send the request by mail instead.'
        )
    return caller
