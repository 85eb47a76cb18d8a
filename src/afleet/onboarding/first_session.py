"""Decide whether a session in the fleet repo starts on the onboarding skill, and deploy that skill."""

import os
from collections.abc import Callable

from afleet.onboarding import progress
from afleet.pack.errors import AfleetError
from afleet.repo import machine_config
from afleet.repo.model import Fleet
lazy from afleet.deploy import local
lazy from afleet.deploy import service as deploy_service
lazy from afleet.deploy.local_context import LocalContext
lazy from afleet.deploy.planner import DeployPlanner
lazy from afleet.deploy.result import Options, Result
lazy from afleet.onboarding import steps
lazy from afleet.pack.converge.receipt import ReceiptStore

SKILL_PROMPT = "/fleet:onboarding"
SKILL_FILE = "/skills/onboarding/SKILL.md"  # below the plugin directory


def prepare_first_session(root: str, fleet: Fleet, on_deploy: Callable[[Result], None]) -> list[str]:
    """Return the client's arguments: the skill's prompt while a step is left, and otherwise none.

    On a machine that was never deployed, deploy the files first, and pass the result to `on_deploy`.
    """
    config = machine_config.load_machine_config()
    # The skill's commands use the enrolled repo. Another, such as afleet's clone, must not be deployed.
    if not config or os.path.realpath(config.repo) != os.path.realpath(root):
        return []
    stored = progress.load_progress(root)
    # A fleet with projects that never started the onboarding was set up in another way.
    if stored.phase == "finished" or (stored.phase == "new" and fleet.projects):
        return []
    context = LocalContext(root)
    skill_path = context.paths.plugin + SKILL_FILE
    try:
        name = context.machine.name
        targets = context.planner.get_bundle(name, local.get_probe_output())["targets"]
    except AfleetError:
        if os.path.isfile(skill_path):
            return [SKILL_PROMPT]  # the skill's first command prints the error, for the session to fix
        raise
    if skill_path not in targets:
        return []  # an overlay removes the skill
    if not os.path.isfile(skill_path):
        # A deploy could undo an uninstall or a rollback here, so the user decides.
        if stored.phase != "new" or ReceiptStore(context.paths.state).load():
            raise AfleetError(
                "The onboarding skill is not on this machine. Run `afleet deploy`, then this command again."
            )
        deploy_service.deploy_machines(DeployPlanner(root, Options(files_only=True)), [name], on_deploy)
        if not os.path.isfile(skill_path):
            raise AfleetError(
                "The deploy did not write afleet's skills. Fix its error, then run `afleet` again."
            )
    is_finished = all(status.state != "todo" for status in steps.list_steps(root))
    progress.save_progress(root, stored._replace(phase="finished" if is_finished else "started"))
    return [] if is_finished else [SKILL_PROMPT]
