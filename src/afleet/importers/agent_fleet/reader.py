"""Read the files of the imported repo, so that all text is decoded the same way and has its tokens masked."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from afleet.importers.agent_fleet.markdown import Page
from afleet.importers.report import ImportReport
from afleet.pack.credentials import LIKELY, MASK, mask_credentials, mask_spans
from afleet.pack.credentials.files import classify_file
from afleet.pack.credentials.scan import scan_text
from afleet.pack.paths import get_local_paths
from afleet.repo import formats
from afleet.repo.tree import IGNORED_ENTRY_NAMES

COLOR_CODE = re.compile(r"\x1b\[[\d;]*m")  # in text pasted from a terminal; it breaks headings and rows
MAX_FILE_BYTES = 16 * 2**20
IGNORED_NAMES = {*IGNORED_ENTRY_NAMES, ".gitattributes", ".gitignore"}


class SourceReader:
    def __init__(self, root: Path, report: ImportReport) -> None:
        self.root = root
        self.report = report
        self.secret_values: list[str] = []  # the vault's values, which need not look like tokens
        self._handled_paths: set[Path] = set()

    def format_path(self, path: Path) -> str:
        """Return `path` for the report: relative to the imported repo if it is inside."""
        is_inside_root = path.is_relative_to(self.root)
        return (
            str(path.relative_to(self.root)) if is_inside_root else get_local_paths().shorten_path(str(path))
        )

    def report_skipped(self, path: Path, reason: str, line: int | None = None) -> None:
        self.mark_handled(path)
        self.report.add_skipped(self.format_path(path), line, reason)

    def mark_handled(self, path: Path) -> None:
        """Exclude `path` from `find_unhandled_paths`."""
        self._handled_paths.add(path)

    def find_path(self, directory: Path, relative_path: str) -> Path:
        """Return `directory`/`relative_path`, in the letter case in which each part exists."""
        path = directory
        for part in relative_path.split("/"):
            if (path / part).exists():
                path /= part
            else:
                matches = (child for child in self.list_directory(path) if child.name.lower() == part.lower())
                path = next(matches, path / part)
        return path

    def read_page(self, directory: Path, relative_path: str) -> Page | None:
        """Return the parsed Markdown file, or None if it is missing or was reported as unreadable."""
        path = self.find_path(directory, relative_path)
        text = self.read_text(path) if os.path.lexists(path) else None
        if text is None:
            return None
        page = Page(self.format_path(path), text, path.stat().st_mtime)
        if text.lstrip().startswith("```") and not any(page.iter_content_lines()):
            self.report.has_unreadable_files = True
            self.report_skipped(path, "All of it is inside a Markdown fence (```). Remove the fence.", 1)
            return None
        return page

    def read_text(self, path: Path) -> str | None:
        """Return the text of `path` with tokens masked, or None after reporting why it cannot be read."""
        self.mark_handled(path)
        if kind := classify_file(str(path)):
            self.report_skipped(path, f"This is {kind}. Store it with `afleet secret set`.")
            return None
        try:
            if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
                raise formats.ParseError("this is not a regular file of at most 16 MB. Repair or split it.")
            text = formats.decode_text(path.read_bytes()).replace("\r\n", "\n").replace("\r", "\n")
        except (formats.ParseError, OSError) as error:
            if path.suffix.lower() == ".md":
                self.report.has_unreadable_files = True
            if isinstance(error, OSError):
                self.report_skipped(path, f"Not read: {error.strerror}.")
            else:
                self.report_skipped(path, f"Not read: {error.message}", error.line)
            return None
        text = COLOR_CODE.sub("", text)
        # Ids are computed from this text, so it must not depend on the content of the vault.
        masked_text = mask_spans(text, scan_text(text, LIKELY, with_vault=False))
        original_lines = set(text.split("\n"))
        for line_number, line in enumerate(self.redact_secrets(masked_text).split("\n"), 1):
            if line not in original_lines:
                reason = f"What looks like a credential became {MASK}. Store it with `afleet secret set`."
                self.report_skipped(path, reason, line_number)
        return masked_text

    def redact_secrets(self, text: str) -> str:
        """Mask secret values in `text`. Call it after computing ids, which must not need the passphrase."""
        for value in sorted(self.secret_values, key=len, reverse=True):
            text = text.replace(value, MASK)
        return mask_credentials(text)

    def walk_files(self, directory: Path) -> Iterator[Path]:
        """Yield the files below `directory`, except templates, dotfiles and links that leave the repo."""
        for path in self.list_directory(directory):
            if path.is_symlink() and not (path.is_file() and path.resolve().is_relative_to(self.root)):
                self.report_skipped(path, "A link to a directory, or out of the repo, is not followed.")
            elif path.name.startswith("_template"):
                self.mark_handled(path)
            elif path.is_dir():
                yield from self.walk_files(path)
            else:
                yield path

    def find_unhandled_paths(self) -> Iterator[Path]:
        """Yield each path that the import neither read nor reported. An unvisited directory is one path."""
        visited_directories = {parent for path in self._handled_paths for parent in path.parents}
        stack = self.list_directory(self.root, include_hidden=True)
        while stack:
            path = stack.pop()
            if path in visited_directories:
                stack += self.list_directory(path, include_hidden=True)
            elif path not in self._handled_paths and (
                not path.is_dir() or self.list_directory(path, include_hidden=True)
            ):
                yield path

    def list_directory(self, directory: Path, include_hidden: bool = False) -> list[Path]:
        """Return the sorted entries of `directory`. An unreadable one is reported and counts as empty."""
        try:
            paths = sorted(directory.iterdir())
        except FileNotFoundError, NotADirectoryError:
            return []
        except OSError as error:
            self.report.has_unreadable_files = True
            self.report_skipped(directory, f"Not read: {error.strerror}.")
            return []
        return [
            path
            for path in paths
            if path.name not in IGNORED_NAMES and (include_hidden or path.name[0] != ".")
        ]
