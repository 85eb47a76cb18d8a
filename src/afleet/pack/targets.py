"""The schema of a deployed file, as bundles and receipts store it."""

from __future__ import annotations

from typing import Any, TypedDict


class Slot(TypedDict, total=False):
    """The unit of ownership: a whole file, or a key, list entry or line in a shared file."""

    value: Any  # for a whole file: [sha256, mode]
    source: str  # the fleet repo file that produced the value
    original: Any  # receipt only: the value before afleet's first write; absent if there was none
    edit: object  # rollback only: a local edit that --force replaced
    is_deleted: bool  # rollback only: the user had deleted the value before the next deploy
    serial: int  # claims only: the receipt's serial at the time of the adoption
    digest: str  # claims only: the digest of the adopted value
    commit: str | None  # claims only: the adoption's commit; None until it is made
    is_reclaimed: bool  # claims only: a deploy renewed the claim after an uninstall; see released.py


class Target(TypedDict, total=False):
    """A file that afleet owns in whole or in part."""

    format: str  # "file", or a key of documents.FORMATS
    slots: dict[str, Slot]  # by slot name; a whole file has the single slot ""
    needs: str  # a directory that must exist, or the target is skipped
    checkout: str  # "main" or "worktree" if `needs` is a project's checkout, which must not track the file
    skip: bool  # bundle only: leave the file and its record in the receipt unchanged
    inode: int  # receipt only: the inode of `needs`, used to find that directory after a rename
    grants: bool  # bundle only: the file grants permissions to a session
    unless: list[str]  # the target is skipped if it resolves to the same file as one of these paths
    original: list[Any] | None  # receipt only, shared files: [sha256, mode] before afleet's first write
    made: list[list[str]]  # receipt only, shared files: key paths of the maps and lists that afleet created
