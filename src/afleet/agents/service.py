"""Start and control agents. `caller_id` is the id of the calling agent, or empty for the operator."""

import os
import time
from collections.abc import Callable
from contextlib import closing

from afleet.agents import local_state, observation, supervisor_process
from afleet.agents.authorization import check_control, check_name, check_spawn
from afleet.pack import files, session
from afleet.pack.credentials import mask_credentials
from afleet.pack.errors import AfleetError, UsageError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.ledger.events import generate_id
from afleet.pack.ledger.minimal_config import create_minimal_config
from afleet.pack.ledger.store import Ledger
from afleet.pack.paths import get_local_paths
from afleet.pack.status import agents
from afleet.repo import machine_config
lazy from afleet.agents import placement, terminal, transcripts
lazy from afleet.agents.records import AgentSpec, ObservedAgent
lazy from afleet.mail import addresses, rules
lazy from afleet.pack.mail import commands as mail_commands
lazy from afleet.pack.mail import topic as mail_topic
lazy from afleet.pack.status.records import AgentDefinition, AgentRecord
lazy from afleet.repo import loader
lazy from afleet.repo.model import Fleet

MAX_CHARTER_LENGTH = 6000  # a hook's output is limited to 10,000 characters, including mail
SUPERVISOR_TIMEOUT_SECONDS = 15
LOCAL_POLL_SECONDS = 0.05
REMOTE_POLL_SECONDS = 1
DEFAULT_NUDGE = "Check your mail, and carry on with your work."


def get_caller_id() -> str:
    """Return the id of the agent that runs this command, or an empty string."""
    return session.get_agent_id(create_minimal_config({"state": get_local_paths().state}))


def start_or_restart_agent(
    repo: str | None, spec: AgentSpec, *, caller_id: str = "", is_local_user: bool = False
) -> ObservedAgent:
    """Restart the agent `spec.name` if it exists and `spec` sets no option. Otherwise start a new one."""
    if spec == AgentSpec(spec.name, interactive=True):
        with closing(ledger_connection.open_ledger()) as ledger:
            existing = agents.find_agent(ledger, spec.name)
        if existing and existing["desired"] != "retired":
            return restart_agent(repo, spec.name, caller_id=caller_id)
    return start_agent(repo, spec, caller_id=caller_id, is_local_user=is_local_user)


def start_agent(
    repo: str | None, spec: AgentSpec, *, caller_id: str = "", sender: str = "", is_local_user: bool = False
) -> ObservedAgent:
    """Record a new agent, which the supervisor of its machine then starts.

    `sender` is the address from which `spec.prompt` is sent, by default the caller's. Only with
    `is_local_user` may `spec.command` be one that the fleet repo does not list.
    """
    root = machine_config.find_repo(repo)
    with closing(ledger_connection.open_ledger()) as ledger:
        fleet = loader.load_fleet(root)
        _check_spec(spec)
        definition = _build_definition(fleet, ledger, spec, caller_id)
        agent_id = generate_id()
        with ledger:
            check_name(ledger, spec.name, spec.labels)
            check_spawn(ledger, placement.get_settings(fleet), caller_id, definition)
            if spec.command and is_local_user and not caller_id:
                local_state.save_user_command(ledger.state, agent_id, spec.command)
            machine = placement.choose_machine(
                fleet, ledger, _build_record(agent_id, definition), spec.machine
            )
            agents.set_fields(
                ledger,
                agent_id,
                **definition,
                machine=machine,
                desired="running",
                run=generate_id(),
                created=time.time(),
            )
            if spec.prompt:
                _send_message(ledger, sender or _get_caller_address(caller_id), agent_id, spec.prompt)
        return _propagate_change(root, ledger, agent_id)


def _check_spec(spec: AgentSpec) -> None:
    if spec.backend == "command" and not spec.command:
        raise UsageError("The backend `command` needs a command. Add --command.")
    if len(spec.charter) > MAX_CHARTER_LENGTH:
        raise AfleetError(
            f"The charter has {len(spec.charter):,} characters; the maximum is {MAX_CHARTER_LENGTH:,}. "
            "Move the text to a file and refer to it."
        )
    if mask_credentials(spec.command) != spec.command:
        raise AfleetError(
            "--command contains a credential, which the ledger would store. Use `afleet secret exec`."
        )


def _build_definition(fleet: Fleet, ledger: Ledger, spec: AgentSpec, parent_id: str) -> AgentDefinition:
    """Return the fields for `spec`, with its defaults filled in."""
    default_backend = "command" if spec.command else "claude"
    backend = spec.backend or default_backend
    project = spec.project
    if parent_id and not project and not os.path.isabs(spec.workdir):
        project = placement.get_project_name(fleet, agents.get_agent(ledger, parent_id))
    project, workdir = placement.resolve_location(fleet, ledger.machine, project, spec.workdir)
    return {
        "name": spec.name,
        "backend": backend,
        "command": spec.command,
        "model": spec.model,
        "project": fleet.projects[project].id,
        "workdir": workdir,
        "worktree": spec.worktree,
        "interactive": spec.interactive and backend != "openai",  # that backend has no terminal
        "label": spec.label,
        "any_machine": spec.any_machine and not spec.machine,
        "labels": list(spec.labels),
        "rank": spec.rank or "child",
        "parent": parent_id,
        "squad": spec.squad,
        "role": spec.role,
        "charter": mask_credentials(spec.charter),
        "resume": spec.resume,
        "refusals": [],
    }


