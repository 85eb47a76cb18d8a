"""Write to the fleet repo, but keep what the user has changed since an earlier import."""

import hashlib
import json
from typing import TypedDict

from afleet.importers.report import ImportReport, Location
from afleet.inventory.service import ensure_machine_entries
from afleet.pack import credentials
from afleet.repo import schema
from afleet.repo.edit import RepoEdit
from afleet.repo.inventory import PROJECTS_PATH
from afleet.repo.schema import ANY_VALUE, STRING, make_map_validator
from afleet.repo.tree import BUILTIN_PREFIX
from afleet.repo.validation import ValidationErrors

RECORD_PATH = (
    "inventory/imported.json"  # in the fleet repo, so that an import on another machine also reads it
)
RECORD_FORMAT = 1
RECORD_VALIDATOR = schema.make_record_validator(
    {
        "format": schema.make_validator(
            f"{RECORD_FORMAT}; a higher one needs a newer afleet", lambda value: value == RECORD_FORMAT
        ),
        "files": make_map_validator(STRING),
        "machines": make_map_validator(STRING),
        "projects": make_map_validator(make_map_validator(ANY_VALUE)),
        "secrets": make_map_validator(STRING),
    }
)
PROJECT_DEFAULTS: dict[str, object] = {"path": None, "priority": 3, "repo": None, "domains": []}


class ProjectFields(TypedDict, total=False):
    """The fields of a project in projects.yaml that an import sets."""

    path: str
    priority: int
    repo: str
    domains: list[str]


class ImportRecord(TypedDict):
    """What earlier imports wrote. A different value in the fleet repo is a change by the user."""

    files: dict[str, str]  # the digest of the content, by path
    machines: dict[str, str]  # the imported file that named the machine
    projects: dict[str, ProjectFields]
    secrets: dict[str, str]  # the digest of the ciphertext


class RepoWriter:
    def __init__(self, edit: RepoEdit, report: ImportReport) -> None:
        self.edit = edit
        self.report = report
        problems = ValidationErrors()
        stored = (
            problems.load_document(edit.tree[RECORD_PATH], RECORD_VALIDATOR)
            if RECORD_PATH in edit.tree
            else {}
        )
        problems.raise_if_errors()
        self.record = ImportRecord(
            files=stored.get("files") or {},
            machines=stored.get("machines") or {},
            projects=stored.get("projects") or {},
            secrets=stored.get("secrets") or {},
        )
        self._initial_record = self._serialize_record()

    def write_file(self, path: str, text: str, source_name: str, mode: int = 0o644) -> None:
        """Write `text`, which comes from `source_name`, to `path` unless the user has changed that file."""
        data = self._mask_doubtful_values(text, source_name).encode()
        new_digest = compute_short_digest(data)
        imported_digest = self.record["files"].get(path)
        if imported_digest == new_digest:
            return
        existing_file = self.edit.tree.get(path)
        current_digest = None
        if existing_file and not existing_file.origin.startswith(BUILTIN_PREFIX):
            current_digest = compute_short_digest(existing_file.data)
        if current_digest not in (imported_digest, new_digest):
            self.report.add_skipped(
                source_name, None, f"{path} keeps your changes. Merge this file into it by hand."
            )
            return
        self.record["files"][path] = new_digest
        if current_digest != new_digest:
            self.edit.write_file(path, data, mode)
            self.report.add_imported("files", path)

    def _mask_doubtful_values(self, text: str, source_name: str) -> str:
        """Mask every line that may have a credential. The level is strict because `text` enters git."""
        lines = text.split("\n")
        masked_lines = credentials.mask_credentials(text, credentials.DOUBTFUL).split("\n")
        for line_number in credentials.find_unmarked_lines(text, credentials.DOUBTFUL):
            lines[line_number - 1] = masked_lines[line_number - 1]
            reason = f"What may be a credential became {credentials.MASK}. If it is none, add afleet:allow."
            self.report.add_skipped(source_name, line_number, reason)
        return "\n".join(lines)

    def add_machine(self, name: str, source_name: str) -> None:
        """Add machine `name` to the inventory, unless it is there or the user removed it after an import."""
        if name not in self.record["machines"] and name not in self.edit.fleet.machines:
            ensure_machine_entries(self.edit, name)
            self.report.add_imported("machines", name)
        self.record["machines"].setdefault(name, source_name)

    def write_project(self, name: str, fields: ProjectFields, location: Location) -> None:
        """Add project `name`, or update those of its `fields` that the user has not changed."""
        imported_fields = self.record["projects"].get(name)
        self.record["projects"][name] = fields
        project = self.edit.fleet.projects.get(name)
        if not project:
            if imported_fields is None:  # otherwise the user removed the project
                self.edit.set_key(PROJECTS_PATH, ["projects", name], fields)
                self.report.add_imported("projects", name)
            return
        imported_values: dict[str, object] = dict(imported_fields or {})
        for field, value in fields.items():
            current_value = getattr(project, field)
            if value in (imported_values.get(field), current_value):
                continue
            if current_value == imported_values.get(field, PROJECT_DEFAULTS[field]):
                self.edit.set_key(PROJECTS_PATH, ["projects", name, field], value)
                self.report.add_imported("projects", f"{name} ({field})")
            else:
                self.report.add_skipped(
                    *location, f'Project "{name}" keeps your {field}. Here it is {value}.'
                )

    def save_record(self) -> None:
        if self._serialize_record() != self._initial_record:
            self.edit.write_file(RECORD_PATH, self._serialize_record())

    def _serialize_record(self) -> bytes:
        return json.dumps({"format": RECORD_FORMAT, **self.record}, indent=2, sort_keys=True).encode() + b"\n"


def compute_short_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
