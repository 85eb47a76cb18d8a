"""Cache what is parsed, checked and rendered from one source file, by the content of its inputs.

A key holds every input of its value, and no timestamp, so an entry can be unused but never stale. Only code
that runs inside `SourceCache.activate` is cached; elsewhere the same functions compute their results.
"""

import contextlib
import functools
import marshal
from collections.abc import Callable, Iterator
from contextvars import ContextVar
lazy import hashlib

CANONICAL_MARSHAL_PROTOCOL = 2  # later versions also encode object identity, so equal keys could differ
# Unused entries are kept up to these limits, because they may be for a machine that this deploy skips.
UNUSED_BYTES_PER_USED_BYTE = 2
MIN_UNUSED_BYTES = 2**16

# The marshalled value by the digest of its key, most recently used first.
type Entries = dict[bytes, bytes]

_active_cache: ContextVar[SourceCache | None] = ContextVar("source_cache", default=None)


class SourceCache:
    def __init__(self, stored_entries: Entries) -> None:
        self._stored_entries = stored_entries
        self._used_entries: Entries = {}
        self.has_new_entries = False  # since the last call of `export_entries`

    @contextlib.contextmanager
    def activate(self) -> Iterator[None]:
        token = _active_cache.set(self)
        try:
            yield
        finally:
            _active_cache.reset(token)

    def get_or_compute[Value](self, key: object, compute: Callable[[], Value]) -> Value:
        """Return a copy of the value for `key`, so that the caller may modify it."""
        value: Value
        try:
            digest = hashlib.sha256(marshal.dumps(key, CANONICAL_MARSHAL_PROTOCOL)).digest()  # type: ignore[arg-type]
        except ValueError:  # `key` nests too deeply, or has a subclass of a built-in type
            return compute()
        if entry := self._used_entries.get(digest) or self._stored_entries.get(digest):
            self._used_entries[digest] = entry
            value = marshal.loads(entry)
            return value
        value = compute()
        with contextlib.suppress(ValueError):
            self._used_entries[digest] = marshal.dumps(value)  # type: ignore[arg-type]
            self.has_new_entries = True
        return value

    def export_entries(self) -> Entries:
        """Return the entries to store: all used ones, and the most recently used of the others."""
        self.has_new_entries = False
        entries = self._used_entries.copy()
        remaining_bytes = MIN_UNUSED_BYTES + UNUSED_BYTES_PER_USED_BYTE * sum(map(len, entries.values()))
        for digest, entry in self._stored_entries.items():
            size = len(digest) + len(entry)
            if digest not in entries and size <= remaining_bytes:
                entries[digest] = entry
                remaining_bytes -= size
        return entries


def get_or_compute[Value](key: object, compute: Callable[[], Value]) -> Value:
    """Return the result of `compute`, which must depend on `key` alone. An exception is not cached."""
    cache = _active_cache.get()
    return cache.get_or_compute(key, compute) if cache else compute()


def memoize[*Arguments, Value](function: Callable[[*Arguments], Value]) -> Callable[[*Arguments], Value]:
    """Cache a pure `function` whose arguments and result consist of built-in types."""
    name = f"{function.__module__}.{function.__qualname__}"

    @functools.wraps(function)
    def call_memoized(*arguments: *Arguments) -> Value:
        return get_or_compute((name, arguments), lambda: function(*arguments))

    return call_memoized
