"""Convert the fleet's machines to pyinfra hosts of the same names."""

from collections.abc import Iterable

from pyinfra.api import Inventory
from pyinfra.connectors.local import LocalConnector

from afleet.deploy.remote.ssh.connector import Connector
from afleet.repo.model import Machine

type HostEntry = tuple[str, dict[str, object]]  # a name and host data, as in a pyinfra inventory file


def list_hosts(machines: Iterable[Machine], this_machine: str | None) -> list[HostEntry]:
    """Return entries for the local machine and those with `ssh:`. A machine's `vars` become its host data."""
    hosts: list[HostEntry] = []
    for machine in machines:
        if machine.name == this_machine:
            hosts.append((machine.name, {**machine.vars, "ssh_destination": ""}))
        elif machine.ssh:
            hosts.append((machine.name, {**machine.vars, "ssh_destination": machine.ssh}))
    return hosts


def assign_connectors(inventory: Inventory) -> None:
    """Set each host's connector class from its `ssh_destination`. Call this before `State.init`.

    pyinfra chooses a connector by the host's name, which would require naming the local machine @local.
    """
    for host in inventory:
        destination = host.data.get("ssh_destination")
        if destination is not None:
            host.connector_cls = Connector if destination else LocalConnector
