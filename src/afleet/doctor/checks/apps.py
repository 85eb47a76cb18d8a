"""Which other agent apps this machine has, and which of them the fleet configures."""

import os
import shutil

from afleet.deploy import local
from afleet.deploy.local_context import Finding, Findings, LocalContext
from afleet.render.apps import mcp
from afleet.render.apps.catalog import APP_CATALOG, list_config_locations
from afleet.render.apps.servers import iter_servers
from afleet.render.builder import BundleBuilder


def check_apps(context: LocalContext) -> Findings:
    builder = context.planner.get_builder(context.machine.name, local.get_probe_output())
    for name, app in APP_CATALOG.items():
        is_installed = _is_app_installed(name, builder)
        if builder.is_app_enabled(name) and is_installed:
            yield Finding("ok", f"{app.title} was found, and is listed under `apps`.")
        elif builder.is_app_enabled(name):
            yield Finding("note", f"{app.title} is listed under `apps`, but was not found on this machine.")
        elif is_installed and builder.paths.profile_directory and name != "codex":
            yield Finding("ok", f"{app.title} was found; only the default profile configures it.")
        elif is_installed and name not in builder.fleet.settings.get("apps", ()):
            advice = f"To configure it, add {name} to `apps` in inventory/fleet.yaml."
            yield Finding("note", f"{app.title} was found. {advice}")
        elif is_installed:
            yield Finding("ok", f"{app.title} was found; this machine's own `apps` leaves it out.")
    if not any(map(builder.is_app_enabled, APP_CATALOG)):
        return
    for server in iter_servers(builder):
        if reason := mcp.describe_unportable_feature(server.entry):
            yield Finding("note", f'Only Claude Code gets MCP server "{server.name}", because of {reason}.')
    if builder.facts.wsl and not builder.facts.windows:
        advice = "Set this machine's `windows_home` in inventory/machines.yaml."
        yield Finding(
            "note", f"The Windows directories are unknown, so Windows apps get no servers. {advice}"
        )


def _is_app_installed(name: str, builder: BundleBuilder) -> bool:
    """Return whether the app `name` has a program on PATH, or a file that afleet did not write."""
    managed_paths = [
        *builder.targets,
        *(
            other_location.path
            for other in APP_CATALOG
            for other_location in list_config_locations(other, builder.facts)
        ),
    ]
    for location in list_config_locations(name, builder.facts):
        directory = os.path.dirname(location.path)
        if location.path not in builder.targets and os.path.isfile(location.path):
            return True
        for entry in os.listdir(directory) if os.path.isdir(directory) else ():
            if not any(f"{path}/".startswith(f"{directory}/{entry}/") for path in managed_paths):
                return True
    return any(map(shutil.which, APP_CATALOG[name].programs))
