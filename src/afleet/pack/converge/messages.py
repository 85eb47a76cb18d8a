"""The request that a deploy sends to a machine, and the outcome that it receives. Both are plain JSON."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypedDict

from ..targets import Slot as Slot
from ..targets import Target as Target

if TYPE_CHECKING:
    from ..verify.health import HookHealth


class Origin(TypedDict):
    """The state of the fleet repo that a bundle was rendered from."""

    commit: str | None
    dirty: bool


class _OptionalBundleKeys(TypedDict, total=False):
    withheld: list[Change]  # the parts of projects that the render left out


class Bundle(_OptionalBundleKeys):
    machine: str
    state: str  # the machine's state directory, which contains the receipt
    pack: str  # the directory of the Python files to compile
    python: str
    targets: dict[str, Target]  # by absolute path
    excludes: dict[str, str]  # project directory -> a pattern for its git info/exclude, which may be empty


class Request(TypedDict, total=False):
    bundle: Bundle
    origin: Origin
    blobs: dict[str, str]  # sha256 -> base64
    undo: str  # "rollback", "revert" (a failed deploy) or "uninstall", in place of the bundle's targets
    apply: bool  # if false, only plan
    after: Origin | None  # apply only if the receipt still has this origin
    check_hooks: bool  # check the hooks even if the plan has writes
    unattended: bool  # see ownership.Policy
    keep_originals: bool
    force: bool
    diff: bool
    replace_links: bool
    afleet: str  # the path of the machine's afleet command, if it has one
    state_key: str  # after a complete deploy, save the disk state under this key


class Change(TypedDict, total=False):
    action: str  # one of the constants in compare.py
    path: str
    key: str  # the display name of the slot in a shared file
    source: str
    note: str
    diff: str


class OptionalOutcome(TypedDict, total=False):
    missing_plugins: list[list[str]]  # see client_plugins.PluginState.find_missing


class Outcome(OptionalOutcome):
    changes: list[Change]
    pending: bool  # applying would write a target or the receipt
    applied: bool
    needs: list[str]  # the blobs that applying needs and the request lacked
    deployed: Origin | None  # from the receipt, before this request
    machine: str | None  # from the receipt, before this request
    adoption_commits: list[str]  # the commits of the adoptions that have not been deployed yet
    hooks: HookHealth | None  # None if the hooks were not checked


def make_file_target(data: bytes, mode: int, source: str, digest: str = "") -> tuple[str, Target]:
    """Return the digest of `data`, which is its key in a request's blobs, and a target for that file.

    A caller that already has the digest passes it as `digest`.
    """
    if not digest:
        import hashlib

        digest = hashlib.sha256(data).hexdigest()
    return digest, {"format": "file", "slots": {"": {"value": [digest, mode], "source": source}}}
