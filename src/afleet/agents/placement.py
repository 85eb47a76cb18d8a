"""Choose an agent's machine and directory, and validate what it will run there."""

import os
import shutil
from collections import Counter

from afleet.agents import backends, local_state, worktrees
from afleet.agents.backends.endpoints import resolve_endpoint
from afleet.agents.records import ValidatedFields
from afleet.agents.settings import AgentSettings, resolve_settings
from afleet.pack.errors import AfleetError
from afleet.pack.ledger.store import Ledger
from afleet.pack.paths import get_local_paths
from afleet.pack.projects import find_work_tree, is_within
from afleet.pack.status import agents
from afleet.pack.status.records import AgentRecord
from afleet.repo.model import Fleet
from afleet.repo.schema import format_suggestion


def get_settings(fleet: Fleet) -> AgentSettings:
    return resolve_settings(fleet.settings.get("agents"))


def get_project_name(fleet: Fleet, agent: AgentRecord) -> str:
    """Return the name that the project of `agent` has in `fleet`, which may be newer than the last deploy."""
    project = fleet.find_project_by_id(agent["project_id"])
    if not project:
        raise AfleetError(f'"{agent["project"]}" is not a registered project. See `afleet project list`.')
    return project.name


def get_project_directory(fleet: Fleet, project: str, machine: str) -> str:
    if project not in fleet.projects:
        hint = format_suggestion(project, fleet.projects)
        raise AfleetError(f'"{project}" is not a registered project.{hint} See `afleet project list`.')
    return os.path.realpath(get_local_paths().expand_path(fleet.projects[project].get_path(machine)))


def get_working_directory(fleet: Fleet, agent: AgentRecord) -> str:
    """Return the absolute directory in which `agent` runs, inside its worktree if it has one."""
    project_directory = get_project_directory(fleet, get_project_name(fleet, agent), agent["machine"])
    if agent["worktree"]:
        # A project can be a subdirectory of its repository.
        repository_root = find_work_tree(project_directory) or project_directory
        subdirectory = os.path.relpath(project_directory, repository_root)
        project_directory = os.path.realpath(f"{worktrees.get_worktree_path(agent)}/{subdirectory}")
    return _join_workdir(agent["project"], project_directory, agent["workdir"])


def resolve_location(fleet: Fleet, machine: str, project: str, workdir: str) -> tuple[str, str]:
    """Return the project, and `workdir` relative to it, which is valid on every machine.

    If `project` is empty, it is the innermost project that contains `workdir`.
    """
    workdir = os.path.expanduser(workdir)
    if project and not os.path.isabs(workdir):
        _join_workdir(project, get_project_directory(fleet, project, machine), workdir)  # validates both
        return project, workdir
    path = os.path.realpath(workdir or ".")
    candidates = [project] if project else list(fleet.projects)
    directories = {name: get_project_directory(fleet, name, machine) for name in candidates}
    enclosing_projects = [name for name, directory in directories.items() if is_within(path, directory)]
    if not enclosing_projects:
        expected = f'the project "{project}"' if project else "a registered project"
        raise AfleetError(
            f"{path} is not in {expected}. Name one with --project, or see `afleet project add`."
        )
    project = max(enclosing_projects, key=lambda name: len(directories[name]))
    if path == directories[project]:
        return project, ""
    return project, os.path.relpath(path, directories[project])


def _join_workdir(project: str, project_directory: str, workdir: str) -> str:
    """Return the real path of `workdir`. Raise if it is outside `project_directory`."""
    directory = os.path.realpath(os.path.join(project_directory, workdir))
    if not is_within(directory, project_directory):
        raise AfleetError(f'{directory} is outside the project "{project}". Name a directory inside it.')
    return directory


def validate_agent(fleet: Fleet, state_directory: str, agent: AgentRecord) -> ValidatedFields:
    """Return the values with which this machine will run `agent`. Raise if it cannot or may not run it."""
    _check_fields(agent)
    settings = get_settings(fleet)
    user_command = local_state.load_user_command(state_directory, agent["id"])
    command = _resolve_command(settings, agent["command"], user_command)
    _check_endpoint(settings, agent)
    _check_checkout(fleet, agent)
    if reason := backends.get_unavailable_reason(agent["backend"]):
        raise AfleetError(f"{reason[0].upper()}{reason[1:]}.")
    if agent["interactive"] and not shutil.which("tmux"):
        raise AfleetError("tmux is not installed. Install it, or start the agent with --headless.")
    return {
        "backend": agent["backend"],
        "model": agent["model"],
        "resume": agent["resume"],
        "command": command,
        "workdir": get_working_directory(fleet, agent),
    }


