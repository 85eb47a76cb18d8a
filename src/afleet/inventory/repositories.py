"""Recognise a project's git repository at another path, by its root commits and its remote."""

import json
import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from afleet.pack import files
from afleet.pack.paths import get_local_paths
from afleet.repo import git, machine_config
from afleet.repo.inventory import REMOTE
from afleet.repo.model import Project

RECORD_FILE = "/project-repositories.json"  # below the state directory
FORMAT_VERSION = 1
GITHUB_URL = re.compile(
    r"(?:\w+://(?:[^/]*@)?|\w+@)github\.com(?::\d+/|[:/])/?([\w.-]+/[\w.-]+?)(?:\.git)?/?", re.I
)
# A URL without a password or token field, since it is committed.
PLAIN_URL = re.compile(r"(?:https://|ssh://(?:[\w.-]+@)?|[\w.-]+@)[\w.-]+[:/][\w.~/-]+")


class Fingerprint(NamedTuple):
    root_commits: list[str]
    remote: str  # in the form of `get_remote_key`; empty if there is none

    def matches(self, other: Fingerprint) -> bool:
        """Return whether both describe one repository. A fork has the same root commit and another remote."""
        if self.remote and other.remote:
            return self.remote == other.remote
        return self.shares_history(other)

    def shares_history(self, other: Fingerprint) -> bool:
        return not set(self.root_commits).isdisjoint(other.root_commits)


def get_local_directory(project: Project) -> str:
    return get_local_paths().expand_path(project.get_path(machine_config.get_machine_name()))


def read_fingerprint(directory: str) -> Fingerprint:
    """Return the fingerprint of `directory`, which is empty unless it is the root of a git work tree."""
    if not os.path.exists(directory + "/.git"):
        return Fingerprint([], "")
    root_commits = git.try_run_git(directory, "rev-list", "--max-parents=0", "HEAD", "--") or ""
    return Fingerprint(root_commits.split(), get_remote_key(read_repo_url(directory)))


def load_fingerprints() -> dict[str, Fingerprint]:
    """Return the fingerprints that this machine has recorded, by project id."""
    record = files.read_json_object(get_local_paths().state + RECORD_FILE)
    entries = record.get("projects", {}) if record.get("version") == FORMAT_VERSION else {}
    return {project_id: Fingerprint(*entry) for project_id, entry in entries.items()}


def record_fingerprints(directories: Mapping[str, str]) -> None:
    """Record the repository in each of `directories`, by project id, unless that project has a record."""
    stored = load_fingerprints()
    fingerprints = {
        project_id: fingerprint
        for project_id, directory in directories.items()
        if project_id not in stored and (fingerprint := read_fingerprint(directory)).root_commits
    }
    if fingerprints:
        record = {"version": FORMAT_VERSION, "projects": stored | fingerprints}
        files.write_private(get_local_paths().state + RECORD_FILE, json.dumps(record).encode())


def get_remote_key(repo: str | None) -> str:
    """Return a value that is equal for all spellings of `repo`, a project's `repo:` value."""
    return (normalize_repo_url(repo) or repo).lower() if repo else ""


def read_repo_url(directory: str) -> str | None:
    """Return the `repo:` value for the remote `origin` of `directory`, or else for its first remote."""
    output = git.try_run_git(directory, "config", "--local", "--get-regexp", r"^remote\..*\.url$") or ""
    urls = dict(line.partition(" ")[::2] for line in output.splitlines())
    return normalize_repo_url(urls.get("remote.origin.url") or next(iter(urls.values()), ""))


def normalize_repo_url(url: str) -> str | None:
    """Return `url` as a project's `repo:` value, or None if it could contain a credential."""
    if match := GITHUB_URL.fullmatch(url):
        return match[1]
    return url if PLAIN_URL.fullmatch(url) and not any(REMOTE(url, ())) else None
