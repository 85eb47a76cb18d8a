"""The base class for formats with comments. It edits only the changed keys in the file's existing text."""

from __future__ import annotations

import json
from collections.abc import Iterator

from .documents import DocumentParseError, TreeDocument
from .slots import ABSENT

UTF8_BOM = b"\xef\xbb\xbf"


class CommentedDocument(TreeDocument):
    """Subclasses implement `parse` and `edit_text`, which receive text with no BOM and LF line endings."""

    def __init__(self, data: bytes | None, created_paths: list[list[str]]) -> None:
        self.data = data or b""
        try:
            self.text = self.data.decode("utf-8-sig").replace("\r\n", "\n")
        except UnicodeDecodeError:
            raise DocumentParseError("it is not UTF-8 text") from None
        super().__init__(self.parse(self.text), created_paths)

    def parse(self, text: str) -> object:
        raise NotImplementedError

    def edit_text(self, text: str, key_path: list[str], value: object, /) -> str:
        """Return `text` with `key_path` set to `value`, or removed if that is ABSENT. Its parent exists."""
        raise NotImplementedError

    def find_comments(self, text: str) -> list[str]:
        """Return the `#` comments in `text`. A `#` inside a string is included too, which is harmless."""
        return [line[line.index("#") :] for line in text.split("\n") if "#" in line]

    def list_comments(self) -> list[str]:
        return self.find_comments(self._apply_edits())

    def _apply_edits(self) -> str:
        """Return the file's text, edited to match `content`."""
        text = self.text
        for key_path, value in _iter_differences(self.parse(text), self.content, []):
            text = self.edit_text(text, key_path, value)
        # In TOML, a map can disappear with its last key, so a missing empty map is not a mismatch.
        if any(value != {} for _, value in _iter_differences(self.parse(text), self.content, [])):
            raise DocumentParseError("afleet cannot change its own keys in it without changing others")
        return text

    def dump(self) -> bytes:
        text = self._apply_edits()
        if b"\r\n" in self.data:
            text = text.replace("\n", "\r\n")
        return text.encode("utf-8-sig" if self.data.startswith(UTF8_BOM) else "utf-8")


def _iter_differences(old: object, new: object, key_path: list[str]) -> Iterator[tuple[list[str], object]]:
    """Yield the key path and new value of each difference. The value of a removed key is ABSENT."""
    if isinstance(old, dict) and isinstance(new, dict):
        # Additions come first: in TOML and YAML, a map can disappear with its last key.
        removed_names = [name for name in old if name not in new]
        for name in [*new, *removed_names]:
            yield from _iter_differences(old.get(name, ABSENT), new.get(name, ABSENT), [*key_path, name])
    elif old is ABSENT or new is ABSENT or json.dumps(old, sort_keys=True) != json.dumps(new, sort_keys=True):
        yield key_path, new
