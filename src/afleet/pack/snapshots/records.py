"""The schema of a snapshot's manifest. Hooks import this module only under TYPE_CHECKING."""

from __future__ import annotations

from typing import TypedDict


class SavedFile(TypedDict):
    path: str  # absolute, with no symlink in its directory
    mode: int  # `st_mode`, of a regular file or a symlink
    size: int
    object: str  # the SHA-256 of the content, or of a symlink's target


class SavedIndexEntry(SavedFile):
    """A staged version that differs from both the last commit and the file in the work tree."""

    work_tree: str


class SavedRef(TypedDict):
    """A branch, tag or stash entry, with the commits that nothing else holds."""

    work_tree: str
    name: str  # such as refs/heads/topic; refs/stash for every stash entry, and HEAD for a detached one
    commit: str
    subject: str
    size: int
    object: str  # the SHA-256 of a git pack


class SavedWork(TypedDict):
    files: list[SavedFile]
    directories: dict[str, int]  # path -> permission bits, for the directories that contain `files`
    staged: list[SavedIndexEntry]
    refs: list[SavedRef]


class Snapshot(SavedWork):
    format: int
    id: str
    time: float  # when this content was last saved
    project: str | None
    root: str  # the checkout or directory in which the work was
    session: str
    cause: str  # program names and git subcommands only, because arguments may contain secrets
