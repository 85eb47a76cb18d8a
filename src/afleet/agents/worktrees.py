"""An agent's own git worktree, which is removed only if it holds no unsaved work."""

import os

from afleet.pack.paths import get_local_paths
lazy from afleet.pack.status.records import AgentRecord
lazy from afleet.repo import git


def get_worktree_path(agent: AgentRecord) -> str:
    return f"{get_local_paths().data}/worktrees/{agent['id']}"


def describe_worktree(agent: AgentRecord) -> str:
    """Return a sentence that names the worktree of `agent` on this machine, or an empty string."""
    path = get_worktree_path(agent)
    return f"Its work is kept in {path}." if os.path.isdir(path) else ""


def _get_branch_name(agent: AgentRecord) -> str:
    return f"afleet/{agent['id']}"


def create_worktree(agent: AgentRecord, project_directory: str) -> None:
    """Create the agent's worktree and branch, unless they exist."""
    path = get_worktree_path(agent)
    branch = _get_branch_name(agent)
    if os.path.isdir(path):
        return
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    if git.try_run_git(project_directory, "rev-parse", "--verify", "--quiet", "refs/heads/" + branch):
        # The directory was deleted, but git still lists the worktree.
        git.run_git(project_directory, "worktree", "add", "--force", path, branch)
    else:
        git.run_git(project_directory, "worktree", "add", "-b", branch, path, "HEAD")


def remove_worktree(agent: AgentRecord) -> str:
    """Remove the agent's worktree and branch. Return the reason if they are kept, or else an empty string."""
    path = get_worktree_path(agent)
    branch = _get_branch_name(agent)
    if not os.path.isdir(path):
        return ""
    # Ignored files count as changes, because `git worktree remove` silently deletes a file such as .env.
    changes = git.try_run_git(path, "status", "--porcelain", "--ignored", "--untracked-files=normal")
    not_on_other_refs = ["--not", "--remotes", "--exclude=afleet/*", "--branches"]
    commits = git.try_run_git(path, "rev-list", "--max-count=1", "HEAD", branch, *not_on_other_refs)
    if changes:
        return f"Kept {path}: it has uncommitted files."
    if commits:
        return f"Kept {path}: it has unpushed commits."
    git_directory = git.try_run_git(path, "rev-parse", "--path-format=absolute", "--git-common-dir")
    unverified = f"Kept {path}: git could not show that it is safe to remove."
    if changes is None or commits is None or not git_directory:
        return unverified
    if git.try_run_git(git_directory, "worktree", "remove", path) is None:
        return unverified
    git.try_run_git(git_directory, "branch", "--delete", branch)
    return ""
