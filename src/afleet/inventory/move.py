"""Give a project a new directory, and take its local data along."""

import errno
import os
import shutil
from typing import NamedTuple

from afleet.inventory import pending_moves, repositories
from afleet.inventory import projects as project_service
from afleet.inventory.pending_moves import PendingMove
from afleet.pack import client_process, session
from afleet.pack.auto_memory import location
from afleet.pack.auto_memory.state import STATE_FILE, scan_directory
from afleet.pack.converge.project_files import find_missing_git_directory
from afleet.pack.errors import AfleetError
from afleet.pack.paths import get_local_paths
from afleet.pack.projects import is_within, iter_ancestors
from afleet.pack.snapshots.store import SnapshotStore
from afleet.repo import git, machine_config
from afleet.repo.edit import RepoEdit
from afleet.repo.model import Project


class Move(NamedTuple):
    old_directory: str
    new_directory: str
    is_directory_moved: bool  # by this command
    is_machine_specific: bool  # the other machines keep their path
    nested_names: list[str]  # the projects inside the directory, which moved with it


def move_project(
    root: str, name: str, path: str, *, all_machines: bool = False, record_only: bool = False
) -> Move:
    """Record `path` as the directory of the project `name`, and move the directory there if it is not yet."""
    new_directory = project_service.resolve_directory(path)
    is_renamed = False
    try:
        with project_service.open_project_edit(root, f"Move project {name}") as edit:
            project = project_service.get_project(edit, name)
            old_directory = repositories.get_local_directory(project)
            pending_move = _prepare_move(edit, project, new_directory)
            should_rename = not record_only and not os.path.exists(new_directory)
            if should_rename:
                _check_rename(root, old_directory, new_directory)
            is_vacated = should_rename or not os.path.exists(pending_move.old_real_path)
            nested = _list_nested_projects(edit, project) if is_vacated else []
            is_machine_specific = not all_machines and len(edit.fleet.machines) > 1
            for moved in (project, *nested):
                directory = new_directory + repositories.get_local_directory(moved)[len(old_directory) :]
                _record_directory(edit, moved, directory, is_machine_specific=is_machine_specific)
            edit.validate_inventory()
            pending_moves.save_move(project.id, pending_move)
            if should_rename:
                _rename_directory(old_directory, new_directory)
                is_renamed = True
    except BaseException:
        # An interrupt can arrive after the commit, and the directory must then stay at its recorded path.
        if is_renamed and _read_directory(root, name) != new_directory:
            os.rename(new_directory, old_directory)
        raise
    if os.path.isdir(new_directory):
        suffixes = [repositories.get_local_directory(moved)[len(old_directory) :] for moved in nested]
        _transfer_local_data(pending_move, suffixes, is_vacated=is_vacated)
        pending_moves.remove_move(project.id)
    return Move(old_directory, new_directory, is_renamed, is_machine_specific, [item.name for item in nested])


def _read_directory(root: str, name: str) -> str:
    return repositories.get_local_directory(RepoEdit(root).fleet.projects[name])


def _prepare_move(edit: RepoEdit, project: Project, new_directory: str) -> PendingMove:
    """Return the unfinished move of `project` to `new_directory`, or else a new one."""
    directory = repositories.get_local_directory(project)
    unfinished = pending_moves.load_move(project.id)
    if (
        unfinished
        and unfinished.new_directory == directory == new_directory
        and not any(
            # The data at the old path now belongs to that project.
            os.path.realpath(repositories.get_local_directory(other)) == unfinished.old_real_path
            for other in edit.fleet.projects.values()
        )
    ):
        return unfinished
    real_path = os.path.realpath(directory)
    return PendingMove(real_path, location.find_repository_root(real_path), new_directory)


def _transfer_local_data(move: PendingMove, nested_suffixes: list[str], *, is_vacated: bool) -> None:
    """Move auto-memory, snapshots and worktree links. Each step is safe to repeat."""
    old_real_path, new_real_path = move.old_real_path, os.path.realpath(move.new_directory)
    if new_real_path == old_real_path:
        # Another machine or a hand edit recorded the path before the directory was moved.
        if former_directory := _find_former_directory(new_real_path):
            _repair_worktrees(former_directory, new_real_path)
        return
    _transfer_auto_memory(move.old_repository_root, location.find_repository_root(new_real_path))
    SnapshotStore(get_local_paths().state).relocate_snapshots(old_real_path, new_real_path)
    if is_vacated:
        _repair_worktrees(old_real_path, new_real_path)
    for suffix in nested_suffixes:
        if os.path.exists(f"{new_real_path}{suffix}/.git"):
            _transfer_auto_memory(old_real_path + suffix, new_real_path + suffix)
            _repair_worktrees(old_real_path + suffix, new_real_path + suffix)


