"""Detect from stat signatures that a machine is as its last deploy left it, as git does for a clean tree.

deploy/stat_cache.py uses this for the local machine, and the probe for an SSH machine. Imports take most of
the time of either check, so this module keeps them few.
"""

from __future__ import annotations

import marshal
import os
import time

from .. import files
from ..verify import record
from ..verify.switches import find_disabling_settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Optional

    from .messages import Bundle

    # Path -> change time in nanoseconds, size and inode. None stands for a missing file; for a file that
    # exists, it makes the next check treat the file as changed. A directory's path ends with a slash.
    Signatures = dict[str, Optional[tuple[int, int, int]]]

PROCESS_START_NS = time.time_ns()
TIMESTAMP_TICK_NS = 10_000_000  # two writes this close together can have the same change time
LARGE_FILE_BYTES = 1 << 20
SAVED_STATE_FILE = "/deploy/disk-state"  # below the state directory of an SSH machine


class DiskState:
    """A machine's files after a deploy. A plain class, because `dataclasses` imports slowly."""

    def __init__(
        self,
        *,
        state_directory: str,
        plugin_directory: str,
        path_exists: dict[str, bool],
        records: Signatures,
        targets: Signatures,
        plugins: list[list[str]] | None = None,
    ) -> None:
        self.state_directory = state_directory
        self.plugin_directory = plugin_directory
        self.path_exists = path_exists  # for paths whose content does not matter
        self.records = records  # the receipt, the journal and the claims
        self.targets = targets  # the deployed files
        self.plugins = plugins  # the requirements of client_plugins.py

    def is_current(self, register_formats: Callable[[], None] | None = None) -> bool:
        """Return whether the same bundle would give an empty plan, with the hooks in force."""
        if find_changed_paths(self.records):
            return False
        if any(os.path.exists(path) != existed for path, existed in self.path_exists.items()):
            return False
        # Claude Code often rewrites its own files, so a changed signature need not mean a changed key.
        if changed_targets := find_changed_paths(self.targets):
            if register_formats:
                register_formats()
            if not match_receipt(self.state_directory, changed_targets):
                return False
        plugin = self.plugin_directory
        if self.plugins:
            from ..client_plugins import PluginState

            claude = os.path.dirname(os.path.dirname(plugin))
            if PluginState(claude, self.state_directory).find_missing(self.plugins):
                return False
        return record.is_verified(self.state_directory, plugin) and not find_disabling_settings(plugin)


def capture_state(bundle: Bundle) -> DiskState | None:
    """Return the state after a deploy of `bundle`, or None if a target has changed since."""
    from ..client_plugins import list_requirements
    from .receipt import CLAIMS_FILE, JOURNAL_FILE, RECEIPT_FILE, ReceiptStore

    state_directory = bundle["state"]
    store = ReceiptStore(state_directory)
    receipt = store.load()
    if not receipt or not _has_subsecond_timestamps(store.root):
        return None
    # A target whose directory has never existed is in the bundle only.
    all_targets = [*receipt["targets"].values(), *bundle["targets"].values()]
    directories = {*bundle["excludes"], *(target["needs"] for target in all_targets if "needs" in target)}
    path_exists = _check_existence(directories)
    records = stat_paths(map(store.get_path, (RECEIPT_FILE, JOURNAL_FILE, CLAIMS_FILE)))
    targets = _stat_targets(receipt["targets"], state_directory)
    if targets is None:
        return None
    return DiskState(
        state_directory=state_directory,
        plugin_directory=os.path.dirname(bundle["pack"]),
        path_exists=path_exists,
        records=records,
        targets=targets,
        plugins=list_requirements(bundle),
    )


def save_state(bundle: Bundle, key: str) -> None:
    """Save the state after a deploy over SSH. `key` identifies its request."""
    if state := capture_state(bundle):
        # The probe reads the first line, to import this module from the deployed pack.
        data = os.fsencode(state.plugin_directory) + b"\n" + marshal.dumps((key, vars(state)))
        try:
            files.write_private(state.state_directory + SAVED_STATE_FILE, data)
        except OSError:
            pass  # the next deploy builds a full plan


def load_current_key(path: str) -> str:
    """Return the key that was saved at `path`, if its state is current and no hook is failing."""
    from ..hook_failures import list_failing_hooks

    key, attributes = marshal.loads((files.read_file(path) or b"").partition(b"\n")[2])
    state = DiskState(**attributes)
    return key if state.is_current() and not list_failing_hooks(state.state_directory) else ""


def stat_paths(paths: Iterable[str]) -> Signatures:
    return {path: files.get_stat_signature(path) for path in paths}


def find_changed_paths(signatures: Signatures) -> list[str]:
    """Return the paths whose current stat signature differs from the one in `signatures`."""
    return [path for path, expected in signatures.items() if files.get_stat_signature(path) != expected]


def _has_subsecond_timestamps(path: str) -> bool:
    signature = files.get_stat_signature(path)
    return signature is not None and signature[0] % 10**9 != 0


def _check_existence(directories: set[str]) -> dict[str, bool]:
    """Return the existence of `directories`, of each `.git` at or above them, and of systemd."""
    from ..projects import iter_ancestors

    paths = {*directories, "/run/systemd/system"}
    for directory in directories:
        paths.update(ancestor + "/.git" for ancestor in iter_ancestors(os.path.realpath(directory)))
    return {path: os.path.exists(path) for path in paths}


def _stat_targets(paths: Iterable[str], state_directory: str) -> Signatures | None:
    """Return the signatures of `paths`, or None if a recently written one differs from the receipt."""
    signatures = stat_paths(paths)
    paths_to_compare = []
    for path, signature in signatures.items():
        if signature is None:
            paths_to_compare.append(path)
            continue
        change_time_ns, size, _ = signature
        if change_time_ns <= PROCESS_START_NS - TIMESTAMP_TICK_NS:
            continue
        if size > LARGE_FILE_BYTES:
            # Parsing a large shared file again would double this deploy's time, so the next one does that.
            signatures[path] = None
        else:
            paths_to_compare.append(path)
    return signatures if match_receipt(state_directory, paths_to_compare) else None


def match_receipt(state_directory: str, paths: list[str]) -> bool:
    """Return whether afleet's content in each of `paths` is what the receipt records."""
    from .ownership import Policy
    from .plan import Planner
    from .receipt import ReceiptStore, create_empty_receipt

    store = ReceiptStore(state_directory)
    targets = (store.load() or create_empty_receipt())["targets"]
    planner = Planner(store, targets, Policy())
    return all(path in targets and not planner.plan_step(path, targets[path]).changes for path in paths)
