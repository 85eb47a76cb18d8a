"""Merge the overlays of one machine, in order, into its files and documents."""

import bisect
from collections.abc import Collection, Iterator
from typing import Any
lazy import fnmatch

from afleet.render import markdown, merge, template_cache
from afleet.render.facts import Facts
from afleet.render.variables import TemplateVariables, merge_variables
from afleet.repo import formats, inventory, secrets
from afleet.repo.model import Fleet, Machine
from afleet.repo.project_files import get_document_project, get_document_type, list_configured_projects
from afleet.repo.schema import KeyPath, format_suggestion
from afleet.repo.tree import BUILTIN_PREFIX, SourceFile, Tree
from afleet.repo.validation import ValidationErrors
lazy from afleet.pack.json_types import JsonObject
lazy from afleet.repo import overlay_documents

# The keys of `overlay_documents.VALIDATORS`, which is slow to import.
DOCUMENTS = ("settings.json", "mcp.json", "hooks/hooks.yaml", "secrets.yaml", "packages.yaml")
REMOVE_FILE = "remove.yaml"
DIRECTORIES = ("claude/", "layers/", "hooks/")
OVERLAY_ENTRIES = (*DOCUMENTS, REMOVE_FILE, *DIRECTORIES)
BASE = ""  # the name for the repo's top-level layers/ and hooks/, which precede every overlay
# Keys of `OverlayTrees` that are not overlays. The slash prevents a collision with an overlay's name.
VAULT = "/secrets"
INVENTORY = "/inventory"

OverlayTrees = dict[str, Tree]


def is_document(path: str) -> bool:
    """Return whether `path` in an overlay is merged with other overlays' files, instead of replacing them."""
    return path.endswith(DOCUMENTS) and get_document_type(path) in DOCUMENTS


def load_document(path: str, source: SourceFile, problems: ValidationErrors) -> JsonObject:
    """Parse and validate the document or remove.yaml at `path` in an overlay."""
    document: JsonObject = problems.load_cached_document(
        source,
        lambda: (
            overlay_documents.check_removals if path == REMOVE_FILE else overlay_documents.get_validator(path)
        ),
    )
    return document


def split_by_overlay(tree: Tree, problems: ValidationErrors) -> OverlayTrees:
    """Return the files of `tree` by overlay name, with paths relative to the overlay."""
    overlay_trees: OverlayTrees = {BASE: {}}
    for path, source in tree.items():
        top_directory, _, subpath = path.partition("/")
        if top_directory == "overlays":
            name, _, relative_path = subpath.partition("/")
        else:
            name = BASE
            relative_path = path
        if top_directory == "secrets":
            overlay_trees.setdefault(VAULT, {})[path] = source
        elif path in (inventory.SETTINGS_PATH, inventory.MACHINES_PATH):
            overlay_trees.setdefault(INVENTORY, {})[path] = source
        elif relative_path.startswith(DIRECTORIES) or relative_path.removesuffix(".j2") in OVERLAY_ENTRIES:
            overlay_trees.setdefault(name, {})[relative_path] = source
        elif top_directory == "overlays" and not path.rpartition("/")[2].lower().startswith(("readme", ".")):
            problems.add(path, f"afleet would not deploy this.{_format_unknown_entry_hint(relative_path)}")
    return overlay_trees


def _format_unknown_entry_hint(relative_path: str) -> str:
    if not relative_path:
        return " Move it into an overlay, such as overlays/all/."
    name, slash, _ = relative_path.partition("/")
    return (
        format_suggestion(name + slash, OVERLAY_ENTRIES) or f" An overlay holds {', '.join(OVERLAY_ENTRIES)}"
    )


def validate_overlay(overlay_tree: Tree, problems: ValidationErrors) -> None:
    """Run the checks of an overlay's files that do not depend on a machine."""
    for path, source in overlay_tree.items():
        try:
            if path.endswith(".md"):
                _warn_about_front_matter(path, source, problems)
                if _is_layer_page(path):
                    formats.decode_text(source.data)
            elif path.endswith(".j2"):
                template_cache.check_syntax(source.data)
            elif (path == REMOVE_FILE or is_document(path)) and source.origin not in problems.sources:
                load_document(path, source, problems)
        except formats.ParseError as error:
            problems.add(source.origin, error.message, line=error.line)


def _is_layer_page(path: str) -> bool:
    return path.startswith("layers/") and "/references/" not in path


def _warn_about_front_matter(path: str, source: SourceFile, problems: ValidationErrors) -> None:
    if path.startswith("claude/") or _is_layer_page(path):
        for message, line in markdown.check_front_matter(source.data):
            problems.warn(source.origin, message, line=line)


def match_paths(paths: Collection[str], pattern: str) -> set[str]:
    """Return the `paths` that an entry of `files` in remove.yaml names."""
    pattern = pattern.rstrip("/").removesuffix(".j2")
    return {*fnmatch.filter(paths, pattern), *fnmatch.filter(paths, pattern + "/*")}


def get_overlay_order(machine: Machine, facts: Facts) -> list[str]:
    """Return the overlays of `machine` in ascending precedence. A repeated name keeps its last position."""
    names = [BASE, "all", facts.platform]
    if facts.wsl:
        names.append("wsl")
    names += [*machine.overlays, machine.name]
    return [name for index, name in enumerate(names) if name not in names[index + 1 :]]


