"""The record types of the status topics. The pack imports this module only under TYPE_CHECKING."""

from __future__ import annotations

from typing import TypedDict


class AgentDefinition(TypedDict):
    """The fields of an agent that are known before a machine is chosen for it."""

    name: str
    backend: str
    command: str
    project: str  # stored as its id; an AgentRecord has its name
    workdir: str  # relative to the project
    model: str
    parent: str  # an agent id
    squad: str
    role: str
    charter: str
    resume: str  # the id of a saved conversation that the agent took over
    label: str  # the label that its machine must have
    any_machine: bool  # without a `label`, whether every machine is a candidate
    labels: list[str]  # the agent's own labels, which are mail addresses
    refusals: list[str]  # "MACHINE: REASON" for each machine that cannot run it
    worktree: bool
    interactive: bool
    rank: str


class AgentFields(AgentDefinition):
    """The stored fields of an agent, which `agents.set` events change one by one."""

    machine: str
    desired: str  # "running", "stopped" or "retired"
    created: float
    # Requests to the supervisor of its machine. Each is a token, and a new token repeats the request.
    run: str
    interrupt: str
    ping: str
    pong: str  # the last `ping` that was answered
    hand: str  # the id of the manually started session that acts as this agent


class AgentRecord(AgentFields):
    """An agent's stored fields with its latest status."""

    id: str
    project_id: str
    state: str
    note: str
    session: str
    heartbeat: float | None  # the time of the latest status
    waiting: int  # the number of messages that it has not acknowledged
