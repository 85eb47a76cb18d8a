"""Deploy to one machine, in order: software, the fleet repo, files, post-deploy steps and events."""

import logging
from functools import partial

lazy from pyinfra.api import Host

from afleet.deploy import local
from afleet.deploy.planner import DeployPlanner, MachinePlan
from afleet.deploy.post_deploy import steps
from afleet.deploy.probe import ProbeOutput
from afleet.deploy.remote import event_relay, repo_copy, transport
from afleet.deploy.remote.transport import RemoteHost
from afleet.deploy.result import Result, make_change
from afleet.deploy.software import requirements
from afleet.pack.converge.compare import CREATE
from afleet.pack.converge.messages import Change
from afleet.pack.errors import AfleetError
from afleet.render.facts import Facts, parse_facts
lazy from afleet.deploy.remote.install import Installer

logger = logging.getLogger(__name__)


def convert_error(name: str, error: Exception) -> Result:
    """Return `error` as the failed result of the machine `name`, so that it stops no other machine."""
    if isinstance(error, (AfleetError, OSError)):
        return Result(name, [], str(error))
    logger.info("unexpected error on %s", name, exc_info=error)
    return Result(name, [], f"unexpected {type(error).__name__}: {error}")


class HostDeploy:
    """The deploy to the machine `name`. The constructor probes and plans; only `apply` changes the machine.

    `remote_host` is None for the local machine. Only installing software needs `pyinfra_host`.
    """

    def __init__(
        self,
        planner: DeployPlanner,
        name: str,
        remote_host: RemoteHost | None,
        pyinfra_host: Host | None = None,
    ) -> None:
        self.planner = planner
        self.name = name
        self.remote_host = remote_host
        self.pyinfra_host = pyinfra_host
        self.probe_output = self._run_probe()
        self.missing_software = planner.find_missing_software(name, self.probe_output)
        # Plan before installing anything, because the plan can show that this is the wrong machine.
        # A machine without Python can be planned for only after the installation.
        self.plan: MachinePlan | None = None
        if self.probe_output["PYTHON"] or not self.missing_software.list_changes():
            self.plan = self._create_plan()

    @property
    def facts(self) -> Facts:
        return parse_facts(self.probe_output, self.planner.fleet.machines[self.name])

    @property
    def is_pending(self) -> bool:
        """Whether `apply` has anything to do."""
        if not self.plan or self.missing_software.is_installable:
            return True
        if self.plan.is_pending or self.plan.needs_post_deploy_steps or self._needs_repo_delivery():
            return True
        return self._needs_event_exchange() and not self.planner.options.dry_run

    @property
    def planned_result(self) -> Result:
        if self.plan:
            result = self.plan.result
        else:
            placeholder = make_change(CREATE, "afleet's files", "planned once there is a Python")
            result = Result(self.name, [placeholder])
        return result._replace(changes=self.missing_software.list_changes() + result.changes)

    def apply(self) -> Result:
        if self.missing_software.is_installable:
            changes = self._install_software()
        else:
            changes = self.missing_software.list_changes()
        try:
            plan = self.plan or self._create_plan()
            if self.remote_host and self._needs_repo_delivery():
                changes += repo_copy.deliver_repo(self.planner, self.remote_host, self.probe_output)
            result = plan.execute(self._run_post_deploy_steps)
        except AfleetError as error:
            return Result(self.name, changes, str(error))
        changes += result.changes
        if self.remote_host and self._needs_event_exchange():
            changes += event_relay.exchange_events(
                self.remote_host, self.probe_output["AFLEET"], self.planner.root
            )
        return result._replace(changes=changes)

    def _run_probe(self) -> ProbeOutput:
        software_script = self.planner.software_probe_script
        if not self.remote_host:
            return local.probe_software(software_script)
        scripts = (
            self.planner.build_project_probe_script(self.name),
            software_script,
            event_relay.PROBE_SCRIPT,
            transport.STATE_PROBE_SCRIPT,
            repo_copy.read_probe_script(self.planner),
        )
        return transport.probe_host(self.remote_host, "\n".join(scripts))

    def _rerun_probe(self) -> ProbeOutput:
        """Return fresh facts, and discard what was cached from the previous ones."""
        if not self.remote_host:
            local.clear_probe_cache()
        self.planner.discard_builder(self.name)
        return self._run_probe()

    def _create_plan(self) -> MachinePlan:
        send = (
            local.send_request
            if not self.remote_host
            else partial(transport.send_request, self.remote_host, self.probe_output)
        )
        return self.planner.create_plan(self.name, self.probe_output, send)

    def _install_software(self) -> list[Change]:
        assert self.pyinfra_host
        installer = Installer(self.pyinfra_host, self.facts, self.probe_output)
        changes = installer.install_missing(self.missing_software, self._rerun_probe)
        self.probe_output = self._rerun_probe()
        self.plan = None  # it was made from the old facts
        still_missing = self.planner.find_missing_software(self.name, self.probe_output)
        return requirements.verify_installations(changes, still_missing)

    def _run_post_deploy_steps(self, request: steps.PostDeployRequest) -> list[Change]:
        if not self.remote_host:
            return steps.run_steps(request)
        return transport.run_post_deploy_steps(self.remote_host, self.probe_output["AFLEET"], request)

    def _needs_repo_delivery(self) -> bool:
        return bool(self.remote_host) and repo_copy.is_delivery_due(self.planner, self.probe_output)

    def _needs_event_exchange(self) -> bool:
        return bool(self.remote_host) and event_relay.is_exchange_due(self.probe_output)
