"""Diagnose this machine's setup. No check depends on a hook, since a hook may be what is broken."""

from afleet.deploy.local_context import Finding, LocalContext
from afleet.doctor.checks import (
    agents,
    apps,
    auto_memory,
    claude,
    codex,
    fleet,
    hooks,
    ledger,
    notifications,
    plugins,
    postgresql,
    programs,
    recall,
    secrets,
    services,
    sync,
)
from afleet.pack.errors import AfleetError

CHECKS = (
    fleet.check_repo,
    fleet.check_drift,
    fleet.check_fleet_status,
    fleet.check_projects,
    sync.check_last_sync,
    services.check_services,
    ledger.check_ledger,
    postgresql.check_server,
    agents.check_agents,
    notifications.check_notifications,
    programs.check_client,
    programs.check_tools,
    claude.check_config_directory,
    claude.check_settings,
    claude.check_state_file,
    claude.check_prerequisites,
    claude.check_plugin,
    plugins.check_plugins,
    claude.check_misplaced_servers,
    apps.check_apps,
    hooks.check_hooks,
    hooks.check_heartbeats,
    hooks.check_last_runs,
    recall.check_recall,
    auto_memory.check_auto_memory,
    codex.check_hook_trust,
    secrets.check_vault,
    secrets.check_secret_files,
    secrets.check_recovery_key,
)


def run_checks(repo: str | None) -> list[Finding]:
    context = LocalContext(repo)
    findings: list[Finding] = []
    for check in CHECKS:
        try:
            findings += check(context)
        except (AfleetError, OSError) as expected_error:
            findings.append(Finding("fail", str(expected_error)))
        except Exception as error:  # a bug in one check must not prevent the others or the bug report
            check_name = f"{check.__module__.rpartition('.')[2]}.{check.__name__}"
            findings.append(
                Finding("fail", f"A check could not finish: {check_name}, {type(error).__name__}.")
            )
    return list(dict.fromkeys(findings))  # several checks can report the same cause
