"""Detect an interrupted operation. Every command does this, so it costs only two `stat` calls."""

import os

lazy from afleet.repo import recovery

# The parent directories of workspaces. The second is for a repo whose `.git` is missing or is a file.
WORKSPACE_PARENTS = (".git/afleet-workspaces", ".afleet-workspaces")


def recover_if_needed(root: str, wait: bool = True) -> bool:
    """Complete or undo the operations of killed processes. Return whether `root` had any workspace."""
    if not any(os.path.isdir(f"{root}/{parent}") for parent in WORKSPACE_PARENTS):
        return False
    recovery.recover_all(os.path.abspath(root), wait)
    return True
