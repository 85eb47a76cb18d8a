"""Rewrite the paths in imported instructions to their new locations, and report those that have none."""

import os
import re
from pathlib import Path

from afleet.importers.agent_fleet.markdown import Page
from afleet.importers.agent_fleet.reader import SourceReader
from afleet.pack.paths import get_local_paths

PATH_PATTERN = r"[\w.~${}/-]+"
MENTION = re.compile(
    rf"`@?(?P<quoted>{PATH_PATTERN})`|(?P<command>`[^`]*`)"
    rf"|(?<!!)\[(?P<label>[^\]]*)\]\((?P<linked>{PATH_PATTERN})(?:#[^)\s]*)?\)"
    rf"|(?<![\w/:@.-])@?(?P<bare>{PATH_PATTERN})(?<!\.)"
)
# The directories that the shell scripts link into the Claude directory.
LINKED_DIRECTORIES = ("domains/", "foundation/", "knowledge/", "machines/", "reference/", "references/")
# afleet reads these once, so a session that still edits them has no effect.
SUPERSEDED_PATHS = ("registry.md", "cross-project/inbox")
# Without a directory, these mean the current project's file.
PROJECT_FILES = {"claude.md", "readme.md"}


class LinkRewriter:
    def __init__(self, reader: SourceReader, global_directory: Path, targets: dict[Path, str]) -> None:
        """`targets` maps each imported file to its path in the fleet repo."""
        self.reader = reader
        self.global_directory = global_directory
        self.targets = targets
        self.paths = get_local_paths()

    def rewrite_text(self, source: Path, text: str) -> str:
        """Return `text`, the content of `source`, with each path of an imported file replaced."""
        page = Page("", text)
        is_markdown = source.suffix.lower() == ".md"
        lines = []
        for index, line in enumerate(page.lines):
            # A command or an example would break if prose replaced its path.
            if is_markdown and index not in page.ignored_indexes:
                line = MENTION.sub(lambda mention: self._rewrite_mention(source, mention), line)
            lines.append(line)
            paths = (path.rstrip(".") for path in re.findall(PATH_PATTERN, line))
            stale_paths = [path for path in paths if self._is_stale(source, path)]
            if stale_paths:
                reason = f"{stale_paths[0]} is not part of the imported setup. Correct or remove it."
                self.reader.report_skipped(source, reason, index + 1)
        return "\n".join(lines)

    def _rewrite_mention(self, source: Path, mention: re.Match[str]) -> str:
        mentioned_path = mention["quoted"] or mention["linked"] or mention["bare"]
        if not mentioned_path:
            return mention[0]
        is_plain_word = mention["bare"] and "/" not in mentioned_path and not mention[0].startswith("@")
        if is_plain_word:
            return mention[0]
        path = self._find_source_path(source, mentioned_path)
        if not path or path not in self.targets or self._is_valid_after_deploy(source, mentioned_path, path):
            return mention[0]
        # An `@` line becomes prose, because it would load the whole file in every session.
        location = _describe_target(self.targets[path])
        return f"{mention['label']} ({location})" if mention["linked"] else location

    def _list_candidates(self, source: Path, mentioned_path: str) -> list[Path]:
        """Return the paths that `mentioned_path` in the file `source` may refer to."""
        if "/" not in mentioned_path and (
            "." not in mentioned_path.strip(".") or mentioned_path.lower() in PROJECT_FILES
        ):
            return []
        if mentioned_path.startswith(("~/", "$HOME/", "${HOME}/", "/")):
            path = Path(self.paths.expand_path(mentioned_path))
            claude_directory = Path(self.paths.home, ".claude")
            if path.is_relative_to(claude_directory):
                return [self.global_directory / path.relative_to(claude_directory)]
            # The imported repo may be a clone of the one that the text names.
            repo_relative_match = re.search(r"/((?:global|cross-project)/.+)", mentioned_path)
            return [path, self.reader.root / repo_relative_match[1]] if repo_relative_match else [path]
        # A project's rules use paths relative to the project.
        is_shared = "/" in mentioned_path and not self.targets[source].startswith("layers/project/")
        bases = [source.parent, self.global_directory, self.reader.root] if is_shared else [source.parent]
        return [Path(os.path.normpath(base / mentioned_path)) for base in bases]

    def _find_source_path(self, source: Path, mentioned_path: str) -> Path | None:
        candidates = self._list_candidates(source, mentioned_path)
        return next(
            (
                candidate
                for candidate in candidates
                if candidate.is_relative_to(self.reader.root) and os.path.exists(candidate)
            ),
            None,
        )

    def _is_valid_after_deploy(self, source: Path, mentioned_path: str, path: Path) -> bool:
        """Return whether the relative `mentioned_path` still leads to `path` after a deploy."""
        target = self.targets.get(path, "")
        if target != os.path.normpath(f"{os.path.dirname(self.targets[source])}/{mentioned_path}"):
            return False
        # The Markdown files at the top of a skill's directory are merged into one.
        is_merged = target.startswith(("layers/domains/", "layers/foundation/")) and target.count("/") == 3
        return not (is_merged and target.endswith(".md"))

    def _is_stale(self, source: Path, mentioned_path: str) -> bool:
        """Return whether `mentioned_path` refers to a part of the old setup that a deploy will not have."""
        if "/" not in mentioned_path.rstrip("/") or f"layers/{mentioned_path}" in self.targets.values():
            return False
        if path := self._find_source_path(source, mentioned_path):
            is_instruction = path.is_relative_to(self.global_directory) or path in self.targets
            is_instruction |= str(path.relative_to(self.reader.root)).startswith(SUPERSEDED_PATHS)
            return is_instruction and not self._is_valid_after_deploy(source, mentioned_path, path)
        if self.targets[source].startswith("layers/project/") and ".claude/" not in mentioned_path:
            return False
        return mentioned_path.rpartition(".claude/")[2].startswith(
            LINKED_DIRECTORIES
        ) and mentioned_path.endswith(".md")


def _describe_target(target: str) -> str:
    """Return the phrase by which a session finds the deployed copy of `target`."""
    relative_path = target.partition("layers/")[2]
    layer, name, *nested_parts = relative_path.split("/")
    if layer == "references":
        return f"`{relative_path}`"
    if layer == "project" or not nested_parts:
        return f"the rule `{os.path.basename(target)}`"
    if len(nested_parts) == 1 and target.endswith(".md"):
        return f"the skill `fleet:{name}`"
    return f"`{'/'.join(nested_parts)}` in the skill `fleet:{name}`"
