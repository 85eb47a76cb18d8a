"""Derive the state of each onboarding step from the fleet repo and this machine."""

import os
from collections import Counter
from collections.abc import Callable
from typing import Literal, NamedTuple

from afleet.adopt import service as adopt_service
from afleet.deploy import local
from afleet.deploy import service as deploy_service
from afleet.deploy.local_context import LocalContext
from afleet.membership import join
from afleet.onboarding import progress
from afleet.pack import files
from afleet.pack.errors import AfleetError, UsageError
from afleet.repo import git, settings, tree
from afleet.repo.schema import format_suggestion
from afleet.repo_exchange import commits
from afleet.secrets import service as secret_service
from afleet.sync.remote_access import FETCH_TIMEOUT_SECONDS, open_remote
from afleet.vault import fleet_key, keys

PROFILE_PATH = "layers/global/profile.md"
MAX_LISTED_NAMES = 8


class StepStatus(NamedTuple):
    """The fields are the keys of `afleet onboarding status --json`."""

    step: str
    state: Literal["done", "todo", "skipped"]
    detail: str


class _Observation(NamedTuple):
    is_done: bool
    detail: str


def list_steps(root: str) -> list[StepStatus]:
    """Return the status of every step, in order. No network is used, and only caches are written."""
    context = LocalContext(root)
    context.planner.select_machines([])  # raises for an invalid repo, or a machine that it does not list
    skipped = progress.load_progress(root).skipped
    statuses = []
    for name, check_step in STEP_CHECKS.items():
        try:
            is_done, detail = check_step(context)
        except AfleetError as error:
            is_done, detail = False, " ".join(str(error).split())
        statuses.append(
            StepStatus(name, "done" if is_done else "skipped" if name in skipped else "todo", detail)
        )
    return statuses


def refresh_steps(root: str) -> list[StepStatus]:
    """Fetch the join requests, then return as `list_steps`. End a started onboarding if no step is left."""
    note = ""
    if commits.has_fetched(root) and (url := settings.read_remote_url(root)):
        try:
            with open_remote(FETCH_TIMEOUT_SECONDS):
                prefix = join.REQUEST_REF_PREFIX
                commits.fetch_refs(root, url, {prefix: prefix}, interactive=False)
        except AfleetError:
            note = " New join requests could not be fetched; `afleet sync` shows the cause."
    statuses = list_steps(root)
    stored = progress.load_progress(root)
    # Otherwise a later uncommitted edit would make a step `todo` again, and restart the skill.
    if stored.phase == "started" and all(status.state != "todo" for status in statuses):
        progress.save_progress(root, stored._replace(phase="finished"))
    return [
        status._replace(detail=status.detail + note) if status.step == "machines" else status
        for status in statuses
    ]


def set_skipped(root: str, names: list[str], is_skipped: bool) -> None:
    """Record that the user skipped the steps in `names`, or reopen them."""
    for name in names:
        if name not in STEP_CHECKS:
            suggestion = format_suggestion(name, STEP_CHECKS)
            raise UsageError(
                f'There is no step "{name}".{suggestion} The steps are {", ".join(STEP_CHECKS)}.'
            )
    stored = progress.load_progress(root)
    skipped = {*stored.skipped, *names} if is_skipped else set(stored.skipped) - set(names)
    phase: progress.Phase = "finished" if is_skipped and stored.phase == "finished" else "started"
    progress.save_progress(root, progress.Progress(phase, tuple(sorted(skipped))))


