"""Synchronize the memory directories that changed on disk or in the ledger."""

from __future__ import annotations

import json
import os

from .. import files
from ..ledger import DIRECTORY
from ..paths import get_local_paths
from ..projects import get_project_id
from . import location, topic
from .state import load_state, scan_directory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..hook_config import HookConfig
    from ..ledger.store import Ledger

LOCK_FILE = DIRECTORY + "/auto-memory.lock"  # below the state directory
APPLIED_KEY = "auto-memory applied"  # meta key: the versions at the last `apply_received`


def load_deployed_config(state_directory: str) -> HookConfig | None:
    """Return the deployed hooks' config, or None if there is no valid one for `state_directory`."""
    try:
        config: HookConfig = json.loads(files.read_file(get_local_paths().plugin + "/machine.json") or b"")
        return config if os.path.samefile(config["places"]["state"], state_directory) else None
    except (OSError, ValueError, LookupError, TypeError):
        return None


def sync_directory(ledger: Ledger, project: str, directory: str, *, blocking: bool = True) -> None:
    state = load_state(directory, project)
    expected = (project, topic.get_signature(ledger, project), scan_directory(directory))
    if (state["project"], state["ledger_signature"], state["signatures"]) != expected:
        from .reconcile import reconcile_directory

        with files.Lock(ledger.state + LOCK_FILE, blocking=blocking):
            reconcile_directory(ledger, project, directory)


def sync_projects(ledger: Ledger) -> None:
    """Synchronize every shared project. One that fails blocks neither the others nor an exchange."""
    config = load_deployed_config(ledger.state)
    if not config:
        return
    for directory, name in location.assign_directories(config)[0].items():
        try:
            sync_directory(ledger, get_project_id(config, name), directory)
        except OSError:
            continue  # `afleet doctor` reports a directory that cannot be read or written


def apply_received(ledger: Ledger) -> None:
    """Call `sync_projects` if versions were stored since the last call, and otherwise read no file."""
    signature = ledger.db.execute("SELECT count(*) || ' ' || max(rank) FROM auto_memory").fetchone()[0]
    if signature and signature != ledger.get(APPLIED_KEY):
        sync_projects(ledger)
        ledger.set(APPLIED_KEY, signature)
