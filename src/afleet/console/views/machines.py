"""The data of the machines page."""

from contextlib import closing
from typing import TypedDict

from afleet.overview import sources
from afleet.overview.machines import FleetState, get_fleet_state
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.status import agents
from afleet.repo import machine_config


class MachinesPage(TypedDict):
    fleet: FleetState
    agent_counts: dict[str, int]  # by machine, of the agents that should be running


def get_machines_page(repo: str | None = None) -> MachinesPage:
    with closing(ledger_connection.open_ledger()) as ledger:
        agent_counts = agents.count_running_by_machine(ledger)
    return {"fleet": get_fleet_state(machine_config.find_repo(repo)), "agent_counts": agent_counts}


def list_machine_names(repo: str | None = None) -> list[str]:
    return sorted(sources.load_fleet(machine_config.find_repo(repo)).machines)
