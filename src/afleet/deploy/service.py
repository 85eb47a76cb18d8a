"""Deploy to machines, and roll back or uninstall a deploy."""

import functools
import logging
import os
from collections.abc import Callable
from typing import NamedTuple
lazy import shutil

from afleet import cache
from afleet.deploy import ancestry, local, stat_cache, status
from afleet.deploy.planner import DeployPlanner, MachinePlan
from afleet.deploy.post_deploy import steps
from afleet.deploy.probe import ProbeOutput
from afleet.deploy.result import Options, Result
from afleet.deploy.site_file import has_own_operations
from afleet.deploy.software import requirements
from afleet.pack.converge import service as converge_service
from afleet.pack.converge.held_settings import list_bundle_programs
from afleet.pack.converge.messages import Outcome, Request
from afleet.pack.errors import AfleetError
from afleet.pack.paths import get_local_paths
from afleet.render.facts import parse_facts
from afleet.repo import machine_config
lazy from afleet.codex import trust
lazy from afleet.deploy.freshness import UNCOMMITTED_NOTE, format_remote_advice
lazy from afleet.deploy.remote import machine_key, runner
lazy from afleet.repo import remote_refs
lazy from afleet.repo.groups import Groups

logger = logging.getLogger(__name__)


class MachineSelection(NamedTuple):
    reachable: list[str]
    unreachable: list[str]  # neither the local machine nor configured with `ssh:`


def is_reachable(planner: DeployPlanner, name: str) -> bool:
    return name == planner.this_machine or bool(planner.fleet.machines[name].ssh)


def select_deploy_targets(planner: DeployPlanner, names: list[str], limits: list[str]) -> MachineSelection:
    """Return the machines in `names` and those that the patterns in `limits` match; all if both are empty."""
    if not limits:
        return _select_by_name(planner, names)
    groups = Groups(planner.root, planner.fleet.machines)
    reachable = [name for name in planner.fleet.machines if is_reachable(planner, name)]
    matches = [name for pattern in limits for name in groups.select_reachable_machines(pattern, reachable)]
    reachable_matches = [name for name in matches if name in reachable]
    unreachable_matches = [name for name in dict.fromkeys(matches) if name not in reachable]
    selection = _select_by_name(planner, names + reachable_matches)
    return MachineSelection(selection.reachable, unreachable_matches)


def _select_by_name(planner: DeployPlanner, names: list[str]) -> MachineSelection:
    """Return the machines in `names`, which must be reachable, or all machines if it is empty."""
    selected = planner.select_machines(names)
    unreachable = [name for name in selected if not is_reachable(planner, name)]
    if names and unreachable:
        raise AfleetError(
            f'Machine "{unreachable[0]}" has no `ssh:` in inventory/machines.yaml. Add one, or '
            "run `afleet deploy` without a name, which publishes your commits, and then `afleet sync` there."
        )
    return MachineSelection([name for name in selected if name not in unreachable], unreachable)


def deploy_machines(
    planner: DeployPlanner, names: list[str], on_result: Callable[[Result], None]
) -> list[Result]:
    """Deploy to the machines in `names`, and call `on_result` as each one finishes."""

    def handle_result(result: Result) -> None:
        logger.info(
            "%s: changes=%d applied=%s ok=%s", result.machine, len(result.changes), result.applied, result.ok
        )
        if planner.options.check_hooks and result.machine == planner.this_machine:
            _add_codex_problem(result)
        on_result(result)

    local_result = None
    is_local_only = names == [planner.this_machine]
    if is_local_only and (planner.options.files_only or not has_own_operations(planner.root)):
        local_result = _deploy_without_pyinfra(planner, names[0])
    if local_result is None:
        logger.debug("deploying to %s", ", ".join(names))
        results = runner.deploy_to_machines(planner, names, handle_result)
    else:
        handle_result(local_result)
        results = [local_result]

    is_measurement = planner.options.check_hooks or not planner.options.dry_run
    for result in results:
        if result.applied:
            status.record_result(result)
            if result.machine == planner.this_machine:
                ancestry.record_lineage(planner.root, planner.origin)
        elif is_measurement and result.machine != planner.this_machine:
            status.record_result(result)  # the console and MCP do not use SSH, and show this report
    return results


def describe_unpublished_changes(planner: DeployPlanner) -> list[str]:
    """Return a note on what a deploy of the whole fleet cannot pass on through the remote, if anything."""
    if planner.fleet.settings.get("remote"):
        return [UNCOMMITTED_NOTE] if planner.origin["dirty"] else []
    if names := _select_by_name(planner, []).unreachable:
        advice = format_remote_advice(planner.root)
        return [f"Nothing reaches {', '.join(names)}, because inventory/fleet.yaml names no remote. {advice}"]
    return []


def _add_codex_problem(result: Result) -> None:
    """Add to `result.hooks` that Codex does not trust the hooks, if so.

    Only `status` checks this, because Codex can trust hooks only after a deploy has written them.
    """
    if not result.hooks:
        return
    if problem := trust.find_problem(get_local_paths().state):
        result.hooks["problems"].append(problem)
        result.hooks["failing"].append("Codex")


def _deploy_without_pyinfra(planner: DeployPlanner, name: str) -> Result | None:
    """Deploy to the local machine. Return None if there is software to install, which needs pyinfra."""
    dry_run = planner.options.dry_run
    try:
        probe_output = local.probe_software(planner.software_probe_script)
        missing_software = planner.find_missing_software(name, probe_output)
        if missing_software.is_installable and not dry_run:
            return None
        plan = planner.create_plan(
            name, probe_output, functools.partial(local.send_request, previous_runs=[])
        )
        result = plan.result if dry_run else plan.execute(steps.run_steps)
    except AfleetError as error:
        return Result(name, [], str(error))
    result = result._replace(changes=missing_software.list_changes() + result.changes)
    if _is_cacheable(planner, plan, result):
        _save_stat_cache(planner, name, probe_output)
    return result


