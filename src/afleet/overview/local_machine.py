"""Measure this machine for a long-running server: again whenever a file that the plan depends on changes."""

import json
import os
import subprocess
import sys
import threading
import time
from typing import NamedTuple

from afleet.deploy import formats, stat_cache
from afleet.deploy.result import Result
from afleet.overview import sources
from afleet.pack import hook_failures
from afleet.pack.converge import disk_state, verification
from afleet.pack.converge.receipt import CLAIMS_FILE, JOURNAL_FILE, RECEIPT_FILE, ReceiptStore
from afleet.pack.credentials import mask_credentials
from afleet.pack.errors import AfleetError
from afleet.pack.paths import get_local_paths
from afleet.pack.verify import health, record
from afleet.pack.verify.switches import find_disabling_settings
from afleet.repo import machine_config

PLAN_TIMEOUT_SECONDS = 60
# No stat signature covers an installed program, a new project directory or Codex's trust in the hooks.
MAX_AGE_SECONDS = 60
CLIENT_STATE_FILE = "/.claude.json"  # Claude Code rewrites it many times a minute


class Measurement(NamedTuple):
    result: Result  # as in `afleet status`
    time: float  # a Unix timestamp


class _CacheEntry(NamedTuple):
    fingerprint: object
    measurement: Measurement


_entry: _CacheEntry | None = None
_measurement_lock = threading.Lock()  # concurrent requests share one measurement
_refresh_lock = threading.Lock()  # held while a background thread replaces an expired measurement


def measure_local_machine(root: str) -> Measurement:
    """Return the local plan and hook health. This waits for a new plan only if the fingerprint changed."""
    entry = _entry
    if not entry or entry.fingerprint != read_fingerprint(root):
        return _update_measurement(root)
    if _is_expired(entry.measurement) and _refresh_lock.acquire(blocking=False):
        threading.Thread(target=_refresh_measurement, args=[root], daemon=True).start()
    return entry.measurement


def get_last_result() -> Result | None:
    return _entry.measurement.result if _entry else None


def read_fingerprint(root: str) -> object:
    """Return a value that changes with the fleet repo, the deployed files and the hooks' state."""
    state = get_local_paths().state
    store = ReceiptStore(state)
    record_paths = [store.get_path(name) for name in (RECEIPT_FILE, JOURNAL_FILE, CLAIMS_FILE)]
    plugin, targets = sources.get_or_compute("targets", record_paths, lambda: _list_targets(store))
    git_paths = [f"{root}/{name}" for name in stat_cache.GIT_STATE_PATHS]
    watched_paths = [path for path in targets if not _is_client_state_as_deployed(path, record_paths)]
    return (
        sources.read_signatures([*sources.list_repo_paths(root), *git_paths, *record_paths]),
        disk_state.stat_paths(watched_paths),
        plugin and (record.read_signatures(state, plugin), find_disabling_settings(plugin)),
        hook_failures.list_failing_hooks(state),
    )


def _list_targets(store: ReceiptStore) -> tuple[str, list[str]]:
    """Return the plugin directory and the deployed paths."""
    try:
        receipt = store.load()
    except AfleetError:
        return "", []  # the plan reports a damaged receipt
    return (verification.get_plugin_directory(receipt), list(receipt["targets"])) if receipt else ("", [])


def _is_client_state_as_deployed(path: str, record_paths: list[str]) -> bool:
    """Return whether `path` is Claude Code's state file, and afleet's keys in it match the receipt."""
    if not path.endswith(CLIENT_STATE_FILE):
        return False
    formats.register_formats()
    state = get_local_paths().state
    try:
        return sources.get_or_compute(
            path, [path, *record_paths], lambda: disk_state.match_receipt(state, [path])
        )
    except AfleetError:
        return False


def _is_expired(measurement: Measurement) -> bool:
    return not 0 <= time.time() - measurement.time < MAX_AGE_SECONDS


def _refresh_measurement(root: str) -> None:
    try:
        _update_measurement(root)
    finally:
        _refresh_lock.release()


def _update_measurement(root: str) -> Measurement:
    global _entry
    with _measurement_lock:
        fingerprint = read_fingerprint(root)
        if _entry and _entry.fingerprint == fingerprint and not _is_expired(_entry.measurement):
            return _entry.measurement
        # After this wait, a write that the plan misses cannot leave a signature as it is in `fingerprint`.
        time.sleep(disk_state.TIMESTAMP_TICK_NS / 1e9)
        start_time = time.time()
        result = _read_stat_cache(root) or _run_plan_process(root)
        _entry = _CacheEntry(fingerprint, Measurement(result, start_time))
        return _entry.measurement


def _read_stat_cache(root: str) -> Result | None:
    """Return an empty plan if the stat cache shows that `afleet status` would find nothing."""
    try:
        cache = stat_cache.load_current_cache(["status"])
    except AfleetError, OSError:
        return None  # the plan reports it
    if not cache or cache.root != root:
        return None
    state = cache.disk_state.state_directory
    receipt = ReceiptStore(state).load()
    hooks = health.get_hook_health(state, cache.disk_state.plugin_directory, {})
    return Result(cache.machine, [], deployed=receipt["origin"] if receipt else None, hooks=hooks)


def _run_plan_process(root: str) -> Result:
    command = [sys.executable, "-P", "-m", "afleet.overview.plan_process", root]
    try:
        process = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=PLAN_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        cause = f"The plan did not finish in {PLAN_TIMEOUT_SECONDS} s."
    else:
        if process.returncode == 0:
            return Result(**json.loads(process.stdout))
        last_line = os.fsdecode(process.stderr).strip().rpartition("\n")[2]
        cause = f"The plan exited with status {process.returncode}. {mask_credentials(last_line)}"
    return Result(machine_config.get_machine_name(), [], f"{cause}\nRun `afleet status` for details.")
