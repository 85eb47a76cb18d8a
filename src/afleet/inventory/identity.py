"""Register a project with the right id: that of the same repository if it was removed, or an unused one.

The git history of projects.yaml lists the removed projects, including those that a hand edit removed.
"""

import secrets
from functools import cached_property
from typing import NamedTuple

from afleet.inventory import project_layers, repositories
from afleet.inventory.repositories import Fingerprint
from afleet.pack.project_names import ID_SEPARATOR
from afleet.pack.projects import get_file_id
from afleet.repo import git, inventory
from afleet.repo.edit import RepoEdit
from afleet.repo.inventory import PROJECTS_PATH
from afleet.repo.model import Project
from afleet.repo.tree import SourceFile
from afleet.repo.validation import ValidationErrors


class RemovedProject(NamedTuple):
    project: Project
    commit: str  # the last commit that changed projects.yaml and still had the project


class Registration(NamedTuple):
    project_id: str
    restored_name: str = ""  # the last name of the removed project that this one continues
    is_name_reused: bool = False  # another project had this name, and this one inherits nothing from it


class ProjectRegistrar:
    def __init__(self, edit: RepoEdit) -> None:
        self._edit = edit
        self._active_ids = {project.id for project in edit.fleet.projects.values()}

    @cached_property
    def _history(self) -> dict[str, RemovedProject]:
        """The last committed entry of every project by id, newest first."""
        root = self._edit.root
        log = git.try_run_git(root, "log", "--format=%H", "--no-show-signature", "--", PROJECTS_PATH) or ""
        history: dict[str, RemovedProject] = {}
        if not log:
            return history
        revisions = "".join(f"{commit}:./{PROJECTS_PATH}\n" for commit in log.split())
        blobs = git.read_output(root, "cat-file", "--batch", stdin_data=revisions.encode())
        for commit, data in zip(log.split(), git.parse_batch_output(blobs), strict=True):
            document = ValidationErrors().load_document(
                SourceFile(data or b"", 0o644, PROJECTS_PATH),
                inventory.VALIDATORS[PROJECTS_PATH],
            )
            for project in inventory.parse_projects(document).values():
                history.setdefault(project.id, RemovedProject(project, commit))
        return history

    def register(
        self, name: str, directory: str, entry: dict[str, object], *, is_fresh: bool = False
    ) -> Registration:
        """Add `entry` to projects.yaml as `name`. With `is_fresh`, it never continues a removed project."""
        removed = [item for item in self._history.values() if item.project.id not in self._active_ids]
        repo = str(entry.get("repo", ""))
        predecessor = None if is_fresh else _find_predecessor(removed, name, directory, repo)
        namesake = next((item for item in removed if item.project.name == name), None)
        if namesake and namesake != predecessor:
            project_layers.archive_leftover_layer(self._edit, namesake.project, namesake.commit)
        if predecessor:
            former = predecessor.project
            registration = Registration(former.id, restored_name=former.name)
            if former.name not in (name, *self._edit.fleet.projects):
                project_layers.archive_leftover_layer(self._edit, former, predecessor.commit)
            project_layers.restore_layer(self._edit, former, name)
            if not former.share:  # otherwise its private auto-memory would be published
                entry = {**entry, "share": False}
        elif namesake or name in self._active_ids or name in self._history:
            registration = Registration(name + ID_SEPARATOR + secrets.token_hex(3), is_name_reused=True)
        else:
            registration = Registration(name)
        if registration.project_id != name:
            entry = {**entry, "id": registration.project_id}
        self._edit.set_key(PROJECTS_PATH, ["projects", name], entry)
        self._active_ids.add(registration.project_id)
        return registration


def _find_predecessor(
    removed: list[RemovedProject], name: str, directory: str, repo: str
) -> RemovedProject | None:
    """Return the removed project that had the repository in `directory`. One called `name` comes first."""
    if not removed:
        return None
    actual = repositories.read_fingerprint(directory)
    actual = actual._replace(remote=actual.remote or repositories.get_remote_key(repo))
    fingerprints = repositories.load_fingerprints()
    for item in sorted(removed, key=lambda item: item.project.name != name):
        project = item.project
        expected = fingerprints.get(project.id, Fingerprint([], repositories.get_remote_key(project.repo)))
        if get_file_id(repositories.get_local_directory(project)) == get_file_id(directory):
            is_comparable = expected.root_commits or (expected.remote and actual.remote)
            if not is_comparable or expected.matches(actual) or expected.shares_history(actual):
                return item
        # Unrelated repositories from one template have the same root commit, so that alone is not enough.
        elif expected.matches(actual) and (project.name == name or (expected.remote and actual.remote)):
            return item
    return None
