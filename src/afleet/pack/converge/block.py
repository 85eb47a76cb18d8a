"""A Markdown file in which afleet owns one marked block and the user owns the other text."""

from __future__ import annotations

import re

from .documents import DocumentParseError
from .slots import ABSENT

BEGIN_MARKER = "<!-- afleet:begin -->"
END_MARKER = "<!-- afleet:end -->"
# A file may start with the block, and an editor may put a byte-order mark before it.
MARKER_PATTERN = re.compile(r"(?m)(?:^|(?<=\A\ufeff))<!-- afleet:(begin|end) -->[ \t]*(?:\r?\n|\Z)")


class BlockDocument:
    def __init__(self, data: bytes | None, created_paths: list[list[str]]) -> None:
        try:
            self.content = (data or b"").decode()
        except UnicodeDecodeError:
            raise DocumentParseError("it is not UTF-8 text") from None
        self.newline = "\r\n" if "\r\n" in self.content else "\n"

    def _find_markers(self) -> list[re.Match[str]]:
        """Return the begin and end markers, or an empty list if the file has no block."""
        markers = list(MARKER_PATTERN.finditer(self.content))
        if [marker[1] for marker in markers] not in ([], ["begin", "end"]):
            raise DocumentParseError(
                f"it needs one {BEGIN_MARKER} line and then one {END_MARKER} line, or neither"
            )
        return markers

    def get(self, slot: str, expected: object) -> object:
        markers = self._find_markers()
        if not markers:
            return ABSENT
        begin, end = markers
        return self.content[begin.end() : end.start()].replace("\r\n", "\n")

    def put(self, slot: str, value: object) -> None:
        block = f"{BEGIN_MARKER}\n{value}{END_MARKER}\n".replace("\n", self.newline)
        if markers := self._find_markers():
            begin, end = markers
            self.content = self.content[: begin.start()] + block + self.content[end.end() :]
        elif self.content:
            self.content += self.newline + block
        else:
            self.content = block

    def remove(self, slot: str) -> None:
        begin, end = self._find_markers()
        prefix = self.content[: begin.start()]
        suffix = self.content[end.end() :]
        # Also remove the newline that `put` added, unless that would join two of the user's lines.
        if not suffix or prefix.endswith(self.newline * 2):
            prefix = prefix.removesuffix(self.newline)
        self.content = prefix + suffix

    def dump(self) -> bytes:
        return self.content.encode()

    def list_comments(self) -> list[str]:
        return []
