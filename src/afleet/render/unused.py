"""Warn about the files in inventory/, layers/, hooks/ and overlays/ that no machine would use.

Each `_check_*` method returns None for a path that has an effect, and an `UnusedFile` for any other.
"""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from afleet.render import overlays
from afleet.render.facts import DISTRIBUTION_FAMILIES
from afleet.render.markdown import parse_page
from afleet.repo import inventory, squads
from afleet.repo.model import PLATFORMS, Fleet
from afleet.repo.schema import format_suggestion
from afleet.repo.stray_files import NO_EFFECT, is_repo_metadata
from afleet.repo.tree import BUILTIN_PREFIX, Tree
from afleet.repo.validation import ValidationErrors

LAYERS = ("global", "foundation", "domains", "references", "project")
PLATFORM_ALIASES = (
    DISTRIBUTION_FAMILIES | dict.fromkeys(("darwin", "mac", "osx"), "macos") | {"windows": "wsl"}
)
MARKDOWN_DIRECTORIES = ("agents", "commands", "output-styles", "rules")  # of the Claude directory
MARKDOWN_ONLY_ADVICE = "Only a name that ends in .md is loaded."
RULE_ADVICE = "If it is a rule of the project, move it to a directory with another name."
MAX_REFERRER_BYTES = 2**20


class UnusedFile(NamedTuple):
    advice: str
    depth: int = 0  # the trailing path components to omit, so that a directory is reported only once


def warn_about_unused_files(tree: Tree, fleet: Fleet, problems: ValidationErrors) -> None:
    checker = _UnusedFileChecker(tree, fleet)
    for path, source in tree.items():
        if not source.origin.startswith(BUILTIN_PREFIX) and not is_repo_metadata(path):
            for location, message in checker.check_path(path):
                problems.warn(location, message)


