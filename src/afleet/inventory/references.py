"""Find and rewrite a project's name in the YAML files of a fleet repo."""

import re

from afleet.inventory.project_layers import rename_layer_path
from afleet.pack.errors import AfleetError
from afleet.repo import formats
from afleet.repo.edit import RepoEdit
from afleet.repo.inventory import PROJECTS_PATH
from afleet.repo.yaml_scalars import ScalarPath, replace_scalars

REFERRING_FILES = re.compile(r"inventory/(projects|rules|squads/[^/]+)\.yaml|overlays/[^/]+/remove\.yaml")


def rename_references(edit: RepoEdit, old_name: str, new_name: str) -> None:
    """Rename the project in projects.yaml, `may_write`, mail rules, squad blueprints and remove.yaml."""
    for path, data in _rewrite_files(edit, old_name, new_name).items():
        edit.write_file(path, data, edit.tree[path].mode)


def list_referring_files(edit: RepoEdit, name: str) -> list[str]:
    """Return the files other than projects.yaml that contain `name` as a project's name."""
    return [path for path in _rewrite_files(edit, name, name + "-") if path != PROJECTS_PATH]


def _rewrite_files(edit: RepoEdit, old_name: str, new_name: str) -> dict[str, bytes]:
    """Return the new content of each file that refers to `old_name`."""

    def rename_scalar(scalar_path: ScalarPath, value: str) -> str | None:
        match scalar_path:
            case ("projects", None) | ("projects", _, "may_write") | ("project",) if value == old_name:
                return new_name
            case ("allow", "from" | "to") if value.lower() == f"project:{old_name}".lower():
                return f"project:{new_name}"
            case ("files",) | (None,):  # in remove.yaml, a top-level key is the path of a document
                return rename_layer_path(value, old_name, new_name)
        return None

    contents = {}
    for path, source in edit.tree.items():
        if (
            REFERRING_FILES.fullmatch(path)
            and old_name.lower() in source.data.decode(errors="replace").lower()
        ):
            try:
                data = replace_scalars(source.data, rename_scalar)
            except formats.ParseError as error:
                raise AfleetError(f"{path}: {error.message} Nothing was changed.") from None
            if data != source.data:
                contents[path] = data
    return contents
