"""A session's request for an allowance, from its tool call to the answer at the permission prompt."""

from __future__ import annotations

from . import store

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...hook_protocol import HookRequest
    from .. import Verdict
    from ..records import AllowanceRequest, SessionAllowances

PROGRAM_NOT_FOUND = "Exit code 127"  # a machine can have the hooks without the afleet command


def parse_requested_projects(request: HookRequest) -> list[str]:
    """Return the operands if the tool call is `afleet allow PROJECT...` and nothing else.

    With anything more in the call, the prompt could be about that, or be one that bypass mode answers.
    """
    if request.payload.get("tool_name") != "Bash":
        return []
    command_line = str(request.payload["tool_input"].get("command")).strip().removesuffix(" 2>&1")
    words = [word for word in command_line.split(" ") if word]
    if not command_line.startswith("afleet allow ") or not all(map(_is_name, words[2:])):
        return []
    return list(dict.fromkeys(words[2:]))


def request_allowance(request: HookRequest, project_names: list[str]) -> Verdict:
    """Store the session's request to write to `project_names`, and return the verdict on its tool call."""
    projects = request.config["projects"]
    for name in project_names:
        if name not in projects:
            return "deny", f'afleet: there is no project "{name}". `afleet project list` shows them.'
    if request.session_id and not request.is_probe:
        pending: AllowanceRequest = {
            "projects": project_names,
            "tool_use_id": str(request.payload.get("tool_use_id") or ""),
            "is_prompted": False,
        }
        _store_request(request, pending)
    targets = ", ".join(f'"{name}" ({projects[name]["path"]})' for name in project_names)
    return "ask", (
        f"afleet: approving lets this session and its subagents also write to project {targets}. "
        + _format_terminal_advice(request, project_names)
    )


def record_prompt(request: HookRequest) -> None:
    """Record that Claude Code is prompting for the pending request. This event has no tool call id."""
    pending = _find_pending_request(request)
    if pending:
        _store_request(request, {**pending, "is_prompted": True})


def complete_request(request: HookRequest) -> str:
    """Grant the pending request if its tool call ran after a prompt. Return the outcome for the model."""
    pending = _find_pending_request(request)
    if not pending or pending["tool_use_id"] != request.payload.get("tool_use_id"):
        return ""
    if request.event != "PostToolUse" and not str(request.payload.get("error")).startswith(PROGRAM_NOT_FOUND):
        return ""
    project_names = pending["projects"]
    if request.app != "claude" or not pending["is_prompted"]:
        advice = _format_terminal_advice(request, project_names)
        return f"afleet: no permission prompt was seen, so nothing was granted. {advice}"
    if not request.config["projects"].keys() >= set(project_names):
        return "afleet: a project was renamed or removed since the request, so nothing was granted."
    from .. import audit

    audit.append_entry(request, "boundary", "allowed", " ".join(project_names), "At the permission prompt.")
    store.update_allowances(
        request.paths["state"],
        request.session_id,
        request.start_directory,
        lambda record: store.add_projects(record, map(request.get_project_id, project_names)),
    )
    return f"afleet: approved. This session may now also write to {', '.join(project_names)}."


def _find_pending_request(request: HookRequest) -> AllowanceRequest | None:
    """Return the session's pending request, if it is for the projects that the tool call names."""
    record = store.load_allowances(request.paths["state"], request.session_id)
    pending = record["request"] if record else None
    return pending if pending and pending["projects"] == parse_requested_projects(request) else None


def _store_request(request: HookRequest, pending: AllowanceRequest) -> None:
    def set_request(record: SessionAllowances) -> None:
        record["request"] = pending

    store.update_allowances(request.paths["state"], request.session_id, request.start_directory, set_request)


def _format_terminal_advice(request: HookRequest, project_names: list[str]) -> str:
    command_line = f"afleet allow {' '.join(project_names)} --session {request.session_id or 'ID'}"
    return f"If nobody can answer here, the operator can run `{command_line}` in a terminal of their own."


def _is_name(word: str) -> bool:
    return word[0] not in "-." and all(character.isalnum() or character in "_.-" for character in word)