def _build_record(agent_id: str, definition: AgentDefinition) -> AgentRecord:
    """Return the record of an agent that is not on the ledger yet."""
    return {
        **agents.DEFAULTS,
        **definition,
        "id": agent_id,
        "project_id": definition["project"],
        "state": "starting",
        "note": "",
        "session": "",
        "heartbeat": None,
        "waiting": 0,
    }


def restart_agent(repo: str | None, name: str, *, caller_id: str = "") -> ObservedAgent:
    """Start an agent that is stopped, down, crashed or unplaced. A running agent is left unchanged."""
    with closing(ledger_connection.open_ledger()) as ledger:
        with ledger:  # of two concurrent calls, the second must see the first one's request
            agent = _get_controlled_agent(ledger, name, caller_id)
            state = observation.observe_agent(ledger, {**agent, "desired": "running"})["state"]
            has_ended = state in ("stopped", *observation.DOWN_STATES)
            if has_ended or agent["desired"] != "running":
                agents.set_fields(
                    ledger, agent["id"], desired="running", run=generate_id(), refusals=[], hand=""
                )
            if has_ended:  # a process whose stop was still pending continues, and reports nothing new
                agents.report_status(ledger, agent["id"], "starting")
        return _propagate_change(repo, ledger, agent["id"])


def list_agents(repo: str | None = None, *, include_retired: bool = False) -> list[ObservedAgent]:
    """Return the agents. Also restart a supervisor that has died, since no status changes without one."""
    with closing(ledger_connection.open_ledger()) as ledger:
        records = observation.list_agents(ledger, include_retired=include_retired)
        if any(agent["measured"] and _needs_supervisor(agent) for agent in records):
            supervisor_process.ensure_supervisor_running(machine_config.find_repo(repo), ledger.state)
        return records


def _needs_supervisor(agent: ObservedAgent) -> bool:
    return agents.is_supervised(agent) or agent["state"] in observation.PENDING_STATES.values()


def get_working_directory(agent: AgentRecord) -> str:
    """Return the working directory of `agent`, which must run on this machine."""
    return placement.get_working_directory(loader.load_fleet(machine_config.find_repo()), agent)


def nudge_agent(
    repo: str | None, name: str, text: str = "", *, caller_id: str = ""
) -> tuple[ObservedAgent, str]:
    """Send `text` to the agent, which wakes it. Return the agent and the message id."""
    with closing(ledger_connection.open_ledger()) as ledger:
        agent = _get_controlled_agent(ledger, name, caller_id)
        sender = _get_caller_address(caller_id)
        if caller_id:
            rules.enforce_rules(addresses.AddressResolver(repo, ledger), sender, f"agent:{agent['id']}")
        message_id = _send_message(ledger, sender, agent["id"], text or DEFAULT_NUDGE)
        return _propagate_change(repo, ledger, agent["id"]), message_id


def interrupt_agent(repo: str | None, name: str, *, caller_id: str = "") -> ObservedAgent:
    """Ask the agent's supervisor to end the agent's current turn."""
    with closing(ledger_connection.open_ledger()) as ledger:
        agent = _get_controlled_agent(ledger, name, caller_id)
        if agent["hand"]:
            raise AfleetError(
                f'Agent "{agent["name"]}" is a session started by hand. Interrupt it in its terminal.'
            )
        agents.set_fields(ledger, agent["id"], interrupt=generate_id())
        return _propagate_change(repo, ledger, agent["id"])


def rename_agent(repo: str | None, name: str, new_name: str, *, caller_id: str = "") -> ObservedAgent:
    with closing(ledger_connection.open_ledger()) as ledger:
        agent = _get_controlled_agent(ledger, name, caller_id)
        with ledger:
            check_name(ledger, new_name, (), agent["id"])
            agents.set_fields(ledger, agent["id"], name=new_name)
        return _propagate_change(repo, ledger, agent["id"])


def ping_agent(repo: str | None, name: str, *, caller_id: str = "") -> tuple[ObservedAgent, bool]:
    """Ask the agent's supervisor for a new status. Return the agent, and whether the supervisor answered."""
    with closing(ledger_connection.open_ledger()) as ledger:
        agent_id = _get_controlled_agent(ledger, name, caller_id)["id"]
        token = generate_id()
        agents.set_fields(ledger, agent_id, ping=token)
        _propagate_change(repo, ledger, agent_id)
        agent = _wait_for_agent(
            ledger, agent_id, lambda current: current["pong"] == token, SUPERVISOR_TIMEOUT_SECONDS
        )
        return agent, agent["pong"] == token


def stop_agent(repo: str | None, name: str, *, caller_id: str = "", wait: bool = True) -> ObservedAgent:
    """End the agent's process, and keep its address, mail, conversation and files."""
    return _set_desired_state(repo, name, "stopped", caller_id=caller_id, wait=wait)


