"""Add, rename, configure and remove projects."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from afleet.inventory import project_layers, references, repositories
from afleet.inventory.identity import ProjectRegistrar, Registration
from afleet.inventory.service import check_name, drop_unset_fields, require_name
from afleet.pack.errors import AfleetError
from afleet.pack.paths import get_local_paths
from afleet.repo.edit import RepoEdit, open_edit
from afleet.repo.inventory import PROJECTS_PATH
from afleet.repo.model import Project


class Removal(NamedTuple):
    layer_archive: str  # the directory in the fleet repo that now holds the layer; empty if there was none
    referring_files: list[str]  # the files that still contain the name


class ProjectChanges(NamedTuple):
    values: Mapping[str, object]  # by key of projects.yaml; None removes the key
    added: Mapping[str, Sequence[str]]  # entries to add, by the key of a list
    removed: Mapping[str, Sequence[str]]
    paths: Mapping[str, str | None]  # by machine; None removes the machine's own path


@contextlib.contextmanager
def open_project_edit(root: str, message: str) -> Iterator[RepoEdit]:
    """Like `open_edit`, and record each project's repository, to recognise it after a move or a removal."""
    with open_edit(root, message) as edit:
        yield edit
    project_layers.remove_empty_directories(edit)
    projects = [*edit.fleet.projects.values(), *edit.validate_inventory().projects.values()]
    repositories.record_fingerprints(
        {project.id: repositories.get_local_directory(project) for project in projects}
    )


def get_project(edit: RepoEdit, name: str) -> Project:
    require_name("project", name, edit.fleet.projects)
    return edit.fleet.projects[name]


def resolve_directory(path: str) -> str:
    directory = os.path.abspath(os.path.expanduser(path))
    if os.path.exists(directory) and not os.path.isdir(directory):
        raise AfleetError(f"{directory} is a file. Name the project's directory.")
    return directory


def add_project(
    root: str, name: str, path: str, fields: Mapping[str, object], *, is_fresh: bool = False
) -> tuple[str, Registration]:
    """Register the project `name`. Return `path` as it was stored, and the project's identity."""
    check_name("project", name)
    directory = resolve_directory(path)
    stored_path = get_local_paths().shorten_path(directory)
    with open_project_edit(root, f"Add project {name}") as edit:
        if name in edit.fleet.projects:
            raise AfleetError(
                f'{PROJECTS_PATH} already has a project "{name}". '
                "Change it with `afleet project set` or `afleet project move`, or choose another name."
            )
        entry = drop_unset_fields(path=stored_path, **fields)
        registration = ProjectRegistrar(edit).register(name, directory, entry, is_fresh=is_fresh)
    return stored_path, registration


def rename_project(root: str, old_name: str, new_name: str) -> bool:
    """Rename a project and everything that refers to it. Return whether its entry now has an `id`."""
    check_name("project", new_name)
    with open_project_edit(root, f"Rename project {old_name} to {new_name}") as edit:
        project = get_project(edit, old_name)
        if new_name in edit.fleet.projects:
            raise AfleetError(
                f'{PROJECTS_PATH} already has a project "{new_name}". Choose another name or, to swap two '
                "names, rename one of the projects to a temporary name first."
            )
        project_layers.rename_layer(edit, old_name, new_name)
        references.rename_references(edit, old_name, new_name)
        needs_id = project.id != new_name
        set_field(edit, new_name, ["id"], project.id if needs_id else None)
    return needs_id


def configure_project(root: str, name: str, changes: ProjectChanges) -> bool:
    """Apply `changes` to the project `name`. Return whether anything changed."""
    with open_project_edit(root, f"Configure project {name}") as edit:
        project = get_project(edit, name)
        for key, value in changes.values.items():
            set_field(edit, name, [key], value)
        for key, added in changes.added.items():
            entries = getattr(project, key)
            for entry in set(changes.removed[key]).difference(entries):
                raise AfleetError(
                    f'Project "{name}" has no "{entry}" in {key}, which is [{", ".join(entries)}]. '
                    "Nothing was changed."
                )
            kept_entries = [entry for entry in entries if entry not in changes.removed[key]]
            if added or changes.removed[key]:
                set_field(edit, name, [key], list(dict.fromkeys([*kept_entries, *added])) or None)
        for machine in changes.paths:
            require_name("machine", machine, edit.fleet.machines)
        set_machine_paths(edit, project, changes.paths)
    return bool(edit.changed)


def remove_project(root: str, name: str) -> Removal:
    with open_project_edit(root, f"Remove project {name}") as edit:
        project = get_project(edit, name)
        for other in edit.fleet.projects.values():
            if name in other.may_write:
                remaining_names = [target for target in other.may_write if target != name]
                set_field(edit, other.name, ["may_write"], remaining_names or None)
        edit.delete_key(PROJECTS_PATH, ["projects", name])
        layer_paths = project_layers.list_layer_paths(edit, name)
        project_layers.archive_layer(edit, project, layer_paths)
        archive = f"{project_layers.ARCHIVE_DIRECTORY}/{project.id}/" if layer_paths else ""
        return Removal(archive, references.list_referring_files(edit, name))


def set_machine_paths(edit: RepoEdit, project: Project, paths: Mapping[str, str | None]) -> None:
    """Set the path of `project` on each machine in `paths`. None removes that machine's own path."""
    # Additions first, so that the map is not empty in between.
    for machine in sorted(paths, key=lambda machine: not paths[machine]):
        set_field(edit, project.name, ["paths", machine], paths[machine])
    if paths and not any({**project.paths, **paths}.values()):
        set_field(edit, project.name, ["paths"], None)


def set_field(edit: RepoEdit, name: str, key_path: list[str], value: object) -> None:
    """Set a key in the entry of the project `name`, or remove it if `value` is None."""
    if value is None:
        edit.delete_key(PROJECTS_PATH, ["projects", name, *key_path])
    else:
        edit.set_key(PROJECTS_PATH, ["projects", name, *key_path], value)
