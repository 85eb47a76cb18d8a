"""Run git commands in the fleet repo."""

import contextvars
import io
import logging
import os
import subprocess
import sys
from collections.abc import Iterator
lazy import contextlib
lazy import signal

from afleet.pack.errors import AfleetError
lazy from afleet.pack.credentials import mask_credentials
lazy from afleet.pack.session import is_in_agent_session

# git sets these for its hooks. Inherited, they would redirect every command to the hook's repository.
REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
NO_PROMPT_ENV = {"GIT_ASKPASS": "", "SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}
DELIVERED_REF = "refs/afleet/delivered"  # the last commit that a deploy brought to this clone over SSH
NETWORK_TIMEOUT_SECONDS = 120
DISK_FULL_MESSAGES = ("No space left on device", "Disk quota exceeded", "Out of diskspace")
REMOTE_DISK_FULL_ADVICE = "The remote's disk is full. Free some space there, then try again."
MIN_FREE_BYTES = 2**20  # below this, a failed write is attributed to the disk
# Automatic maintenance takes locks that afleet cannot record for recovery.
NO_MAINTENANCE_OPTIONS = ("-c", "gc.auto=0", "-c", "maintenance.auto=false")
OBJECT_FORMAT_MESSAGES = ("hash algorithm", "mismatched algorithms", "object format")
# git also reports "remote rejected" for transient errors, such as two pushes that race for one ref.
TRANSIENT_PUSH_MESSAGES = (
    "cannot lock",
    "failed to update",
    "failed to lock",
    "incorrect old value",
    "unpacker error",
)

logger = logging.getLogger(__name__)
network_timeout = contextvars.ContextVar("network_timeout", default=NETWORK_TIMEOUT_SECONDS)
_detached_processes: set[subprocess.Popen[bytes]] = set()  # those that a thread is waiting for
_are_remote_commands_cancelled = False


class Repository:
    """The paths and object format of a git repository."""

    def __init__(self, root: str, git_directory: str, common_directory: str, object_format: str) -> None:
        self.root = root  # of the working tree; a fleet repo may be a subdirectory
        self.git_directory = git_directory
        self.common_directory = common_directory  # differs from the git directory in a linked worktree
        self.index_path = git_directory + "/index"
        self.object_format = object_format
        self.object_id_length = 64 if object_format == "sha256" else 40


class GitRemoteError(AfleetError):
    """A git command failed to reach the remote, or the remote refused it."""


class PushRejectedError(GitRemoteError):
    """A rule or hook on the remote rejected the push."""


def start_git(
    root: str,
    *arguments: str,
    extra_env: dict[str, str] | None = None,
    detached: bool = False,
    pipe_stdin: bool = False,
    pass_fds: tuple[int, ...] = (),
) -> subprocess.Popen[bytes]:
    """Start git in `root` with piped output. With `detached`, it runs in a new session."""
    env = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
    logger.debug("Running in %s: git %s", root, " ".join(arguments))
    try:
        return subprocess.Popen(
            ["git", "-C", root, "--no-optional-locks", *arguments],
            env=env | {"GIT_TERMINAL_PROMPT": "0"} | (extra_env or {}),
            start_new_session=detached,
            pass_fds=pass_fds,
            stdin=subprocess.PIPE if pipe_stdin else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    except FileNotFoundError:
        raise AfleetError("git is not installed. Install it, then try again.") from None


def try_run_git(root: str, *arguments: str) -> str | None:
    """Return the stripped output of the git command, or None if it fails."""
    process = start_git(root, *arguments)
    output, _ = process.communicate()
    return None if process.returncode else os.fsdecode(output).strip()


def run_git(
    root: str,
    *arguments: str,
    stdin_data: bytes | None = None,
    extra_env: dict[str, str] | None = None,
    pass_fds: tuple[int, ...] = (),
) -> str:
    """Return the stripped output of the git command, or raise `AfleetError` if it fails."""
    output = read_output(root, *arguments, stdin_data=stdin_data, extra_env=extra_env, pass_fds=pass_fds)
    return os.fsdecode(output).strip()


def read_output(
    root: str,
    *arguments: str,
    stdin_data: bytes | None = None,
    extra_env: dict[str, str] | None = None,
    pass_fds: tuple[int, ...] = (),
) -> bytes:
    """Return the raw output of the git command, or raise `AfleetError` if it fails."""
    process = start_git(
        root, *arguments, pipe_stdin=stdin_data is not None, extra_env=extra_env, pass_fds=pass_fds
    )
    try:
        output, stderr = process.communicate(stdin_data)
    except BaseException:
        process.terminate()  # git must stop writing before the caller rolls back
        process.wait()
        raise
    if process.returncode:
        details = os.fsdecode(stderr or output).strip()
        advice = describe_full_disk(root, details)
        raise AfleetError(mask_credentials(f"git failed in {root}:\n{details}\n{advice}".rstrip()))
    return output


def describe_full_disk(root: str, stderr: str) -> str:
    """Return advice if `stderr` or the free space shows that a disk is full, or else an empty string."""
    lines = [line for line in stderr.splitlines() if any(text in line for text in DISK_FULL_MESSAGES)]
    if lines and all(line.startswith("remote:") for line in lines):
        return REMOTE_DISK_FULL_ADVICE
    if lines or _is_disk_full(root):  # git omits errno from many write errors, and translates the rest
        return f"The disk that holds {root} is full. Free some space, then try again."
    return ""


def _is_disk_full(path: str) -> bool:
    try:
        usage = os.statvfs(path)
    except OSError:
        return False
    # A file system with no fixed size or inode count reports a total of 0.
    has_no_blocks = usage.f_blocks > 0 and usage.f_bavail * usage.f_frsize < MIN_FREE_BYTES
    return has_no_blocks or (usage.f_files > 0 and usage.f_favail == 0)


def wait_for_process(process: subprocess.Popen[bytes], timeout: int | None) -> tuple[str, str]:
    """Return the stdout and stderr of `process`.

    With a `timeout` in seconds, `process` must be a session leader: its process group is terminated.
    """
    if timeout:
        _detached_processes.add(process)
        if _are_remote_commands_cancelled:
            cancel_remote_commands()
    try:
        output, stderr = map(os.fsdecode, process.communicate(timeout=timeout))
    except subprocess.TimeoutExpired:
        output = ""
        stderr = f"no answer in {timeout} s"
    finally:
        _detached_processes.discard(process)
        if process.returncode is None and timeout:
            os.killpg(process.pid, signal.SIGTERM)
    return output, stderr


def cancel_remote_commands() -> None:
    """Terminate every thread's detached git commands, including later ones. Call this before an exit."""
    global _are_remote_commands_cancelled
    _are_remote_commands_cancelled = True
    for process in _detached_processes.copy():
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)


def run_git_remote(root: str, url: str, command: list[str], *refspecs: str, interactive: bool = True) -> str:
    """Run `git COMMAND -- URL REFSPECS` and return its output.

    Unless `interactive` is true and a person can answer, prompts are disabled and a timeout applies.
    """
    # A script inherits its caller's stdin, and some agent clients run commands on a pseudo-terminal.
    can_prompt = interactive and sys.stdin.isatty() and sys.stderr.isatty() and not is_in_agent_session()
    extra_env = {"GIT_TERMINAL_PROMPT": "1"} if can_prompt else NO_PROMPT_ENV
    # ssh prompts on /dev/tty, which a detached process does not have.
    process = start_git(root, *command, "--", url, *refspecs, extra_env=extra_env, detached=not can_prompt)
    output, stderr = wait_for_process(process, None if can_prompt else network_timeout.get())
    logger.debug("git %s exited with status %s", command[0], process.returncode)
    if process.returncode == 0:
        return output.strip()
    message = mask_credentials(f"git {command[0]} failed with {url}:\n{stderr.strip()}\n")
    if any(text in stderr for text in OBJECT_FORMAT_MESSAGES):
        object_format = try_run_git(root, "rev-parse", "--show-object-format") or "sha1"
        raise GitRemoteError(
            f"{message}This repository's object format is {object_format}, and the remote has another. "
            f"Use a remote that was created with `git init --bare --object-format={object_format}`."
        )
    disk_advice = describe_full_disk(root, stderr)
    is_transient = disk_advice == REMOTE_DISK_FULL_ADVICE or any(
        text in stderr for text in TRANSIENT_PUSH_MESSAGES
    )
    if "[remote rejected]" in stderr and not is_transient:
        raise PushRejectedError(f"{message}The remote refuses this push, as it does for a protected branch.")
    raise GitRemoteError(
        message + (disk_advice or "Check the URL, the network and your access, then try again.")
    )


def parse_batch_output(output: bytes) -> Iterator[bytes | None]:
    """Yield each object's content from the `output` of `git cat-file --batch`, or None if it is missing."""
    stream = io.BytesIO(output)
    while header := stream.readline():
        size = header.split()[-1]
        yield stream.read(int(size) + 1)[:-1] if size.isdigit() else None


def get_head(root: str) -> str | None:
    return try_run_git(root, "rev-parse", "--quiet", "--verify", "HEAD")


def get_identity_options(root: str) -> list[str]:
    """Return git options that set a default committer, if the user has configured none."""
    configured_identity = try_run_git(root, "var", "GIT_COMMITTER_IDENT")
    return [] if configured_identity else ["-c", "user.name=afleet", "-c", "user.email=afleet@localhost"]


def is_ancestor(root: str, ancestor: str, descendant: str) -> bool:
    return try_run_git(root, "merge-base", "--is-ancestor", ancestor, descendant) is not None


def make_revision_range(tip: str, excluded: str | None) -> list[str]:
    """Return the `git rev-list` arguments for the history of `tip` without that of `excluded`."""
    return [tip, f"^{excluded}"] if excluded else [tip]


def find_repository(root: str) -> Repository | None:
    options = ("--show-toplevel", "--absolute-git-dir", "--git-common-dir", "--show-object-format")
    output = try_run_git(root, "rev-parse", *options)
    if output is None:
        if os.path.lexists(root + "/.git"):
            run_git(root, "rev-parse", *options)  # raises with git's reason, such as dubious ownership
        return None
    repository_root, git_directory, common_directory, object_format = output.split("\n")
    return Repository(
        repository_root, git_directory, os.path.realpath(os.path.join(root, common_directory)), object_format
    )


def require_repository(root: str) -> Repository:
    if repository := find_repository(root):
        return repository
    raise AfleetError(f"{root} is not a git repository. Run `git init` there, and commit its files.")
