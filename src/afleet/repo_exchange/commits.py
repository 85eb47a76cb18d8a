"""Exchange commits with the remote. A step that cannot complete leaves the clone unchanged."""

import logging
import shlex

from afleet.formatting import format_count
from afleet.pack.errors import AfleetError
from afleet.progress import ProgressCallback
from afleet.repo import dropped_commits, git, git_index, machine_config, tree
from afleet.repo.checkout import UncommittedChangesError, move_branch
from afleet.repo.committed import BlobStore
from afleet.repo.remote_refs import FETCHED_REF_PREFIX, count_commits
from afleet.repo.transaction import check_no_merge_in_progress, guard_git_locks, lock_repo
from afleet.repo_exchange import merge
from afleet.repo_exchange.merge import FETCH_ARGUMENTS
from afleet.repo_exchange.rewrite_detection import RemoteHistory
lazy from afleet.deploy import validation
lazy from afleet.repo.pre_commit_hook import WORD_ADVICE, list_committed_tokens
lazy from afleet.repo_exchange import recipients
lazy from afleet.vault.store import describe_exposure

logger = logging.getLogger(__name__)


def exchange_commits(
    root: str, url: str, report_progress: ProgressCallback, interactive: bool = True, push: bool = True
) -> None:
    """Fetch from `url` and fast-forward. If `interactive`, also merge without conflicts, and push."""
    branch = get_current_branch(root)
    history = RemoteHistory(root, url, branch, FETCHED_REF_PREFIX + branch)
    fetch_refs(root, url, {"refs/heads/": FETCHED_REF_PREFIX}, interactive)
    remote_commit = git.try_run_git(root, "rev-parse", "--quiet", "--verify", FETCHED_REF_PREFIX + branch)
    if not remote_commit and has_fetched(root):
        raise AfleetError(
            f'{root} is on branch "{branch}", which {url} does not have. '
            "Switch to the fleet's branch, or push this one with git."
        )
    history.resolve_head_pulls(remote_commit, interactive)
    with lock_repo(root):
        history.record_tip(remote_commit)
        history.check_no_dropped_commits(remote_commit)
        local_commit = git.run_git(root, "rev-parse", "HEAD")
        logger.debug("Branch %s is at %s here and at %s on the remote", branch, local_commit, remote_commit)
        if remote_commit and local_commit != remote_commit:
            local_commit = _pull_commits(root, url, local_commit, remote_commit, report_progress, interactive)
        if not interactive or not push or local_commit == remote_commit:
            return
        if _has_delivered_commits(root, remote_commit, local_commit):
            report_progress(
                "The remote lacks commits that a deploy delivered. The deploying machine pushes them."
            )
            return
        local_commit = _prepare_push(root, remote_commit, local_commit, report_progress)
    try:
        git.run_git_remote(
            root, url, ["push", "--quiet", "--no-follow-tags"], f"{local_commit}:refs/heads/{branch}"
        )
    except git.PushRejectedError as rejection:
        logger.info("The remote rejected the push of %s to %s", local_commit, branch)
        _handle_rejection(root, url, remote_commit, local_commit, rejection)
        return
    history.record_tip(local_commit)
    logger.info("Pushed %s to %s", local_commit, branch)
    report_progress(f"Pushed {_format_commit_count(root, remote_commit, local_commit)}.")


def fetch_refs(root: str, url: str, prefixes: dict[str, str], interactive: bool = True) -> None:
    """Mirror refs in one round trip. `prefixes` maps each ref prefix on the remote to its local one."""
    refspecs = [f"+{remote_prefix}*:{local_prefix}*" for remote_prefix, local_prefix in prefixes.items()]
    with guard_git_locks(root, *(local_prefix + "**/*" for local_prefix in prefixes.values())):
        git.run_git_remote(root, url, FETCH_ARGUMENTS, *refspecs, interactive=interactive)


def has_fetched(root: str) -> bool:
    return bool(git.try_run_git(root, "for-each-ref", "--count=1", FETCHED_REF_PREFIX))


def is_delivered_only(root: str) -> bool:
    """Return whether the clone only ever got commits over SSH, and so may have no access to the remote."""
    delivered_commit = git.try_run_git(root, "rev-parse", "--quiet", "--verify", git.DELIVERED_REF)
    return bool(delivered_commit) and not has_fetched(root)


def get_current_branch(root: str) -> str:
    check_no_merge_in_progress(root, git.require_repository(root))
    ref = git.try_run_git(root, "symbolic-ref", "--quiet", "HEAD")
    if not ref:
        raise AfleetError(f"{root} is on no branch. Switch to the fleet's branch, then sync again.")
    return ref.removeprefix("refs/heads/")


def _pull_commits(
    root: str,
    url: str,
    local_commit: str,
    remote_commit: str,
    report_progress: ProgressCallback,
    interactive: bool,
) -> str:
    """Fast-forward to `remote_commit` or merge it, and return the new HEAD."""
    if git.is_ancestor(root, remote_commit, local_commit):
        return local_commit
    diverged = not git.is_ancestor(root, local_commit, remote_commit)
    if diverged and not interactive:
        raise AfleetError(f"{root} and {url} each have commits that the other lacks. Run `afleet sync`.")
    target = merge.create_merge_commit(root, url, local_commit, remote_commit) if diverged else remote_commit
    try:
        move_branch(root, local_commit, target, "Take the remote's commits")
    except AfleetError as error:
        message = f"The remote has new commits, but {root} cannot take them, and is unchanged.\n{error}"
        if isinstance(error, UncommittedChangesError):
            message += "\nCommit or undo your changes there, then run `afleet sync`."
        raise AfleetError(message) from None
    logger.info("Moved HEAD from %s to %s", local_commit, target)
    report_progress(
        f"{'Merged' if diverged else 'Pulled'} {_format_commit_count(root, local_commit, remote_commit)}."
    )
    return target


