"""Read a session's activity from its app's own files, ignoring whatever has an unexpected format."""

from __future__ import annotations

import json
import os

from ..session import sanitize_session_id

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ..json_types import JsonObject
    from .records import SessionActivity

MAX_TAIL_BYTES = 1 << 20
CLOSED_TASK_STATUSES = ("completed", "deleted")


def read_activity(
    claude_directory: str, session_id: str, transcript_path: str, *, has_answer: bool
) -> SessionActivity:
    """Return the session's open `tasks` and, unless `has_answer`, its last `answer` and `worked`."""
    activity: SessionActivity = {}
    tail = _read_tail(transcript_path)
    if not has_answer:
        for block in _iter_assistant_blocks(tail, b'"assistant"'):
            activity["worked"] = True
            if block.get("type") == "text" and block.get("text"):
                activity["answer"] = str(block["text"])
                break
    todo_blocks = (
        block for block in _iter_assistant_blocks(tail, b'"TodoWrite"') if block.get("name") == "TodoWrite"
    )
    tasks = _read_task_files(f"{claude_directory}/tasks/{sanitize_session_id(session_id)}")
    if tasks is None:
        tasks = _get_field(_get_field(next(todo_blocks, None), "input"), "todos")
    if isinstance(tasks, list):
        open_tasks = [
            task
            for task in tasks
            if isinstance(task, dict) and task.get("status") not in CLOSED_TASK_STATUSES
        ]
        activity["tasks"] = [str(task.get("subject") or task.get("content")) for task in open_tasks]
    return activity


def find_codex_exit_code(transcript_path: str, tool_call_id: str) -> int | None:
    """Return the exit code of the command `tool_call_id`, which Codex does not pass to its hooks."""
    for line in reversed(_read_tail(transcript_path).split(b"\n")):
        if tool_call_id.encode() not in line:
            continue
        item = _get_field(_get_field(_try_parse_json(line), "payload"), "item")
        exit_code = _get_field(item, "exit_code")
        if _get_field(item, "id") == tool_call_id and isinstance(exit_code, int):
            return exit_code
    return None


def _read_task_files(directory: str) -> list[object] | None:
    try:
        names = sorted(os.listdir(directory), key=lambda name: (len(name), name))
    except OSError:
        return None
    return [_try_parse_json(_read_tail(f"{directory}/{name}")) for name in names if name.endswith(".json")]


def _iter_assistant_blocks(tail: bytes, marker: bytes) -> Iterator[JsonObject]:
    """Yield the model's content blocks, newest first, from the lines of `tail` that contain `marker`."""
    line_start = len(tail)
    while (offset := tail.rfind(marker, 0, line_start)) >= 0:
        line_start = tail.rfind(b"\n", 0, offset) + 1
        line_end = tail.find(b"\n", offset)
        line = _try_parse_json(tail[line_start : line_end if line_end >= 0 else None])
        message = _get_field(line, "message")
        content = _get_field(message, "content")
        # The client records its own errors as answers from a model named <synthetic>.
        is_from_model = (
            _get_field(line, "type") == "assistant" and _get_field(message, "model") != "<synthetic>"
        )
        if is_from_model and isinstance(content, list) and not _get_field(line, "isSidechain"):
            yield from (block for block in reversed(content) if isinstance(block, dict))


def _get_field(value: object, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


def _try_parse_json(data: bytes) -> object:
    try:
        return json.loads(data)
    except ValueError:
        return None  # truncated by a kill, or by MAX_TAIL_BYTES


def _read_tail(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - MAX_TAIL_BYTES))
            return file.read(MAX_TAIL_BYTES)
    except OSError:
        return b""
