"""Create the fleet key when a sync finds none. If machines race, the remote accepts only the first."""

import hashlib
import logging
import os

from afleet.pack import files
from afleet.pack.errors import AfleetError
from afleet.pack.paths import get_local_paths
from afleet.progress import ProgressCallback
from afleet.repo import git, inventory, secret_names
from afleet.repo.edit import open_edit
from afleet.repo.journal import move_file
from afleet.repo.remote_refs import FETCHED_REF_PREFIX
from afleet.repo_exchange import commits, merge
from afleet.secrets import service as secret_service
from afleet.vault import fleet_key, keys

PROPOSAL_BRANCH = "afleet/fleet-key"  # for a remote whose own branch is protected

logger = logging.getLogger(__name__)


def ensure_fleet_key(root: str, url: str, report_progress: ProgressCallback, interactive: bool) -> None:
    """In an interactive sync, create and publish the fleet key if the fleet has none."""
    try:
        if interactive and fleet_key.is_new_key_due(root):
            _publish_key(root, url, report_progress)
    finally:
        _resolve_pending_recovery_key(root, url, report_progress)


def _publish_key(root: str, url: str, report_progress: ProgressCallback) -> None:
    """Commit the key in a temporary clone and push it, so that losing a race leaves this clone unchanged."""
    branch = commits.get_current_branch(root)
    head = git.get_head(root)
    is_up_to_date = head == git.try_run_git(
        root, "rev-parse", "--quiet", "--verify", FETCHED_REF_PREFIX + branch
    )
    if (
        not head
        or not is_up_to_date
        or git.run_git(root, "status", "--porcelain", "--", *fleet_key.DIRECTORIES)
    ):
        logger.info("Not creating the fleet key: the clone differs from the remote")
        return
    commit = _create_commit(root, url, head)
    push_error = None
    try:
        git.run_git_remote(root, url, ["push", "--quiet"], f"{commit}:refs/heads/{branch}")
    except git.GitRemoteError as error:
        logger.info("The remote did not accept the fleet key's commit: %s", error)
        push_error = error
    commits.exchange_commits(root, url, report_progress if push_error else lambda line: None)
    if git.is_ancestor(root, commit, "HEAD"):
        logger.info("Published the fleet key in commit %s", commit)
        report_progress("Made the fleet key, which encrypts mail and handovers on the remote.")
    elif push_error and fleet_key.is_new_key_due(root):
        if isinstance(push_error, git.PushRejectedError):
            _propose_commit(root, url, commit)
            raise AfleetError(
                f"{push_error}\nMail and handovers need a fleet key, so its commit is on the branch "
                f'"{PROPOSAL_BRANCH}". Merge that into "{branch}" with a pull request, then sync again.'
            )
        raise push_error


def _create_commit(root: str, url: str, head: str) -> str:
    with merge.open_scratch_clone(root, head) as clone:
        merge.copy_identity(root, clone)
        with open_edit(clone, "Make the fleet key") as edit:
            if not edit.fleet.settings.get("recovery_key"):
                edit.set_key(
                    inventory.SETTINGS_PATH, ["recovery_key"], keys.ensure_key_file(_get_pending_path(url))
                )
            secret_service.ensure_keys(edit)
            fleet_key.add_key(edit)
        return merge.fetch_head(root, clone)


def _propose_commit(root: str, url: str, commit: str) -> None:
    """Push `commit` to the proposal branch, unless that has an open proposal that may be under review."""
    diff_arguments = (
        "--diff-filter=A",
        "HEAD",
        FETCHED_REF_PREFIX + PROPOSAL_BRANCH,
        "--",
        secret_names.DIRECTORY,
    )
    if not git.try_run_git(root, "diff", "--name-only", "--no-renames", *diff_arguments):
        git.run_git_remote(root, url, ["push", "--quiet"], f"+{commit}:refs/heads/{PROPOSAL_BRANCH}")


def _get_pending_path(url: str) -> str:
    """Return the path of a new recovery key until the remote accepts either it or another machine's."""
    return f"{get_local_paths().config}/keys/recovery-{hashlib.sha256(url.encode()).hexdigest()[:16]}.key"


def _resolve_pending_recovery_key(root: str, url: str, report_progress: ProgressCallback) -> None:
    """Install the pending recovery key if the remote accepted it, or delete it if another was accepted."""
    path = _get_pending_path(url)
    if not os.path.exists(path):
        return
    ref = FETCHED_REF_PREFIX + commits.get_current_branch(root)
    published_settings = git.try_run_git(root, "cat-file", "blob", f"{ref}:./{inventory.SETTINGS_PATH}") or ""
    if keys.read_keys(path)[0].public in published_settings:
        destination = keys.choose_recovery_key_path()
        move_file(path, destination)
        files.remove_file(path)
        report_progress(keys.format_recovery_key_notice(destination))
    elif any(line.startswith("recovery_key: age1") for line in published_settings.splitlines()):
        files.remove_file(path)
