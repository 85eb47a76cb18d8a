"""`afleet agent take`: make a manually started session act as an agent."""

import os
import time
from contextlib import closing

from afleet.agents import local_state, observation, placement
from afleet.agents.authorization import check_name, check_spawn
from afleet.pack import client_process, files, session
from afleet.pack.errors import AfleetError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.ledger.events import generate_id
from afleet.pack.ledger.minimal_config import create_minimal_config
from afleet.pack.ledger.store import Ledger
from afleet.pack.status import agents
from afleet.pack.status.records import AgentRecord
from afleet.repo import loader
from afleet.repo.model import Fleet


def take_agent(root: str, name: str) -> AgentRecord:
    """Make the calling session the agent `name`, and create that agent if it does not exist."""
    with closing(ledger_connection.open_ledger()) as ledger:
        fleet = loader.load_fleet(root)
        config = create_minimal_config({"state": ledger.state})
        session_id = session.get_current_session(config)[0]
        if not session_id:
            raise AfleetError(
                f"Only a session can take an agent up. In Claude Code, type: ! afleet agent take {name}"
            )
        with ledger:
            agent = agents.find_agent(ledger, name)
            if current_agent_id := session.get_agent_id(config):
                if agent and agent["id"] == current_agent_id:
                    return agent
                current_name = agents.get_agent(ledger, current_agent_id)["name"]
                raise AfleetError(f'This session is already the agent "{current_name}".')
            if not agent or agent["desired"] == "retired":
                agent_id = _create_agent(ledger, fleet, name, session_id)
            elif observation.observe_agent(ledger, agent)["state"] in ("stopped", *observation.DOWN_STATES):
                agent_id = agent["id"]
            else:
                raise AfleetError(
                    f'Agent "{name}" is {agent["state"]}. First run `afleet agent stop {name}`.'
                )
            agents.set_fields(
                ledger,
                agent_id,
                hand=session_id,
                machine=ledger.machine,
                desired="running",
                run=generate_id(),
            )
            agents.report_status(ledger, agent_id, "working", session=session_id)
            local_state.save_manual_client(ledger.state, agent_id, client_process.get_client_id())
            files.write_private(session.get_assignment_path(ledger.state, session_id), agent_id.encode())
        ledger_connection.schedule_exchange()
        return agents.get_agent(ledger, agent_id)


def _create_agent(ledger: Ledger, fleet: Fleet, name: str, session_id: str) -> str:
    """Record an interactive agent in the current directory, and return its id."""
    check_name(ledger, name)
    check_spawn(ledger, placement.get_settings(fleet), "", agents.DEFAULTS)
    project, workdir = placement.resolve_location(fleet, ledger.machine, "", "")
    backend = "claude" if session_id == os.environ.get("CLAUDE_CODE_SESSION_ID") else "codex"
    agent_id = generate_id()
    agents.set_fields(
        ledger,
        agent_id,
        name=name,
        interactive=True,
        created=time.time(),
        backend=backend,
        project=fleet.projects[project].id,
        workdir=workdir,
    )
    return agent_id
