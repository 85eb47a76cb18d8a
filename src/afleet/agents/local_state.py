"""This machine's files about its agents. They are not replicated, so no other machine can change them."""

import json
from collections.abc import Mapping
lazy from typing import Any

from afleet.pack import files
lazy from afleet.agents.records import SupervisionState, ValidatedFields
lazy from afleet.pack.status.records import AgentRecord

FORMAT = 1
# Below the state directory:
SUPERVISOR_LOCK = "/agents/supervisor.lock"
SSH_SUPERVISOR_FLAG = "/agents/started-over-ssh"  # describes the holder of SUPERVISOR_LOCK
SUPERVISOR_OUTPUT = "/agents/supervisor.log"
# In an agent's directory:
MANUAL_CLIENT = "client.json"
RUNNER_LOCK = "process.lock"
RUNNER_OUTPUT = "runner.log"
SUPERVISION_STATE = "supervised.json"
USER_COMMAND = "named.json"
VALIDATED_FIELDS = "vetted.json"


def get_agent_path(state_directory: str, agent_id: str, file_name: str) -> str:
    return f"{state_directory}/agents/{agent_id}/{file_name}"


def load_supervision_state(state_directory: str, agent_id: str) -> SupervisionState:
    supervision: SupervisionState = _load_json(state_directory, agent_id, SUPERVISION_STATE)
    return supervision


def save_supervision_state(state_directory: str, agent_id: str, supervision: SupervisionState) -> None:
    _save_json(state_directory, agent_id, SUPERVISION_STATE, supervision)


def load_user_command(state_directory: str, agent_id: str) -> str | None:
    """Return the command that this machine's user gave for the agent. The fleet repo need not list it."""
    command: str | None = _load_json(state_directory, agent_id, USER_COMMAND).get("command")
    return command


def save_user_command(state_directory: str, agent_id: str, command: str) -> None:
    _save_json(state_directory, agent_id, USER_COMMAND, {"command": command})


def load_manual_client(state_directory: str, agent_id: str) -> str:
    """Return the client id of the manually started session that took the agent, or an empty string."""
    return str(_load_json(state_directory, agent_id, MANUAL_CLIENT).get("client", ""))


def save_manual_client(state_directory: str, agent_id: str, client_id: str) -> None:
    _save_json(state_directory, agent_id, MANUAL_CLIENT, {"client": client_id})


def apply_validated_fields(state_directory: str, agent: AgentRecord) -> AgentRecord:
    """Return `agent` with the values that the supervisor validated, whatever has changed since."""
    validated: ValidatedFields = _load_json(state_directory, agent["id"], VALIDATED_FIELDS)
    return {**agent, **validated}


def save_validated_fields(
    state_directory: str, agent_id: str, validated: ValidatedFields, *, bypass: bool
) -> None:
    _save_json(state_directory, agent_id, VALIDATED_FIELDS, {**validated, "bypass": bypass})


def _load_json(state_directory: str, agent_id: str, file_name: str) -> Any:
    """Return the stored object, or an empty one if the file is missing, invalid or of another format."""
    try:
        stored = json.loads(files.read_file(get_agent_path(state_directory, agent_id, file_name)) or b"{}")
    except ValueError:
        return {}
    stored_format = stored.pop("format", None)
    return stored if stored_format == FORMAT else {}


def _save_json(state_directory: str, agent_id: str, file_name: str, value: Mapping[str, object]) -> None:
    data = json.dumps({"format": FORMAT, **value}).encode()
    files.write_private(get_agent_path(state_directory, agent_id, file_name), data)
