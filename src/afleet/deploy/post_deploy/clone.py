"""Set up a clone that a deploy delivered over SSH, in which neither `init` nor `join` has run."""

import os

from afleet.pack.converge.messages import Change
from afleet.repo import git, machine_config
lazy from afleet.repo import pre_commit_hook


def install_commit_hook() -> list[Change]:
    """Install the pre-commit hook if the enrolled clone was delivered. This reports no changes."""
    enrolment = machine_config.load_machine_config()
    if enrolment and os.path.exists(f"{enrolment.repo}/.git/{git.DELIVERED_REF}"):
        pre_commit_hook.install_hook(enrolment.repo)
    return []