class OverlayStack:
    """The merged files and documents of one machine's overlays."""

    def __init__(
        self,
        overlay_trees: OverlayTrees,
        fleet: Fleet,
        machine: Machine,
        facts: Facts,
        problems: ValidationErrors,
    ) -> None:
        self.files: Tree = {}
        self.documents: dict[str, JsonObject] = {name: {} for name in DOCUMENTS}
        self.problems = problems
        self.secrets = secrets.load_secrets(overlay_trees.get(VAULT, {}), problems)
        # For each document, the origin and content of every file that was merged into it.
        self._contributions: dict[str, list[tuple[str, JsonObject]]] = {name: [] for name in DOCUMENTS}
        variables: TemplateVariables = {
            "machine": machine.name,
            "platform": facts.platform,
            "distribution": facts.distribution,
            "wsl": facts.wsl,
            "home": facts.paths.home,
            "user": facts.user,
            "claude_dir": facts.paths.claude,
            "vars": merge_variables(fleet, machine, overlay_trees.get(INVENTORY, {}), problems),
        }
        self._template_renderer = template_cache.TemplateRenderer(variables, problems)
        self._order = get_overlay_order(machine, facts)
        for name in self._order:
            self._apply_overlay(self._render_templates(overlay_trees.get(name, {})))
        for document in list(self.documents):
            if get_document_project(document) not in (None, *fleet.projects):
                del self.documents[document]  # render/unused.py warns about it
        self._sorted_paths = sorted(self.files)
        self.configured_projects = list_configured_projects([*self.files, *self.documents])

    def iter_files(self, prefix: str) -> Iterator[tuple[str, SourceFile]]:
        """Yield the relative path and source of each file below `prefix`, sorted by path."""
        for path in self._sorted_paths[bisect.bisect_left(self._sorted_paths, prefix) :]:
            if not path.startswith(prefix):
                return
            yield path[len(prefix) :], self.files[path]

    def list_documents(self, document_type: str) -> list[str]:
        """Return `document_type`, such as "mcp.json", and each project's document of that type."""
        return [name for name in self.documents if get_document_type(name) == document_type]

    def add_problem(self, origin: str, message: str, key_path: KeyPath = ()) -> None:
        self.problems.add(origin, message, key_path)

    def find_origin(self, document: str, key_path: KeyPath) -> str:
        """Return the last file that set the value at `key_path` in the merged `document`."""
        for origin, contribution in reversed(self._contributions[document]):
            if _provides_value(contribution, self.documents[document], key_path):
                return origin
        return document

    def list_origins(self, document: str, key_path: KeyPath) -> list[str]:
        """Return every file that sets `key_path` in the merged `document`, in ascending precedence."""
        return [
            origin
            for origin, contribution in self._contributions.get(document, ())
            if _provides_value(contribution, self.documents[document], key_path)
        ]

    def is_set_before(self, overlay: str, document: str, key_path: KeyPath) -> bool:
        """Return whether an overlay that precedes `overlay` has a value at `key_path`."""
        prefixes = tuple(f"overlays/{name}/" for name in self._order[: self._order.index(overlay)])
        return any(
            origin.removeprefix(BUILTIN_PREFIX).startswith((*prefixes, "layers/") if overlay else ())
            and _provides_value(contribution, contribution, key_path)
            for origin, contribution in self._contributions[document]
        )

    def _render_templates(self, overlay_tree: Tree) -> Tree:
        rendered: Tree = {}
        for path, source in overlay_tree.items():
            if path.endswith(".j2"):
                path = path.removesuffix(".j2")
                has_plain_file = path in overlay_tree and not path.endswith(".j2")
                if has_plain_file and overlay_tree[path].origin + ".j2" == source.origin:
                    message = f"{overlay_tree[path].origin} makes the same file. Keep one of them."
                    self.add_problem(source.origin, message)
                output = self._template_renderer.render_template(source)
                if not output:
                    continue
                source = output
                if path.endswith(".md"):
                    _warn_about_front_matter(path, source, self.problems)
            rendered[path] = source  # the repo's files come after the built-in ones, and replace them
        return rendered

    def _apply_overlay(self, overlay_tree: Tree) -> None:
        if REMOVE_FILE in overlay_tree:
            self._apply_removals(load_document(REMOVE_FILE, overlay_tree.pop(REMOVE_FILE), self.problems))
        for path, source in overlay_tree.items():
            if is_document(path):
                contribution = load_document(path, source, self.problems)
                if get_document_type(path) != "settings.json":  # null is a value in Claude Code's settings
                    contribution = _drop_null_values(contribution)
                self._contributions.setdefault(path, []).append((source.origin, contribution))
                self.documents[path] = merge.merge_documents(self.documents.get(path, {}), contribution)
            else:
                self.files[path] = source

    def _apply_removals(self, removals: JsonObject) -> None:
        for pattern in removals.get("files") or []:
            for path in match_paths(self.files, pattern):
                del self.files[path]
            for path in match_paths(self.documents.keys() - set(DOCUMENTS), pattern):
                del self.documents[path], self._contributions[path]
        for name in self.documents:
            self.documents[name] = merge.apply_removals(self.documents[name], removals.get(name) or {})


def _drop_null_values(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _drop_null_values(entry) for key, entry in value.items() if entry is not None}
    return list(map(_drop_null_values, value)) if isinstance(value, list) else value


def _provides_value(contribution: object, merged: object, key_path: KeyPath) -> bool:
    """Return whether `contribution` has the key, or the list item, that is at `key_path` in `merged`."""
    for component in key_path:
        if isinstance(component, int):
            return (
                isinstance(contribution, list)
                and isinstance(merged, list)
                and merged[component] in contribution
            )
        if not (
            isinstance(contribution, dict)
            and isinstance(merged, dict)
            and component in contribution
            and component in merged
        ):
            return False
        contribution = contribution[component]
        merged = merged[component]
    return True
