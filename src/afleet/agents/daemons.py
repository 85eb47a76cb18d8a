"""Start detached processes, and find them again through the pid in their lock file."""

import fcntl
import os
import subprocess
import sys
import time

from afleet.pack import files, session
from afleet.pack.hooks.dispatch import CLAUDE_SESSION_VARIABLES

# These identify the caller's session or terminal, so an agent must not inherit them.
SESSION_VARIABLES = (
    *session.CLIENT_VARIABLES,
    *CLAUDE_SESSION_VARIABLES,
    session.AGENT_ID_VARIABLE,
    "CLAUDE_CODE_ENTRYPOINT",
    "TMUX",
    "TMUX_PANE",
)

MAX_LOCK_RETRIES = 3

_children: list[subprocess.Popen[bytes]] = []
_lock_holders: dict[str, subprocess.Popen[bytes]] = {}  # the last child that inherited each lock, by its path


def build_child_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in SESSION_VARIABLES}


def start_detached(
    arguments: list[str], output_path: str, *, cwd: str = "/", agent_id: str = "", lock_fd: int | None = None
) -> subprocess.Popen[bytes]:
    """Start `python -m ARGUMENTS` in a new session. The process inherits `lock_fd`."""
    environment = build_child_environment()
    if agent_id:
        environment[session.AGENT_ID_VARIABLE] = agent_id
    os.makedirs(os.path.dirname(output_path), 0o700, exist_ok=True)
    with open(output_path, "ab") as output:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", *arguments],  # -P: a project's files must not shadow modules
            cwd=cwd,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            pass_fds=() if lock_fd is None else (lock_fd,),
        )
    _children.append(child)
    return child


def start_lock_holder(
    lock_path: str, arguments: list[str], output_path: str, cwd: str, agent_id: str
) -> None:
    """Start a detached process that holds the lock `lock_path`, unless another process holds it."""
    lock_fd = acquire_lock(lock_path, wait=False)
    if lock_fd is None:
        return
    try:
        child = start_detached(arguments, output_path, cwd=cwd, agent_id=agent_id, lock_fd=lock_fd)
        _lock_holders[lock_path] = child
        write_lock_holder(lock_fd, child.pid)
    finally:
        os.close(lock_fd)


def pop_exit_status(lock_path: str) -> str:
    """Return the exit code of the child that held `lock_path`, "signal", or an empty string if unknown."""
    child = _lock_holders.pop(lock_path, None)
    if child is None:
        return ""
    try:
        exit_code = child.wait(1)  # a process releases its locks just before it can be reaped
    except subprocess.TimeoutExpired:
        return ""
    return "signal" if exit_code < 0 else str(exit_code)


def reap_children() -> None:
    """Collect the exit status of finished children, so that they do not remain as zombies."""
    _children[:] = [child for child in _children if child.poll() is None]


def process_exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def get_lock_holder(lock_path: str) -> int | None:
    """Return the pid in `lock_path` if the lock is held. Unlike a plain pid file, this is never stale."""
    try:
        with open(lock_path, "rb") as file:
            # A shared lock, so that two concurrent checks do not take each other for the holder.
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return None
    except BlockingIOError:
        return int(files.read_file(lock_path) or 0) or None
    return None


def acquire_lock(lock_path: str, *, wait: bool) -> int | None:
    """Return a descriptor that holds the lock. Without `wait`, return None if it stays held."""
    retry_count = 0
    while (lock_fd := files.try_lock(lock_path)) is None:
        # `get_lock_holder` also holds the lock briefly, hence the retries.
        if not wait and retry_count >= MAX_LOCK_RETRIES:
            return None
        retry_count += 1
        time.sleep(1 if wait else 0.05)
    return lock_fd


def write_lock_holder(lock_fd: int, pid: int) -> None:
    # The padding overwrites a longer pid.
    os.pwrite(lock_fd, f"{pid:<12}".encode(), 0)
