"""Install the missing marketplaces and plugins with Claude Code, and verify that it loads each plugin."""

import json
import re
import shutil
from collections.abc import Sequence

from afleet.deploy.post_deploy import search_path
from afleet.deploy.post_deploy.plugin_client import PluginClient
from afleet.deploy.post_deploy.request import PostDeployRequest
from afleet.deploy.result import INSTALL, make_change
from afleet.pack import client_plugins, files
from afleet.pack.client_plugins import (
    MARKETPLACES_KEY,
    PLUGINS_KEY,
    PluginState,
    format_subject,
    get_marketplace_name,
)
from afleet.pack.converge.compare import ERROR, PENDING
from afleet.pack.converge.messages import Change
from afleet.pack.credentials import mask_credentials
from afleet.pack.json_types import JsonObject
from afleet.pack.paths import MachinePaths
from afleet.pack.verify.programs import ProgramError, sanitize_error

LOCK_FILE = "/plugins.lock"  # below the state directory
NO_CLIENT_NOTE = "Claude Code is not installed. Install it, then run `afleet deploy`."


class InstallationError(Exception):
    """The message gives the cause and the next step."""


def install_plugins(paths: MachinePaths, request: PostDeployRequest) -> list[Change]:
    """Return exactly one change for each of `request.plugins`."""
    state = PluginState(paths.claude, paths.state)
    client = _find_client(paths, state)
    if not client:
        return [
            make_change(PENDING, format_subject(requirement), NO_CLIENT_NOTE)
            for requirement in request.plugins
        ]
    changes = []
    with files.Lock(paths.state + LOCK_FILE):
        installer = PluginInstaller(client, state, request.plugins)
        errors = installer.install_all()
    for requirement in request.plugins:
        error = errors.get((requirement[0], requirement[1]), "")
        changes.append(make_change(ERROR if error else INSTALL, format_subject(requirement), error))
    return changes


def list_load_errors(paths: MachinePaths, requirements: Sequence[Sequence[str]]) -> dict[str, str]:
    """Return, by id, why Claude Code does not load each active plugin in `requirements`. Install nothing."""
    state = PluginState(paths.claude, paths.state)
    client = _find_client(paths, state)
    if not client:
        return {}
    installer = PluginInstaller(client, state, requirements)
    errors = {}
    for requirement in state.select_active(requirements):
        try:
            if requirement[0] == PLUGINS_KEY:
                installer.require_loaded(requirement)
        except InstallationError as error:
            errors[requirement[1]] = str(error)
    return errors


def _find_client(paths: MachinePaths, state: PluginState) -> PluginClient | None:
    path = search_path.build_search_path(paths, search_path.get_persistent_path())
    program = shutil.which("claude", path=path)
    return PluginClient(program, path, state) if program else None


