"""Move a project's layer, in the fleet repo and in every overlay, when the project's name changes hands."""

import contextlib
import os
import re
from collections.abc import Iterable

from afleet.pack.errors import AfleetError
from afleet.repo import git, tree
from afleet.repo.edit import RepoEdit
from afleet.repo.model import Project

ARCHIVE_DIRECTORY = "removed"  # in the fleet repo; holds the layer of each removed project below its id
LAYER_PREFIX = r"(?:overlays/[^/]+/)?layers/project/"


def rename_layer_path(path: str, old_name: str, new_name: str) -> str | None:
    """Return `path` for the layer of `new_name`, or None if it is not in the layer of `old_name`."""
    match = re.fullmatch(rf"({LAYER_PREFIX}){re.escape(old_name)}(/.*|\.md(?:\.j2)?|)", path, re.S)
    return match[1] + new_name + match[2] if match else None


def list_layer_paths(edit: RepoEdit, name: str) -> list[str]:
    return [
        path
        for path, source in edit.tree.items()
        if source.origin == path and rename_layer_path(path, name, name)
    ]


def rename_layer(edit: RepoEdit, old_name: str, new_name: str) -> None:
    if existing_paths := list_layer_paths(edit, new_name):
        raise AfleetError(
            f'{existing_paths[0]} exists, and would become part of project "{old_name}". '
            "Move or delete it first. Nothing was changed."
        )
    for path in list_layer_paths(edit, old_name):
        _move_file(edit, path, edit.tree[path], rename_layer_path(path, old_name, new_name) or path)


def archive_layer(edit: RepoEdit, project: Project, paths: Iterable[str]) -> None:
    """Move `paths` to the archive, where a later project with the same name does not get them."""
    for path in paths:
        _move_file(edit, path, edit.tree[path], f"{ARCHIVE_DIRECTORY}/{project.id}/{path}")


def archive_leftover_layer(edit: RepoEdit, project: Project, commit: str) -> None:
    """Archive the files that `project` had until the change of projects.yaml that followed `commit`.

    A hand edit or an older afleet leaves them. A file that was added later is meant for the new project.
    """
    paths = list_layer_paths(edit, project.name)
    if not paths:
        return
    changes = git.run_git(edit.root, "rev-list", f"{commit}..HEAD", "--", "inventory/projects.yaml").split()
    removal = changes[-1] if changes else "HEAD"
    former_paths = git.run_git(edit.root, "ls-tree", "-rz", "--name-only", removal).split("\0")
    archive_layer(edit, project, set(paths).intersection(former_paths))


def restore_layer(edit: RepoEdit, project: Project, name: str) -> None:
    """Make the archived layer of `project` that of `name`. A file stays archived if its path is in use."""
    directory = f"{ARCHIVE_DIRECTORY}/{project.id}"
    for path, source in (tree.read_directories(edit.root, (directory,)) | edit.tree).items():
        if path.startswith(directory + "/"):
            destination = rename_layer_path(path.removeprefix(directory + "/"), project.name, name)
            if destination and destination not in edit.tree:
                _move_file(edit, path, source, destination)


def remove_empty_directories(edit: RepoEdit) -> None:
    """Remove the directories that the applied `edit` left empty."""
    for path, source in edit.changed.items():
        if source is None:
            with contextlib.suppress(OSError):  # it is not empty, or is already removed
                os.removedirs(os.path.dirname(f"{edit.root}/{path}"))


def _move_file(edit: RepoEdit, path: str, source: tree.SourceFile, destination: str) -> None:
    location = f"{os.path.realpath(edit.root)}/{path}"
    if os.path.realpath(location) != location:
        raise AfleetError(
            f"{path} is reached through a symlink, so afleet cannot move it to {destination}. "
            "Move the symlink out of the layer first. Nothing was changed."
        )
    # On a file system that ignores letter case, `destination` can be the same file as `path`.
    if os.path.lexists(f"{edit.root}/{destination}") and edit.changed.get(destination, source):
        raise AfleetError(
            f"{destination} exists, so afleet cannot move {path} there. Move or delete it first or, to "
            "change only the letter case of a name, rename through a temporary name. Nothing was changed."
        )
    edit.move_file(path, source, destination)
