"""Read the git status of many projects in parallel, with no network access."""

import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from afleet.repo import git

WORKER_COUNT = 4
TIMEOUT_SECONDS = 10


class GitStatus(NamedTuple):
    branch: str
    changed: int
    ahead: int
    behind: int  # as of the last fetch


def parse_status(output: str) -> GitStatus | None:
    """Parse `git status --porcelain=v2 --branch`. Return None if `output` names no branch."""
    lines = output.splitlines()
    headers = dict(line[2:].partition(" ")[::2] for line in lines if line.startswith("# "))
    if "branch.head" not in headers:
        return None
    ahead, behind = (abs(int(count)) for count in headers.get("branch.ab", "0 0").split())
    return GitStatus(headers["branch.head"], sum(not line.startswith("#") for line in lines), ahead, behind)


class GitStatusScanner:
    def __init__(self, directories: dict[str, str]) -> None:
        self._directories = directories
        self._stopped = False
        self._lock = threading.Lock()
        self._processes: list[subprocess.Popen[bytes]] = []

    def run(self, on_status: Callable[[str, GitStatus | None], None]) -> None:
        """Call `on_status` with each project's name and status, or None if git fails, as results arrive."""
        with ThreadPoolExecutor(WORKER_COUNT) as pool:
            list(
                pool.map(
                    lambda name: on_status(name, self._read_status(self._directories[name])),
                    self._directories,
                )
            )

    def stop(self) -> None:
        """Kill the git processes, which Claude Code would otherwise inherit through exec."""
        with self._lock:
            self._stopped = True
            for process in self._processes:
                process.kill()

    def _read_status(self, directory: str) -> GitStatus | None:
        with self._lock:
            if self._stopped:
                return None
            command = ("-c", "core.fsmonitor=false", "status", "--porcelain=v2", "--branch")
            process = git.start_git(directory, *command, detached=True)
            self._processes.append(process)
        return parse_status(git.wait_for_process(process, TIMEOUT_SECONDS)[0])
