"""Accumulate the files and settings that one machine should have."""

import functools
import hashlib
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from afleet.pack.converge import slots
from afleet.pack.converge.messages import Bundle, Change, Target, make_file_target
from afleet.render.facts import Facts
from afleet.render.overlays import OverlayStack
from afleet.repo.model import Fleet, Machine, Project
from afleet.repo.stray_files import NO_EFFECT
from afleet.repo.tree import BUILTIN_PREFIX, SourceFile

GENERATED_SOURCE = "afleet"  # the source of content that comes from no fleet repo file
PERMISSION_FIELDS = (b"allowed-tools", b"permissionMode", b"mcpServers")  # in front matter
CRLF_SHEBANG = re.compile(rb"#!.*\r\n")
CRLF_SHEBANG_MESSAGE = "cannot start, because its #! line ends in CRLF. Save it with LF line endings."


class ProjectRule(NamedTuple):
    """One file of a project's layer."""

    name: str
    file_text: str  # the content of the rule file in the project's directory
    hook_text: str  # the content that the project_layer hook supplies
    origin: str


class ContentIndex:
    """Hashes and scans each distinct file content once, however many machines get it."""

    def __init__(self) -> None:
        self.get_digest = functools.cache(lambda data: hashlib.sha256(data).hexdigest())
        self._has_permission_fields = functools.cache(
            lambda data: any(field in data for field in PERMISSION_FIELDS)
        )

    def may_grant_permissions(self, path: str, data: bytes) -> bool:
        if path.endswith(".md"):
            return self._has_permission_fields(data)
        return path.endswith(".json") and b'"permissions"' in data


class BundleBuilder:
    """The inputs of a render and its result so far. Each module in render/ adds its targets."""

    def __init__(
        self, fleet: Fleet, machine: Machine, facts: Facts, stack: OverlayStack, contents: ContentIndex
    ) -> None:
        self._contents = contents
        self.fleet = fleet
        self.machine = machine
        self.facts = facts
        self.stack = stack
        self.paths = facts.paths
        self.targets: dict[str, Target] = {}
        self.blobs: dict[str, bytes] = {}
        self.excludes: dict[str, str] = {}
        self.project_layers: dict[str, list[ProjectRule]] = {}  # by project name, after `render_layers`
        self.withheld: list[Change] = []
        self._paths_by_casefold: dict[str, str] = {}

    def is_app_enabled(self, app: str) -> bool:
        """Return whether fleet.yaml lists `app` and this machine does not exclude it."""
        if self.paths.profile_directory and app != "codex":
            return False  # the app has a single configuration, which the default profile manages
        machine_apps = self.machine.apps
        return app in self.fleet.settings.get("apps", ()) and (machine_apps is None or app in machine_apps)

    def iter_projects(self) -> Iterator[tuple[Project, str]]:
        """Yield each project with its absolute directory on this machine."""
        for project in self.fleet.projects.values():
            yield project, self.paths.expand_path(project.get_path(self.machine.name))

    def add_file(
        self,
        path: str,
        data: bytes,
        source: str = GENERATED_SOURCE,
        mode: int = 0o644,
        required_directory: str = "",
    ) -> None:
        """Manage the whole file at `path`, only while `required_directory` exists if that is given."""
        if path in self.targets:
            self._warn_about_replacement(path, source)
        if mode & 0o100 and CRLF_SHEBANG.match(data):
            self.stack.problems.warn(source, CRLF_SHEBANG_MESSAGE, line=1)
        if self.facts.platform == "macos":
            self._warn_about_letter_case(path, source)
        digest, target = make_file_target(data, mode, source, self._contents.get_digest(data))
        self.targets[path] = target
        self.blobs[digest] = data
        if self._contents.may_grant_permissions(path, data):
            target["grants"] = True
        if required_directory:
            target["needs"] = required_directory

    def _warn_about_replacement(self, path: str, source: str) -> None:
        slot = self.targets[path]["slots"].get("")
        previous_source = slot["source"] if slot else source
        if previous_source not in (source, GENERATED_SOURCE) and not previous_source.startswith(
            BUILTIN_PREFIX
        ):
            message = f"{NO_EFFECT} {source} also deploys {self.paths.shorten_path(path)}. Keep one of them."
            self.stack.problems.warn(previous_source, message)

    def _warn_about_letter_case(self, path: str, source: str) -> None:
        other_path = self._paths_by_casefold.setdefault(path.casefold(), path)
        if other_path != path:
            message = (
                f"differs from {self.paths.shorten_path(other_path)} only in letter case, "
                "so on macOS one overwrites the other. Rename one."
            )
            self.stack.problems.warn(source, message)

    def copy_file(self, path: str, source: SourceFile) -> None:
        self.add_file(path, source.data, source.origin, source.mode)

    def get_file(self, path: str) -> SourceFile:
        """Return the whole file that was added at `path`."""
        slot = self.targets[path]["slots"][""]
        digest, mode = slot["value"]
        return SourceFile(self.blobs[digest], mode, slot["source"])

    def add_json_file(self, path: str, value: object, source: str = GENERATED_SOURCE) -> None:
        self.add_file(path, json.dumps(value, indent=2).encode() + b"\n", source)

    def add_slot(
        self, path: str, slot: str, value: object, source: str = GENERATED_SOURCE, file_format: str = "json"
    ) -> None:
        """Manage one part of a file that other programs also write. `slot` is from pack.converge.slots."""
        target = self.targets.setdefault(path, {"format": file_format, "slots": {}})
        target["slots"][slot] = {"value": value, "source": source}

    def add_allow_rule(self, rule: str) -> None:
        """Add a permission rule to Claude Code's settings."""
        self.add_slot(
            self.paths.claude + "/settings.json", slots.make_item_slot(["permissions", "allow"], rule), rule
        )

    def allow_directory(self, tool: str, directory: str) -> None:
        """Add a permission rule that allows `tool` for everything below `directory`."""
        pattern = self.paths.shorten_path(directory)
        if pattern.startswith("/"):
            pattern = "/" + pattern  # in a rule, a single leading slash means the project's root
        self.add_allow_rule(f"{tool}({pattern}/**)")

    def build_bundle(self) -> Bundle:
        bundle: Bundle = {
            "machine": self.machine.name,
            "state": self.paths.state,
            "pack": self.paths.plugin + "/pack",
            "python": self.facts.python,
            "targets": self.targets,
            "excludes": self.excludes,
        }
        if self.withheld:
            bundle["withheld"] = self.withheld
        return bundle


def is_generated_source(source: str) -> bool:
    """Return whether content from `source` has no file in the fleet repo that a user can edit."""
    return source == GENERATED_SOURCE or source.startswith("secrets/")
