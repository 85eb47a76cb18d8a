"""Run Claude Code's plugin commands on the real plugin directory, but with temporary settings.

The commands add keys to settings.json, which afleet would not own and so could never remove.
"""

import json
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from afleet.pack.client_plugins import DIRECTORY_VARIABLE, MARKETPLACES_KEY, PLUGINS_KEY, PluginState
from afleet.pack.json_types import JsonObject
from afleet.pack.verify.programs import ProgramError, run_program, sanitize_error

COMMAND_TIMEOUT_SECONDS = 200
# git runs in its own process group, which only the client can kill. The client may try two protocols.
GIT_TIMEOUT_FRACTION = 0.45
TOTAL_TIMEOUT_SECONDS = 720  # a deploy over SSH waits 900 s for all steps
FIXED_VARIABLES = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "GCM_INTERACTIVE": "never",
    "GIT_ASKPASS": "",
    "GIT_TERMINAL_PROMPT": "0",
    "SSH_ASKPASS_REQUIRE": "never",
}
# No command needs a model, so the client gets no login or provider.
EXCLUDED_VARIABLE_PREFIXES = ("ANTHROPIC_", "CLAUDE_CODE_OAUTH_", "CLAUDE_CODE_USE_")


class PluginClient:
    """Each method raises ProgramError if the client fails or times out."""

    def __init__(self, program: str, search_path: str, state: PluginState) -> None:
        self._program = program
        self._deadline = time.monotonic() + TOTAL_TIMEOUT_SECONDS
        variables = {**os.environ, "PATH": search_path, **state.environment}
        self._environment = {
            name: str(value)
            for name, value in variables.items()
            if not name.startswith(EXCLUDED_VARIABLE_PREFIXES)
        }
        self._environment |= FIXED_VARIABLES | {DIRECTORY_VARIABLE: state.directory}

    def add_marketplace(self, name: str, source: JsonObject) -> None:
        # The client names this command for a declared marketplace. `marketplace add` takes the source as an
        # argument, which cannot express `path` or `headers`.
        arguments = ["--setting-sources", "user", "-p", "/usage", "--output-format", "stream-json"]
        settings = {MARKETPLACES_KEY: {name: {"source": source}}}
        output = self._run([*arguments, "--verbose"], settings, CLAUDE_CODE_SYNC_PLUGIN_INSTALL="1")
        for line in output.splitlines():
            with suppress(ValueError):
                match json.loads(line):
                    case {"subtype": "plugin_install", "status": "failed", "error": str(message)}:
                        raise ProgramError(sanitize_error(" ".join(message.split())))

    def update_marketplace(self, name: str) -> None:
        self._run(["plugin", "marketplace", "update", "--", name], {})

    def install_plugin(self, plugin_id: str) -> None:
        # At user scope a plugin serves every worktree, and is active only where settings enable it.
        self._run(["plugin", "install", "--scope", "user", "--", plugin_id], {})

    def list_plugins(self, enabled_plugins: JsonObject) -> dict[str, JsonObject]:
        """Return the client's report on each plugin by id, given the setting `enabled_plugins`."""
        output = self._run(["plugin", "list", "--json"], {PLUGINS_KEY: enabled_plugins})
        try:
            return {entry["id"]: entry for entry in json.loads(output) if entry["scope"] != "local"}
        except ValueError, TypeError, KeyError:
            raise ProgramError("`claude plugin list --json` printed no list") from None

    def _run(self, arguments: list[str], settings: JsonObject, **variables: str) -> str:
        timeout = min(COMMAND_TIMEOUT_SECONDS, round(self._deadline - time.monotonic()))
        if timeout <= 0:
            raise ProgramError(f"the {TOTAL_TIMEOUT_SECONDS} s timeout for all plugins has expired")
        with tempfile.TemporaryDirectory(prefix="afleet-plugins-", ignore_cleanup_errors=True) as directory:
            Path(directory, "settings.json").write_text(json.dumps(settings))
            environment = self._environment | variables | {"CLAUDE_CONFIG_DIR": directory}
            git_timeout_ms = round(timeout * GIT_TIMEOUT_FRACTION * 1000)
            environment["CLAUDE_CODE_PLUGIN_GIT_TIMEOUT_MS"] = str(git_timeout_ms)
            try:
                return run_program([self._program, *arguments], timeout, environment, directory)
            except ProgramError as error:
                raise ProgramError(str(error).rpartition("\u2718 ")[2]) from None  # drops the progress text
