"""Model what Claude Code 2.1.361 sends to the model for each kind of instruction file."""

import functools
import os
import re
from typing import NamedTuple

from afleet.context_cost.instruction_files import InstructionFile, InstructionFiles
from afleet.render.markdown import Page, parse_page

USER_SCOPE = "user's private global instructions for all projects"
PROJECT_SCOPE = "project instructions, checked into the codebase"
MAX_IMPORT_DEPTH = 4
MAX_DESCRIPTION_LENGTH = 1536
CODE_PATTERN = re.compile(r"(?ms)^```.*?^```|`[^`\n]+`")
IMPORT_PATTERN = re.compile(r"(?<!\S)@((?:\\ |[^\s#])+)")


class LoadedFile(NamedTuple):
    file: InstructionFile
    always: int
    on_demand: int
    label_size: int = 0  # the bytes of the path or name that Claude Code sends with the `always` text


class _Document(NamedTuple):
    page: Page
    prose: str
    description: str
    is_conditional: bool
    is_hidden: bool


@functools.lru_cache(maxsize=4096)  # the console measures on each request
def _parse_document(data: bytes) -> _Document:
    page = parse_page(data)
    parts = (page.get_field("description") or page.title, page.get_field("when_to_use"))
    return _Document(
        page,
        page.prose,
        " - ".join(filter(None, parts)),
        is_conditional=bool(page.get_field("paths")),
        is_hidden=page.is_enabled("disable-model-invocation"),
    )


class ContextLoader:
    """Collects the files of one scope. A file that is reached twice, as by an import, loads once."""

    def __init__(self, files: InstructionFiles, home: str, project_directory: str | None = None) -> None:
        self._files = files
        self._home = home
        self._project_directory = project_directory
        self.loaded: dict[str, LoadedFile] = {}

    def load_directory(self, claude_directory: str) -> None:
        """Load the contents of ~/.claude, or of a project's .claude."""
        self.load_rule_file(claude_directory + "/CLAUDE.md")
        for path in self._files.list_markdown_paths(claude_directory + "/rules"):
            self.load_rule_file(path)
        self.load_skills(claude_directory + "/skills")
        for directory in (claude_directory + "/commands", claude_directory + "/agents"):
            for path in self._files.list_markdown_paths(directory):
                self._load_listed_file(path, os.path.relpath(path, directory).removesuffix(".md"))

    def load_skills(self, directory: str, name_prefix: str = "") -> None:
        for path in self._files.list_skill_paths(directory):
            self._load_listed_file(path, name_prefix + os.path.basename(os.path.dirname(path)))

    def load_rule_file(self, path: str, depth: int = 0, is_deferred: bool = False) -> None:
        if path not in self.loaded and (file := self._files.read_file(path)):
            self.load_rule(file, depth, is_deferred)

    def load_rule(self, file: InstructionFile, depth: int = 0, is_deferred: bool = False) -> None:
        """Load `file` and its imports. `is_deferred` means that a rule with `paths:` imports it."""
        document = _parse_document(file.data)
        size = len(document.prose.encode())
        is_deferred = is_deferred or document.is_conditional
        if is_deferred or not size:
            self.loaded[file.path] = LoadedFile(file, 0, size)
        else:
            scope = PROJECT_SCOPE if self._project_directory else USER_SCOPE
            label = f"Contents of {file.path} ({scope}):\n\n\n\n"
            self.loaded[file.path] = LoadedFile(file, size, 0, len(os.fsencode(label)))
        if depth < MAX_IMPORT_DEPTH and "@" in document.prose:
            for name in IMPORT_PATTERN.findall(CODE_PATTERN.sub("", document.prose)):
                name = self._home + name[1:] if name.startswith("~/") else name
                path = os.path.normpath(os.path.join(os.path.dirname(file.path), name.replace("\\ ", " ")))
                # A project's import from outside it loads only after the user approves it.
                if path.startswith(f"{self._project_directory or ''}/"):
                    self.load_rule_file(path, depth + 1, is_deferred)

    def _load_listed_file(self, path: str, name: str) -> None:
        """Load a skill, command or agent: its description at the start, and its body on use."""
        if not (file := self._files.read_file(path)):
            return
        document = _parse_document(file.data)
        body_size = len(document.page.body.encode())
        if document.is_hidden or document.is_conditional:
            self.loaded[path] = LoadedFile(file, 0, body_size)
        else:
            description_size = len(document.description[:MAX_DESCRIPTION_LENGTH].encode())
            self.loaded[path] = LoadedFile(
                file, description_size, body_size, len(os.fsencode(f"- {name}: \n"))
            )
