"""Read the fleet's machines and keys from the git remote, which a stale or diverged clone has not merged."""

import json
import logging
import re
import time

from afleet.pack.ledger.store import Ledger
from afleet.repo import git, inventory, secret_names
from afleet.repo.tree import SourceFile, Tree
from afleet.vault import fleet_key

REMOTE_HEADS_KEY = (
    "remote heads"  # in the ledger's meta table: the fleet's commits at the remote, as last listed
)
DEFAULT_BRANCHES = ("main", "master")
LIST_TIMEOUT_SECONDS = 10  # for `try_fetch`
RETRY_INTERVAL_SECONDS = 60  # after a timeout, so that an unresponsive remote does not delay every call
FETCH_ARGUMENTS = [
    "fetch",
    "--quiet",
    "--no-tags",
    "--no-write-fetch-head",
    "--no-auto-gc",
    "--no-recurse-submodules",
]

logger = logging.getLogger(__name__)


def load_offline_keyring(ledger: Ledger, root: str) -> fleet_key.Keyring:
    """Return the keyring as of the last fetch. Do not encrypt events with it: it may predate a removal."""
    return RemoteMembership(ledger, root, "").load_keyring()


class RemoteMembership:
    """The remote's machines and fleet keys. Adds objects to the clone at `root`, but no refs or files."""

    def __init__(self, ledger: Ledger, root: str, url: str) -> None:
        self.ledger = ledger
        self.root = root
        self.url = url
        self._listing: str | None = None
        self._retry_time = 0.0

    def fetch(self, interactive: bool) -> None:
        listing = git.run_git_remote(self.root, self.url, ["ls-remote", "--heads"], interactive=interactive)
        self._store_heads(listing, interactive)

    def try_fetch(self) -> bool:
        """Return whether the remote answered. If not, the membership stays as last fetched."""
        start_time = time.monotonic()
        if start_time < self._retry_time:
            return False
        arguments = ("ls-remote", "--heads", "--", self.url)
        process = git.start_git(self.root, *arguments, extra_env=git.NO_PROMPT_ENV, detached=True)
        listing, _ = git.wait_for_process(process, LIST_TIMEOUT_SECONDS)
        if process.returncode == 0:
            self._store_heads(listing, interactive=False)
            return True
        logger.info("The git remote did not list its branches; using the membership as last fetched")
        if time.monotonic() - start_time >= LIST_TIMEOUT_SECONDS:
            self._retry_time = time.monotonic() + RETRY_INTERVAL_SECONDS
        return False

    def get_heads(self) -> list[str]:
        return list(json.loads(self.ledger.get(REMOTE_HEADS_KEY, "[]")))

    def load_keyring(self) -> fleet_key.Keyring:
        return fleet_key.Keyring(
            self.root, (read_membership_tree(self.root, head) for head in self._list_unmerged_heads())
        )

    def is_removed(self, machine: str) -> bool:
        """Return whether a commit that the clone has not merged removes `machine` from the inventory."""

        def is_listed(commit: str) -> bool:
            return (
                machine in fleet_key.parse_membership(read_membership_tree(self.root, commit)).fleet.machines
            )

        for head in self._list_unmerged_heads():
            merge_base = git.try_run_git(self.root, "merge-base", "HEAD", head)
            if merge_base and is_listed(merge_base) and not is_listed(head):
                return True
        return False

    def _store_heads(self, listing: str, interactive: bool) -> None:
        """Fetch and record the heads of the fleet's branches in `listing`, the output of `git ls-remote`."""
        if listing == self._listing:
            return
        heads = {name: commit for commit, name in re.findall(r"(?m)^(\w+)\trefs/heads/(.+)$", listing)}
        commits = sorted({heads[name] for name in self._select_branches(set(heads))})
        if commits != self.get_heads() or not all(map(self._has_commit, commits)):
            missing_refs = [
                f"refs/heads/{name}"
                for name, commit in heads.items()
                if commit in commits and not self._has_commit(commit)
            ]
            if missing_refs:
                git.run_git_remote(
                    self.root, self.url, FETCH_ARGUMENTS, *missing_refs, interactive=interactive
                )
            if not all(map(self._has_commit, commits)):
                raise git.GitRemoteError("The remote's branch was rewritten during the fetch. Try again.")
            self.ledger.set(REMOTE_HEADS_KEY, json.dumps(commits))
        self._listing = listing

    def _select_branches(self, remote_branches: set[str]) -> set[str]:
        """Return the fleet's branch, even while another is checked out. Only local branches are trusted."""
        listing = git.run_git(self.root, "for-each-ref", "--format=%(refname:lstrip=2) %(HEAD)", "refs/heads")
        rows = [line.split() for line in listing.splitlines()]
        shared = {name for name, *_ in rows} & remote_branches
        preferred = {name for name, *is_current in rows if is_current or name in DEFAULT_BRANCHES}
        return (shared & preferred) or shared

    def _has_commit(self, commit: str) -> bool:
        return git.try_run_git(self.root, "cat-file", "-e", commit + "^{tree}") is not None

    def _list_unmerged_heads(self) -> list[str]:
        return [
            head
            for head in self.get_heads()
            if not git.is_ancestor(self.root, head, "HEAD") and self._has_commit(head)
        ]


def read_membership_tree(root: str, commit: str) -> Tree:
    """Return the files at `commit` that hold the list of machines and the fleet keys."""
    listing = git.run_git(
        root,
        "ls-tree",
        "-rz",
        "--name-only",
        commit,
        inventory.MACHINES_PATH,
        secret_names.DIRECTORY,
    )
    tree = {}
    for path in listing.split("\0"):
        if path == inventory.MACHINES_PATH or fleet_key.KEY_NAME_PATTERN.search(path):
            data, _ = git.start_git(root, "cat-file", "blob", f"{commit}:./{path}").communicate()
            tree[path] = SourceFile(data, 0o644, path)
    return tree
