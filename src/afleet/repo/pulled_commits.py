"""Find the commits that the user pulled or fetched by URL, which updates no remote-tracking ref."""

import os
import re

from afleet.pack import files
from afleet.repo import git

NETWORK_URL = re.compile(r"\w[\w+.-]*://(?:[^/]*@)?([^/]+)(.*)|(?:[^/:]*@)?([^/:]+):(.*)")
# Reflog subjects. If `result` is "Merge made", the pulled commit is the second parent.
PULL_SUBJECT = re.compile(r"pull (?P<arguments>.+?)(?P<result>: Fast-forward|: Merge made| \(start\): )")
RESOLVED_MERGE_SUBJECT = re.compile(r"commit \(merge\): Merge (.+?)(?: into \S+)?")


def normalize_url(repository_root: str, url: str) -> str:
    """Return the canonical form of `url`, without the user name and `.git` suffix that FETCH_HEAD omits."""
    if not url.startswith("file://") and (match := NETWORK_URL.fullmatch(url)):
        host, path = (group for group in match.groups() if group is not None)
        return f"{host.lower()}:{path.strip('/').removesuffix('.git').rstrip('/')}"
    path = os.path.realpath(os.path.join(repository_root, os.path.expanduser(url.removeprefix("file://"))))
    return os.path.realpath(path.removesuffix(".git"))


class PullLog:
    """Reads FETCH_HEAD and HEAD's reflog. `branch` is "HEAD" for a pull that names no branch."""

    def __init__(self, repository: git.Repository, url: str, branch: str) -> None:
        self.repository = repository
        self.branch = branch
        self.url = normalize_url(repository.root, url)

    def is_remote_url(self, url: str) -> bool:
        return normalize_url(self.repository.root, url) == self.url

    def list_commits(self) -> set[str]:
        return self._read_fetch_head() | self._read_reflog()

    def _read_fetch_head(self) -> set[str]:
        commits = set()
        content = files.read_file(self.repository.git_directory + "/FETCH_HEAD") or b""
        for line in os.fsdecode(content).splitlines():
            match = re.fullmatch(r"([0-9a-f]{40,64})\t[^\t]*\t([^\0]+)", line)
            if match and self._matches_description(match[2]):
                commits.add(match[1])
        return commits

    def _read_reflog(self) -> set[str]:
        commits = set()
        options = ("--walk-reflogs", "--no-show-signature", "--format=%H %P%x00%gs")
        reflog = git.try_run_git(self.repository.root, "log", *options, "HEAD", "--") or ""
        for line in reflog.split("\n"):
            ids, _, subject = line.partition("\0")
            commit = ids.split()[:1]
            second_parent = ids.split()[2:3]
            if (match := PULL_SUBJECT.match(subject)) and self._matches_arguments(match["arguments"]):
                commits.update(second_parent if match["result"] == ": Merge made" else commit)
            elif (match := RESOLVED_MERGE_SUBJECT.fullmatch(subject)) and self._matches_description(match[1]):
                commits.update(second_parent)
        return commits

    def _matches_description(self, description: str) -> bool:
        """Return whether `description`, "branch 'NAME' of URL" or a URL alone for HEAD, is our source."""
        prefix = "" if self.branch == "HEAD" else f"branch '{self.branch}' of "
        return description.startswith(prefix) and self.is_remote_url(description.removeprefix(prefix))

    def _matches_arguments(self, arguments: str) -> bool:
        """Return whether the `arguments` of a pull name our URL and branch. A URL may contain spaces."""
        words = arguments.split(" ")
        while words and words[-1].startswith("-"):
            words.pop()
        source = words[-1].removeprefix("+").partition(":")[0].removeprefix("refs/heads/") if words else ""
        if source == self.branch:
            words.pop()
        elif self.branch != "HEAD":
            return False
        return any(self.is_remote_url(" ".join(words[index:])) for index in range(len(words)))
