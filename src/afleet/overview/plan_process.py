"""The local plan of `afleet status`, as JSON: `python -m afleet.overview.plan_process ROOT`.

The planner and the probe keep state for the life of a process, so a server starts a new one for each plan.
"""

import json
import sys

from afleet.deploy import service as deploy_service
from afleet.deploy.planner import DeployPlanner
from afleet.deploy.result import STATUS_OPTIONS, Result
from afleet.pack.errors import AfleetError
from afleet.repo import machine_config


def plan_local_machine(root: str) -> Result:
    name = machine_config.get_machine_name()
    try:
        planner = DeployPlanner(root, STATUS_OPTIONS)
        planner.select_machines([])  # raises if the inventory lacks this machine
        return deploy_service.deploy_machines(planner, [name], lambda result: None)[0]
    except (AfleetError, OSError) as error:
        return Result(name, [], str(error))


if __name__ == "__main__":
    json.dump(plan_local_machine(sys.argv[1])._asdict(), sys.stdout)
