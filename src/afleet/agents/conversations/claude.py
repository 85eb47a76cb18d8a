"""Read Claude Code's saved conversations."""

from collections.abc import Iterator
from pathlib import Path

from afleet.agents.conversations.lines import extract_text, read_records
from afleet.pack.paths import get_local_paths


def iter_conversations() -> Iterator[tuple[str, Path]]:
    for path in Path(get_local_paths().claude).glob("projects/*/*.jsonl"):
        yield path.stem, path


def read_working_directory(path: Path) -> str:
    return next((str(record["cwd"]) for record in read_records(path) if "cwd" in record), "")


def iter_messages(path: Path) -> Iterator[tuple[str, str]]:
    for record in read_records(path):
        if (
            record.get("type") not in ("user", "assistant")
            or record.get("isMeta")
            or record.get("isSidechain")
        ):
            continue
        message = record.get("message")
        if isinstance(message, dict) and (text := extract_text(message.get("content"))):
            yield record["type"], text
