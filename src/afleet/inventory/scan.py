"""Register the git repositories below a directory as projects."""

import itertools
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from afleet.inventory import repositories
from afleet.inventory.identity import ProjectRegistrar
from afleet.inventory.projects import open_project_edit
from afleet.inventory.service import drop_unset_fields
from afleet.pack.errors import AfleetError, UsageError
from afleet.pack.paths import get_local_paths
from afleet.pack.projects import Projects, find_common_git_directory, get_file_id
from afleet.repo import machine_config
from afleet.repo.edit import RepoEdit
from afleet.repo.inventory import PROJECTS_PATH, RESERVED_MACHINE_NAMES

ADDED = "new"
LOCATED = "its path on this machine"  # already registered, with a path that does not exist here
RESTORED = "added again, with its memory"
MOVED = "moved here"  # reported only, because `project move` records it
KNOWN = "already registered"
WORKTREE = "a worktree of it"
SKIPPED_DIRECTORY_NAMES = ("node_modules", "vendor", "venv")


class ScanResult(NamedTuple):
    name: str
    path: str
    repo: str | None
    outcome: str


def scan_directory(root: str, directory: str, depth: int, dry_run: bool) -> list[ScanResult]:
    start_directory = os.path.abspath(os.path.expanduser(directory))
    if depth < 1:
        raise UsageError("--depth must be 1 or more.")
    if not os.path.isdir(start_directory):
        raise AfleetError(
            f"{start_directory} is not a directory. Name the directory that contains your repositories."
        )
    directories = [
        path
        for path in _iter_repositories(start_directory, depth, set())
        if get_file_id(path) != get_file_id(root)
    ]
    # Worktrees last: one becomes a project only if its main checkout is not a project.
    directories.sort(key=lambda path: bool(find_common_git_directory(path)))
    if dry_run:
        return list(_register_projects(RepoEdit(root), directories))
    with open_project_edit(
        root, f"Add the projects in {get_local_paths().shorten_path(start_directory)}"
    ) as edit:
        return list(_register_projects(edit, directories))


def _iter_repositories(directory: str, depth: int, seen: set[object]) -> Iterator[str]:
    if get_file_id(directory) in seen:
        return
    seen.add(get_file_id(directory))
    # A home directory that is a git repository is not a project, but contains projects.
    if os.path.exists(directory + "/.git") and directory != get_local_paths().home:
        yield directory
    elif depth and os.access(directory, os.R_OK | os.X_OK):
        for entry in sorted(os.scandir(directory), key=lambda entry: (entry.is_symlink(), entry.name)):
            is_candidate = (
                entry.name.isprintable()
                and entry.name[0] != "."
                and entry.name not in SKIPPED_DIRECTORY_NAMES
            )
            if is_candidate and os.path.isdir(entry):
                yield from _iter_repositories(entry.path, depth - 1, seen)


def _register_projects(edit: RepoEdit, directories: list[str]) -> Iterator[ScanResult]:
    local_paths = get_local_paths()
    machine = machine_config.get_machine_name()
    fleet = edit.fleet
    paths = {
        name: local_paths.expand_path(project.get_path(machine)) for name, project in fleet.projects.items()
    }
    registered = Projects(paths)
    missing_by_repo = {
        repositories.get_remote_key(project.repo): name
        for name, project in fleet.projects.items()
        if project.repo and not os.path.isdir(paths[name])
    }
    fingerprints = repositories.load_fingerprints()
    # The projects that were on this machine, and are no longer at their path.
    displaced = {
        name: fingerprints[project.id]
        for name, project in fleet.projects.items()
        if project.id in fingerprints and not os.path.isdir(paths[name])
    }
    registrar = ProjectRegistrar(edit)
    # Mail is addressed by name, so a project must not have a machine's name.
    used_names = {name.lower() for name in (*fleet.projects, *fleet.machines, *RESERVED_MACHINE_NAMES)}
    for directory in directories:
        path = local_paths.shorten_path(directory)
        if owner := registered.find(directory):
            is_registered_path = get_file_id(directory) == get_file_id(paths[owner.name])
            is_worktree = find_common_git_directory(directory) and not is_registered_path
            yield ScanResult(owner.name, path, None, WORKTREE if is_worktree else KNOWN)
            continue
        repo = repositories.read_repo_url(directory)
        if name := _find_displaced_project(displaced, directory):
            del displaced[name]
            missing_by_repo.pop(repositories.get_remote_key(fleet.projects[name].repo), None)
            yield ScanResult(name, path, repo, MOVED)
        elif name := missing_by_repo.pop(repositories.get_remote_key(repo), None):
            edit.set_key(PROJECTS_PATH, ["projects", name, "paths", machine], path)
            yield ScanResult(name, path, repo, LOCATED)
        else:
            name = next(name for name in _iter_candidate_names(directory) if name.lower() not in used_names)
            used_names.add(name.lower())
            registration = registrar.register(name, directory, drop_unset_fields(path=path, repo=repo))
            yield ScanResult(name, path, repo, RESTORED if registration.restored_name else ADDED)
        paths[name] = directory
        registered.names_by_file_id[get_file_id(directory)] = name


def _find_displaced_project(displaced: dict[str, repositories.Fingerprint], directory: str) -> str | None:
    if not displaced:
        return None
    actual = repositories.read_fingerprint(directory)
    return next((name for name, expected in displaced.items() if expected.matches(actual)), None)


def _iter_candidate_names(directory: str) -> Iterator[str]:
    parent, base_name = (
        re.sub(r"[^\w.-]+", "-", part).strip("-._")[:28] for part in directory.split("/")[-2:]
    )
    base_name = base_name or "project"
    yield base_name
    yield f"{parent}-{base_name}".lstrip("-")
    yield from (f"{base_name}-{number}" for number in itertools.count(2))
