"""Query a git work tree without changing it or taking its locks."""

from __future__ import annotations

import os
import subprocess
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

STASH_REF = "refs/stash"
GITLINK_MODE = "160000"


class GitError(Exception):
    """git failed or is not installed."""


class StatusEntry:
    """A path that differs from the last commit. A directory stands for its content."""

    def __init__(self, path: str, category: str) -> None:
        self.path = path  # absolute
        self.category = category  # "tracked", "untracked" or "ignored"
        self.staged_version: tuple[int, str] | None = (
            None  # mode and blob, if it differs from the last commit
        )
        self.matches_index = False
        self.is_added = False  # whether the index has it, and the last commit does not


class WorkTree:
    """The work tree at `root`. Paths and pathspecs in arguments are relative to `cwd`."""

    def __init__(self, root: str, deadline: float, cwd: str = "", options: Sequence[str] = ()) -> None:
        self.root = root
        self.deadline = deadline  # a `time.monotonic()` value, after which git raises TimeoutError
        self.cwd = cwd or root
        self.options = options  # git's global options, such as --git-dir

    def run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        """Return the stdout of a git command, or raise GitError."""
        return self._wait(self._start(arguments), stdin)

    def read_lines(self, *arguments: str) -> list[str]:
        """Return the output lines of a git command; none if it fails, as for an unknown revision."""
        try:
            return os.fsdecode(self.run(*arguments)).split("\n")[:-1]
        except GitError:
            return []

    def resolve_revision(self, revision: str) -> str:
        """Return the object id of `revision`, or "" if there is none."""
        if "\0" in revision or revision.startswith("-"):
            return ""
        return "".join(self.read_lines("rev-parse", "--quiet", "--verify", revision))

    def read_subject(self, commit: str) -> str:
        return "".join(self.read_lines("log", "-1", "--no-show-signature", "--format=%s", commit))

    def list_differences(self, *arguments: str) -> list[str]:
        """Return the absolute paths that `git diff` reports for `arguments`."""
        output = self.run("diff", "--name-only", "-z", "--no-renames", "--no-relative", *arguments)
        return [f"{self.root}/{name}" for name in os.fsdecode(output).split("\0")[:-1]]

    def read_status(self, pathspecs: Sequence[str], untracked: str, with_ignored: bool) -> list[StatusEntry]:
        """Return the entries of `git status`. `untracked` is the value of its --untracked-files option."""
        status_arguments = ["status", "--porcelain=v2", "-z", "--no-renames", "--ignore-submodules=none"]
        status_arguments += [f"--untracked-files={untracked}", *["--ignored=matching"] * with_ignored]
        listing = self._start(["ls-files", "-v", "-z", "--full-name", "--", *(pathspecs or [":/"])])
        try:
            output = os.fsdecode(self.run(*status_arguments, "--", *pathspecs))
        finally:
            tagged_names = b"\0" + self._wait(listing, b"")
        entries = [self._parse_status(record) for record in output.split("\0")[:-1] if record[0] != "#"]
        # `git status` does not look at a file that is marked assume-unchanged or skip-worktree.
        for tag in (b"\0h ", b"\0S ", b"\0s "):
            for rest in tagged_names.split(tag)[1:]:
                entries.append(
                    StatusEntry(f"{self.root}/{os.fsdecode(rest.partition(bytes(1))[0])}", "tracked")
                )
        return entries

    def list_hidden_modifications(self, pathspecs: Sequence[str]) -> list[str]:
        """Return the absolute paths of the modified files that are marked assume-unchanged."""
        output = self.run("ls-files", "-v", "--stage", "-z", "--full-name", "--", *(pathspecs or [":/"]))
        blobs = {}
        for rest in (b"\0" + output).split(b"\0h ")[1:]:
            fields, _, name = os.fsdecode(rest.partition(b"\0")[0]).partition("\t")
            if os.path.isfile(path := f"{self.root}/{name}"):
                blobs[path] = fields.split()[1]
        actual_blobs = self.read_lines("hash-object", "--", *blobs) if blobs else []
        return [path for index, path in enumerate(blobs) if actual_blobs[index : index + 1] != [blobs[path]]]

    def list_exclusive_commits(self, tip: str, lost_refs: Iterable[str], *holders: str) -> list[str]:
        """Return the commits of `tip` that only `lost_refs` hold, and their parents as `^ID`."""
        exclusions = [f"--exclude={name}" for name in (*lost_refs, STASH_REF)]
        output = self.run(
            "rev-list", "--boundary", tip, "--not", *holders, *exclusions, "--glob=refs/*", "--"
        )
        return output.decode().replace("-", "^").split()

    def _parse_status(self, record: str) -> StatusEntry:
        if record[0] in "?!":
            category = "untracked" if record[0] == "?" else "ignored"
            return StatusEntry(f"{self.root}/{record[2:].rstrip('/')}", category)
        fields = record.split(" ", 8 if record[0] == "1" else 10)
        entry = StatusEntry(f"{self.root}/{fields[-1]}", "tracked")
        if record[0] == "1" and fields[1][0] in "AMT" and fields[4] != GITLINK_MODE:
            entry.staged_version = int(fields[4], 8), fields[7]
        entry.matches_index = record[0] == "1" and fields[1][1] == "."
        entry.is_added = fields[1][0] == "A"
        return entry

    def _start(self, arguments: Sequence[str]) -> subprocess.Popen[bytes]:
        command = [
            "git",
            "--no-optional-locks",
            "-c",
            "diff.autoRefreshIndex=false",
            *self.options,
            *arguments,
        ]
        pipe = subprocess.PIPE
        try:
            return subprocess.Popen(command, cwd=self.cwd, stdin=pipe, stdout=pipe, stderr=pipe)
        except (OSError, ValueError) as error:
            raise GitError(str(error)) from error

    def _wait(self, process: subprocess.Popen[bytes], stdin: bytes) -> bytes:
        try:
            output, errors = process.communicate(stdin, timeout=max(0, self.deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            process.kill()
            raise TimeoutError from None
        if process.returncode:
            raise GitError(errors.decode(errors="replace").strip().partition("\n")[0])
        return output
