"""Read the conversations that Claude Code, Codex and Antigravity have saved on this machine."""

import itertools
import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Protocol, TypedDict

from afleet.agents.conversations import antigravity, claude, codex
from afleet.agents.transcripts import mask_and_truncate
from afleet.pack.errors import AfleetError, UsageError
from afleet.pack.mail.queries import format_timestamp

MAX_MESSAGE_LENGTH = 8000
MAX_TITLE_LENGTH = 120


class ConversationReader(Protocol):
    """The functions that each app's module provides."""

    def iter_conversations(self) -> Iterator[tuple[str, Path]]:
        """Yield the id and the path of each saved conversation."""

    def read_working_directory(self, path: Path) -> str:
        """Return the directory in which the conversation ran, or an empty string if it is unknown."""

    def iter_messages(self, path: Path) -> Iterator[tuple[str, str]]:
        """Yield the role and the text of each message, oldest first."""


READERS: dict[str, ConversationReader] = {"claude": claude, "codex": codex, "agy": antigravity}
APP_ALIASES = {"antigravity": "agy", "claude-code": "claude"}


class ConversationFile(NamedTuple):
    app: str
    conversation_id: str
    path: Path


class ConversationSummary(TypedDict):
    app: str  # also the name of its backend
    id: str
    title: str  # the start of its first prompt
    cwd: str
    time: str  # ISO 8601


class ConversationMessage(TypedDict):
    role: str
    text: str


def list_conversations(app: str = "", limit: int = 20) -> list[ConversationSummary]:
    """Return the conversations of `app`, or of every app if it is empty, newest first."""
    apps = [_resolve_app(app)] if app else list(READERS)
    conversation_files = [file for name in apps for file in _find_files(name).values()]
    conversation_files.sort(key=lambda file: file.path.stat().st_mtime, reverse=True)
    summaries = (summary for summary in map(_summarize_file, conversation_files) if summary["title"])
    return list(itertools.islice(summaries, max(limit, 0)))


def read_messages(app: str, id_prefix: str, limit: int = 50) -> list[ConversationMessage]:
    """Return the last `limit` messages of a conversation, masked and truncated."""
    file = _get_file(app, id_prefix)
    last_messages = deque(READERS[file.app].iter_messages(file.path), maxlen=max(limit, 1))
    return [
        {"role": role, "text": mask_and_truncate(text, MAX_MESSAGE_LENGTH)} for role, text in last_messages
    ]


def get_resumable_conversation(app: str, id_prefix: str) -> ConversationSummary:
    """Return a conversation for an agent to continue. Raise if its directory no longer exists."""
    summary = _summarize_file(_get_file(app, id_prefix))
    if summary["cwd"] and not os.path.isdir(summary["cwd"]):
        raise AfleetError(
            f"The conversation ran in {summary['cwd']}, which no longer exists. "
            "Restore that directory, or only read the conversation."
        )
    return summary


def _resolve_app(app: str) -> str:
    name = APP_ALIASES.get(app.lower(), app.lower())
    if name not in READERS:
        raise UsageError(f'afleet reads no conversations of "{app}". The apps are {", ".join(READERS)}.')
    return name


def _find_files(app: str) -> dict[str, ConversationFile]:
    """Return the conversations of `app` by id."""
    return {
        conversation_id: ConversationFile(app, conversation_id, path)
        for conversation_id, path in READERS[app].iter_conversations()
        if path.is_file()
    }


def _get_file(app: str, id_prefix: str) -> ConversationFile:
    """Return the only conversation that matches `id_prefix`, which is untrusted and never put in a path."""
    app = _resolve_app(app)
    files_by_id = _find_files(app)
    if id_prefix in files_by_id:
        return files_by_id[id_prefix]
    matches = [
        file for file in files_by_id.values() if id_prefix and file.conversation_id.startswith(id_prefix)
    ]
    if len(matches) != 1:
        raise AfleetError(
            f'{len(matches)} saved {app} conversations have the id "{id_prefix}". Give one from the list.'
        )
    return matches[0]


def _summarize_file(file: ConversationFile) -> ConversationSummary:
    reader = READERS[file.app]
    first_prompt = next((text for role, text in reader.iter_messages(file.path) if role != "assistant"), "")
    return {
        "app": file.app,
        "id": file.conversation_id,
        "title": " ".join(mask_and_truncate(first_prompt).split())[:MAX_TITLE_LENGTH],
        "cwd": reader.read_working_directory(file.path),
        "time": format_timestamp(file.path.stat().st_mtime),
    }
