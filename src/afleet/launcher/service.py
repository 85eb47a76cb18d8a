"""Select a project and start Claude Code in it."""

import os
import re
import shutil
import signal
import sys
from contextlib import closing, suppress
from typing import NamedTuple, NoReturn

from afleet.pack.errors import AfleetError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.mail import flags as mail_flags
from afleet.pack.memory import topic as memory_topic
from afleet.pack.paths import MachinePaths, get_local_paths
from afleet.repo import git, machine_config, schema
from afleet.repo.inventory import PROJECTS_PATH
from afleet.repo.model import Fleet, Project

NO_PRIORITY = -1  # marks the fleet repo's choice, unless it is registered as a project
ONBOARDING_PRIORITY = -2  # replaces NO_PRIORITY while the onboarding is unfinished
FLEET_REPO_NAME = "fleet"
FLEET_REPO_ALIAS = "@fleet"  # not a valid project name, so it always means the fleet repo


class Handover(NamedTuple):
    time: float
    machine: str
    summary: str
    unfinished: bool


class ProjectChoice(NamedTuple):
    name: str
    priority: int
    directory: str
    present: bool
    repo: str | None
    mail: int = 0
    handover: Handover | None = None


def list_choices(fleet: Fleet, latest_handovers: dict[str, Handover] | None = None) -> list[ProjectChoice]:
    """Return every project, sorted by priority and then by its latest handover, newest first."""
    latest_handovers = latest_handovers or load_handovers(fleet)
    machine_name = machine_config.get_machine_name()
    paths = get_local_paths()
    mail_counts = mail_flags.read_unacknowledged_counts(paths.state)
    unsorted = (
        _create_choice(project, machine_name, paths)._replace(
            mail=mail_counts.get(f"project:{project.id}", 0), handover=latest_handovers.get(project.id)
        )
        for project in fleet.projects.values()
    )
    return sorted(unsorted, key=_get_sort_key)


def _get_sort_key(choice: ProjectChoice) -> tuple[int, float, str]:
    return choice.priority, -choice.handover.time if choice.handover else 0, choice.name.lower()


def load_handovers(fleet: Fleet) -> dict[str, Handover]:
    """Return each project's latest handover by id, or none if the ledger is damaged: `open` must work."""
    project_ids = [project.id for project in fleet.projects.values()]
    with suppress(AfleetError), closing((ledger := ledger_connection.open_ledger()).db):
        return {
            project_id: Handover(entry["time"], entry["machine"], entry["first_line"], entry["unfinished"])
            for project_id, entry in memory_topic.summarize_latest_handovers(ledger, project_ids).items()
        }
    return {}


def is_fleet_repo_choice(choice: ProjectChoice, root: str) -> bool:
    return choice.present and os.path.samefile(choice.directory, root)


def add_fleet_repo_choice(
    choices: list[ProjectChoice], root: str, is_onboarding: bool = False
) -> list[ProjectChoice]:
    """Add the fleet repo `root` to `choices` unless it is in them: first if `is_onboarding`, else last."""
    if any(is_fleet_repo_choice(choice, root) for choice in choices):
        return choices
    is_name_used = any(choice.name.lower() == FLEET_REPO_NAME for choice in choices)
    choice = _create_fleet_repo_choice(root, FLEET_REPO_ALIAS if is_name_used else FLEET_REPO_NAME)
    return [choice._replace(priority=ONBOARDING_PRIORITY), *choices] if is_onboarding else [*choices, choice]


def _create_fleet_repo_choice(root: str, name: str) -> ProjectChoice:
    return ProjectChoice(name, priority=NO_PRIORITY, directory=root, present=True, repo=None)


def find_choice_or_fleet_repo(fleet: Fleet, root: str, name: str) -> ProjectChoice:
    """Return the project `name`, or else the fleet repo `root` if `name` is one of its names."""
    project_names = {project_name.lower() for project_name in fleet.projects}
    if name.lower() in {FLEET_REPO_NAME, FLEET_REPO_ALIAS} - project_names:
        return _create_fleet_repo_choice(root, FLEET_REPO_ALIAS)
    return find_choice(fleet, name)


