"""Read Codex's saved conversations."""

import os
from collections.abc import Iterator
from pathlib import Path

from afleet.agents.conversations.lines import extract_text, read_records
from afleet.pack.paths import get_local_paths
lazy from afleet.pack.json_types import JsonObject

ID_LENGTH = 36  # a file's stem ends with the UUID
# Codex injects messages with these prefixes under the role "user".
INJECTED_PREFIXES = (
    "<environment_context>",
    "<user_instructions>",
    "<turn_aborted>",
    "# AGENTS.md instructions",
)


def iter_conversations() -> Iterator[tuple[str, Path]]:
    codex_home = Path(get_local_paths().expand_path(os.environ.get("CODEX_HOME") or "~/.codex"))
    for path in codex_home.glob("sessions/**/rollout-*.jsonl"):
        yield path.stem[-ID_LENGTH:], path


def read_working_directory(path: Path) -> str:
    return next((str(metadata.get("cwd") or "") for metadata in _iter_payloads(path, "session_meta")), "")


def iter_messages(path: Path) -> Iterator[tuple[str, str]]:
    for item in _iter_payloads(path, "response_item"):
        text = extract_text(item.get("content"))
        if item.get("role") in ("user", "assistant") and text and not text.startswith(INJECTED_PREFIXES):
            yield item["role"], text


def _iter_payloads(path: Path, record_type: str) -> Iterator[JsonObject]:
    for record in read_records(path):
        if record.get("type") == record_type and isinstance(record.get("payload"), dict):
            yield record["payload"]
