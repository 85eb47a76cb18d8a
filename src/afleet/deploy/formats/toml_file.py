"""Parse a shared TOML file with tomllib, and edit it with tomlkit, which preserves its layout."""

import json
import tomllib
from typing import Any
lazy import difflib

lazy import tomlkit
lazy from tomlkit.exceptions import TOMLKitError

from afleet.pack.converge.comment_preserving import CommentedDocument
from afleet.pack.converge.documents import DocumentParseError
from afleet.pack.converge.slots import ABSENT


class TomlDocument(CommentedDocument):
    def parse(self, text: str) -> object:
        try:
            # A receipt is JSON, so dates become strings.
            return json.loads(json.dumps(tomllib.loads(text), default=str))
        except (ValueError, RecursionError) as error:
            raise DocumentParseError(f"it is not valid TOML ({error})") from None

    def edit_text(self, text: str, path: list[str], value: object) -> str:
        edited_text = _set_key(text, path, value)
        if value is ABSENT:
            return _restore_comments(text, edited_text)
        if isinstance(value, dict) and not self._is_pure_addition(text, edited_text, path):
            # Among dotted keys, a new table header would capture the keys that follow it.
            return _set_key(text, path, value, inline=True)
        return edited_text

    def _is_pure_addition(self, text: str, edited_text: str, path: list[str]) -> bool:
        """Return whether `edited_text` differs from `text` only by the added key at `path`."""
        try:
            content = self.parse(edited_text)
            del _get_parent_table(content, path)[path[-1]]
        except DocumentParseError, KeyError:
            return False
        return content == self.parse(text)


def _get_parent_table(table: Any, path: list[str]) -> Any:
    for key in path[:-1]:
        table = table[key]
    return table


def _set_key(text: str, path: list[str], value: Any, inline: bool = False) -> str:
    """Return `text` with the key at `path` set to `value`, or removed if `value` is ABSENT."""
    try:
        document = tomlkit.parse(text)
        table = _get_parent_table(document, path)
        if value is ABSENT:
            del table[path[-1]]
        elif inline:
            inline_table = tomlkit.inline_table()
            inline_table.update(value)
            table[path[-1]] = inline_table
        else:
            table[path[-1]] = value
    except (TOMLKitError, KeyError) as error:
        raise DocumentParseError(f"afleet cannot change {'.'.join(path)} in it ({error})") from None
    return tomlkit.dumps(document)


def _restore_comments(old_text: str, new_text: str) -> str:
    """Return `new_text` with the comment lines of `old_text` that it lost.

    tomlkit attaches the comment above a table to the previous table, and removes it with that one.
    """
    old_lines = old_text.split("\n")
    new_lines = new_text.split("\n")
    lines = []
    matcher = difflib.SequenceMatcher(None, old_lines, new_lines)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        replacement = new_lines[new_start:new_end]
        if tag != "equal":
            comments = [line for line in old_lines[old_start:old_end] if line.lstrip().startswith("#")]
            lines += [comment for comment in comments if comment not in replacement]
        lines += replacement
    return "\n".join(lines)
