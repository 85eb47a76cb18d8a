"""Operator actions on the guards: check a tool call, and read the audit log."""

import os
from contextlib import closing
from typing import NamedTuple

from afleet.pack.errors import AfleetError, UsageError
from afleet.pack.files import read_json_object
from afleet.pack.guards import audit
lazy from afleet.deploy.local_context import LocalContext
lazy from afleet.deploy.report import REPAIR_ADVICE
lazy from afleet.pack.guards import topic
lazy from afleet.pack.guards.records import AuditEntry
lazy from afleet.pack.hook_protocol import PROBE_KEY
lazy from afleet.pack.ledger import connection as ledger_connection
lazy from afleet.pack.verify import checks
lazy from afleet.pack.verify.registered import Probe, ProbeError, find_hooks
lazy from afleet.pack.verify.switches import find_disabling_settings


class GuardResult(NamedTuple):
    """The guards' result for one tool call. The field names are the keys of `guard check --json`."""

    verdict: str  # allow, ask or deny
    project: str | None
    reasons: dict[str, str]  # by guard name
    writes: list[str]  # this and the next three are as in `Effects`
    trees: list[str]
    builds: list[str]
    reads: list[str]
    failures: list[str]  # why the guards did not run, or checked only part of the call
    notes: str = ""  # what the data-loss guard would save


def predict_verdict(repo: str | None, tool: str, arguments: dict[str, str], directory: str) -> GuardResult:
    """Return what would happen to a call in a session started in `directory`. Nothing is run or logged.

    If Claude Code would not run the guards, the verdict is "allow", and `failures` gives the cause.
    """
    plugin_directory = LocalContext(repo).paths.plugin
    result = _probe_guard_hook(plugin_directory, tool, arguments, directory)
    disabling_settings = find_disabling_settings(plugin_directory, os.path.abspath(directory))
    failures = [
        f"{path} turns the guards off. Remove {key} from it." for path, key in disabling_settings.items()
    ]
    if manifest_error := checks.check_manifest(plugin_directory):
        failures.append(f"The guard hook {manifest_error}. {REPAIR_ADVICE}")
    if failures:
        return result._replace(verdict="allow", reasons={}, failures=failures + result.failures)
    return result


def evaluate_guards(repo: str | None, tool: str, arguments: dict[str, str], directory: str) -> GuardResult:
    """Return the deployed guards' result for a call, even if Claude Code's settings disable them."""
    return _probe_guard_hook(LocalContext(repo).paths.plugin, tool, arguments, directory)


def list_audit_entries(limit: int) -> list[AuditEntry]:
    """Return the last `limit` entries of all machines' audit logs, oldest first."""
    if limit < 1:
        raise UsageError(f"--limit is {limit}, but must be 1 or more.")
    with closing(ledger_connection.open_ledger()) as ledger:
        entries = audit.read_entries(ledger.state, limit)
        for entry in entries:
            entry["machine"] = ledger.machine
        entries += topic.list_remote_entries(ledger, limit)
    return sorted(entries, key=lambda entry: entry["time"])[-limit:]


def _probe_guard_hook(
    plugin_directory: str, tool: str, arguments: dict[str, str], directory: str
) -> GuardResult:
    """Run the registered guard hook as a probe, which has no side effects."""
    config_path = plugin_directory + "/machine.json"
    config = read_json_object(config_path)
    if not config and os.path.exists(config_path):
        raise AfleetError(f"{config_path} is damaged. {REPAIR_ADVICE}")
    if not checks.supports_probes(config):
        raise AfleetError(
            "The guards are not deployed on this machine, or are out of date. Run `afleet deploy`."
        )
    if not os.path.isdir(directory):
        raise UsageError(f"{directory} is not a directory. Name the directory in which the session starts.")
    hook = checks.find_guard_hook(find_hooks(plugin_directory))
    if not hook:
        failures = [f"No guard hook is registered. {REPAIR_ADVICE}"] if config["guards"] else []
        return _create_unchecked_result(failures)
    payload = {
        "tool_name": tool,
        "tool_input": arguments,
        "cwd": os.path.abspath(directory),
        "session_id": os.environ.get("CLAUDE_CODE_SESSION_ID", "guard-check"),
    }
    try:
        reply = Probe(hook, payload).read_reply()
    except ProbeError as error:
        return _create_unchecked_result([f"The {hook.name} hook {error}. {REPAIR_ADVICE}"])
    details = reply[PROBE_KEY]
    result = GuardResult(
        verdict=reply.get("hookSpecificOutput", {}).get("permissionDecision", "allow"),
        project=details.get("project"),
        reasons=details.get("reasons", {}),
        writes=details.get("writes", []),
        trees=details.get("trees", []),
        builds=details.get("builds", []),
        reads=details.get("reads", []),
        failures=details["failures"] + [notice.removeprefix("afleet: ") for notice in details["notices"]],
        notes=" ".join(details.get("notes", [])),
    )
    if result.reasons and not hook.matches_tool(tool):
        return result._replace(verdict="allow", reasons={}, failures=[f"The hook does not match {tool}."])
    return result


def _create_unchecked_result(failures: list[str]) -> GuardResult:
    return GuardResult("allow", None, reasons={}, writes=[], trees=[], builds=[], reads=[], failures=failures)
