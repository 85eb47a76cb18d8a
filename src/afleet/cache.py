"""The on-disk cache for values that are slow to compute, such as the parsed inventory and rendered bundles.

An entry is one file that holds a key, a checksum and a value, which is decoded only if the key matches. The
key and the value must consist of built-in types that `marshal` accepts.
"""

import binascii
import marshal
from collections.abc import Callable
from contextlib import suppress
from typing import Any
lazy import shutil

from afleet import __version__
from afleet.pack import files
from afleet.pack.paths import get_local_paths


def get_or_compute[Value](
    name: str, key: object, compute: Callable[[], Value], *, store: bool = True
) -> Value:
    """Return the value of the entry `name` if it was stored under `key`, or else the result of `compute`.

    With `store`, a computed value replaces the entry.
    """
    value: Value
    with suppress(OSError, EOFError, ValueError, TypeError):  # an unreadable or damaged entry is a miss
        stored_key, checksum, data = marshal.loads(files.read_file(_get_entry_path(name)) or b"")
        if stored_key == (__version__, key) and checksum == binascii.crc32(data):
            value = marshal.loads(data)
            return value
    value = compute()
    if store:
        store_entry(name, key, value)
    return value


def store_entry(name: str, key: Any, value: Any) -> None:
    """Replace the entry `name`, if possible. Without it, the next call computes the value again."""
    # A sandbox can forbid the write, and `marshal` rejects types such as dates.
    with suppress(OSError, ValueError):
        data = marshal.dumps(value)
        entry = ((__version__, key), binascii.crc32(data), data)
        files.write_private(_get_entry_path(name), marshal.dumps(entry))


def clear_cache() -> None:
    shutil.rmtree(get_local_paths().cache, ignore_errors=True)


def _get_entry_path(name: str) -> str:
    return f"{get_local_paths().cache}/{name}"
