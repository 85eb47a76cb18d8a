"""The clearance guard: sensitive files, the fleet repo and operator commands need the operator's approval."""

from __future__ import annotations

import os

from ..projects import is_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..effects import Effects
    from ..hook_protocol import HookRequest
    from . import Verdict

# These do not change the files in the work tree.
RECORDING_GIT_SUBCOMMANDS = ("add", "commit", "push", "fetch", "status", "diff", "log", "show")
MAX_LISTED_PATHS = 5


def check_tool_call(effects: Effects, request: HookRequest) -> Verdict | None:
    reasons = []
    for command in effects.commands:
        if any("afleet" in word or "pyinfra" in word for word in command.argv):
            from .operator_commands import check_command

            if verdict := check_command(command, request):
                decision, reason = verdict
                if decision == "deny":
                    return verdict
                reasons.append(reason)
    protected_paths = _find_protected_paths(effects, request)
    if protected_paths:
        reasons += _check_grants(protected_paths, request)
    if not reasons:
        return None
    from .prompting import will_prompt_user

    decision = "ask" if will_prompt_user(effects, protected_paths, request) else "deny"
    return decision, "\n".join(dict.fromkeys(reasons))


def format_clearance_request(path: str, reason: str) -> str:
    """Return the message that requests clearance for `path`."""
    from shlex import quote

    return (
        f"afleet: {path} {reason}, so a change needs the operator's clearance. If it is not given "
        f"here, ask them to run `afleet clear {quote(path)}` in a terminal of their own, then try again."
    )


def _find_protected_paths(effects: Effects, request: HookRequest) -> dict[str, str]:
    """Return each path that the call would modify and that needs clearance, with the reason."""
    if not effects.modifies_files:
        return {}
    from .sensitive import find_sensitive_paths

    fleet_repo_paths = _find_fleet_repo_paths(effects, request)
    protected_paths = dict.fromkeys(fleet_repo_paths, "is in the fleet repo, which configures every machine")
    protected_paths.update(find_sensitive_paths(request, effects.writes, effects.trees))
    return protected_paths


def _find_fleet_repo_paths(effects: Effects, request: HookRequest) -> list[str]:
    """Return the modified paths in the fleet repo, unless the operator started the session there."""
    fleet_repo = request.fleet_repo
    if not fleet_repo:
        return []
    modified_paths = effects.writes + effects.trees
    if not _only_records_changes(effects):
        modified_paths += effects.builds
    paths = [path for path in modified_paths if is_within(path, fleet_repo)]
    if paths and is_within(os.path.realpath(request.start_directory), fleet_repo):
        return []
    return paths


def _only_records_changes(effects: Effects) -> bool:
    """Return whether git runs only to record or publish edits, each of which needed its own clearance."""
    subcommands = []
    for command in effects.commands:
        if command.program != "git":
            continue
        for previous_word, word in zip(command.argv, command.argv[1:]):
            if not word.startswith("-") and previous_word not in ("-C", "-c"):
                subcommands.append(word)
                break
    return bool(subcommands) and all(subcommand in RECORDING_GIT_SUBCOMMANDS for subcommand in subcommands)


def _check_grants(protected_paths: dict[str, str], request: HookRequest) -> list[str]:
    """Return the messages for the `protected_paths` without a grant. If all have one, log its use."""
    from . import audit, grants, requests

    active_grants = grants.load_active_grants(request.paths["state"])
    paths = [path for path in protected_paths if not grants.is_granted(active_grants, path)]
    if not paths:
        audit.append_entry(
            request, "clearance", "cleared", " ".join(protected_paths), "The operator had cleared it."
        )
        requests.ensure_poller_running(request)  # if it was killed, no revocation would arrive
        return []
    request.uncleared_paths = {path: protected_paths[path] for path in paths[:MAX_LISTED_PATHS]}
    refused_paths = requests.list_refused_paths(request.paths["state"])
    reasons = [
        f"afleet: {path} {reason}, and the operator refused clearance for it. Do not try again."
        if path in refused_paths
        else format_clearance_request(path, reason)
        for path, reason in request.uncleared_paths.items()
    ]
    if len(paths) > MAX_LISTED_PATHS:
        reasons.append(f"{len(paths) - MAX_LISTED_PATHS} more paths also need clearance.")
    return reasons
