"""Identify the agent session that started this process, and store the records of open sessions."""

from __future__ import annotations

import json
import os

from . import files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .hook_config import HookConfig
    from .session_record import SessionRecord

SESSION_ID_VARIABLES = ("CLAUDE_CODE_SESSION_ID", "CODEX_SESSION_ID", "CODEX_THREAD_ID")
# Agent clients set these environment variables for the commands that they run.
CLIENT_VARIABLES = ("CLAUDECODE", *SESSION_ID_VARIABLES, "CODEX_SANDBOX", "GEMINI_CLI")
AGENT_ID_VARIABLE = "AFLEET_AGENT"  # the supervisor sets it to the agent's id
RECORD_VERSION = 1
# Below the state directory.
ASSIGNMENT_DIRECTORY = "/agents/taken"
RECORD_DIRECTORY = "/open-sessions"
CONTEXT_DIRECTORY = "/context"
REMINDER_DIRECTORY = "/reminders/"  # flag files for a session's next prompt


def is_in_agent_session() -> bool:
    return any(os.environ.get(name) for name in (*CLIENT_VARIABLES, AGENT_ID_VARIABLE))


def get_current_session(config: HookConfig) -> tuple[str, str]:
    """Return the session id and project id of this command. Each is empty if there is none.

    A session keeps its project after `cd`. Outside a session, the working directory determines the project.
    """
    session_ids = _list_environment_session_ids()
    loaded = (load_record(config["places"]["state"], session_id) for session_id in session_ids)
    if records := [record for record in loaded if record]:
        # If one app started another, the command belongs to the newer session.
        record = max(records, key=lambda record: record["started"])
        return record["id"], record["project"]
    from .projects import Projects, get_project_id

    directories = {name: project["path"] for name, project in config["projects"].items()}
    checkout = Projects(directories).find(os.getcwd())
    session_id = session_ids[0] if session_ids else ""
    return session_id, get_project_id(config, checkout.name) if checkout else ""


def get_agent_id(config: HookConfig, session_id: str = "") -> str:
    """Return the id of the agent that runs `session_id`, by default this command's session. Empty if none."""
    if agent_id := os.environ.get(AGENT_ID_VARIABLE):
        return agent_id
    candidates = [session_id] if session_id else _list_environment_session_ids()
    for candidate in candidates:
        if data := files.read_file(get_assignment_path(config["places"]["state"], candidate)):
            return data.decode()
    return ""


def get_assignment_path(state_directory: str, session_id: str) -> str:
    """Return the path of the file that holds the agent id of a manually started session."""
    return f"{state_directory}{ASSIGNMENT_DIRECTORY}/{sanitize_session_id(session_id)}"


def load_record(state_directory: str, session_id: str) -> SessionRecord | None:
    return _read_record(_get_record_path(state_directory, session_id))


def save_record(state_directory: str, record: SessionRecord) -> None:
    data = json.dumps({**record, "version": RECORD_VERSION}).encode()
    files.write_private(_get_record_path(state_directory, record["id"]), data, durable=True)


def remove_record(state_directory: str, session_id: str) -> None:
    files.remove_file(_get_record_path(state_directory, session_id))


def list_open_sessions(state_directory: str) -> list[SessionRecord]:
    """Return the records of the sessions whose handover has not been rotated, including killed ones."""
    directory = state_directory + RECORD_DIRECTORY
    try:
        names = os.listdir(directory)
    except FileNotFoundError:
        return []
    records = (_read_record(f"{directory}/{name}") for name in names if not name.startswith("."))
    return [record for record in records if record]


def get_context_path(state_directory: str, session_id: str) -> str:
    return f"{state_directory}{CONTEXT_DIRECTORY}/{sanitize_session_id(session_id)}.md"


def sanitize_session_id(session_id: str) -> str:
    """Return `session_id` in a form that is safe as a file name."""
    return "".join(character if character.isalnum() else "-" for character in session_id[:64])


def _list_environment_session_ids() -> list[str]:
    return [os.environ[name] for name in SESSION_ID_VARIABLES if os.environ.get(name)]


def _get_record_path(state_directory: str, session_id: str) -> str:
    return f"{state_directory}{RECORD_DIRECTORY}/{sanitize_session_id(session_id)}.json"


def _read_record(path: str) -> SessionRecord | None:
    try:
        record: SessionRecord = json.loads(files.read_file(path) or b"{}")
    except ValueError:
        return None  # the session's next hook rewrites it
    return record if isinstance(record, dict) and record.get("version") == RECORD_VERSION else None
