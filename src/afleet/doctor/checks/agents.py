"""Check that the agents which should be running are."""

import os
import sqlite3
from contextlib import closing

from afleet.agents import observation, supervisor_process
from afleet.deploy.local_context import Finding, Findings, LocalContext
from afleet.formatting import format_count
from afleet.ledger import repair
from afleet.pack.errors import AfleetError
from afleet.pack.ledger import DIRECTORY
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.status.agents import is_supervised


def check_agents(context: LocalContext) -> Findings:
    state_directory = context.paths.state
    if not os.path.exists(f"{state_directory}{DIRECTORY}/ledger.db") or repair.describe_loss(state_directory):
        return  # opening the ledger would create it
    try:
        with closing(ledger_connection.open_ledger()) as ledger:
            agents = observation.list_agents(ledger)
    except AfleetError, sqlite3.Error:
        yield Finding("note", "Agents were not checked, because the ledger cannot be read.")
        return
    ready_agents = [agent for agent in agents if agent["state"] in observation.READY_STATES]
    for agent in agents:
        if agent["state"] in (*observation.READY_STATES, "stopped"):
            continue
        text = f'Agent "{agent["name"]}" is {agent["state"]} on {agent["machine"]}. {agent["note"]}'.strip()
        is_down = agent["state"] in observation.DOWN_STATES
        advice = f"\nRun `afleet agent start {agent['name']}`, or stop it." if is_down else ""
        yield Finding("fail" if is_down and agent["measured"] else "note", text + advice)
    needs_supervisor = any(agent["measured"] and is_supervised(agent) for agent in ready_agents)
    if needs_supervisor and supervisor_process.get_supervisor_pid(state_directory) is None:
        yield Finding("note", "Agents are running without a supervisor. `afleet agent list` starts it.")
    elif ready_agents:
        yield Finding("ok", f"{format_count(len(ready_agents), 'agent')} working or idle.")
