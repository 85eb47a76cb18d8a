"""Detect a fleet repo whose files the user's global git attributes can alter."""

import os

from afleet.pack import files
from afleet.repo import git

# Unlike `info/attributes`, it does not override the repo's own filters, such as git-crypt's.
CONFIG_KEY = "core.attributesFile"
CLONE_OPTION = f"--config={CONFIG_KEY}={os.devnull}"
LEGACY_RULE = b"* -text"  # written by an earlier afleet; a global `filter` or `ident` still applies


def has_legacy_rule(root: str) -> bool:
    """Return whether `root` is a repository root whose .gitattributes contains `LEGACY_RULE`."""
    lines = (files.read_file(root + "/.gitattributes") or b"").splitlines()
    return LEGACY_RULE in lines and os.path.exists(root + "/.git")


def is_exposed_to_global_attributes(root: str) -> bool:
    """Return whether `root` has `LEGACY_RULE` and its local git config does not set `CONFIG_KEY`."""
    return has_legacy_rule(root) and git.try_run_git(root, "config", "--local", CONFIG_KEY) is None
