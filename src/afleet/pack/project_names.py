"""Translate between the project names that users see and the project ids in stored data."""

from __future__ import annotations

from . import files
from .paths import get_local_paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from .hook_config import ProjectConfig

ID_SEPARATOR = "@"  # precedes the random part of a generated id; no name contains it
FORMER_SUFFIX = "@former"  # marks the id of a removed project when another project has it as its name


class ProjectNames:
    """A one-to-one map between names and ids. A value that no project has maps to itself."""

    def __init__(self, ids_by_name: Mapping[str, str]) -> None:
        self._ids_by_name = ids_by_name
        self._names_by_id = {project_id: name for name, project_id in ids_by_name.items()}

    def get_id(self, name: str) -> str:
        return self._ids_by_name.get(name) or name.removesuffix(FORMER_SUFFIX)

    def get_name(self, project_id: str) -> str:
        if project_id in self._names_by_id:
            return self._names_by_id[project_id]
        return project_id + FORMER_SUFFIX if project_id in self._ids_by_name else project_id

    def is_registered(self, project_id: str) -> bool:
        return project_id in self._names_by_id


def build_project_names(projects: Mapping[str, ProjectConfig]) -> ProjectNames:
    return ProjectNames({name: project.get("id", name) for name, project in projects.items()})


def load_deployed_names() -> ProjectNames:
    config = files.read_json_object(get_local_paths().plugin + "/machine.json")
    return build_project_names(config.get("projects", {}))
