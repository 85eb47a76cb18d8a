"""Import the projects that the fleet.yaml of the agent-fleet package lists."""

import contextlib
import os
from typing import TypedDict

from afleet.health import kit_loader, slugs
from afleet.importers.report import ImportReport
from afleet.pack.errors import AfleetError
from afleet.pack.paths import MachinePaths, get_local_paths
from afleet.repo import formats, machine_config, schema
from afleet.repo.edit import RepoEdit, open_edit
from afleet.repo.inventory import PROJECTS_PATH
from afleet.repo.model import Project
from afleet.repo.tree import SourceFile
from afleet.repo.validation import MAX_REPORTED_ERRORS, ValidationErrors

MAX_FILE_BYTES = 2**20


class FleetYamlEntry(TypedDict):
    name: str
    repo: str
    path: str
    template: str


def import_fleet_yaml(root: str, file: str, dry_run: bool) -> ImportReport:
    """Add the projects in `file` to the fleet repo at `root`, and fill in unset fields of existing ones."""
    with open(file, "rb") as stream:
        data = stream.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise AfleetError(f"{file} is larger than 1 MB. Name a fleet.yaml, or split it.")
    paths = get_local_paths()
    entries = _parse_entries(SourceFile(data, 0o644, file), kit_loader.list_kits(root), paths)
    machine = machine_config.get_machine_name()
    report = ImportReport()
    transaction = contextlib.nullcontext(RepoEdit(root)) if dry_run else open_edit(root, "Import fleet.yaml")
    with transaction as edit:
        projects = edit.fleet.projects.values()
        projects_by_directory = {
            paths.expand_path(project.get_path(machine)): project for project in projects
        }
        projects_by_name = {project.name.lower(): project for project in projects}
        for index, entry in enumerate(entries):
            name = entry["name"]
            conflicts = []
            if project := projects_by_directory.get(paths.expand_path(entry["path"])):
                conflicts = _fill_unset_fields(edit, report, project, entry)
            elif project := projects_by_name.get(name.lower()):
                conflicts = [f'Project "{project.name}" exists, at {project.path}. Rename this one.']
            else:
                fields = {"path": entry["path"], "repo": entry["repo"], "template": entry["template"]}
                edit.set_key(PROJECTS_PATH, ["projects", name], fields)
                report.add_imported("projects", name)
            for conflict in conflicts:
                report.add_skipped(file, formats.find_line_number(data, ("fleet", index)), conflict)
        edit.validate_inventory()
    return report


def _fill_unset_fields(
    edit: RepoEdit, report: ImportReport, project: Project, entry: FleetYamlEntry
) -> list[str]:
    """Set the fields that `project` lacks from `entry`. Return a message for each field that differs."""
    conflicts = []
    for field, existing_value, imported_value in (
        ("repo", slugs.get_github_slug(project) or project.repo, entry["repo"]),
        ("template", project.template, entry["template"]),
    ):
        if not existing_value:
            edit.set_key(PROJECTS_PATH, ["projects", project.name, field], imported_value)
            report.add_imported("fields", f"{field} of {project.name}")
        elif existing_value.lower() != imported_value.lower():
            conflicts.append(f'Project "{project.name}" keeps its {field}, {existing_value}.')
    return conflicts


def _parse_entries(source: SourceFile, kit_names: list[str], paths: MachinePaths) -> list[FleetYamlEntry]:
    """Return the validated and normalized entries of `source`."""
    fields = {
        "name": schema.NAME,
        "repo": schema.make_pattern_validator(slugs.SLUG_PATTERN, "owner/name on GitHub"),
        "path": schema.make_pattern_validator(r"(?!~[^/])\S[^\0\n]*", "the project's directory"),
        "template": schema.make_enum_validator(*kit_names),
    }
    entry_validator = schema.make_record_validator(fields, required=fields)
    validator = schema.make_record_validator(
        {"fleet": schema.make_list_validator(entry_validator)}, required=["fleet"]
    )
    problems = ValidationErrors()
    entries: list[FleetYamlEntry] = problems.load_document(source, validator).get("fleet") or []
    if not entries and not problems.errors:
        problems.add(source.origin, "fleet is empty. List at least one project.", ("fleet",))
    if not problems.errors:
        base_directory = os.path.dirname(os.path.abspath(source.origin))
        for entry in entries:
            _normalize_entry(entry, base_directory, paths)
        _report_duplicates(entries, source.origin, problems)
    if problems.errors:
        raise AfleetError("\n".join([*list(problems.errors)[:MAX_REPORTED_ERRORS], "Nothing was imported."]))
    return entries


def _normalize_entry(entry: FleetYamlEntry, base_directory: str, paths: MachinePaths) -> None:
    path = entry["path"]
    if path.partition("/")[0] not in ("~", "$HOME", "${HOME}"):
        path = os.path.join(base_directory, path)
    entry["path"] = paths.shorten_path(paths.expand_path(path))
    entry["repo"] = entry["repo"].removesuffix(".git")


def _report_duplicates(entries: list[FleetYamlEntry], file: str, problems: ValidationErrors) -> None:
    first_indexes: dict[tuple[str, str], int] = {}
    for index, entry in enumerate(entries):
        for field, value in (("name", entry["name"]), ("repo", entry["repo"]), ("path", entry["path"])):
            comparable_value = value if field == "path" else value.lower()
            first_index = first_indexes.setdefault((field, comparable_value), index)
            if first_index != index:
                message = f'{field} "{value}" is also that of fleet[{first_index}]. Keep one.'
                problems.add(file, message, ("fleet", index, field))
