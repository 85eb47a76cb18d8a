"""Read Antigravity's conversations: SQLite databases of undocumented protobuf, searched for prose."""

import contextlib
import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from afleet.pack.paths import get_local_paths

PRINTABLE_RUN = re.compile(r"[^\x00-\x08\x0b-\x1f\x7f\ufffd]{12,}")


def iter_conversations() -> Iterator[tuple[str, Path]]:
    for path in Path(get_local_paths().home).glob(".gemini/antigravity*/conversations/*.db"):
        yield path.stem, path


def read_working_directory(path: Path) -> str:
    return ""  # the format does not expose it


def iter_messages(path: Path) -> Iterator[tuple[str, str]]:
    for value in _iter_column_values(path):
        decoded = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        for text in PRINTABLE_RUN.findall(decoded):
            if text.count(" ") >= 2:
                yield "unknown", text.strip()


def _iter_column_values(path: Path) -> Iterator[object]:
    uri = f"{path.as_uri()}?mode=ro"
    # One corrupt database must not prevent listing the others.
    with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(uri, uri=True)) as db:
        db.text_factory = bytes
        for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            table = name.decode(errors="replace").replace('"', '""')
            for row in db.execute(f'SELECT * FROM "{table}"'):
                yield from row