def _format_names(names: list[str]) -> str:
    omitted_count = len(names) - MAX_LISTED_NAMES
    return ", ".join(names[:MAX_LISTED_NAMES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")


def _check_profile(context: LocalContext) -> _Observation:
    builder = context.planner.get_builder(context.machine.name, local.get_probe_output())
    source = builder.stack.files.get(PROFILE_PATH)
    if source and source.origin.startswith(tree.BUILTIN_PREFIX):
        return _Observation(False, f"The fleet repo has no {PROFILE_PATH}.")
    return _Observation(True, f"It is in {source.origin}." if source else "An overlay removes it.")


def _check_projects(context: LocalContext) -> _Observation:
    if names := list(context.planner.fleet.projects):
        return _Observation(True, f"Registered: {_format_names(names)}.")
    detail = "No project is registered."
    if directories := _list_project_parents(context):
        detail += f" Claude Code was used in git repositories in {_format_names(directories)}."
    return _Observation(False, detail)


def _list_project_parents(context: LocalContext) -> list[str]:
    """Return the parents of the repositories that ~/.claude.json lists, the most frequent first."""
    directories = files.read_json_object(context.paths.claude_json).get("projects")
    root = os.path.realpath(context.planner.root)
    counts = Counter(
        context.paths.shorten_path(os.path.dirname(directory))
        for directory in (directories if isinstance(directories, dict) else ())
        if os.path.exists(directory + "/.git") and os.path.realpath(directory) != root
    )
    return [parent for parent, _ in counts.most_common()]


def _check_adoption(context: LocalContext) -> _Observation:
    proposal = adopt_service.propose_adoption(context.planner.root, None, None, None, remove_missing=False)
    # The keys are omitted, because a permission rule is a key and can contain private text.
    if sources := sorted({item.source for item in proposal.adopted_items}):
        return _Observation(False, f"`afleet adopt` would write {_format_names(sources)}.")
    return _Observation(True, "This machine has nothing more to adopt.")


def _check_remote(context: LocalContext) -> _Observation:
    root = context.planner.root
    url = context.planner.fleet.settings.get("remote")
    if not url:
        return _Observation(False, "inventory/fleet.yaml has no remote.")
    # Only a sync that reached the remote leaves both a fetched branch and a fleet key.
    if not commits.has_fetched(root) or fleet_key.is_new_key_due(root):
        return _Observation(False, f"{url} is set, but `afleet sync` has not completed with it.")
    return _Observation(True, f"It is {url}.")


def _check_machines(context: LocalContext) -> _Observation:
    machines = context.planner.fleet.machines
    if requests := join.list_requests(context.planner.root, fetch=False):
        return _Observation(
            False, f"Waiting for approval: {_format_names([item.name for item in requests])}."
        )
    if len(machines) == 1:
        return _Observation(False, f"The only machine is {context.machine.name}.")
    if keyless_names := [name for name, machine in machines.items() if not machine.key]:
        return _Observation(False, f"Without a key, and so without secrets: {_format_names(keyless_names)}.")
    return _Observation(True, f"Machines: {_format_names(list(machines))}.")


def _check_secrets(context: LocalContext) -> _Observation:
    secrets = [
        secret for secret in secret_service.list_secrets(context.planner.root) if not secret["internal"]
    ]
    problems = [
        f"{secret['name']} is marked {secret['state']}." for secret in secrets if secret["state"] != "ok"
    ]
    problems += [
        f"The recovery key {context.paths.shorten_path(path)} is still on this machine."
        for path in keys.list_recovery_key_paths(context.paths.home)
    ]
    names = [secret["name"] for secret in secrets]
    summary = f"Stored: {_format_names(names)}." if names else "No secret is stored."
    return _Observation(bool(names) and not problems, " ".join([summary, *problems]))


def _check_deploy(context: LocalContext) -> _Observation:
    planner = context.planner
    if git.run_git(planner.root, "--no-optional-locks", "status", "--porcelain"):
        return _Observation(False, f"{planner.root} has uncommitted changes.")
    [result] = deploy_service.deploy_machines(planner, [context.machine.name], lambda result: None)
    if result.error:
        raise AfleetError(result.error)
    if result.changes:
        return _Observation(False, "This machine differs from the fleet repo. See `afleet status`.")
    return _Observation(True, "Everything is committed, and deployed to this machine.")


# Projects precede the adoption, which takes the servers and settings of registered projects.
STEP_CHECKS: dict[str, Callable[[LocalContext], _Observation]] = {
    "profile": _check_profile,
    "projects": _check_projects,
    "adopt": _check_adoption,
    "remote": _check_remote,
    "machines": _check_machines,
    "secrets": _check_secrets,
    "deploy": _check_deploy,
}