def _is_cacheable(planner: DeployPlanner, plan: MachinePlan, result: Result) -> bool:
    """Return whether to save the stat cache: the next deploy has nothing to do unless a file changes."""
    # Installed software changes between deploys, so a software probe refreshes the cache as a write does.
    has_probed_software = bool(planner.software_probe_script) and not planner.options.dry_run
    if not (result.applied or has_probed_software):
        return False
    # Windows did not answer the probe. It may answer the next time, and no stat signature would show that.
    if plan.facts.wsl and not plan.facts.windows and planner.fleet.settings.get("apps"):
        return False
    if any(step.runs_always for step in plan.post_deploy_steps):
        return False
    return result.ok and not result.has_pending_changes


def _save_stat_cache(planner: DeployPlanner, name: str, probe_output: ProbeOutput) -> None:
    """Save the stat cache if a plain `afleet deploy` would deploy this repo, and only to this machine."""
    enrolment = machine_config.load_machine_config()
    if not enrolment or enrolment.repo != planner.root or not os.path.isdir(planner.root + "/.git"):
        return
    selection = _select_by_name(planner, [])
    if selection.reachable != [name]:
        return

    bundle = planner.get_bundle(name, probe_output)
    input_paths = planner.list_input_paths()
    programs = list_bundle_programs(bundle)
    input_paths.update(filter(None, map(shutil.which, programs)))
    if planner.software_probe_script:
        input_paths.update(requirements.list_watched_paths(probe_output))

    commands = [["status"], ["deploy", "--files-only"]]
    has_skipped_work = planner.options.files_only and (
        requirements.is_installation_enabled() or steps.select_triggered_steps(bundle, files_only=False)
    )
    if not has_skipped_work and not has_own_operations(planner.root):
        commands.append(["deploy"])

    facts = parse_facts(planner.add_real_paths(name, probe_output), planner.fleet.machines[name])
    url = planner.fleet.settings.get("remote")
    stat_cache.save_cache(
        bundle,
        input_paths,
        root=planner.root,
        has_remote=bool(url),
        is_published=not (url and any(remote_refs.measure_divergence(planner.root, url))),
        publish_notes=describe_unpublished_changes(planner),
        commands=commands,
        unreachable_machines=selection.unreachable,
        warnings=planner.warnings,
        real_paths={facts.paths.expand_path(path): real_path for path, real_path in facts.real_paths.items()},
    )


def undo_deploy(kind: str, name: str | None, repo: str | None, options: Options) -> Result:
    """Undo a deploy on the machine `name`, or on the local one. `kind` is "rollback" or "uninstall"."""
    local_name = machine_config.get_machine_name()
    if name is None or name == local_name:
        outcome = _undo_locally(kind, options)
    else:
        outcome = _undo_over_ssh(kind, name, DeployPlanner(machine_config.find_repo(repo), options))
    logger.info("%s on %s: applied=%s", kind, name or local_name, outcome["applied"])
    return Result(name or local_name, outcome["changes"], applied=outcome["applied"], hooks=outcome["hooks"])


def _undo_locally(kind: str, options: Options) -> Outcome:
    """Undo a deploy without reading the fleet repo, which may be what is broken."""
    state = get_local_paths().state
    # Applying would create the lock file on a machine that was never deployed to.
    apply = not options.dry_run and os.path.isdir(state + "/deploy")
    outcome = local.send_request(
        converge_service.make_undo_request(kind, state, apply=apply, force=options.force, diff=options.diff)
    )
    if outcome["applied"]:
        outcome["changes"] += steps.run_steps(steps.PostDeployRequest(kind, force=options.force))
        status.record_local_status()
    if kind == "uninstall" and not options.dry_run:
        cache.clear_cache()
    return outcome


def decommission_machine(root: str, name: str) -> Result:
    """Uninstall on the SSH machine `name`, and delete its key if nothing that afleet deployed remains."""
    try:
        outcome = _undo_over_ssh("uninstall", name, DeployPlanner(root, Options()), delete_key=True)
    except AfleetError as error:
        return Result(name, [], str(error).removeprefix(f"{name}: "))
    return Result(name, outcome["changes"], applied=outcome["applied"])


def _undo_over_ssh(kind: str, name: str, planner: DeployPlanner, delete_key: bool = False) -> Outcome:
    _select_by_name(planner, [name])  # raises if the machine is unknown or unreachable
    machine = planner.fleet.machines[name]
    options = planner.options

    def build_request(probe_output: ProbeOutput, apply: bool = not options.dry_run) -> Request:
        state = parse_facts(probe_output, machine).paths.state
        return converge_service.make_undo_request(
            kind, state, apply=apply, force=options.force, diff=options.diff
        )

    post_deploy_request = steps.PostDeployRequest(kind, force=options.force, claude=machine.claude_dir or "")
    with runner.connect_machine(planner.root, machine) as host:
        if not options.force:
            plan = runner.run_request(
                host, functools.partial(build_request, apply=False), post_deploy_request
            )
            if plan["machine"] != name and plan["machine"] in planner.fleet.machines:
                raise AfleetError(
                    f'This account was deployed as machine "{plan["machine"]}", so it is unchanged. '
                    f'Check the `ssh:` of "{name}" in inventory/machines.yaml.'
                )
        outcome = runner.run_request(host, build_request, post_deploy_request)
        # A second uninstall needs the key, to restore the originals that are encrypted to it.
        result = Result(name, outcome["changes"])
        if delete_key and result.ok and not result.has_pending_changes:
            outcome["changes"] += machine_key.delete_key(host, machine)
        return outcome
