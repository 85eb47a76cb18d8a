"""Load and store the render caches, under a key that identifies the code which fills them."""

import contextlib
import functools
import hashlib
import marshal
import os
from collections.abc import Callable, Iterator
from typing import Any

from afleet import cache
from afleet.pack.converge.disk_state import PROCESS_START_NS, stat_paths
from afleet.repo.source_cache import CANONICAL_MARSHAL_PROTOCOL, Entries, SourceCache
from afleet.repo.tree import PACKAGE_DIRECTORY, Tree

SOURCE_CACHE_ENTRY = "sources"


class RenderCache:
    """The cached results for the repo files `tree`. Without `store`, the cache is only read."""

    def __init__(self, tree: Tree, pack: Tree, *, store: bool) -> None:
        self._tree = tree
        # The signatures of afleet's modules and schemas that determine what a repo renders to.
        self.renderer_files = stat_paths(_iter_renderer_files())
        self._code_digest = _compute_digest(self.renderer_files, pack)
        # A process that started before an upgrade may still run the previous modules.
        self._may_store = store and all(
            signature and signature[0] <= PROCESS_START_NS for signature in self.renderer_files.values()
        )

    def get_or_compute[Value](self, name: str, key: object, compute: Callable[[], Value]) -> Value:
        """Cache a value that depends on all the repo's files and on `key`."""
        return cache.get_or_compute(name, (self._tree_digest, key), compute, store=self._may_store)

    @contextlib.contextmanager
    def activate_source_cache(self) -> Iterator[None]:
        """Activate the source cache for the block, and store its new entries unless the block raises."""
        with self._source_cache.activate():
            yield
        if self._source_cache.has_new_entries and self._may_store:
            cache.store_entry(SOURCE_CACHE_ENTRY, self._code_digest, self._source_cache.export_entries())

    @functools.cached_property
    def _tree_digest(self) -> str:
        return _compute_digest(self._code_digest, self._tree)

    @functools.cached_property
    def _source_cache(self) -> SourceCache:
        entries: Entries = cache.get_or_compute(SOURCE_CACHE_ENTRY, self._code_digest, dict, store=False)
        return SourceCache(entries)


def _compute_digest(prefix: Any, tree: Tree) -> str:
    """Return a digest of `prefix`, which consists of built-in types, and of the files in `tree`."""
    files = [(source.origin, source.mode, len(source.data)) for source in tree.values()]
    digest = hashlib.sha256(marshal.dumps((prefix, files), CANONICAL_MARSHAL_PROTOCOL))
    for source in tree.values():
        digest.update(source.data)
    return digest.hexdigest()


def _iter_renderer_files() -> Iterator[str]:
    for package in ("repo", "render"):
        for directory, _, names in os.walk(f"{PACKAGE_DIRECTORY}/{package}"):
            yield from (f"{directory}/{name}" for name in names if name.endswith((".py", ".json")))