def _list_nested_projects(edit: RepoEdit, project: Project) -> list[Project]:
    directory = repositories.get_local_directory(project)
    return [
        other
        for other in edit.fleet.projects.values()
        if other is not project and is_within(repositories.get_local_directory(other), directory)
    ]


def _record_directory(edit: RepoEdit, project: Project, directory: str, *, is_machine_specific: bool) -> None:
    paths = get_local_paths()
    path = paths.shorten_path(directory)
    if not is_machine_specific:
        project_service.set_field(edit, project.name, ["path"], path)
    needs_override = is_machine_specific and directory != paths.expand_path(project.path)
    machine = machine_config.get_machine_name()
    if needs_override or machine in project.paths:
        project_service.set_machine_paths(edit, project, {machine: path if needs_override else None})


def _check_rename(root: str, old_directory: str, new_directory: str) -> None:
    """Raise unless `old_directory` can be renamed to `new_directory` without breaking what uses it."""
    paths = get_local_paths()
    real_path = os.path.realpath(old_directory)
    if not os.path.isdir(old_directory):
        raise AfleetError(
            f"Neither {old_directory} nor {new_directory} exists. Check the path, or add --record-only."
        )
    if os.path.islink(old_directory):
        problem = "is a symlink"
    elif is_within(os.path.realpath(new_directory), real_path):
        problem = f"contains {new_directory}"
    elif any(is_within(os.path.realpath(path), real_path) for path in (root, paths.state, paths.claude)):
        problem = "contains the fleet repo, afleet's state or the Claude directory"
    elif any(
        is_within(record["folder"], real_path)
        and not record["ended"]
        and client_process.is_running(record["client"])
        for record in session.list_open_sessions(paths.state)
    ):
        raise AfleetError(
            f"A session is running in {old_directory}, so nothing was changed. End it, then try again."
        )
    else:
        return
    raise AfleetError(
        f"{old_directory} {problem}, so nothing was changed. Move it yourself, then repeat this command."
    )


def _rename_directory(old_directory: str, new_directory: str) -> None:
    try:
        os.makedirs(os.path.dirname(new_directory), exist_ok=True)
        os.rename(old_directory, new_directory)
    except OSError as error:
        cause = "it is on another file system" if error.errno == errno.EXDEV else error.strerror
        raise AfleetError(
            f"Cannot move {old_directory} to {new_directory}: {cause}. Nothing was changed. "
            "Move it yourself, then repeat this command."
        ) from None


def _list_worktrees(directory: str) -> list[str]:
    if not os.path.exists(directory + "/.git"):
        return []
    listing = git.try_run_git(directory, "worktree", "list", "--porcelain") or ""
    return [line.removeprefix("worktree ") for line in listing.splitlines() if line.startswith("worktree ")]


def _find_former_directory(directory: str) -> str:
    """Return the missing path to which a worktree of the repository in `directory` links, if there is one."""
    for worktree in _list_worktrees(directory):
        # A worktree inside the repository has moved with it.
        moved_paths = (directory + worktree[len(ancestor) :] for ancestor in iter_ancestors(worktree))
        for path in (worktree, *moved_paths):
            if git_directory := find_missing_git_directory(path):
                return git_directory.rpartition("/.git/worktrees/")[0]
    return ""


def _repair_worktrees(old_directory: str, new_directory: str) -> None:
    """Update the absolute paths that link the repository in `new_directory` and its worktrees."""
    worktrees = _list_worktrees(new_directory)
    if not worktrees:
        return
    moved_worktrees = [
        new_directory + path[len(old_directory) :] for path in worktrees if is_within(path, old_directory)
    ]
    git.try_run_git(new_directory, "worktree", "repair", *filter(os.path.isdir, moved_worktrees))


def _transfer_auto_memory(old_root: str, new_root: str) -> None:
    """Give the repository at `new_root` the auto-memory files of `old_root`, and overwrite none."""
    source, destination = (
        f"{get_local_paths().claude}/projects/{location.compute_slug(root)}/memory"
        for root in (old_root, new_root)
    )
    if source == destination or not os.path.isdir(source):
        return
    if not os.path.lexists(destination) and not os.path.exists(old_root):
        os.makedirs(os.path.dirname(destination), exist_ok=True)
        os.rename(source, destination)
        return
    # The sync state of one directory does not describe the files of another.
    paths = list(scan_directory(source)) + ([] if scan_directory(destination) else [STATE_FILE[1:]])
    for path in paths:
        if os.path.isfile(f"{source}/{path}") and not os.path.lexists(f"{destination}/{path}"):
            os.makedirs(os.path.dirname(f"{destination}/{path}"), exist_ok=True)
            shutil.copy2(f"{source}/{path}", f"{destination}/{path}")
