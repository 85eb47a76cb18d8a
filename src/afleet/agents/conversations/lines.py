"""Helpers for conversations that are saved as JSON Lines, to which their app may still be appending."""

from collections.abc import Iterator
from pathlib import Path

from afleet import json_lines
lazy from afleet.pack.json_types import JsonObject


def read_records(path: Path) -> Iterator[JsonObject]:
    with path.open("rb") as file:
        yield from json_lines.parse_objects(file)


def extract_text(content: object) -> str:
    """Return the text of a message's `content`, without tool calls, tool results and images."""
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        return ""
    return "\n".join(str(block["text"]) for block in content if isinstance(block, dict) and "text" in block)
