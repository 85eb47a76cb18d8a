"""Compute the state that every interface shows for an agent.

A status report outlives the process that wrote it. An agent on this machine is therefore checked against
its process, and the report of an agent on another machine expires.
"""

import os
import time

from afleet.agents import local_state, supervisor_process, worktrees
from afleet.agents.records import ObservedAgent
from afleet.formatting import format_age
from afleet.pack.ledger.store import Ledger
from afleet.pack.status import agents, machines
from afleet.pack.status.records import AgentRecord
lazy from afleet.agents import processes, terminal
lazy from afleet.pack import client_process
lazy from afleet.pack.mail import routing

MAX_REPORT_AGE_SECONDS = 900  # three heartbeats
SUPERVISOR_START_SECONDS = 15  # a supervisor that was just spawned does not hold its lock yet
READY_STATES = ("working", "idle")
LIVE_STATES = ("starting", *READY_STATES, "blocked")  # each implies a process
DOWN_STATES = ("down", *agents.FAILED_STATES)  # the agent should run, and nothing will restart it
PENDING_STATES = {"stopped": "stopping", "retired": "retiring"}  # by desired state


def list_agents(ledger: Ledger, *, include_retired: bool = False) -> list[ObservedAgent]:
    """Return the agents, oldest first. A retiring agent is always included, since it may still run."""
    records = agents.list_agents(ledger, include_retired=include_retired, include_retiring=True)
    observed = observe_agents(ledger, records)
    return [
        agent
        for agent in observed
        if include_retired or agent["state"] != "retired" or agent["desired"] != "retired"
    ]


def observe_agent(ledger: Ledger, agent: AgentRecord) -> ObservedAgent:
    return observe_agents(ledger, [agent])[0]


def observe_agents(ledger: Ledger, records: list[AgentRecord]) -> list[ObservedAgent]:
    """Return `records` with their current `state` and `note`. This starts nothing, and uses no network."""
    expected_agents = [
        agent
        for agent in records
        if agent["machine"] == ledger.machine
        and agent["desired"] == "running"
        and agent["state"] in LIVE_STATES
    ]
    missing_ids = _find_missing_processes(ledger, expected_agents)
    removed_machines = machines.list_removed_machines(ledger)
    observed: list[ObservedAgent] = []
    for agent in records:
        is_local = agent["machine"] == ledger.machine
        if not is_local and agent["machine"] in removed_machines and agent["state"] != "retired":
            state, note = _describe_orphaned_agent(agent)
        elif agent["desired"] != "running" and agent["state"] != agent["desired"]:
            state, note = _describe_pending_stop(agent, is_local=is_local)
        elif not is_local:
            state, note = _describe_remote_agent(agent)
        elif agent["id"] in missing_ids:
            state, note = _describe_missing_process(ledger.state, agent)
        elif agent["state"] == "retired" and not os.path.isdir(worktrees.get_worktree_path(agent)):
            state, note = "retired", ""  # the user has removed the worktree that the note names
        else:
            state, note = agent["state"], agent["note"]
        observed.append(
            {**agent, "state": state, "note": note, "reported_state": agent["state"], "measured": is_local}
        )
    return observed


def _find_missing_processes(ledger: Ledger, local_agents: list[AgentRecord]) -> set[str]:
    """Return the ids of the `local_agents` that have no process."""
    has_terminals = any(agent["interactive"] and not agent["hand"] for agent in local_agents)
    panes = terminal.list_panes(ledger.state) if has_terminals else {}

    def is_running(agent: AgentRecord) -> bool:
        if agent["hand"]:
            return not _has_manual_session_ended(ledger, agent)
        return processes.find_pid(ledger.state, agent, panes.get(agent["id"])) is not None

    return {agent["id"] for agent in local_agents if not is_running(agent)}


def _has_manual_session_ended(ledger: Ledger, agent: AgentRecord) -> bool:
    if client_process.is_running(local_state.load_manual_client(ledger.state, agent["id"])) is not False:
        return False
    with ledger:  # the session may have been resumed in another process
        return agent["hand"] not in routing.load_live_listeners(ledger.state)


def _describe_pending_stop(agent: AgentRecord, *, is_local: bool) -> tuple[str, str]:
    state = PENDING_STATES.get(agent["desired"], "stopping")
    if is_local:
        return state, "The supervisor has not ended it yet."
    return state, f"{agent['machine']} has not confirmed the request. {_format_last_report(agent)}".strip()


def _describe_orphaned_agent(agent: AgentRecord) -> tuple[str, str]:
    """Describe an agent of a removed machine, which can neither report nor confirm a request."""
    if agent["desired"] == "retired":
        return "retired", ""
    return (
        "unknown",
        f"{agent['machine']} was removed from the fleet. Run `afleet agent retire {agent['name']}`.",
    )


def _describe_remote_agent(agent: AgentRecord) -> tuple[str, str]:
    if agent["state"] not in ("starting", *READY_STATES):
        return agent["state"], agent["note"]
    is_expired = _get_report_age(agent) > MAX_REPORT_AGE_SECONDS
    if agent["heartbeat"] is None:
        note = f"{agent['machine']} has not confirmed the request."
        return "unknown" if is_expired else "starting", note
    if is_expired:
        return "unknown", _format_last_report(agent)
    return agent["state"], agent["note"]


def _describe_missing_process(state_directory: str, agent: AgentRecord) -> tuple[str, str]:
    if agent["hand"]:
        return "down", "Its manually started session was killed."
    has_supervisor = supervisor_process.get_supervisor_pid(state_directory) is not None
    if agent["state"] == "starting" and (has_supervisor or _get_report_age(agent) < SUPERVISOR_START_SECONDS):
        return "starting", agent["note"]
    if has_supervisor:
        return "starting", "The supervisor is about to start its process."
    sentences = ("Neither it nor the supervisor is running.", worktrees.describe_worktree(agent))
    return "down", " ".join(filter(None, sentences))


def _get_report_age(agent: AgentRecord) -> float:
    """Return the seconds since the last report. One from a clock that runs ahead must also expire."""
    return abs(time.time() - (agent["heartbeat"] or agent["created"]))


def _format_last_report(agent: AgentRecord) -> str:
    if agent["heartbeat"] is None:
        return ""
    return f"Last report: {agent['state']}, {format_age(agent['heartbeat'])}."
