"""Load the inventory of a fleet repo, directly or from the cache that listings use."""

import os

from afleet.cache import get_or_compute
from afleet.pack.paths import get_local_paths
from afleet.repo import machine_config, tree
from afleet.repo.model import Fleet, Machine, Project, deserialize_fleet, serialize_fleet
lazy from afleet.repo import inventory
lazy from afleet.repo.listing_types import MachineRow, ProjectRow
lazy from afleet.repo.validation import ValidationErrors

# The inventory refers to the entries of these directories, so its validity depends on their names.
REFERENCED_DIRECTORIES = ("overlays", "layers/domains")


def load_fleet(root: str) -> Fleet:
    """Return the inventory of `root`, or raise `AfleetError` if it is invalid."""
    problems = ValidationErrors()
    fleet = inventory.load_inventory(tree.read_tree(root), problems, machine_config.get_machine_name())
    problems.discard_errors(inventory.RULES_PATH)  # a Fleet has no message rules
    problems.raise_if_errors()
    return fleet


def load_partial_fleet(root: str) -> tuple[Fleet, ValidationErrors]:
    """Return the inventory of `root` without its invalid values, and the errors."""
    problems = ValidationErrors()
    repo_tree = tree.read_tree(root, on_error=lambda error: problems.errors.setdefault(str(error)))
    return inventory.load_inventory(repo_tree, problems, machine_config.get_machine_name()), problems


def load_cached_fleet(root: str) -> Fleet:
    """Return the cached inventory of `root`. For display only: sessions can write the cache."""
    sources = {path: source.data for path, source in tree.read_directories(root, ("inventory",)).items()}
    listings = [entry for directory in REFERENCED_DIRECTORIES for entry in os.walk(f"{root}/{directory}")]
    key = [machine_config.get_machine_name(), Machine._fields, Project._fields, sources, listings]
    return deserialize_fleet(get_or_compute("inventory", key, lambda: serialize_fleet(load_fleet(root))))


def list_machines(root: str) -> list[MachineRow]:
    local_machine_name = machine_config.get_machine_name()
    return [
        {
            "name": machine.name,
            "ssh": machine.ssh,
            "overlays": machine.overlays,
            "vars": machine.vars,
            "claude_dir": machine.claude_dir,
            "key": machine.key,
            "apps": machine.apps,
            "codex_dir": machine.codex_dir,
            "windows_home": machine.windows_home,
            "labels": machine.labels,
            "this": machine.name == local_machine_name,
        }
        for machine in load_cached_fleet(root).machines.values()
    ]


def list_projects(root: str) -> list[ProjectRow]:
    """Return a row for each project, sorted by priority and name."""
    local_machine_name = machine_config.get_machine_name()
    paths = get_local_paths()
    fleet = load_cached_fleet(root)
    return [
        _build_project_row(project, paths.expand_path(project.get_path(local_machine_name)))
        for project in sorted(fleet.projects.values(), key=lambda project: (project.priority, project.name))
    ]


def _build_project_row(project: Project, directory: str) -> ProjectRow:
    return {
        "name": project.name,
        "path": project.path,
        "paths": project.paths,
        "priority": project.priority,
        "domains": project.domains,
        "test_first": project.test_first,
        "test_command": project.test_command,
        "repo": project.repo,
        "share": project.share,
        "template": project.template,
        "folder": directory,
        "present": os.path.isdir(directory),
    }