class PluginInstaller:
    def __init__(
        self, client: PluginClient, state: PluginState, requirements: Sequence[Sequence[str]]
    ) -> None:
        self._client = client
        self._state = state
        self._requirements = requirements
        self._sources = state.find_sources(requirements)
        self._fetch_errors: dict[str, str] = {}  # by marketplace; empty if the fetch succeeded
        self._listings: dict[str, dict[str, JsonObject]] = {}  # by settings file

    def install_all(self) -> dict[tuple[str, str], str]:
        """Return the error of each requirement that failed, by its key and name."""
        plugins = [requirement for requirement in self._requirements if requirement[0] == PLUGINS_KEY]
        # The client also records a plugin that it cannot load, so its records alone would prevent a retry.
        for _, plugin_id, _ in plugins:
            self._set_unverified(plugin_id, True)
        for name, source in self._sources.items():
            if self._state.find_marketplace_problem(name, source):
                self._fetch_marketplace(name)
        errors = {(MARKETPLACES_KEY, name): error for name, error in self._fetch_errors.items()}
        # A plugin can depend on a later one, so none is verified before all are installed.
        for stage in (self._install_plugin, self._verify_plugin):
            for requirement in plugins:
                try:
                    if (PLUGINS_KEY, requirement[1]) not in errors:
                        stage(requirement)
                except InstallationError as error:
                    errors[PLUGINS_KEY, requirement[1]] = str(error)
        return errors

    def _fetch_marketplace(self, name: str) -> None:
        """Add or refresh the marketplace `name`, and record the result in `_fetch_errors`."""
        source = self._sources[name]
        known_source = client_plugins.get_mapping(self._state.read_known_marketplaces().get(name), "source")
        advice = f"Check its source in {MARKETPLACES_KEY} and this machine's access, then deploy again."
        error = ""
        try:
            if _has_credentials(source or known_source):
                error = (
                    "its URL contains credentials, which the client would pass to git as an argument. "
                    "Remove them, and use a git credential helper or SSH."
                )
            elif source and not client_plugins.is_same_source(source, known_source):
                self._client.add_marketplace(name, source)
            else:
                self._client.update_marketplace(name)
        except ProgramError as cause:
            error = f"{str(cause).partition('. Git may have been')[0]}. {advice}"  # drops a long hint
        if not error and self._state.find_marketplace_problem(name, source):
            error = (
                f'Claude Code did not register it as "{name}". Its key in {MARKETPLACES_KEY} must be the '
                "name in its marketplace.json. See `claude plugin marketplace list`."
            )
        self._fetch_errors[name] = error

    def _install_plugin(self, requirement: Sequence[str]) -> None:
        name = get_marketplace_name(requirement)
        if self._fetch_errors.get(name):
            raise InstallationError(f'marketplace "{name}" failed: {self._fetch_errors[name]}')
        try:
            self._client.install_plugin(requirement[1])
        except ProgramError as error:
            if name not in self._state.read_known_marketplaces():
                raise InstallationError(
                    f'no settings declare marketplace "{name}". Add it to {MARKETPLACES_KEY}, then deploy.'
                ) from None
            if name in self._fetch_errors:
                cause = str(error).partition(". Your local copy")[0]  # it was just refreshed
                raise InstallationError(
                    f"{cause}. Check its name in {PLUGINS_KEY}, or run `claude plugin install "
                    f"{requirement[1]}` on that machine."
                ) from None
            self._fetch_marketplace(name)  # the plugin can be newer than the marketplace's local copy
            self._install_plugin(requirement)

    def _verify_plugin(self, requirement: Sequence[str]) -> None:
        self.require_loaded(requirement)
        self._set_unverified(requirement[1], False)

    def require_loaded(self, requirement: Sequence[str]) -> None:
        """Raise `InstallationError` unless the client reports the plugin as enabled, without errors."""
        _, plugin_id, settings_path = requirement
        try:
            report = self._get_listing(settings_path).get(plugin_id, {})
        except ProgramError as error:
            raise InstallationError(f"it could not be verified: {error}. Deploy again.") from None
        for detail in report.get("errorDetails", []):
            if detail.get("type") == "dependency-unsatisfied":
                dependency = sanitize_error(str(detail.get("dependency")))
                raise InstallationError(f'it depends on "{dependency}". Add that to {PLUGINS_KEY}.')
        if report.get("errors") or not report.get("enabled"):
            cause = sanitize_error("; ".join(map(str, report.get("errors", [])))) or "it is not enabled"
            raise InstallationError(f"Claude Code does not load it: {cause}. See `claude plugin list`.")

    def _get_listing(self, settings_path: str) -> dict[str, JsonObject]:
        if settings_path not in self._listings:
            enabled_plugins = self._state.read_settings(self._state.settings_path, PLUGINS_KEY)
            enabled_plugins |= self._state.read_settings(settings_path, PLUGINS_KEY)
            self._listings[settings_path] = self._client.list_plugins(enabled_plugins)
        return self._listings[settings_path]

    def _set_unverified(self, plugin_id: str, is_unverified: bool) -> None:
        path = self._state.unverified_path
        plugin_ids = files.read_json_object(path).keys() - {plugin_id}
        if is_unverified:
            plugin_ids.add(plugin_id)
        if plugin_ids:
            files.write_private(path, json.dumps(dict.fromkeys(sorted(plugin_ids), True)).encode())
        else:
            files.remove_file(path)


def _has_credentials(source: JsonObject) -> bool:
    url = str(source.get("url")) if source.get("source") == "git" else ""
    return bool(re.match(r"\w+://[^/@]*:[^/]*@", url)) or mask_credentials(url) != url
