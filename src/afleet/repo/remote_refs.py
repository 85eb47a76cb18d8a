"""What a clone knows about the remote's branch from its last fetch or push. Nothing here uses the network."""

import hashlib
from typing import NamedTuple

from afleet.repo import git

FETCHED_REF_PREFIX = "refs/afleet/remote/"  # the remote's branches, as last fetched
SEEN_REF_PREFIX = "refs/afleet/seen/"  # followed by URL_DIGEST/BRANCH: the branch's tip at the last check


class Divergence(NamedTuple):
    """How HEAD differs from the remote's branch."""

    unpublished_count: int = 0
    unpulled_count: int = 0


def get_seen_ref(url: str, branch: str) -> str:
    return f"{SEEN_REF_PREFIX}{hashlib.sha256(url.encode()).hexdigest()[:16]}/{branch}"


def list_tracking_refs(root: str, url: str, branch: str) -> list[str]:
    """Return the remote-tracking ref of `branch` for each configured remote whose URL is `url`."""
    output = git.try_run_git(root, "config", "--null", "--get-regexp", r"^remote\..*\.url$") or ""
    pairs = (entry.partition("\n") for entry in output.split("\0"))
    names = (key.removeprefix("remote.").removesuffix(".url") for key, _, value in pairs if value == url)
    return [f"refs/remotes/{name}/{branch}" for name in names]


def list_remote_tips(root: str, url: str) -> list[str]:
    """Return the commits that the current branch is known to have had at `url`."""
    branch = (git.try_run_git(root, "symbolic-ref", "--quiet", "HEAD") or "").removeprefix("refs/heads/")
    seen_ref = get_seen_ref(url, branch)
    refs = [seen_ref, FETCHED_REF_PREFIX + branch, *list_tracking_refs(root, url, branch)]
    output = git.try_run_git(
        root, "for-each-ref", "--format=%(refname) %(objectname)", SEEN_REF_PREFIX, *refs
    )
    tips = dict(line.split(" ") for line in (output or "").splitlines())
    if seen_ref not in tips and any(ref.startswith(SEEN_REF_PREFIX) for ref in tips):
        refs.remove(FETCHED_REF_PREFIX + branch)  # it may have been fetched from a previous URL
    return sorted({tips[ref] for ref in refs if ref in tips})


def measure_divergence(root: str, url: str) -> Divergence:
    """Compare HEAD with `url`. Commits that an SSH deploy delivered are the deploying machine's to push."""
    tips = list_remote_tips(root, url)
    return Divergence(
        unpublished_count=count_commits(root, "HEAD", "--not", git.DELIVERED_REF, *tips),
        unpulled_count=count_commits(root, *tips, "^HEAD") if tips else 0,
    )


def count_commits(root: str, *revisions: str) -> int:
    return int(git.try_run_git(root, "rev-list", "--count", "--ignore-missing", *revisions, "--") or 0)
