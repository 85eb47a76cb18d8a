"""Detect that the remote's history was rewritten, so that no clone publishes a purged commit again."""

import re
import shlex

from afleet.pack.errors import AfleetError
from afleet.repo import dropped_commits, git
from afleet.repo.pulled_commits import PullLog
from afleet.repo.remote_refs import SEEN_REF_PREFIX, get_seen_ref, list_tracking_refs
from afleet.repo.transaction import update_refs


class RemoteHistory:
    """The commits that this clone has seen on the remote's branch. Create it before the fetch."""

    def __init__(self, root: str, url: str, branch: str, fetched_ref: str) -> None:
        self.root = root
        self.url = url
        self.branch = branch
        self.fetched_ref = fetched_ref
        self.seen_ref = get_seen_ref(url, branch)
        self.tracking_refs = list_tracking_refs(root, url, branch)
        # Read first: a pull that overlaps afleet's fetch may get a commit that the fetched tip lacks.
        repository = git.require_repository(root)
        self.pulled_commits = PullLog(repository, url, branch).list_commits()
        self.pulled_head_commits = PullLog(repository, url, "HEAD").list_commits()
        tips = self._read_tips()
        if fetched_ref in tips and not any(
            ref.startswith(SEEN_REF_PREFIX) for ref in tips
        ):  # an older afleet fetched
            self.record_seen(tips[fetched_ref])

    def _read_tips(self) -> dict[str, str]:
        patterns = (SEEN_REF_PREFIX, self.fetched_ref, *self.tracking_refs)
        output = git.run_git(self.root, "for-each-ref", "--format=%(refname) %(objectname)", *patterns)
        return dict(line.split(" ") for line in output.splitlines())

    def resolve_head_pulls(self, tip: str | None, interactive: bool) -> None:
        """Count pulls that named no branch as pulls of this one, unless the remote's HEAD is another."""
        if not self._list_missing_commits(self.pulled_head_commits, tip):
            return
        output = git.run_git_remote(
            self.root, self.url, ["ls-remote", "--symref"], "HEAD", interactive=interactive
        )
        match = re.search(r"(?m)^ref: refs/heads/(.+)\tHEAD$", output)
        if not match or match[1] == self.branch:
            self.pulled_commits |= self.pulled_head_commits

    def _list_missing_commits(self, revisions: set[str], tip: str | None) -> set[str]:
        """Return the commits in the history of `revisions` that `tip` lacks."""
        arguments = list(revisions - {tip})
        if not arguments:
            return set()
        if tip:
            arguments.append(f"^{tip}")
        stdin_data = "".join(f"{argument}\n" for argument in arguments).encode()
        return set(
            git.run_git(self.root, "rev-list", "--ignore-missing", "--stdin", stdin_data=stdin_data).split()
        )

    def record_seen(self, tip: str) -> None:
        update_refs(self.root, {self.seen_ref: tip})

    def record_tip(self, tip: str | None) -> None:
        """Record `tip`, and as dropped each commit that the remote once had and `tip` lacks."""
        tips = self._read_tips()
        previous_tips = {tips[ref] for ref in (self.seen_ref, *self.tracking_refs) if ref in tips}
        for ref in tips.keys() & self.tracking_refs:  # the user's own fetches and pushes
            reflog = git.try_run_git(self.root, "rev-list", "--walk-reflogs", ref, "--") or ""
            previous_tips.update(reflog.split())
        recorded_commits = dropped_commits.read_dropped(self.root)
        dropped = self._list_missing_commits(previous_tips | self.pulled_commits | recorded_commits, tip)
        if dropped != recorded_commits:
            dropped_commits.write_dropped(self.root, dropped)
        refs = (self.seen_ref, self.fetched_ref, *self.tracking_refs)
        if tip and (moved := [ref for ref in refs if tips.get(ref) != tip]):
            update_refs(self.root, dict.fromkeys(moved, tip))

    def check_no_dropped_commits(self, tip: str | None) -> None:
        """Raise `AfleetError` if HEAD contains a commit that the remote has dropped."""
        dropped = dropped_commits.read_dropped(self.root)
        if not dropped:
            return
        unpushed = git.run_git(
            self.root, "rev-list", "--topo-order", *git.make_revision_range("HEAD", tip), "--"
        )
        retained = [commit for commit in unpushed.split() if commit in dropped]
        if not retained:
            return
        newest = retained[0]
        git_command = f"git -C {shlex.quote(self.root)}"
        noun = "commit" if len(retained) == 1 else "commits"
        lines = [
            f'The history of branch "{self.branch}" on {self.url} was rewritten: it no longer has '
            f"{len(retained)} {noun} that this clone got from it or pushed to it, "
            f"such as {newest[:10]}. No commit was pushed or merged."
        ]
        if tip:
            # The rebase replaces these commits, and the last deploy may be from any of them.
            descendants = git.run_git(self.root, "rev-list", "--ancestry-path", f"{newest}..HEAD", "--")
            dropped_commits.add_superseded(self.root, {*retained, *descendants.split()})
            lines += [
                "To follow the remote and keep only your unpublished work, run "
                f"`{git_command} rebase --autostash --onto {tip[:12]} {newest[:12]}`, then `afleet sync`.",
                f"If the remote lost them by accident, merge {tip[:12]} and push with git.",
            ]
        else:
            push = f"{git_command} push {shlex.quote(self.url)} HEAD:refs/heads/{shlex.quote(self.branch)}"
            lines.append(f"The branch is gone. If it should have this clone's commits again, run `{push}`.")
        raise AfleetError("\n".join(lines))