def retire_agent(repo: str | None, name: str, *, caller_id: str = "") -> ObservedAgent:
    """Stop the agent permanently, and free its name. The result's `note` says if its worktree was kept."""
    return _set_desired_state(repo, name, "retired", caller_id=caller_id, wait=True)


def _set_desired_state(
    repo: str | None, name: str, desired: str, *, caller_id: str, wait: bool
) -> ObservedAgent:
    """Request the state `desired`. With `wait`, wait for an agent on this machine to reach it."""
    with closing(ledger_connection.open_ledger()) as ledger:
        agent = _get_controlled_agent(ledger, name, caller_id)
        agents.set_fields(ledger, agent["id"], desired=desired, hand="")
        if agent["hand"]:
            files.remove_file(session.get_assignment_path(ledger.state, agent["hand"]))
        _propagate_change(repo, ledger, agent["id"])
        timeout = SUPERVISOR_TIMEOUT_SECONDS if wait and agent["machine"] == ledger.machine else 0
        return _wait_for_agent(ledger, agent["id"], lambda current: current["state"] == desired, timeout)


def read_agent_logs(name: str, line_count: int, *, caller_id: str = "") -> str:
    """Return the last `line_count` lines of the agent's terminal or transcript, with credentials masked."""
    with closing(ledger_connection.open_ledger()) as ledger:
        agent = agents.get_agent(ledger, name)
        if caller_id != agent["id"]:
            check_control(ledger, caller_id, agent)
    _check_local(agent, ledger.machine)
    if agent["interactive"]:
        text = terminal.read_screen(ledger.state, agent["id"])
    else:
        text = _read_runner_logs(ledger.state, agent["id"])
    return mask_credentials("\n".join(text.strip().splitlines()[-line_count:]))


def _read_runner_logs(state_directory: str, agent_id: str) -> str:
    """Return a headless agent's transcript, followed by the output of its runner."""
    entries = transcripts.read_entries(state_directory, agent_id)
    transcript = "\n".join(f"{entry['kind']}: {entry['text']}" for entry in entries)
    output = files.read_file(local_state.get_agent_path(state_directory, agent_id, local_state.RUNNER_OUTPUT))
    return transcript + "\n" + os.fsdecode(output or b"")


def build_attach_command(name: str, *, caller_id: str = "") -> list[str]:
    """Return the tmux command that opens the agent's terminal."""
    with closing(ledger_connection.open_ledger()) as ledger:
        agent = _get_controlled_agent(ledger, name, caller_id)
    _check_local(agent, ledger.machine)
    if agent["id"] not in terminal.list_panes(ledger.state):
        reason = f"it is {agent['state']}" if agent["interactive"] else "it is headless"
        raise AfleetError(
            f'Agent "{agent["name"]}" has no terminal: {reason}. See `afleet agent logs {name}`.'
        )
    return terminal.build_tmux_command(ledger.state, "attach-session", "-t", "=" + agent["id"])


def _check_local(agent: AgentRecord, local_machine: str) -> None:
    if agent["machine"] != local_machine:
        raise AfleetError(f'Agent "{agent["name"]}" runs on {agent["machine"]}. Run this command there.')


def _get_controlled_agent(ledger: Ledger, name: str, caller_id: str) -> AgentRecord:
    """Return the agent `name`. Raise if it is retired, or if the caller may not control it."""
    agent = agents.get_agent(ledger, name)
    check_control(ledger, caller_id, agent)
    if agent["desired"] == "retired":
        raise AfleetError(f'Agent "{agent["name"]}" is retired. Start a new one with `afleet agent start`.')
    return agent


def _get_caller_address(caller_id: str) -> str:
    return f"agent:{caller_id}" if caller_id else mail_topic.OPERATOR


def _send_message(ledger: Ledger, sender: str, agent_id: str, text: str) -> str:
    """Send `text` to the agent, and return the message id."""
    return mail_commands.send_message(ledger, sender, f"agent:{agent_id}", text)[0]


def _propagate_change(repo: str | None, ledger: Ledger, agent_id: str) -> ObservedAgent:
    """Make a committed change reach the agent's supervisor, and return the agent."""
    agent = observation.observe_agent(ledger, agents.get_agent(ledger, agent_id))
    ledger_connection.schedule_exchange()
    if agent["machine"] == ledger.machine:
        supervisor_process.ensure_supervisor_running(machine_config.find_repo(repo), ledger.state)
    return agent


def _wait_for_agent(
    ledger: Ledger, agent_id: str, condition: Callable[[AgentRecord], bool], timeout: float
) -> ObservedAgent:
    """Return the agent once `condition` holds for it, or after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while True:
        agent = agents.get_agent(ledger, agent_id)
        if condition(agent) or time.monotonic() >= deadline:
            return observation.observe_agent(ledger, agent)
        if agent["machine"] == ledger.machine:
            time.sleep(LOCAL_POLL_SECONDS)
        else:
            ledger_connection.schedule_exchange()
            time.sleep(REMOTE_POLL_SECONDS)
