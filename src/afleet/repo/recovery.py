"""Complete or undo the operations of killed processes, and remove their workspaces."""

import logging
import os
import sys
import time

from afleet.pack.errors import AfleetError
from afleet.repo import journal
from afleet.repo.workspace import JOURNAL_FILE, Workspace, list_workspaces

WAIT_TIMEOUT_SECONDS = 60

logger = logging.getLogger(__name__)


def recover_all(root: str, wait: bool) -> None:
    """Recover every abandoned workspace in `root`. With `wait`, also wait for running transactions."""
    if os.environ.get(journal.ACTIVE_VARIABLE):
        return  # a git hook of that transaction started this process
    for path in list_workspaces(root):
        deadline = time.monotonic() + WAIT_TIMEOUT_SECONDS
        while not (workspace := Workspace.try_acquire(root, path)):
            if not wait or not os.path.exists(f"{path}/{JOURNAL_FILE}"):
                break
            if time.monotonic() > deadline:
                raise AfleetError(
                    f"Another afleet or its git is still changing {root}. Try again when it ends."
                )
            time.sleep(0.05)
        if workspace:
            try:
                _recover_workspace(workspace)
            finally:
                workspace.release()


def _recover_workspace(workspace: Workspace) -> None:
    logger.info("Recovering the abandoned workspace %s", workspace.path)
    workspace.remove_stale_git_locks()
    interrupted = journal.Journal.load(workspace)
    if interrupted and not interrupted.record.replacements:
        interrupted.resolve()
    elif interrupted:
        outcome = "completed" if interrupted.resolve() else "undone"
        lines = [f'"{interrupted.description}" was interrupted in {workspace.root}, and is now {outcome}.']
        lines += [
            f"{path} was modified since then, and is left as it is." for path in interrupted.modified_paths
        ]
        print(*lines, sep="\n", file=sys.stderr)
    workspace.remove()
