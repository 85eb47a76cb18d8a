"""The identity of an MCP or REST caller: an agent, an app or a token, but never the operator."""

import os
from contextlib import closing
from typing import NamedTuple

from afleet.mail.addresses import AddressResolver
from afleet.pack.errors import AfleetError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.mail.topic import OPERATOR
from afleet.pack.status import agents
lazy from afleet.agents import service as agent_service


class Caller(NamedTuple):
    repo: str
    address: str  # its mail address
    agent_id: str = ""  # empty for a caller that is not an agent, which acts as a lead
    directory: str = "/"  # the guards treat the caller as a session that started here


def identify_process_caller(repo: str) -> Caller:
    """Return the agent or app that started this process."""
    with closing(ledger_connection.open_ledger()) as ledger:
        if agent_id := agent_service.get_caller_id():
            agent = agents.get_agent(ledger, agent_id)
            if agent["desired"] == "retired":
                raise AfleetError(f"Agent {agent['name']} is retired, and can no longer act in the fleet.")
            return Caller(
                repo, f"agent:{agent['id']}", agent["id"], agent_service.get_working_directory(agent)
            )
        resolver = AddressResolver(repo, ledger)
        address = resolver.identify_caller()[0]
        if address == OPERATOR:
            address = f"machine:{resolver.machine}"
    return Caller(repo, address, directory=os.environ.get("CLAUDE_PROJECT_DIR") or os.getcwd())
