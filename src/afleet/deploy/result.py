"""The options of a deploy, and its result on one machine."""

from typing import NamedTuple

from afleet.pack.converge.compare import BLOCKED_ACTIONS, PENDING
from afleet.pack.converge.messages import Change, Origin
from afleet.pack.verify.health import HookHealth

INSTALL = "install"  # the action for software; pack/converge/compare.py defines the others
NOTE = "note"  # information for the user, which is neither a change nor a problem


class Options(NamedTuple):
    dry_run: bool = False
    diff: bool = False
    force: bool = False
    files_only: bool = False
    replace_links: bool = False
    unattended: bool = False  # see pack/converge/ownership.py
    keep_originals: bool = False
    check_hooks: bool = False  # check the deployed hooks even if the plan would replace them


STATUS_OPTIONS = Options(dry_run=True, files_only=True, check_hooks=True)


class Result(NamedTuple):
    """The outcome of a deploy or dry run on one machine. The first four fields are keys of `--json`."""

    machine: str
    changes: list[Change]
    error: str | None = None
    applied: bool = False
    deployed: Origin | None = None  # the origin that the machine's receipt now records
    hooks: HookHealth | None = None  # None if the hooks were not checked

    @property
    def hook_problems(self) -> list[str]:
        return self.hooks["problems"] if self.hooks else []

    @property
    def ok(self) -> bool:
        is_blocked = any(change["action"] in BLOCKED_ACTIONS for change in self.changes)
        return not (self.error or is_blocked or self.hook_problems)

    @property
    def has_pending_changes(self) -> bool:
        """Whether a change is left for a later deploy."""
        return any(change["action"] == PENDING for change in self.changes)


def make_change(action: str, subject: str, note: str = "") -> Change:
    """Return a change to `subject`, which is not a deployed file: for example a package or a service."""
    return Change(action=action, path=subject, key="", note=note)
