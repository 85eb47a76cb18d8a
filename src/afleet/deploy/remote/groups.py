"""Add the fleet's groups to the inventory that pyinfra builds from inventory/hosts.py."""

import pyinfra_cli.inventory
from pyinfra.api import Inventory

from afleet.deploy.remote.operation import Deployment
from afleet.repo.groups import Groups

FILE_GROUP = "hosts"  # pyinfra puts every host in a group named after the inventory file


class FleetInventory(Inventory):
    """A pyinfra inventory in which each overlay and label is a group."""

    def make_hosts_and_groups(self, names: object, groups: object) -> None:
        super().make_hosts_and_groups(names, groups)
        if deployment := Deployment.current:
            self._add_groups(Groups(deployment.planner.root, deployment.planner.fleet.machines))

    def _add_groups(self, groups: Groups) -> None:
        if FILE_GROUP in groups.members or FILE_GROUP in groups.machine_names:
            for host in self.groups.pop(FILE_GROUP, []):
                host.groups.remove(FILE_GROUP)
        # A group that inventory/hosts.py defines keeps exactly the members that are listed there.
        user_groups = set(self.groups) - {"all"}
        for host in self:
            names = groups.groups_by_machine.get(host.name, ["all"])
            # In place, because `host.data` reads group data through this list.
            host.groups += [name for name in names if name not in user_groups and name not in host.groups]
        for name, members in groups.members.items():
            if name not in user_groups:
                self.groups[name] = [host for host in self if host.name in members or name == "all"]


def install_inventory_class() -> None:
    """Make pyinfra build a `FleetInventory` from the inventory file that it is executing.

    pyinfra takes groups only from that file's variables, and a fleet repo's copy defines just `all`.
    It applies `--limit` straight after building the inventory, with no callback in between.
    """
    pyinfra_cli.inventory.Inventory = FleetInventory