def _has_delivered_commits(root: str, remote_commit: str | None, local_commit: str) -> bool:
    """Return whether all unpushed commits came from a deploy. Raise if local commits are based on those.

    Such commits may have been purged from the remote, so only the deploying machine pushes them.
    """
    base = git.try_run_git(root, "merge-base", git.DELIVERED_REF, local_commit)
    if not base or (remote_commit and git.is_ancestor(root, base, remote_commit)):
        return False
    revisions = [*git.make_revision_range(local_commit, remote_commit), f"^{base}"]
    if not git.run_git(root, "rev-list", "--no-merges", *revisions, "--"):
        return True
    message = (
        f"The commits in {root} build on {base[:10]}, which came from a deploy and is not on the remote. "
        "No commit was pushed.\nRun `afleet sync` on the deploying machine and then here, or push with git."
    )
    if remote_commit:
        rebase = shlex.join(
            ["git", "-C", root, "rebase", "--autostash", "--onto", remote_commit[:12], base[:12]]
        )
        message += f" If that commit was purged, run `{rebase}` instead."
    raise AfleetError(message)


def _prepare_push(
    root: str, remote_commit: str | None, local_commit: str, report_progress: ProgressCallback
) -> str:
    """Validate `local_commit`, rekey any secret that a former member could read, and return what to push."""
    blobs = BlobStore(root, git.require_repository(root))
    working_tree = tree.read_tree(root)
    repo_tree = blobs.read_tree(git_index.read_commit_entries(root, local_commit), working_tree)
    if problems := validation.list_problems(repo_tree):
        raise AfleetError(
            "\n".join(problems) + f"\nThe last commit in {root} is not valid, so no commit was pushed. "
            "Commit a correction, then run `afleet sync`."
        )
    _check_no_tokens(root, remote_commit, local_commit)
    recipient_filter = recipients.RecipientFilter(
        root, blobs, recipients.load_unvalidated_fleet(repo_tree), remote_commit, local_commit
    )
    rewritten = recipient_filter.rewrite_commits()
    if rewritten != local_commit:
        move_branch(root, local_commit, rewritten, "Encrypt unpublished secrets to the current machines")
        report_progress(
            "Rewrote the unpublished commits, which held secrets for a key that has left the fleet or their "
            f"scope: {', '.join(sorted(recipient_filter.changed_names))}."
        )
    if not remote_commit:
        return rewritten
    remote_tree = blobs.read_tree(git_index.read_commit_entries(root, remote_commit), working_tree)
    revocation = recipient_filter.rekey_published_secrets(
        rewritten, recipients.load_unvalidated_fleet(remote_tree)
    )
    if revocation.commit != rewritten:
        move_branch(root, rewritten, revocation.commit, "Rekey the merged secrets")
    for line in [*describe_exposure("A machine that lost access", revocation.exposed), *revocation.pending]:
        report_progress(line)
    return revocation.commit


def _check_no_tokens(root: str, remote_commit: str | None, local_commit: str) -> None:
    """Raise if an unpublished commit holds a token. The pre-commit hook can be skipped or absent."""
    revision_range = git.make_revision_range(local_commit, remote_commit)
    if locations := list_committed_tokens(root, revision_range):
        # One of them may be deployed, and the rebase can leave HEAD behind it.
        dropped_commits.add_superseded(root, set(git.run_git(root, "rev-list", *revision_range).split()))
        base = remote_commit[:12] if remote_commit else "--root"
        rebase = shlex.join(["git", "-C", root, "rebase", "-i", base])
        raise AfleetError(
            f"An unpublished commit adds a token at {', '.join(locations[:5])}, so no commit was pushed. "
            f"A later commit cannot undo that: remove it with `{rebase}`, and store it with "
            f"`afleet secret set NAME`. If it is a made-up value, push with git. {WORD_ADVICE}"
        )


def _handle_rejection(
    root: str, url: str, remote_commit: str | None, local_commit: str, rejection: git.PushRejectedError
) -> None:
    if (
        remote_commit
        and git.try_run_git(root, "diff-tree", "--quiet", remote_commit, local_commit) is not None
    ):
        # The trees are equal: a pull request has merged the same content as different commits.
        with lock_repo(root):
            move_branch(root, local_commit, remote_commit, "Take the remote's commits")
        return
    refspec = f"HEAD:refs/heads/afleet/{machine_config.get_machine_name()}"
    raise git.PushRejectedError(
        f"{rejection}\nAllow this account to push there. Or run "
        f"`{shlex.join(['git', '-C', root, 'push', '--force', url, refspec])}`, "
        "merge that branch with a pull request, and sync again."
    )


def _format_commit_count(root: str, old_commit: str | None, new_commit: str) -> str:
    return format_count(count_commits(root, *git.make_revision_range(new_commit, old_commit)), "commit")
