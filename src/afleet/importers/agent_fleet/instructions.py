"""Import each instruction file into the layer that loads it when it is needed, and no earlier."""

import re
from pathlib import Path
from typing import NamedTuple

from afleet.importers.agent_fleet.links import LinkRewriter
from afleet.importers.agent_fleet.markdown import Page, extract_literal, make_name_key, make_slug
from afleet.importers.agent_fleet.reader import SourceReader
from afleet.importers.agent_fleet.registry import RegistryProject, resolve_machine_name
from afleet.importers.agent_fleet.repo_writer import RepoWriter
from afleet.repo.inventory import list_entry_names

MAX_ALWAYS_LOADED_BYTES = 6000  # a longer file is read on demand
REFERENCES_DIRECTORY = "layers/references/"
# These foundation files describe how to run the shell scripts, and would contradict afleet's hooks.
SCRIPT_PROTOCOLS = {
    "index",
    "session-protocol",
    "session-shutdown",
    "cross-project-sync",
    "first-run-refinement",
    "project-setup",
    "protocol-creation",
    "roster-management",
}


class PlannedFile(NamedTuple):
    source: Path
    text: str


class InstructionImporter:
    """Plans the target of every file before writing any, because the links between files are rewritten."""

    def __init__(self, reader: SourceReader, writer: RepoWriter) -> None:
        self.reader = reader
        self.writer = writer
        self.global_directory = reader.find_path(reader.root, "global")
        self.planned_files: dict[str, PlannedFile] = {}  # by path in the fleet repo
        self.domains_by_key = {
            make_name_key(name): name for name in list_entry_names(writer.edit.tree, "layers/domains/")
        }
        self.skill_names = {"references", *list_entry_names(writer.edit.tree, "layers/foundation/")}

    def plan_shared_files(self) -> None:
        """Plan the files that every machine and project gets."""
        for path, relative_path in self._list_files(self.global_directory, "domains"):
            self._plan_domain_file(path, relative_path)
        global_rules = self.reader.find_path(self.global_directory, "CLAUDE.md")
        if global_rules.exists():
            self._plan_always_loaded_file(
                global_rules, "layers/global/agent-fleet.md", f"{REFERENCES_DIRECTORY}agent-fleet/global.md"
            )
        for path, relative_path in self._list_files(self.global_directory, "foundation"):
            self._plan_foundation_file(path, relative_path)
        for directory, prefix in (("reference", ""), ("references", ""), ("knowledge", "knowledge/")):
            for path, relative_path in self._list_files(self.global_directory, directory):
                self._plan_file(path, REFERENCES_DIRECTORY + prefix + relative_path)
        for path in self.reader.list_directory(self.reader.find_path(self.reader.root, "cross-project")):
            if path.name.lower() == "dashboard-cache.md":
                self.reader.mark_handled(path)
            elif path.suffix == ".md" and not path.name.lower().startswith("inbox"):
                self._plan_file(path, f"{REFERENCES_DIRECTORY}cross-project/{path.name}")

    def _plan_domain_file(self, path: Path, relative_path: str) -> None:
        top_level_name, _, nested_path = relative_path.partition("/")
        if top_level_name.lower() == "index.md":
            self._plan_file(path, f"{REFERENCES_DIRECTORY}agent-fleet/domains.md")
            return
        name = make_slug(top_level_name.removesuffix(".md")) or "domain"
        # A domain becomes a skill, so its name must differ from those of the other skills.
        domain = self.domains_by_key.setdefault(
            make_name_key(name), f"{name}-domain" if name in self.skill_names else name
        )
        self._plan_file(path, f"layers/domains/{domain}/{nested_path or top_level_name}")

    def _plan_foundation_file(self, path: Path, relative_path: str) -> None:
        name = make_slug(relative_path.lower().removesuffix(".md"))
        reference = f"{REFERENCES_DIRECTORY}agent-fleet/{relative_path}"
        if name == "user-profile":
            self._plan_always_loaded_file(path, "layers/global/profile.md", reference)
        elif name == "identity":
            self._plan_always_loaded_file(path, "layers/foundation/identity.md", reference)
        elif name in SCRIPT_PROTOCOLS or path.suffix.lower() != ".md":
            self._plan_file(path, reference)
        else:
            target = f"layers/foundation/{name}/SKILL.md"
            was_imported = target in self.writer.record["files"]
            has_name_conflict = not was_imported and (
                name in self.skill_names or make_name_key(name) in self.domains_by_key
            )
            self._plan_file(path, reference if has_name_conflict else target)

    def plan_machine_files(self) -> list[str]:
        """Plan the file of each machine, add the machines to the inventory, and return their names."""
        names = []
        for path, relative_path in self._list_files(self.global_directory, "machines"):
            name = resolve_machine_name(path.stem, self.writer.edit.fleet)
            if (
                name
                and path.suffix.lower() == ".md"
                and relative_path.lower() not in ("index.md", "readme.md")
            ):
                layers = f"overlays/{name}/layers"
                self._plan_always_loaded_file(
                    path, f"{layers}/foundation/machine.md", f"{layers}/references/machine.md"
                )
                self.writer.add_machine(name, self.reader.format_path(path))
                names.append(name)
        return names

    def plan_project_files(self, project: RegistryProject) -> list[str]:
        """Plan the rules of `project`, and return the domains that its Knowledge Loading tables name."""
        reader = self.reader
        rules_directory = project.directory
        rules_file = ".claude/CLAUDE.md"
        for parent in ("projects", "setup/projects"):
            for directory in reader.list_directory(reader.find_path(reader.root, parent)):
                if make_name_key(directory.name) not in (
                    make_name_key(project.registry_name),
                    make_name_key(project.name),
                ):
                    continue
                # The project's .claude/CLAUDE.md is only a deployed copy of this file.
                rules_directory = directory
                rules_file = "rules/CLAUDE.md"
                for path, relative_path in self._list_files(directory, "rules"):
                    name = "rules.md" if relative_path.lower() == "claude.md" else relative_path
                    self._plan_file(path, f"layers/project/{project.name}/{name}")
        domains = []
        for page in (
            reader.read_page(project.directory, "CLAUDE.md"),
            reader.read_page(rules_directory, rules_file),
        ):
            if page:
                domains += self._parse_loaded_domains(page, project.name)
        return list(dict.fromkeys(domains))

    def _parse_loaded_domains(self, page: Page, project_name: str) -> list[str]:
        domains = []
        for row in page.iter_table_rows():
            if "knowledge-loading" not in make_name_key(row.heading):
                continue
            path = extract_literal(row.get_cell("file") or row.get_cell("path"))
            match = re.search(r"domains/([^/]+?)(?:/|\.md$|$)", path)
            name = match[1] if match else row.get_cell("domain")
            if make_name_key(name) in self.domains_by_key:
                domains.append(self.domains_by_key[make_name_key(name)])
            else:
                reason = f"This row names no domain of the fleet, so {project_name} does not load it."
                self.reader.report.add_skipped(page.name, row.line, reason)
        return domains

    def write_files(self) -> None:
        """Write the planned files, with their links rewritten and their secrets redacted."""
        targets = {planned_file.source: target for target, planned_file in self.planned_files.items()}
        rewriter = LinkRewriter(self.reader, self.global_directory, targets)
        for target, (path, text) in self.planned_files.items():
            text = self.reader.redact_secrets(rewriter.rewrite_text(path, text))
            is_executable = path.stat().st_mode & 0o100 and text.startswith("#!")
            mode = 0o755 if is_executable else 0o644
            self.writer.write_file(target, text, self.reader.format_path(path), mode)

    def _list_files(self, parent: Path, name: str) -> list[tuple[Path, str]]:
        """Return each file below the directory `parent`/`name`, with its path relative to that directory."""
        directory = self.reader.find_path(parent, name)
        return [(path, str(path.relative_to(directory))) for path in self.reader.walk_files(directory)]

    def _plan_file(self, path: Path, target: str) -> bool:
        """Plan to write the file at `path` to `target`. Return whether `target` now has a planned file."""
        target = re.sub(r"(?i)\.md$", ".md", target)
        if target in self.planned_files:
            self.reader.report_skipped(
                path,
                f"{self.reader.format_path(self.planned_files[target].source)} already becomes {target}.",
            )
        elif target.endswith(".j2"):
            self.reader.report_skipped(
                path, "afleet would render a .j2 file as a template. Change its extension."
            )
        else:
            text = self.reader.read_text(path)
            if text is not None:
                self.planned_files[target] = PlannedFile(path, text)
        return target in self.planned_files

    def _plan_always_loaded_file(self, path: Path, target: str, reference_target: str) -> None:
        """Plan `path` as `target`. A long file goes to `reference_target`, and `target` refers to it."""
        if (
            not self._plan_file(path, target)
            or len(self.planned_files[target].text.encode()) <= MAX_ALWAYS_LOADED_BYTES
        ):
            return
        # In `write_files`, the later of a source's two targets wins, so links lead to the full text.
        self.planned_files[reference_target] = self.planned_files[target]
        reference = reference_target.partition("layers/")[2]
        pointer = f"The user's {path.name} is in `{reference}`. Read it when the task may depend on it.\n"
        self.planned_files[target] = PlannedFile(path, pointer)
        reason = (
            f"Too long for every session, so it is {reference_target}. Copy the essential rules to {target}."
        )
        self.reader.report_skipped(path, reason)
