"""Detect that a deploy has nothing to do from stat signatures alone, as git does for a clean working tree.

A successful deploy saves the signature of every file that it read or wrote. While those are unchanged, a new
plan would be empty. Imports take most of the time of such a deploy, so this module keeps them few or lazy.
"""

import marshal
import os
import time
lazy from collections.abc import Iterable

from afleet.pack import files
from afleet.pack.converge.disk_state import (
    PROCESS_START_NS,
    TIMESTAMP_TICK_NS,
    DiskState,
    capture_state,
    find_changed_paths,
    stat_paths,
)
from afleet.pack.paths import get_local_paths
lazy from afleet.deploy import formats
lazy from afleet.pack.converge.messages import Bundle
lazy from afleet.pack.hooks.handlers.project_layer import CODEX_GLOBAL_LAYER_FILE
lazy from afleet.pack.verify import prerequisites
lazy from afleet.pack.verify.checks import check_hooks
lazy from afleet.repo import tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from afleet.pack.converge.disk_state import Signatures

FORMAT_VERSION = 7  # of the attributes of StatCache and DiskState
GIT_STATE_PATHS = (".git/HEAD", ".git/logs/HEAD", ".git/refs/heads", ".git/packed-refs", ".git/reftable")
# Every variable that affects a plan. tests/deploy/test_stat_cache_inputs.py compares this with probe.sh.
ENVIRONMENT_VARIABLES = (
    "HOME",
    "PATH",
    "AFLEET_INSTALL",
    "AFLEET_PROFILE",
    "AFLEET_REPO",
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "WSL_DISTRO_NAME",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
)


class StatCache:
    """The state of the local machine after a deploy. A plain class, because `dataclasses` imports slowly."""

    def __init__(
        self,
        *,
        machine: str,
        root: str,
        has_remote: bool,
        is_published: bool,
        publish_notes: list[str],
        commands: list[list[str]],
        unreachable_machines: list[str],
        warnings: list[str],
        real_paths: dict[str, str],
        inputs: Signatures,
        disk_state: DiskState,
    ) -> None:
        self.machine = machine
        self.root = root  # of the fleet repo
        self.has_remote = has_remote
        self.is_published = is_published  # whether a deploy has no commit to publish
        self.publish_notes = publish_notes  # about changes that the other machines cannot get
        self.commands = commands  # the command lines that would have nothing to do
        self.unreachable_machines = unreachable_machines
        self.warnings = warnings  # about the fleet repo
        self.real_paths = real_paths  # of the home directory and the projects
        self.inputs = inputs  # what the plan read
        self.disk_state = disk_state

    def is_current(self) -> bool:
        """Return whether a new plan would be empty, with the hooks in force."""
        if any(os.path.realpath(path) != real_path for path, real_path in self.real_paths.items()):
            return False
        if _has_changed_inputs(find_changed_paths(self.inputs), self.inputs):
            return False
        return self.disk_state.is_current(lambda: formats.register_formats())  # the lambda defers the import


def load_current_cache(command: list[str]) -> StatCache | None:
    """Return the cache if it shows that the command line `command` has nothing to do, and otherwise None."""
    cache = _read_cache()
    if not cache or command not in cache.commands or not cache.is_current():
        return None
    if command[0] == "deploy" and not cache.is_published:
        return None
    plugin = cache.disk_state.plugin_directory
    if command == ["status"]:
        if os.path.exists(plugin + CODEX_GLOBAL_LAYER_FILE):
            return None  # only Codex knows whether it trusts the hooks, and a full plan asks it
        if check_hooks(plugin, guards_only=True):
            return None
        # No stat signature changes when the kernel stops allowing user namespaces.
        user_path = os.path.dirname(os.path.dirname(plugin)) + "/settings.json"
        project_paths = [
            path for path in cache.disk_state.targets if path.endswith(prerequisites.LOCAL_SETTINGS_FILE)
        ]
        if any(map(_has_unmet_prerequisites, [user_path, *project_paths])):
            return None
    return cache


def _has_unmet_prerequisites(settings_path: str) -> bool:
    settings = files.read_json_object(settings_path)
    return bool(prerequisites.find_unmet_prerequisites(lambda key: prerequisites.get_setting(settings, key)))


