"""`python -m afleet.repo.fast_forward ROOT REF`, which deploy/remote/repo_copy.sh runs on an SSH machine."""

import sys

from afleet.pack.errors import AfleetError
from afleet.repo import git
from afleet.repo.checkout import move_branch
from afleet.repo.transaction import lock_repo


def fast_forward(root: str, ref: str) -> None:
    with lock_repo(root):
        head = git.get_head(root)
        target = git.run_git(root, "rev-parse", "--verify", ref)
        if head and not git.is_ancestor(root, head, target):
            raise AfleetError(f"{ref} does not contain HEAD of {root}.")
        move_branch(root, head, target, "Take the deployed commits")


if __name__ == "__main__":
    try:
        fast_forward(*sys.argv[1:])
    except (AfleetError, OSError) as error:
        sys.exit(str(error))
