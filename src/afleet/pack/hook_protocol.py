"""The request that a hook handler receives, and the response that it fills in."""

from __future__ import annotations

import os
import time

from .projects import Checkout, Projects, get_project_id

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .hook_config import HookConfig
    from .json_types import JsonObject
    from .ledger.store import Ledger

PROBE_KEY = "afleet_probe"  # in a probe's payload and in its reply; see hooks/probe.py
HELD_SETTINGS_FILE = "/held-settings.json"  # below the state directory; maps a setting to its notice
FAILURE_MARKER_DIRECTORY = "/failing/"  # below the state directory; see hook_failures.py
MAX_CONTEXT_UNITS = 10_000  # UTF-16 code units; Claude Code gives the model only a preview of more
FAILURE_NOTICE_UNITS = 300
CONTEXT_SEPARATOR = "\n\n"
HOOK_TIMEOUT_SECONDS = 5  # safe-run.sh kills a hook after this, and the tool call then runs unchecked
DEADLINE_SECONDS = 3.0  # the rest of the timeout is for Python's start-up and the reply on a busy core


def count_utf16_units(text: str) -> int:
    """Return the length of `text` in UTF-16 code units, which is how Claude Code measures it."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "replace")) // 2


class HookRequest:
    """One event from an agent app, with the plugin's machine.json as `config`."""

    def __init__(self, event: str, payload: JsonObject, config: HookConfig, app: str = "") -> None:
        self.event = event
        self.payload = payload
        self.config = config
        self.app = app or "claude"
        self.paths = config["places"]
        self.cwd: str = payload.get("cwd") or os.getcwd()
        # The start directory determines the session's project; `cd` does not change it.
        self.start_directory = os.environ.get("CLAUDE_PROJECT_DIR") or self.cwd
        if self.app == "codex":
            # Codex's `cwd` is the directory that the model chose for the command.
            self.start_directory = os.getcwd()
        # A `time.monotonic()` value. A check that is unfinished by then stops, and asks.
        self.deadline = time.monotonic() + DEADLINE_SECONDS
        self.is_denied = False  # whether a guard has denied the tool call so far
        self.notes: list[str] = []  # what the guards tell the model about a call that may proceed
        self.uncleared_paths: dict[str, str] = {}  # those that need clearance, each with the reason
        self.is_probe = False  # a probe must not write any state
        # Computed on first use, because most tool calls need none of these.
        self._projects: Projects | None = None
        self._project: Checkout | None = None
        self._is_project_resolved = False
        self._fleet_repo: str | None = None
        self._ledger: Ledger | None = None

    @property
    def session_id(self) -> str:
        """The session's id; empty if the payload has none."""
        return str(self.payload.get("session_id") or "")

    @property
    def shared_directories(self) -> tuple[str, ...]:
        """The directories of plans, auto-memory and context files, which every session may write."""
        return (
            self.paths["claude"] + "/plans",
            self.paths["claude"] + "/projects",
            self.paths["state"] + "/context",
        )

    @property
    def projects(self) -> Projects:
        if self._projects is None:
            directories = {name: project["path"] for name, project in self.config["projects"].items()}
            self._projects = Projects(directories)
        return self._projects

    @property
    def project(self) -> Checkout | None:
        """The project in which the session was started."""
        if not self._is_project_resolved:
            self._project = self.projects.find(self.start_directory)
            self._is_project_resolved = True
        return self._project

    @property
    def project_id(self) -> str:
        """The id of the session's project, or "" outside any project."""
        return self.get_project_id(self.project.name) if self.project else ""

    def get_project_id(self, name: str) -> str:
        return get_project_id(self.config, name)

    @property
    def ledger(self) -> Ledger:
        """One connection for all handlers of the event, since opening one takes a millisecond."""
        if self._ledger is None:
            from .ledger import connection as ledger_connection

            self._ledger = ledger_connection.open_ledger_for_hook(self.config)
        return self._ledger

    @property
    def fleet_repo(self) -> str:
        """The real path of this machine's fleet repo; empty if it has none."""
        if self._fleet_repo is None:
            from . import machine_config
            from .errors import AfleetError

            try:
                stored = machine_config.read_config(self.paths["config"], self.paths["home"])
                self._fleet_repo = os.path.realpath(stored[1]) if stored else ""
            except (AfleetError, OSError, TypeError, ValueError):  # `afleet doctor` reports a damaged file
                self._fleet_repo = ""
        return self._fleet_repo


class HookResponse:
    def __init__(self) -> None:
        self.context: list[str] = []  # text for the model
        self.notices: list[str] = []  # text for the operator
        self.verdicts: list[tuple[str, str]] = []  # "deny" or "ask", and the reason
        self.failures: list[tuple[str, Exception]] = []  # the component that raised, and its exception
        self.has_failing_hook = False  # whether another hook's failure may have to be reported

    def get_remaining_units(self) -> int:
        """Return the maximum length of one more entry in `context`, in UTF-16 code units."""
        reserved = FAILURE_NOTICE_UNITS if self.failures or self.has_failing_hook else 0
        used = sum(count_utf16_units(text) + len(CONTEXT_SEPARATOR) for text in self.context)
        return max(0, MAX_CONTEXT_UNITS - reserved - used)

    @property
    def decision(self) -> str:
        """The strictest decision among `verdicts`."""
        return "deny" if any(decision == "deny" for decision, _ in self.verdicts) else "ask"

    def build_output(self, event: str) -> dict[str, object]:
        """Return the JSON reply. It never says "allow", which would skip the user's permission prompt."""
        fields = {}
        if self.context:
            fields["additionalContext"] = CONTEXT_SEPARATOR.join(self.context)
        if self.verdicts:
            reasons = [reason for decision, reason in self.verdicts if decision == self.decision]
            fields["permissionDecision"] = self.decision
            fields["permissionDecisionReason"] = "\n".join(reasons)
        return {"hookSpecificOutput": {"hookEventName": event, **fields}} if fields else {}
