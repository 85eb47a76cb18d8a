"""Enroll a registered project."""

from afleet.health import kit_loader
from afleet.health.enroll import FileResult, enroll
from afleet.inventory.service import require_name
from afleet.pack.errors import AfleetError
from afleet.pack.paths import get_local_paths
from afleet.repo import machine_config
from afleet.repo.edit import RepoEdit, open_edit
from afleet.repo.inventory import PROJECTS_PATH


def enroll_project(
    root: str, name: str, template: str | None, branch: str | None, dry_run: bool
) -> list[FileResult]:
    """Write a kit into the project `name`, and record `template` for a project that has none yet."""
    projects = RepoEdit(root).fleet.projects
    require_name("project", name, projects)
    project = projects[name]
    kit_name = template or project.template
    if not kit_name:
        kit_names = ", ".join(kit_loader.list_kits(root))
        raise AfleetError(f'Project "{name}" has no template. Choose one with --template: {kit_names}.')
    directory = get_local_paths().expand_path(project.get_path(machine_config.get_machine_name()))
    results = enroll(directory, kit_name, dry_run=dry_run, branch=branch, fleet_repo=root)
    if not project.template and not dry_run:
        with open_edit(root, f"Give project {name} the template {kit_name}") as edit:
            edit.set_key(PROJECTS_PATH, ["projects", name, "template"], kit_name)
    return results