def _check_fields(agent: AgentRecord) -> None:
    """Raise if a field of `agent` cannot safely become a command-line argument."""
    if any("\0" in value for value in agent.values() if isinstance(value, str)):
        raise AfleetError("The agent's record contains a NUL character. Retire it and start a new agent.")
    if agent["backend"] not in backends.NAMES:
        raise AfleetError(f'"{agent["backend"]}" is not a backend. Choose from {", ".join(backends.NAMES)}.')
    arguments = {"model": agent["model"], "resume": agent["resume"], "session": agent["session"]}
    for field, value in arguments.items():
        if value.startswith("-"):
            raise AfleetError(f'The {field} "{value}" would be read as an option. Remove the leading dash.')


def _check_checkout(fleet: Fleet, agent: AgentRecord) -> None:
    """Raise unless the agent's directory exists in the project's own checkout. A worktree is made later."""
    directory = get_working_directory(fleet, {**agent, "worktree": False})
    if not os.path.isdir(directory):
        raise AfleetError(f"{directory} does not exist. Clone the project, or correct its path.")
    if agent["worktree"] and not find_work_tree(directory):
        raise AfleetError(f"{directory} is not in a git repository, so it can have no worktree.")


def _resolve_command(settings: AgentSettings, command: str, user_command: str | None = None) -> str:
    """Return the command line for `command`, which is a name in `settings.commands` or an allowed line."""
    if command_line := settings.commands.get(command):
        return command_line
    if command and command not in (*settings.commands.values(), user_command):
        raise AfleetError(
            f'Neither the fleet repo nor the user of the agent\'s machine named the command "{command}". '
            "List it under agents.commands in inventory/fleet.yaml."
        )
    return command


def _check_endpoint(settings: AgentSettings, agent: AgentRecord) -> None:
    if agent["backend"] == "openai":
        resolve_endpoint(settings.endpoints, agent["model"])


def choose_machine(fleet: Fleet, ledger: Ledger, agent: AgentRecord, requested_machine: str = "") -> str:
    """Return this machine if it can run `agent`, or else the least busy candidate that has not refused."""
    candidates = _list_candidates(fleet, ledger.machine, agent, requested_machine)
    running_counts = Counter(
        other["machine"] for other in agents.list_agents(ledger) if other["desired"] == "running"
    )
    refusals = list(agent["refusals"])
    for machine in sorted(candidates, key=lambda name: (name != ledger.machine, running_counts[name])):
        if any(refusal.startswith(machine + ": ") for refusal in refusals):
            continue
        try:
            if machine == ledger.machine:
                validate_agent(fleet, ledger.state, {**agent, "machine": machine})
            else:  # only that machine can check its directories and programs
                settings = get_settings(fleet)
                _resolve_command(settings, agent["command"])
                _check_endpoint(settings, agent)
        except AfleetError as error:
            refusals.append(f"{machine}: {error}")
        else:
            return machine
    raise AfleetError("No machine fits. " + " ".join(refusals))


def _list_candidates(
    fleet: Fleet, local_machine: str, agent: AgentRecord, requested_machine: str
) -> list[str]:
    label = agent["label"]
    if requested_machine and requested_machine not in fleet.machines:
        hint = format_suggestion(requested_machine, fleet.machines)
        raise AfleetError(f'"{requested_machine}" is not a machine.{hint} See `afleet machine list`.')
    if not label:
        return list(fleet.machines) if agent["any_machine"] else [requested_machine or local_machine]
    names = [requested_machine] if requested_machine else list(fleet.machines)
    candidates = [name for name in names if label.lower() in map(str.lower, fleet.machines[name].labels)]
    if not candidates:
        raise AfleetError(
            f'No machine fits: none has the label "{label}". Add it in inventory/machines.yaml.'
        )
    return candidates
