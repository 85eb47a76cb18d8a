"""Parse and format the YAML front matter of a rule or a skill."""

import contextlib
import functools
import json
import re
from typing import NamedTuple

from afleet.pack.json_types import JsonObject
from afleet.repo import formats, source_cache

# A top-level `key: value` with its continuation lines, or one item of a list.
SCALAR = r"(?m)^([\w-]+:[ \t]+)(\S.*(?:\n[ \t]+\S.*)*)|^([ \t]*-[ \t]+)(\S.*)"
ENTRY_START = r"(?m)^(?=[^\s#-])"


class FrontMatter(NamedTuple):
    fields: JsonObject  # booleans are strings, with their original spelling
    error: str | None  # if set, `fields` has only the valid entries
    error_line: int | None


def parse_front_matter(text: str) -> FrontMatter:
    return FrontMatter(*_parse_valid_entries(text)) if text else FrontMatter({}, None, None)


@source_cache.memoize
@functools.lru_cache(maxsize=256)
def _parse_valid_entries(text: str) -> tuple[JsonObject, str | None, int | None]:
    try:
        return _parse_fields(text), None, None
    except formats.ParseError as error:
        # One invalid entry must not hide another, such as `disable-model-invocation`.
        fields: JsonObject = {}
        for entry in re.split(ENTRY_START, text):
            with contextlib.suppress(formats.ParseError):
                fields |= _parse_fields(entry)
        return fields, error.message, error.line


def _parse_fields(text: str) -> JsonObject:
    """Parse `text`. Like Claude Code, accept unquoted values such as `**/*.sql` or `Use when: ...`."""
    try:
        fields = _parse_text(text)
    except formats.ParseError:
        fields = _parse_text(re.sub(SCALAR, _quote_if_invalid, text))
    if not isinstance(fields, dict | None):
        raise formats.ParseError("not a map of names to values.", 1)
    return fields or {}


def format_fields(fields: JsonObject) -> str:
    keys = (key if re.fullmatch(r"[\w-]+", key) else json.dumps(key) for key in fields)
    values = (json.dumps(value, ensure_ascii=False) for value in fields.values())
    return "".join(f"{key}: {value}\n" for key, value in zip(keys, values, strict=True))


def _parse_text(text: str) -> object:
    return formats.parse_yaml(text.encode(), booleans_as_text=True, allow_duplicates=True)


def _quote_if_invalid(match: re.Match[str]) -> str:
    try:
        _parse_text(match[0])
    except formats.ParseError:
        value = " ".join((match[2] or match[4]).split())
        return (match[1] or match[3]) + json.dumps(value, ensure_ascii=False)
    return match[0]
