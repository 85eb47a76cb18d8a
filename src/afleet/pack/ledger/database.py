"""A SQLite connection that raises CorruptDatabaseError from any read that meets a damaged page."""

from __future__ import annotations

import sqlite3

from ..errors import AfleetError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class CorruptDatabaseError(AfleetError, sqlite3.DatabaseError):
    """The database file is damaged."""


class Connection(sqlite3.Connection):
    path = ""

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        cursor: sqlite3.Cursor = self.cursor(_Cursor)
        return cursor.execute(sql, parameters)


def translate_error(path: str, error: BaseException) -> AfleetError:
    """Return the AfleetError that reports the SQLite `error` in the database at `path`."""
    if isinstance(error, CorruptDatabaseError):
        return error
    if type(error) is sqlite3.DatabaseError:  # a full disk or a lock timeout raises a subclass
        return CorruptDatabaseError(
            f"{path} is damaged ({error}). Run `afleet ledger repair`, then try again."
        )
    return AfleetError(f"{path}: {error}. Nothing was stored. Check the disk, then run `afleet doctor`.")


def _report_corruption(method: Any) -> Any:
    """Wrap the cursor method `method`, so that it raises CorruptDatabaseError for a damaged file."""

    def wrapper(cursor: Any, *arguments: object) -> object:
        try:
            return method(cursor, *arguments)
        except sqlite3.DatabaseError as error:
            if type(error) is sqlite3.DatabaseError:
                raise translate_error(cursor.connection.path, error) from None
            raise

    return wrapper


class _Cursor(sqlite3.Cursor):
    execute = _report_corruption(sqlite3.Cursor.execute)
    fetchone = _report_corruption(sqlite3.Cursor.fetchone)
    fetchall = _report_corruption(sqlite3.Cursor.fetchall)
    __next__ = _report_corruption(sqlite3.Cursor.__next__)
