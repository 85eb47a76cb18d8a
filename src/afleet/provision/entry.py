"""The functions that inventory/hosts.py and deploy/site.py call. Fleet repos use their names: keep them."""

import os

from gevent import GreenletExit
from pyinfra.context import ctx_host

from afleet.deploy.remote import groups, inventory
from afleet.deploy.remote.operation import Deployment
lazy from afleet.deploy.remote import pyinfra_cli


def machines(entry_file: str) -> list[inventory.HostEntry]:
    """Return the pyinfra hosts of the fleet repo that contains `entry_file`."""
    if Deployment.current is None:
        Deployment.current = pyinfra_cli.start_deployment(_get_repo_root(entry_file))
    groups.install_inventory_class()
    planner = Deployment.current.planner
    return inventory.list_hosts(planner.fleet.machines.values(), planner.this_machine)


def converge(entry_file: str) -> None:
    """Queue the operation that makes the current host match the fleet repo that contains `entry_file`."""
    deployment = Deployment.current
    host = ctx_host.get()
    root = _get_repo_root(entry_file)
    if deployment is None or not os.path.samefile(root, deployment.planner.root):
        raise SystemExit(
            f"{entry_file} needs its own inventory: pyinfra {root}/inventory/hosts.py {entry_file}"
        )
    if not deployment.planner.options.files_only:
        deployment.queue_operation(host)
        return
    # Discard the user's operations above this call, and exit the file before those below it.
    host.op_hash_order.clear()
    host.state.ops[host].clear()
    deployment.queue_operation(host)
    raise GreenletExit


def _get_repo_root(entry_file: str) -> str:
    return os.path.dirname(os.path.dirname(os.path.abspath(entry_file)))
