"""Find SQL keywords in a command's arguments, its .sql files and its standard input."""

from __future__ import annotations

import os
import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ...effects import Command

MAX_FILE_BYTES = 1024 * 1024
# A string literal or a comment. MySQL runs the content of /*! */.
IGNORED_TEXT = re.compile(r"'[^']*'|--[^\n]*|/\*(?!!).*?(?:\*/|\Z)", re.DOTALL)
OPTION_NAME = re.compile(r"^(?:--[\w-]+=|-\w)")


def select_commands_with_sql(commands: list[Command], phrases: list[str]) -> list[Command]:
    """Return the `commands` whose SQL contains one of `phrases`, outside string literals and comments."""
    alternatives = "|".join(r"\s+".join(map(re.escape, phrase.split())) for phrase in phrases)
    # The lookarounds exclude an identifier, a file name such as truncate.sql, and MySQL's TRUNCATE().
    pattern = re.compile(rf"""(?<![\w."`-])(?:{alternatives})(?![\w.(-])""", re.IGNORECASE)

    def has_phrase(text: str) -> bool:
        return bool(pattern.search(IGNORED_TEXT.sub(" ", text)))

    return [command for command in commands if any(map(has_phrase, _iter_input_texts(command)))]


def _iter_input_texts(command: Command) -> Iterator[str]:
    yield command.read_stdin()
    for argument in command.argv[1:]:
        value = OPTION_NAME.sub("", argument)
        yield value
        path = os.path.join(command.cwd, value)
        if value.lower().endswith(".sql") and os.path.isfile(path) and os.access(path, os.R_OK):
            with open(path, "rb") as file:
                yield file.read(MAX_FILE_BYTES).decode(errors="replace")
