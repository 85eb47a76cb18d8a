"""Stop a check at the deadline, and decide whether what a check left out can matter."""

from __future__ import annotations

import os
import signal
import time

from ..projects import is_within
from ..shell.limits import DEADLINE_PASSED, REPETITION_LIMITS
from .boundary import may_write_project

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..effects import Effects
    from ..hook_protocol import HookRequest

GRACE_SECONDS = 0.3  # lets a guard that watches the deadline itself give its own reason


class _Interruption(BaseException):
    """Not an Exception, so that no guard handles it."""


def call_until_deadline(check: Callable[[], list[str]], request: HookRequest) -> list[str]:
    """Return the limits that `check` returns. If it is still running after the deadline, interrupt it."""

    def interrupt(*_: object) -> None:
        raise _Interruption

    previous_handler = signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, max(request.deadline - time.monotonic(), 0) + GRACE_SECONDS)
        try:
            return check()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except _Interruption:
        return [DEADLINE_PASSED]
    finally:
        signal.signal(signal.SIGALRM, previous_handler)


def list_relevant_limits(effects: Effects, request: HookRequest) -> list[str]:
    """Return the limits in `effects` behind which something that a guard objects to can be hidden."""
    if effects.limits <= REPETITION_LIMITS and not _may_repeat_elsewhere(effects, request):
        return []
    return sorted(effects.limits)


def _may_repeat_elsewhere(effects: Effects, request: HookRequest) -> bool:
    """Return whether the iterations that were left out can reach another project, or the home directory.

    They are assumed to stay in the directory that contains the analyzed ones and the remaining items.
    """
    if not effects.modifies_files:
        return False
    skipped_paths = [
        os.path.normpath(os.path.join(request.cwd, word.replace("\0", "*")))
        for word in effects.skipped_words
        if word.startswith("/") or ".." in word.split("/")
    ]
    own_root = request.project.root if request.project else ""
    own_paths: list[str] = []
    other_paths: list[str] = []
    for path in effects.writes + effects.trees + effects.builds + skipped_paths:
        known_path = os.path.dirname(path.partition("*")[0]) if "*" in path else path
        (own_paths if own_root and is_within(known_path, own_root) else other_paths).append(known_path)
    other_roots = [
        directory
        for name, directory in request.projects.directories.items()
        if not may_write_project(request, name)
    ]
    protected_roots = {os.path.realpath(directory) for directory in (request.paths["home"], *other_roots)}
    for paths in filter(None, (own_paths, other_paths)):
        directory = os.path.commonpath(paths)
        if any(is_within(root, directory) for root in protected_roots):
            return True
        checkout = request.projects.find(directory)
        if checkout and not may_write_project(request, checkout.name):
            return True
    return False
