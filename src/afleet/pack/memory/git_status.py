"""Query a checkout's branch and changed files, with a timeout and without taking git's locks."""

from __future__ import annotations

import os
import select
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .records import SessionActivity

MAX_CHANGED_FILES = 200
STATUS_ARGUMENTS = ("status", "--porcelain", "-z", "--branch", "--no-ahead-behind", "--no-renames", "--", ".")
BRANCH_ARGUMENTS = ("branch", "--show-current")


class GitStatusQuery:
    """Starts `git status` on construction, so that it runs while the caller opens the ledger."""

    def __init__(self, directory: str, timeout: float) -> None:
        self._directory = directory
        self._timeout = timeout
        self._process = _spawn_git(directory, STATUS_ARGUMENTS, timeout)

    def wait_for_result(self) -> SessionActivity:
        """Return `branch`, `changed` and `changed_count`, omitting what git did not report in time."""
        output = _read_output(self._process)
        if output is None:  # in a huge checkout, the branch alone is still fast
            branch = _read_output(_spawn_git(self._directory, BRANCH_ARGUMENTS, self._timeout / 2))
            return {"branch": branch.strip()} if branch else {}
        if not output.startswith("## "):
            return {}
        header, *changed = output[3:].rstrip("\0").split("\0")
        branch = header.removeprefix("No commits yet on ").partition("...")[0]
        changed_files = [line.strip() for line in changed[:MAX_CHANGED_FILES]]
        return {"branch": branch, "changed": changed_files, "changed_count": len(changed)}


def _spawn_git(directory: str, arguments: tuple[str, ...], timeout: float) -> tuple[int, int, float]:
    """Start git, and return its pid, the descriptor of its stdout and its deadline."""
    read_fd, write_fd = os.pipe()
    file_actions: list[Any] = [(os.POSIX_SPAWN_DUP2, write_fd, 1)]
    file_actions += [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_RDWR, 0) for stream in (0, 2)]
    command = ["git", "--no-optional-locks", "-C", directory, *arguments]
    try:
        pid = os.posix_spawnp("git", command, os.environ, file_actions=file_actions, setpgroup=0)
    except OSError:
        pid = 0  # git is not installed, so the output is empty
    os.close(write_fd)
    return pid, read_fd, time.monotonic() + timeout


def _read_output(process: tuple[int, int, float]) -> str | None:
    """Return the output of `process`. At its deadline, kill it and return None."""
    pid, read_fd, deadline = process
    chunks: list[bytes] = []
    try:
        while select.select([read_fd], [], [], max(0, deadline - time.monotonic()))[0]:
            if not (chunk := os.read(read_fd, 1 << 16)):
                return b"".join(chunks).decode(errors="replace")
            chunks.append(chunk)
        os.killpg(pid, 9)
        return None
    finally:
        os.close(read_fd)
        if pid:
            os.waitpid(pid, os.WNOHANG)  # on an unresponsive network mount, even SIGKILL does not end git