def find_choice(fleet: Fleet, name: str) -> ProjectChoice:
    for project in fleet.projects.values():
        if project.name.lower() == name.lower():  # no two differ only in letter case
            return _create_choice(project, machine_config.get_machine_name(), get_local_paths())
    hint = schema.format_suggestion(name, fleet.projects)
    raise AfleetError(f'There is no project "{name}".{hint} `afleet project list` shows them.')


def _create_choice(project: Project, machine: str, paths: MachinePaths) -> ProjectChoice:
    directory = paths.expand_path(project.get_path(machine))
    return ProjectChoice(project.name, project.priority, directory, os.path.isdir(directory), project.repo)


def filter_choices(query: str, candidates: list[ProjectChoice]) -> list[tuple[ProjectChoice, list[int]]]:
    """Return the `candidates` whose name has `query` as a subsequence, best first, with its indexes."""
    letters = "".join(query.lower().split())
    if not letters:
        return [(choice, []) for choice in candidates]
    matches = [
        (choice, indexes)
        for choice in candidates
        if (indexes := _find_match_indexes(letters, choice.name.lower()))
    ]

    def get_rank(match: tuple[ProjectChoice, list[int]]) -> tuple[bool, int, bool]:
        choice, indexes = match
        return choice.name.lower() != letters, indexes[-1] - indexes[0], indexes[0] > 0

    return sorted(matches, key=get_rank)


def _find_match_indexes(letters: str, name: str) -> list[int]:
    """Return the indexes of the shortest span of `name` that has `letters` in order."""
    matches = []
    for start in (index for index, letter in enumerate(name) if letter == letters[0]):
        indexes = [start]
        for letter in letters[1:]:
            if (next_index := name.find(letter, indexes[-1] + 1)) < 0:
                break
            indexes.append(next_index)
        else:
            matches.append(indexes)
    return min(matches, key=lambda indexes: indexes[-1] - indexes[0], default=[])


def get_clone_url(fleet: Fleet, choice: ProjectChoice) -> str:
    if not choice.repo:
        raise AfleetError(
            f'Project "{choice.name}" has no directory {choice.directory} on this machine.\n'
            f"In {PROJECTS_PATH}, set `repo:` to clone from, or this machine's directory under `paths:`."
        )
    if not re.fullmatch(r"\w[\w-]*/[\w.-]+", choice.repo):
        return get_local_paths().expand_path(choice.repo) if choice.repo.startswith("~") else choice.repo
    # A machine that reaches its fleet repo on GitHub with a key may well have no token for HTTPS.
    uses_ssh = "git@github.com" in fleet.settings.get("remote", "")
    return f"{'git@github.com:' if uses_ssh else 'https://github.com/'}{choice.repo.removesuffix('.git')}.git"


def clone_project(url: str, directory: str) -> None:
    git.run_git_remote("/", url, ["clone", "--quiet"], directory)


def find_client() -> str:
    # Claude Code's installer uses ~/.local/bin, which a new shell may not have on its PATH yet.
    path = shutil.which("claude") or shutil.which("claude", path=get_local_paths().home + "/.local/bin")
    if not path:
        raise AfleetError(
            "There is no `claude` on PATH. Install Claude Code, or let `afleet deploy` do that."
        )
    return os.path.abspath(path)


def exec_client(fleet: Fleet, choice: ProjectChoice, client: str, arguments: list[str]) -> NoReturn:
    """Replace this process with `client`, which then owns the terminal, signals and exit status."""
    env = {**os.environ, "PWD": choice.directory}
    machine = fleet.machines.get(machine_config.get_machine_name())
    if machine and machine.claude_dir and not get_local_paths().profile_directory:
        env["CLAUDE_CONFIG_DIR"] = get_local_paths().expand_path(machine.claude_dir)
    os.chdir(choice.directory)
    sys.stdout.flush()
    for signal_number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec inherits that
        signal.signal(signal_number, signal.SIG_DFL)
    os.execve(client, [client, *arguments], env)
