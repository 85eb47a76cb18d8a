"""Merge the remote's commits in a scratch clone, so that a failed merge never affects the user's."""

import contextlib
import os
from collections.abc import Iterator

from afleet.pack import files
from afleet.pack.errors import AfleetError
from afleet.repo import attributes, git, tree
from afleet.repo.committed import BlobStore
from afleet.repo.secret_names import DIRECTORY, get_ciphertext_path, get_sidecar_path
from afleet.repo.workspace import open_workspace
lazy from afleet.repo.secrets import Secret
lazy from afleet.repo_exchange.recipients import load_unvalidated_fleet
lazy from afleet.vault import store
lazy from afleet.vault.history import SecretHistory, try_decrypt

FETCH_ARGUMENTS = [
    "fetch",
    "--quiet",
    "--prune",
    "--no-tags",
    "--no-write-fetch-head",
    "--no-recurse-submodules",
]


@contextlib.contextmanager
def open_scratch_clone(root: str, commit: str) -> Iterator[str]:
    """Clone `root` at `commit` into a workspace, and yield the fleet repo's directory in that clone."""
    repository_root = git.require_repository(root).root
    with open_workspace(root) as workspace:
        clone = workspace.path + "/clone"
        options = [attributes.CLONE_OPTION] if attributes.has_legacy_rule(root) else []
        git.run_git(
            repository_root,
            "clone",
            "--quiet",
            "--shared",
            "--no-checkout",
            "--template=",
            *options,
            ".",
            clone,
        )
        git.run_git(clone, "-c", "core.hooksPath=/dev/null", "checkout", "--quiet", "--detach", commit)
        yield os.path.normpath(os.path.join(clone, os.path.relpath(os.path.realpath(root), repository_root)))


def copy_identity(root: str, clone: str) -> None:
    """Copy the git user name and email to `clone`, because they may be set only in `root`."""
    for key in ("user.name", "user.email"):
        if value := git.try_run_git(root, "config", key):
            git.run_git(clone, "config", key, value)


def fetch_head(root: str, clone: str) -> str:
    """Copy the scratch clone's HEAD commit into `root`, and return its id."""
    git.run_git(
        root, *git.NO_MAINTENANCE_OPTIONS, *FETCH_ARGUMENTS, git.require_repository(clone).root, "HEAD"
    )
    return git.run_git(clone, "rev-parse", "HEAD")


def create_merge_commit(root: str, url: str, local_commit: str, remote_commit: str) -> str:
    """Merge the two commits and return the merge commit.

    A rebase would replace commits that the receipts of other machines refer to.
    """
    base = git.try_run_git(root, "merge-base", local_commit, remote_commit)
    if not base:
        raise AfleetError(
            f"{root} and {url} share no history. Check `remote` in inventory/fleet.yaml; "
            "a further machine starts with `afleet join URL DIR`."
        )
    with open_scratch_clone(root, local_commit) as clone:
        copy_identity(root, clone)
        options = [*git.get_identity_options(clone), *git.NO_MAINTENANCE_OPTIONS]
        try:
            git.run_git(
                clone, *options, "merge", "--quiet", "--no-ff", "-m", "Merge the remote", remote_commit
            )
        except AfleetError:
            conflicts = _list_conflicts(clone)
            if not conflicts:
                raise
            if all(path.startswith(DIRECTORY + "/") for path in conflicts):
                for name in {os.path.splitext(os.path.basename(path))[0] for path in conflicts}:
                    _merge_secret(clone, name, base, local_commit, remote_commit)
            if conflicts := _list_conflicts(clone):
                raise AfleetError(
                    f"Commits here and on {url} conflict in: {', '.join(conflicts)}.\n"
                    f"{root} is as it was. "
                    f"Run `git merge {remote_commit[:10]}` there, resolve, and sync again."
                ) from None
            git.run_git(clone, *options, "commit", "--quiet", "--message", "Merge the remote")
        return fetch_head(root, clone)


def _list_conflicts(clone: str) -> list[str]:
    prefix = git.run_git(clone, "rev-parse", "--show-prefix")
    output = git.try_run_git(clone, "diff", "--no-relative", "--name-only", "--diff-filter=U") or ""
    return [path.removeprefix(prefix) for path in output.splitlines()]


def _merge_secret(clone: str, name: str, base_commit: str, local_commit: str, remote_commit: str) -> None:
    """Resolve a conflict in which one side only rekeyed secret `name`. Leave any other conflict."""
    history = SecretHistory(BlobStore(clone, git.require_repository(clone)))
    commits = (base_commit, local_commit, remote_commit)
    versions = [history.list_versions(commit).get(name) for commit in commits]
    secrets = [history.load_secret(version) for version in versions]
    values = [try_decrypt(secret) for secret in secrets]
    if any(version and value is None for version, value in zip(versions, values, strict=True)):
        return
    fleet = load_unvalidated_fleet(tree.read_tree(clone))
    # Removing a machine also removes it from each scope, which does not count as a change of the secret.
    base_state, local_state, remote_state = (
        (value, fleet.machines.keys() & secret.scope.machines, secret.scope.overlays) if secret else None
        for secret, value in zip(secrets, values, strict=True)
    )
    if base_state not in (local_state, remote_state) and local_state != remote_state:
        return
    _, local_secret, remote_secret = secrets
    _, local_value, remote_value = values
    result = remote_secret if local_state == base_state else local_secret
    if result and local_secret and remote_secret and local_value is not None and local_value == remote_value:
        known_to = [*local_secret.known_to, *remote_secret.known_to]
        result = store.encrypt_secret(fleet, name, local_value, result.scope.restrict_to(fleet), known_to)
    _stage_secret(clone, name, result)


def _stage_secret(clone: str, name: str, secret: Secret | None) -> None:
    """Write and stage the two files of `secret`, or stage their removal if it is None."""
    paths = (get_ciphertext_path(name), get_sidecar_path(name))
    if secret:
        for path, data in zip(paths, (secret.ciphertext, secret.encode_sidecar()), strict=True):
            files.write_file(f"{clone}/{path}", data, 0o644)
        git.run_git(clone, "add", "--force", "--", *paths)
    else:
        git.run_git(clone, "rm", "--quiet", "--force", "--ignore-unmatch", "--", *paths)