class _UnusedFileChecker:
    def __init__(self, tree: Tree, fleet: Fleet) -> None:
        self.tree = tree
        self.fleet = fleet
        listed_overlays = {name for machine in fleet.machines.values() for name in machine.overlays}
        self.overlays = {"all", *PLATFORMS, *fleet.machines, *listed_overlays}
        self._directory_hints: dict[str, str] = {}

    def check_path(self, path: str) -> Iterator[tuple[str, str]]:
        """Yield a location and a warning if `path` has no effect."""
        parts = path.removesuffix(".j2").split("/")
        if parts[0] == "inventory":
            unused = self._check_inventory(path)
        elif parts[0] != "overlays":
            unused = self._check_overlay_file(path, parts)
        elif len(parts) == 2 or parts[1] in self.overlays:
            unused = self._check_overlay_file(path, parts[2:] or parts[1:])
        elif parts[1] == "linux":
            advice = "Use overlays/debian/ and the like, or list it in a machine's `overlays:`."
            yield "overlays/linux/", f"applies only to a Linux that is not debian, arch or fedora. {advice}"
            return
        else:
            hint = format_suggestion(PLATFORM_ALIASES.get(parts[1].lower(), parts[1]), self.overlays)
            unused = UnusedFile(
                f"{hint} No machine has this name or lists it in `overlays:`.", len(parts) - 2
            )
        if unused:
            location = path.rsplit("/", unused.depth)[0] + "/" if unused.depth else path
            yield location, f"{NO_EFFECT} {unused.advice.strip()}"

    def _check_inventory(self, path: str) -> UnusedFile | None:
        directory, _, name = path.rpartition("/")
        if directory == squads.DIRECTORY and not re.fullmatch(rf"{squads.NAME_PATTERN}\.yaml", name):
            return UnusedFile("A blueprint is NAME.yaml, with up to 24 lower-case letters, digits, - and _.")
        if directory == "inventory/group_data" and name.endswith(".py"):
            labels = {label for machine in self.fleet.machines.values() for label in machine.labels}
            groups = self.overlays | labels | {"hosts"}
            group = name.removesuffix(".py")
            if group in groups or self._is_mentioned(path):
                return None
            return UnusedFile(f"{format_suggestion(group, groups)} No overlay or label has this name.")
        if directory == squads.DIRECTORY or path in (*inventory.VALIDATORS, *inventory.OTHER_FILES):
            return None
        if path.endswith(".py") or self._is_mentioned(path):
            return None  # pyinfra accepts any Python file as an inventory, which can read other files
        return UnusedFile(format_suggestion(path, inventory.VALIDATORS, 0.8) or "afleet does not read it.")

    def _check_overlay_file(self, path: str, parts: list[str]) -> UnusedFile | None:
        match parts:
            case ["secrets", *_]:
                return None  # repo/secrets.py rejects any file that is not a secret
            case ["hooks", *_]:
                return self._check_hook_file(path, parts[1:])
            case ["layers", *_]:
                return self._check_layer_file(path, parts[1:])
            case ["claude", _, *_]:
                return self._check_claude_file(path, parts[1:])
            case [*_, name] if name.startswith("."):  # `split_by_overlay` rejects other unknown names
                hint = format_suggestion(name, overlays.DOCUMENTS)
                return UnusedFile(hint or "Files for ~/.claude go in an overlay's claude/.")
        return None

    def _check_hook_file(self, path: str, parts: list[str]) -> UnusedFile | None:
        if parts in (["hooks.yaml"], ["safe-run.sh"]) or self._is_mentioned(path, *parts[:-1]):
            return None
        hint = format_suggestion(parts[-1], ["hooks.yaml"], 0.8)
        return UnusedFile(hint or "No handler in hooks.yaml and no other file names it.")

    def _check_layer_file(self, path: str, parts: list[str]) -> UnusedFile | None:
        layer = parts[0]
        if layer not in LAYERS or len(parts) == 1:
            hint = format_suggestion(layer, LAYERS)
            return UnusedFile(f"{hint} The layers are {', '.join(LAYERS)}.", len(parts) - 1)
        if any(part.startswith(".") for part in parts):
            hint = ' Did you mean "mcp.json"?' if layer == "project" and parts[2:] == [".mcp.json"] else ""
            return UnusedFile(f"In a layer, a name that starts with a dot is skipped.{hint}")
        group = parts[1].removesuffix(".md") if len(parts) == 2 else parts[1]
        if layer == "project" and group not in self.fleet.projects and parts[1:] != ["_template.md"]:
            hint = format_suggestion(group, self.fleet.projects)
            return UnusedFile(f'{hint} {inventory.PROJECTS_PATH} has no project "{group}".', len(parts) - 2)
        if layer == "project" and len(parts) > 2:
            return self._check_project_file(path, group, parts[2:])
        if layer in ("foundation", "domains") and len(parts) > 2:
            if (layer, group) in self._topics:
                return None
            advice = "A skill needs a Markdown file, such as SKILL.md, directly in this directory."
            return UnusedFile(advice, len(parts) - 2)
        is_markdown = parts[-1].endswith(".md")
        if is_markdown or layer == "references" or (layer == "global" and self._is_mentioned(path)):
            return None
        return UnusedFile(MARKDOWN_ONLY_ADVICE)

    def _check_project_file(self, path: str, project: str, parts: list[str]) -> UnusedFile | None:
        match parts:
            case ["settings.json" | "mcp.json"]:
                return None
            case ["skills", name, *_]:
                if f"layers/project/{project}/skills/{name}/SKILL.md" in self._layered_paths:
                    return None
                advice = f"Claude Code loads a skill only from skills/NAME/SKILL.md. {RULE_ADVICE}"
                return UnusedFile(advice, len(parts) - 2)
            case ["agents", *_, name] if name.endswith(".md") and not path.endswith(".j2"):
                if parse_page(self.tree[path].data).get_field("name") or self._is_mentioned(path):
                    return None
                return UnusedFile(
                    f"An agent needs `name` and `description` in its front matter. {RULE_ADVICE}"
                )
            case ["agents" | "commands", _, *_] if self._is_mentioned(path):
                return None
            case [name] if hint := format_suggestion(name.lower(), ("settings.json", "mcp.json"), 0.75):
                return None if name.endswith(".md") else UnusedFile(hint)
        return None if parts[-1].endswith(".md") else UnusedFile(MARKDOWN_ONLY_ADVICE)

    def _check_claude_file(self, path: str, parts: list[str]) -> UnusedFile | None:
        """Report only near misses of Claude Code's file names, because every file in claude/ is copied."""
        match parts:
            case ["mcp.json" | ".mcp.json"] if not self._is_mentioned(path):
                advice = (
                    "Claude Code does not read it. Put the servers in mcp.json at the top of the overlay."
                )
                return UnusedFile(advice)
            case [name] if name != "CLAUDE.md" and name.lower() == "claude.md":
                return UnusedFile('Did you mean "CLAUDE.md"?')
            case ["skills", name, file_name] if file_name.lower() == "skill.md" and not self._is_skill(name):
                return UnusedFile('Did you mean "SKILL.md"?')
            case ["skills", name, *_] if name != "fleet" and not self._is_skill(name):
                if not self._is_mentioned(path, *parts[1:-1]):
                    advice = "Claude Code loads a skill only from skills/NAME/SKILL.md."
                    return UnusedFile(advice, len(parts) - 2)
            case [directory, *_, name] if directory in MARKDOWN_DIRECTORIES:
                if not name.endswith(".md") and not self._is_mentioned(path):
                    return UnusedFile(MARKDOWN_ONLY_ADVICE)
            case [directory, _, *_] if directory != "skills":
                hint = self._suggest_claude_directory(directory)
                if hint and not self._is_mentioned(path):
                    return UnusedFile(hint, len(parts) - 1)
        return None

    def _suggest_claude_directory(self, directory: str) -> str:
        if directory not in self._directory_hints:
            self._directory_hints[directory] = format_suggestion(
                directory, (*MARKDOWN_DIRECTORIES, "skills"), 0.85
            )
        return self._directory_hints[directory]

    def _is_skill(self, name: str) -> bool:
        markers = ("SKILL.md", ".claude-plugin/plugin.json")
        return any(f"claude/skills/{name}/{marker}" in self._layered_paths for marker in markers)

    @functools.cached_property
    def _layered_paths(self) -> set[str]:
        """All paths relative to their overlay, because one overlay can add files to another's directory."""
        paths = (path.removesuffix(".j2") for path in self.tree)
        return {path.split("/", 2)[-1] if path.startswith("overlays/") else path for path in paths}

    @functools.cached_property
    def _topics(self) -> set[tuple[str, ...]]:
        """The (layer, name) of each directory that directly contains a Markdown file."""
        matches = (
            re.fullmatch(r"layers/([^/]+)/([^/]+?)(?:/[^/.][^/]*)?\.md", path) for path in self._layered_paths
        )
        return {match.groups() for match in matches if match}

    def _is_mentioned(self, path: str, *directories: str) -> bool:
        """Return whether another of the user's files names or imports `path`, or names a directory."""
        name = path.removesuffix(".j2").rpartition("/")[2]
        words = {name, re.sub(r"\.(py|[cm]?[jt]s|rb)$", "", name), *directories}
        pattern = re.compile(rf"(?<![\w-])({'|'.join(map(re.escape, words))})(?![\w-])")
        texts = (text for other, text in self._referrers.items() if other != path)
        return any(any(word in text for word in words) and pattern.search(text) for text in texts)

    @functools.cached_property
    def _referrers(self) -> dict[str, str]:
        """The text of each file that can refer to another, without YAML comments."""
        texts = {}
        for path, source in self.tree.items():
            is_skipped = source.origin.startswith((BUILTIN_PREFIX, "secrets/")) or is_repo_metadata(path)
            if not is_skipped and len(source.data) <= MAX_REFERRER_BYTES:
                text = source.data.decode(errors="replace")
                texts[path] = re.sub(r"(?m)^\s*#.*", "", text) if path.endswith(".yaml") else text
        return texts
