"""The result of an import: what it added and what it skipped."""

from typing import NamedTuple

from afleet.pack.credentials import mask_credentials


class Location(NamedTuple):
    """A position in an imported file."""

    file: str
    line: int | None = None


class SkippedItem(NamedTuple):
    file: str
    line: int | None
    reason: str


class ImportReport:
    def __init__(self) -> None:
        self.added: dict[str, list[str]] = {}  # by kind, such as "projects"
        self.skipped: list[SkippedItem] = []
        self.has_unreadable_files = False  # whether a file that the import needs could not be read
        self.recovery_file: str | None = None

    def add_imported(self, kind: str, name: str) -> None:
        self.added.setdefault(kind, []).append(name)

    def add_skipped(self, file: str, line: int | None, reason: str) -> None:
        self.skipped.append(SkippedItem(mask_credentials(file), line, mask_credentials(reason)))