def wait_for_timestamp_tick() -> None:
    """Sleep until any further write gets a change time after PROCESS_START_NS. Call before reading inputs."""
    remaining_ns = PROCESS_START_NS + TIMESTAMP_TICK_NS - time.time_ns()
    time.sleep(min(max(remaining_ns, 0), TIMESTAMP_TICK_NS) / 1e9)


def save_cache(
    bundle: Bundle,
    input_paths: Iterable[str],
    *,
    root: str,
    has_remote: bool,
    is_published: bool,
    publish_notes: list[str],
    commands: list[list[str]],
    unreachable_machines: list[str],
    warnings: list[str],
    real_paths: dict[str, str],
) -> None:
    """Save the cache after a deploy of `bundle`, unless an input or a target changed during that deploy."""
    formats.register_formats()
    inputs = _stat_inputs(input_paths)
    disk_state = capture_state(bundle)
    if inputs is None or disk_state is None:
        return
    cache = StatCache(
        machine=bundle["machine"],
        root=root,
        has_remote=has_remote,
        is_published=is_published,
        publish_notes=publish_notes,
        commands=commands,
        unreachable_machines=unreachable_machines,
        warnings=warnings,
        real_paths=real_paths,
        inputs=inputs,
        disk_state=disk_state,
    )
    _write_cache(cache)


def mark_published(root: str) -> None:
    """Record that the remote has HEAD of `root`. A later commit invalidates the whole cache."""
    cache = _read_cache()
    if cache and cache.root == root and not cache.is_published:
        cache.is_published = True
        _write_cache(cache)


def _write_cache(cache: StatCache) -> None:
    attributes = vars(cache) | {"disk_state": vars(cache.disk_state)}
    try:
        files.write_private(_get_cache_path(), marshal.dumps((_get_cache_key(), attributes)))
    except OSError:
        pass  # The cache is optional; without it the next deploy builds a full plan.


def _get_cache_path() -> str:
    return get_local_paths().cache + "/settled"


def _get_cache_key() -> list[str | int | None]:
    """Return what identifies this installation of afleet, its cache format and its environment."""
    return [__file__, FORMAT_VERSION, *map(os.environ.get, ENVIRONMENT_VARIABLES)]


def _read_cache() -> StatCache | None:
    try:
        key, attributes = marshal.loads(files.read_file(_get_cache_path()) or b"")
    except EOFError, ValueError, TypeError, OSError:
        return None
    if key != _get_cache_key():
        return None
    return StatCache(**attributes | {"disk_state": DiskState(**attributes["disk_state"])})


def _stat_inputs(paths: Iterable[str]) -> Signatures | None:
    """Return the signatures of `paths`, or None if one of them changed after this process started."""
    current_tick_start_ns = time.time_ns() - TIMESTAMP_TICK_NS
    signatures = stat_paths(paths)
    changed_paths = []
    for path, signature in signatures.items():
        change_time_ns = signature[0] if signature else 0
        if change_time_ns > PROCESS_START_NS:
            changed_paths.append(path)
        if change_time_ns > current_tick_start_ns:
            signatures[path] = None  # another write in this tick could leave the signature the same
    return None if _has_changed_inputs(changed_paths, signatures) else signatures


def _has_changed_inputs(changed_paths: list[str], input_paths: Iterable[str]) -> bool:
    """Return whether `changed_paths` has a file, or a directory whose entries differ from `input_paths`.

    A directory's signature also changes when an editor saves by renaming, or Python adds a __pycache__.
    """
    if not changed_paths:
        return False
    if not all(path.endswith("/") for path in changed_paths):
        return True
    expected_entries: dict[str, set[str]] = {directory: set() for directory in changed_paths}
    for path in input_paths:
        parent = path[: path.rfind("/", 0, -1) + 1]
        if parent in expected_entries:
            expected_entries[parent].add(path)
    return any(_list_directory(directory) != entries for directory, entries in expected_entries.items())


def _list_directory(directory: str) -> set[str] | None:
    try:
        return {entry.path + "/" if entry.is_dir() else entry.path for entry in tree.list_entries(directory)}
    except OSError:
        return None
