"""Read and write git's index entries, and take an index lock that identifies its owner."""

import contextlib
import os
import shutil
import time
from collections.abc import Mapping

from afleet.pack import files
from afleet.pack.errors import AfleetError
from afleet.repo import git

Entry = str | None  # "MODE OBJECT_ID", or None for no file
SYMLINK_MODE = "120000"
SUBMODULE_MODE = "160000"
LOCK_TIMEOUT_SECONDS = 2  # an editor's background `git status` takes the lock briefly
# A private index must be one file, and must not start a daemon that would inherit the workspace's lock.
PRIVATE_INDEX_OPTIONS = ("-c", "core.splitIndex=false", "-c", "core.fsmonitor=false")


def read_commit_entries(repository_root: str, commit: str | None) -> dict[str, str]:
    """Return "MODE OBJECT_ID" for each path in `commit`."""
    output = git.run_git(repository_root, "ls-tree", "-rz", "--full-tree", commit) if commit else ""
    rows = (row.split("\t", 1) for row in output.split("\0") if row)
    return {path: " ".join(fields.split()[::2]) for fields, path in rows}


def read_index_entries(repository_root: str) -> dict[str, str]:
    """Return "MODE OBJECT_ID" for each path in the index."""
    rows = (row.split("\t", 1) for row in git.run_git(repository_root, "ls-files", "-sz").split("\0") if row)
    return {path: fields.rpartition(" ")[0] for fields, path in rows}


def run_with_index(
    repository_root: str, index_path: str, *arguments: str, stdin_data: bytes | None = None
) -> str:
    return git.run_git(
        repository_root,
        *PRIVATE_INDEX_OPTIONS,
        *arguments,
        stdin_data=stdin_data,
        extra_env={"GIT_INDEX_FILE": index_path},
    )


def set_entries(repository: git.Repository, index_path: str, entries: Mapping[str, Entry]) -> None:
    removal_entry = "0 " + "0" * repository.object_id_length
    ordered = sorted(entries.items(), key=lambda item: item[1] is not None)  # a file may replace a directory
    stdin_data = os.fsencode("".join(f"{entry or removal_entry}\t{path}\0" for path, entry in ordered))
    run_with_index(repository.root, index_path, "update-index", "-z", "--index-info", stdin_data=stdin_data)


def refresh_index(repository_root: str, index_path: str) -> None:
    with contextlib.suppress(AfleetError):  # it only caches stat data
        run_with_index(repository_root, index_path, "update-index", "-q", "--refresh")


def copy_index(repository: git.Repository, destination: str) -> None:
    """Copy the index with its mtime, which git needs to detect a file that changed during the write."""
    files.remove_file(destination + ".lock")
    files.remove_file(destination)
    if os.path.exists(repository.index_path):
        shutil.copy2(repository.index_path, destination)


class IndexLock:
    """git's `index.lock`, containing the name of the owning workspace so that recovery can release it."""

    def __init__(self, repository: git.Repository, workspace_path: str) -> None:
        self.path = repository.index_path + ".lock"
        self.staged_path = workspace_path + "/index-lock"
        self.content = f"afleet {os.path.basename(workspace_path)}\n".encode()

    def is_held(self) -> bool:
        return files.read_file(self.path) == self.content

    def acquire(self) -> None:
        files.write_file(self.staged_path, self.content)
        deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
        while not self._try_create():
            if time.monotonic() > deadline:
                raise AfleetError(
                    f"{self.path} exists, so another git process is using the repository. "
                    "Let it end, or remove that file if none is running. Then try again."
                )
            time.sleep(0.05)

    def _try_create(self) -> bool:
        try:
            try:
                os.link(self.staged_path, self.path)  # the lock never exists without its content
            except OSError:  # the file system may not support hard links
                with open(self.path, "xb") as file:
                    file.write(self.content)
        except FileExistsError:
            return False
        return True

    def release(self) -> None:
        if self.is_held():
            files.remove_file(self.path)
