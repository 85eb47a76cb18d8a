"""The local machine's planner and paths, shared by read-only checks such as those of `afleet doctor`."""

import functools
from collections.abc import Iterator
from typing import Literal, NamedTuple

from afleet.deploy import local
from afleet.deploy.planner import DeployPlanner
from afleet.deploy.result import Options, Result
from afleet.pack.errors import AfleetError
from afleet.pack.paths import MachinePaths, get_local_paths
from afleet.render.facts import parse_facts
from afleet.repo import loader, machine_config
from afleet.repo.model import Machine


class Finding(NamedTuple):
    level: Literal["ok", "note", "fail"]
    text: str


Findings = Iterator[Finding]


class LocalContext:
    """Loads the fleet repo on first use, so that checks which do not need it run even if it is invalid."""

    def __init__(self, repo: str | None) -> None:
        self._repo = repo

    @functools.cached_property
    def planner(self) -> DeployPlanner:
        return DeployPlanner(machine_config.find_repo(self._repo), Options(dry_run=True, files_only=True))

    @property
    def machine(self) -> Machine:
        name = self.planner.this_machine or self.planner.select_machines([])[0]
        return self.planner.fleet.machines[name]

    @functools.cached_property
    def plan_result(self) -> Result:
        return self.planner.create_plan(
            self.machine.name, local.get_probe_output(), local.send_request
        ).result

    @functools.cached_property
    def paths(self) -> MachinePaths:
        try:
            # Only the inventory is read, because `self.machine` renders the repo for every machine.
            machines = loader.load_fleet(machine_config.find_repo(self._repo)).machines
            machine = machines.get(machine_config.get_machine_name()) or self.machine
            return parse_facts(local.get_probe_output(), machine).paths
        except AfleetError:  # the fleet repo check reports it
            return get_local_paths()
