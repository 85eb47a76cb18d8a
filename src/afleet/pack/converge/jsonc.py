"""JSON with comments and trailing commas, as editors allow it in their settings."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

from .comment_preserving import CommentedDocument
from .documents import DocumentParseError
from .slots import ABSENT

# Strings are matched first, so that group 1 never matches inside one.
STRING = r'"(?:[^"\\\n]|\\.)*"?'
COMMENT = re.compile(STRING + r"|(//[^\n]*|/\*.*?(?:\*/|\Z))", re.DOTALL)
TRAILING_COMMA = re.compile(STRING + r"|(,)(?=\s*[}\]])")
SEPARATORS = re.compile(r"[\s,:]*")


class Member(NamedTuple):
    """A key and value in a JSON object, with their offsets in the text."""

    name: str
    start: int
    value_start: int
    end: int


def _blank_matches(pattern: re.Pattern[str], text: str) -> str:
    """Replace each match of group 1 of `pattern` with spaces, which preserves all offsets in `text`."""
    return pattern.sub(lambda match: re.sub(".", " ", match[0]) if match[1] else match[0], text)


def _skip_separators(text: str, offset: int) -> int:
    match = SEPARATORS.match(text, offset)
    return match.end() if match else offset


def _parse_members(strict_json: str, opening_brace: int) -> tuple[list[Member], int]:
    """Return the members of the object at offset `opening_brace`, and the offset of its closing brace."""
    decoder = json.JSONDecoder()
    members = []
    offset = _skip_separators(strict_json, opening_brace + 1)
    while strict_json[offset] != "}":
        name, name_end = decoder.raw_decode(strict_json, offset)
        value_start = _skip_separators(strict_json, name_end)
        _, value_end = decoder.raw_decode(strict_json, value_start)
        members.append(Member(name, offset, value_start, value_end))
        offset = _skip_separators(strict_json, value_end)
    return members, offset


def _get_indent(text: str, offset: int) -> str:
    """Return the leading whitespace of the line that contains `offset`."""
    line = text[text.rfind("\n", 0, offset) + 1 : offset]
    return line[: len(line) - len(line.lstrip())]


class JsoncDocument(CommentedDocument):
    def parse(self, text: str) -> object:
        strict_json = _blank_matches(TRAILING_COMMA, _blank_matches(COMMENT, text))
        try:
            # Editors create an empty file and read it as an empty object.
            return json.loads(strict_json.rstrip() or "{}")
        except (ValueError, RecursionError) as error:
            raise DocumentParseError(f"it is not valid JSON ({error})") from None

    def find_comments(self, text: str) -> list[str]:
        return [comment for comment in COMMENT.findall(text) if comment]

    def edit_text(self, text: str, key_path: list[str], value: object, /) -> str:
        if not _blank_matches(COMMENT, text).strip():
            text = (text.rstrip() + "\n{}\n").lstrip()
        uncommented = _blank_matches(COMMENT, text)
        strict_json = _blank_matches(TRAILING_COMMA, uncommented)

        opening_brace = strict_json.index("{")
        members, closing_brace = _parse_members(strict_json, opening_brace)
        indent_unit = (members and _get_indent(text, members[0].start)) or "  "
        for key in key_path[:-1]:
            opening_brace = {member.name: member for member in members}[key].value_start
            members, closing_brace = _parse_members(strict_json, opening_brace)
        existing = {member.name: member for member in members}.get(key_path[-1])
        if existing and value is ABSENT:
            return self._remove_member(text, uncommented, members, existing)

        parent_indent = _get_indent(text, opening_brace)
        indent = _get_indent(text, members[-1].start) if members else parent_indent + indent_unit
        value_text = json.dumps(value, indent=indent_unit, ensure_ascii=False).replace("\n", "\n" + indent)
        if existing:
            comments = self._format_comments(text[existing.value_start : existing.end], indent)
            key_text = text[existing.start : existing.value_start]
            return text[: existing.start] + comments + key_text + value_text + text[existing.end :]

        # Append the member after the last one and after any comment that follows that.
        members_end = members[-1].end if members else opening_brace + 1
        content_end = len(text[:closing_brace].rstrip())
        trailing_comma = "," if "," in uncommented[members_end:closing_brace] else ""
        separator = "," if members and not trailing_comma else ""
        prefix = text[:members_end] + separator + text[members_end:content_end]
        gap = text[content_end:closing_brace]
        if "\n" not in gap:
            gap = "\n" + parent_indent
        key_text = json.dumps(key_path[-1], ensure_ascii=False)
        return f"{prefix}\n{indent}{key_text}: {value_text}{trailing_comma}{gap}{text[closing_brace:]}"

    def _remove_member(self, text: str, uncommented: str, members: list[Member], member: Member) -> str:
        """Return `text` without `member` and its comma. Comments inside the member are kept."""
        prefix = text[: member.start]
        suffix = text[member.end :]
        if uncommented[member.end :].lstrip().startswith(","):
            comma = uncommented.index(",", member.end) - member.end
            suffix = suffix[:comma] + suffix[comma + 1 :]
        elif len(members) > 1:
            comma = uncommented.index(",", members[-2].end)
            prefix = prefix[:comma] + prefix[comma + 1 :]
        indent = _get_indent(text, member.start)
        prefix += self._format_comments(text[member.start : member.end], indent)
        if suffix.startswith("\n"):
            prefix = prefix.removesuffix("\n" + indent)
        return prefix + suffix

    def _format_comments(self, text: str, indent: str) -> str:
        """Return the comments in `text`, each followed by a newline and `indent`."""
        return "".join(f"{comment}\n{indent}" for comment in self.find_comments(text))
