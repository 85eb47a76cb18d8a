"""In-memory caches of what is slow to read, valid until its files change. Do not mutate the results."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, NamedTuple

from afleet.agents import backends
from afleet.membership import join
from afleet.pack import files
from afleet.pack.errors import AfleetError
from afleet.repo import loader, machine_config, squads, tree
from afleet.repo.model import Fleet
from afleet.repo.validation import ValidationErrors

# Two writes within one tick of the file system's clock can leave the same signature.
MIN_FILE_AGE_NANOSECONDS = 50_000_000


class FileSignature(NamedTuple):
    path: str
    ctime_ns: int = 0
    size: int = 0
    inode: int = 0


class _CacheEntry(NamedTuple):
    signatures: list[FileSignature]
    key: object
    value: Any
    time_ns: int


_cache: dict[str, _CacheEntry] = {}
_locks: dict[str, threading.Lock] = {}
_shared_signatures: ContextVar[dict[tuple[str, ...], list[FileSignature]]] = ContextVar("shared_signatures")


def get_or_compute[Value](
    name: str,
    paths: list[str],
    compute: Callable[[], Value],
    key: object = None,
    max_age_seconds: float = math.inf,
) -> Value:
    """Return the value cached as `name`. Call `compute` if `key`, or a file below `paths`, has changed."""
    with _locks.setdefault(name, threading.Lock()):  # concurrent requests share one computation
        now = time.time_ns()
        signatures = _read_shared_signatures(paths)
        entry = _cache.get(name)
        value: Value
        is_unchanged = entry and entry.signatures == signatures and entry.key == key
        if entry and is_unchanged and abs(now - entry.time_ns) < max_age_seconds * 1e9:
            value = entry.value
            return value
        value = compute()
        if all(abs(now - signature.ctime_ns) >= MIN_FILE_AGE_NANOSECONDS for signature in signatures):
            _cache[name] = _CacheEntry(signatures, key, value, now)
        return value


@contextmanager
def share_signatures() -> Iterator[None]:
    """Let the cache lookups in the block, which must change no file, stat each set of paths only once."""
    with _shared_signatures.set({}):
        yield


def _read_shared_signatures(paths: list[str]) -> list[FileSignature]:
    shared = _shared_signatures.get({})
    if (key := tuple(paths)) not in shared:
        shared[key] = read_signatures(paths)
    return shared[key]


def load_fleet(root: str) -> Fleet:
    """Return the inventory without its invalid values, which `list_inventory_errors` reports."""
    return _load_partial_fleet(root)[0]


def list_inventory_errors(root: str) -> list[str]:
    return list(_load_partial_fleet(root)[1].errors)


def _load_partial_fleet(root: str) -> tuple[Fleet, ValidationErrors]:
    return get_or_compute("fleet", list_repo_paths(root), lambda: loader.load_partial_fleet(root))


def load_blueprints(root: str) -> dict[str, squads.Blueprint | str]:
    """Return the blueprints by name, with the error message in place of an invalid one."""

    def load_blueprint(name: str) -> squads.Blueprint | str:
        try:
            return squads.load_blueprint(root, name, backends.NAMES)
        except AfleetError as error:
            return str(error)

    paths = [f"{root}/{squads.DIRECTORY}"]
    return get_or_compute(
        "squads", paths, lambda: {name: load_blueprint(name) for name in squads.read_blueprint_sources(root)}
    )


def list_join_requests(root: str) -> list[join.JoinRequest]:
    """Return the join requests as of the last fetch."""
    if not os.path.exists(root + "/.git"):
        return []
    return get_or_compute("join", _list_join_ref_paths(root), lambda: join.list_requests(root, fetch=False))


def list_repo_paths(root: str) -> list[str]:
    """Return the files and directories on which the inventory and a render depend."""
    return [
        machine_config.get_config_path(),
        *(f"{root}/{directory}" for directory in tree.SOURCE_DIRECTORIES),
    ]


def list_ref_paths(root: str) -> list[str]:
    """Return the files that hold HEAD and every ref, including those fetched from the remote."""
    return [f"{root}/.git/{name}" for name in ("HEAD", "refs", "packed-refs", "reftable")]


def _list_join_ref_paths(root: str) -> list[str]:
    return [f"{root}/.git/{name}" for name in (join.REQUEST_REF_PREFIX, "packed-refs", "reftable")]


def read_signatures(paths: list[str]) -> list[FileSignature]:
    """Return the signatures of `paths` and of everything below them."""
    signatures = []
    stack = list(paths)
    while stack:
        path = stack.pop()
        signatures.append(FileSignature(path, *(files.get_stat_signature(path) or ())))
        with suppress(OSError):  # `path` is missing, or is not a directory
            stack += [
                f"{path}/{name}" for name in sorted(os.listdir(path)) if name not in tree.IGNORED_ENTRY_NAMES
            ]
    return signatures
