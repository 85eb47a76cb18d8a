"""Read the projects and machines from the tables in registry.md."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from afleet.importers.agent_fleet.markdown import (
    Page,
    TableRow,
    extract_literal,
    make_name_key,
    make_slug,
    strip_markup,
)
from afleet.importers.agent_fleet.reader import SourceReader
from afleet.importers.agent_fleet.repo_writer import ProjectFields
from afleet.importers.report import Location
from afleet.pack.paths import get_local_paths
from afleet.repo import inventory
from afleet.repo.model import PLATFORMS, Fleet

REMOVED_MARKER = re.compile(r"(?i)\W*(?:\d\W*)*(?:deleted|removed)\b")
PLACEHOLDER_NAME = re.compile(r"[\[<].*[\]>]")  # in the example row of the registry's template

# The accepted headers of each column, in order of precedence.
PROJECT_COLUMNS = ("project", "name")
MACHINE_COLUMNS = ("machine", "short name")
PATH_COLUMNS = ("path", "location", "folder")
PRIORITY_COLUMNS = ("priority", "prio")
REMOTE_COLUMNS = ("github remote", "remote", "github", "repo")
IMPORTED_COLUMNS = {*PROJECT_COLUMNS, *MACHINE_COLUMNS, *PATH_COLUMNS, *PRIORITY_COLUMNS, *REMOTE_COLUMNS}


class RegistryProject(NamedTuple):
    name: str  # in the fleet
    registry_name: str
    fields: ProjectFields
    directory: Path  # on this machine
    location: Location


class Registry(NamedTuple):
    projects: list[RegistryProject]
    machine_names: list[str]  # as the registry spells them
    parent_keys: dict[str, str]  # by the project's key; see `make_name_key`
    removed_keys: set[str]


def read_registry(reader: SourceReader, fleet: Fleet, local_machine: str) -> Registry:
    """Parse registry.md. A missing or unreadable file gives an empty registry."""
    page = reader.read_page(reader.root, "registry.md")
    if not page:
        return Registry([], [], {}, set())
    return _RegistryParser(reader, page, fleet, local_machine).parse_registry()


def resolve_machine_name(source_name: str, fleet: Fleet) -> str:
    """Return the name in `fleet` for the machine that the imported repo calls `source_name`."""
    for name in fleet.machines:
        if make_name_key(name) == make_name_key(source_name):
            return name
    name = make_slug(source_name).lower()
    # A machine's overlay has its name, and a platform's overlay applies to every machine of that platform.
    is_reserved = name not in fleet.machines and name in (*inventory.RESERVED_MACHINE_NAMES, *PLATFORMS)
    return name + "-machine" if is_reserved else name


class _RegistryParser:
    def __init__(self, reader: SourceReader, page: Page, fleet: Fleet, local_machine: str) -> None:
        self.reader = reader
        self.page = page
        self.paths = get_local_paths()
        self.fleet_directories = {
            name: self.paths.expand_path(project.get_path(local_machine))
            for name, project in fleet.projects.items()
        }
        self.names_by_directory = {directory: name for name, directory in self.fleet_directories.items()}
        self.names_by_lowercase = {name.lower(): name for name in fleet.projects}
        self.projects: dict[str, RegistryProject] = {}
        self.machine_names: list[str] = []
        self.parent_keys: dict[str, str] = {}
        self.removed_keys: set[str] = set()
        self.ignored_columns: dict[str, None] = {}  # an ordered set

    def parse_registry(self) -> Registry:
        for row in self.page.iter_table_rows():
            self._parse_row(row)
        if not self.projects and not self.machine_names:
            self._report_problem(None, "It lists no project under the columns Project and Path.")
        if self.ignored_columns:
            self._report_problem(None, f"These columns are not imported: {', '.join(self.ignored_columns)}.")
        return Registry(list(self.projects.values()), self.machine_names, self.parent_keys, self.removed_keys)

    def _parse_row(self, row: TableRow) -> None:
        is_project = "project" in row.cells or "path" in row.cells
        registry_name = strip_markup(row.get_cell(*(PROJECT_COLUMNS if is_project else MACHINE_COLUMNS)))
        if PLACEHOLDER_NAME.fullmatch(registry_name):
            return
        if parent_key := make_name_key(extract_literal(strip_markup(row.get_cell("parent")))):
            self.parent_keys[make_name_key(registry_name)] = parent_key
        for column, cell in row.cells.items():
            if column and column not in IMPORTED_COLUMNS and extract_literal(cell):
                self.ignored_columns[column] = None

        if not extract_literal(registry_name) or not make_slug(registry_name):
            reason = "This row names no project and no machine, or its cells do not match a header above it."
            self._report_problem(row.line, reason)
        elif _is_removed(registry_name, row):
            self.removed_keys.add(make_name_key(registry_name))
            reason = f'"{registry_name.strip("~")}" is marked as removed, so it is not registered.'
            self._report_problem(row.line, reason)
        elif is_project:
            self._add_project(registry_name, row)
        else:
            self.machine_names.append(registry_name)

    def _add_project(self, registry_name: str, row: TableRow) -> None:
        path = self._normalize_path(extract_literal(row.get_cell(*PATH_COLUMNS)))
        if not path:
            reason = f'Project "{registry_name}" has no path that starts with "/" or "~/". Add one.'
            self._report_problem(row.line, reason)
            return
        directory = self.paths.expand_path(path)
        name = self.names_by_directory.get(directory)
        if not name:
            name = self.names_by_lowercase.setdefault(
                make_slug(registry_name).lower(), make_slug(registry_name)
            )
        if name in self.projects:
            first_line = self.projects[name].location.line
            self._report_problem(
                row.line, f'"{registry_name}" repeats the name or path of line {first_line}.'
            )
            return
        self.names_by_directory[directory] = name

        fields = ProjectFields(path=self.reader.redact_secrets(path))
        priority = self._parse_priority(row)
        if priority is not None:
            fields["priority"] = priority
        if remote := self._parse_remote(row):
            fields["repo"] = remote
        local_directory = Path(self.fleet_directories.get(name, directory))
        location = Location(self.page.name, row.line)
        self.projects[name] = RegistryProject(name, registry_name, fields, local_directory, location)

    def _normalize_path(self, path: str) -> str | None:
        """Return `path` as projects.yaml spells it, or None if it is not valid there."""
        if any(inventory.ABSOLUTE_PATH(path, ())):
            return None
        return self.paths.shorten_path(os.path.normpath(re.sub(r"^\$(HOME|\{HOME\})", "~", path)))

    def _parse_priority(self, row: TableRow) -> int | None:
        text = extract_literal(strip_markup(row.get_cell(*PRIORITY_COLUMNS)))
        if match := re.match(r"(?i)p?\s*([0-5])\b", text):
            return int(match[1])
        if text:
            self._report_problem(
                row.line, f'Priority "{text}" is not P1 to P5, so the project has the default.'
            )
        return None

    def _parse_remote(self, row: TableRow) -> str | None:
        cell = row.get_cell(*REMOTE_COLUMNS)
        remote = extract_literal(cell if "`" in cell else strip_markup(cell)).partition(" ")[0]
        if "/" in remote and not any(inventory.REMOTE(remote, ())):
            return remote
        if remote:
            self._report_problem(
                row.line, "The remote is neither owner/name nor a git URL without a password."
            )
        return None

    def _report_problem(self, line: int | None, reason: str) -> None:
        self.reader.report.add_skipped(self.page.name, line, reason)


def _is_removed(registry_name: str, row: TableRow) -> bool:
    status_cells = (row.get_cell(column) for column in ("phase", "status", "active", "priority"))
    return registry_name.startswith("~~") or any(map(REMOVED_MARKER.match, (row.heading, *status_cells)))
