"""Run the steps that follow a deploy's file changes. They need the full afleet, not only the pack."""

import hashlib
import json
import logging
import os
import sys
from collections.abc import Callable
from typing import NamedTuple

from afleet.deploy.post_deploy.request import PostDeployRequest as PostDeployRequest
from afleet.deploy.probe import ProbeOutput
from afleet.deploy.result import NOTE, make_change
from afleet.pack import files
from afleet.pack.converge.compare import BLOCKED_ACTIONS, ERROR, PENDING
from afleet.pack.converge.messages import Bundle, Change
from afleet.pack.errors import AfleetError
from afleet.pack.paths import MachinePaths
lazy from afleet.deploy.post_deploy import clone, plugins, running_agents, search_path, timers
lazy from afleet.vault import delivery, masking

logger = logging.getLogger(__name__)

REPLY_PREFIX = "afleet-finished:"


SCOPES = ("files", "unattended", "all")  # of a completion marker; each includes the work of those before it


class Step(NamedTuple):
    name: str  # shown in the report, as in "pending   secret files"
    run: Callable[[MachinePaths, PostDeployRequest], list[Change]]  # must be idempotent
    triggers: tuple[str, ...]  # the step has work if a deployed file's path contains one of these
    is_service: bool = False  # --files-only skips it; an unattended sync or an uninstall does not
    runs_always: bool = False  # if triggered, it runs at every deploy, and not only after a change


type StepRunner = Callable[[PostDeployRequest], list[Change]]

# In the order of execution. The lambdas defer the lazy imports: planning reads only the other fields.
STEPS = (
    Step("secrets", lambda paths, _: delivery.list_pending_changes(paths), triggers=("/afleet/secrets/",)),
    Step(
        "masking of secrets",
        lambda paths, _: masking.record_fingerprints(paths),
        triggers=("/afleet/secrets/",),
    ),
    Step(
        "secret files",
        lambda paths, request: delivery.write_secret_files(paths, request),
        triggers=("/afleet/secret-files.json",),
        runs_always=True,
    ),
    Step(
        "the fleet repo's git hook",
        lambda _, request: clone.install_commit_hook() if request.kind == "deploy" else [],
        triggers=("/.git/hooks/",),
    ),
    Step(
        "the services' PATH",
        lambda paths, request: _update_search_path(paths, request),
        triggers=(),
        is_service=True,
    ),
    Step(
        "services",
        lambda paths, request: timers.update_services(paths, request),
        triggers=("/systemd/user/afleet-", "/LaunchAgents/afleet-"),
        is_service=True,
    ),
    Step(
        "plugins",
        lambda paths, request: plugins.install_plugins(paths, request) if request.plugins else [],
        triggers=(),  # the plan reports what is missing
    ),
    Step(
        "agents",
        lambda paths, request: (
            running_agents.report_running_agents(paths) if request.kind == "uninstall" else []
        ),
        triggers=(),
    ),
)


def compute_bundle_digest(bundle: Bundle) -> str:
    return hashlib.sha256(json.dumps(bundle, sort_keys=True).encode()).hexdigest()[:16]


def select_triggered_steps(bundle: Bundle, files_only: bool) -> list[Step]:
    """Return the steps that have work on a machine to which `bundle` is deployed."""
    paths = "\0".join(bundle["targets"])
    return [step for step in _select_steps(files_only) if any(trigger in paths for trigger in step.triggers)]


def has_completed(request: PostDeployRequest, probe_output: ProbeOutput) -> bool:
    """Return whether the steps of `request` have already succeeded on the probed machine."""
    scopes = SCOPES[SCOPES.index(_get_scope(request)) :]
    return probe_output.get("NOW_FINISHED") in [_format_marker(request, scope) for scope in scopes]


def run_steps(request: PostDeployRequest) -> list[Change]:
    """Run the steps on the local machine. If one fails or is pending, the next deploy runs them again."""
    environment = dict(os.environ)
    if request.claude:
        environment["CLAUDE_CONFIG_DIR"] = request.claude
    paths = MachinePaths(environment)
    changes: list[Change] = []
    for step in _select_steps(request.files_only and not request.unattended):
        logger.debug("running the post-deploy step %r", step.name)
        try:
            changes += step.run(paths, request)
        except (AfleetError, OSError) as error:
            logger.info("the post-deploy step %r failed with %s", step.name, type(error).__name__)
            changes.append(make_change(ERROR, step.name, str(error)))
    has_succeeded = not any(change["action"] in (*BLOCKED_ACTIONS, PENDING) for change in changes)
    _record_completion(paths, request, has_succeeded)
    return changes


def serve_request() -> None:
    """Implement `afleet finish`: read a PostDeployRequest from stdin, and print the changes as JSON."""
    try:
        message = json.load(sys.stdin)
        # Another version of afleet can send more fields, or fewer.
        fields = {name: message[name] for name in PostDeployRequest._fields if name in message}
        request = PostDeployRequest(**fields)
    except ValueError, TypeError:
        raise AfleetError("`afleet finish` is for a deploy over SSH to call. Run `afleet deploy`.") from None
    changes = run_steps(request)
    if "services" not in message:  # afleet 0.1.0 cannot print a note
        changes = [change for change in changes if change["action"] != NOTE]
    print("\n" + REPLY_PREFIX + json.dumps(changes))


def _update_search_path(paths: MachinePaths, request: PostDeployRequest) -> list[Change]:
    if request.kind == "uninstall":
        search_path.remove_record(paths)
    elif not request.unattended:  # that one has the PATH of a timer, or of one project's session
        search_path.record_directories(paths, force=request.force)
    return []


def _select_steps(files_only: bool) -> list[Step]:
    return [step for step in STEPS if not (files_only and step.is_service)]


def _get_scope(request: PostDeployRequest) -> str:
    if request.unattended:
        return "unattended"
    return "files" if request.files_only else "all"


def _format_marker(request: PostDeployRequest, scope: str) -> str:
    return f"1 {request.bundle} {scope}"


def _record_completion(paths: MachinePaths, request: PostDeployRequest, has_succeeded: bool) -> None:
    """Write the two lines that probe.sh reads: the completion marker, and the path of this afleet."""
    path = paths.state + "/finished"
    if request.kind == "uninstall":
        files.remove_file(path)
        return
    marker = _format_marker(request, _get_scope(request)) if has_succeeded else ""
    content = os.fsencode(f"{marker}\n{os.path.dirname(sys.executable)}/afleet\n")
    if files.read_file(path) != content:
        files.write_private(path, content)
