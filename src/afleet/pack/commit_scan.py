"""Find the credentials that a commit would record, without modifying the index or any file.

In a pre-commit hook, `scan_commit(root)` is the whole check. A guard runs before the command line does, so it
also passes the index changes that precede the commit.
"""

from __future__ import annotations

import codecs
import os
import re
import subprocess
import time
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from . import credentials
from .errors import AfleetError

DEFAULT_TIMEOUT_SECONDS = 3.5  # a hook is killed after 5
MAX_FILE_BYTES = 50_000_000
BINARY_DETECTION_BYTES = 8000  # as in git
CHUNK_SIZE = 256 * 1024
OVERLAP_SIZE = 4096  # a key block or a labeled value can continue past a chunk's last line
GIT_SETTINGS = ("core.fsmonitor=false", "core.quotePath=false", "diff.relative=false", "diff.noprefix=false")
DIFF_OPTIONS = (
    "--unified=0",
    "--inter-hunk-context=0",
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--find-renames",
    "--ignore-submodules",
    "--dst-prefix=b/",
)


class ScanLimitError(AfleetError):
    """The commit exceeds the scan's size limit or timeout."""


class CredentialFinding(NamedTuple):
    path: str  # absolute
    line: int
    confidence: int = credentials.CERTAIN


class IndexChange(NamedTuple):
    """A change to the index that precedes the commit, such as a `git add`."""

    cwd: str
    pathspecs: Sequence[str]
    stages: Literal["tracked", "unignored", "all", "nothing"]  # which files; "nothing" unstages them


def scan_commit(
    cwd: str,
    changes: Sequence[IndexChange] = (),
    *,
    only_pathspecs: Sequence[str] = (),
    git_options: Sequence[str] = (),
    confidence: int = credentials.LIKELY,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
) -> list[CredentialFinding]:
    """Return the lines on which a commit in `cwd` would add a credential of at least `confidence`.

    `only_pathspecs` are those of `git commit PATH...`. `git_options`, such as `--git-dir`, precede each git
    subcommand. Raises ScanLimitError.
    """
    scanner = _Scanner(git_options, confidence, timeout)
    root = scanner.find_repository_root(cwd)
    if not root:
        return []
    findings = set(scanner.scan_diff(root, root, "--cached"))
    for directory, pathspecs, stages in changes:
        if scanner.find_repository_root(directory) != root:
            continue
        if findings:
            untracked_options = ["--others"] if stages == "nothing" else []
            replaced_paths = set(
                scanner.list_files(root, directory, "--cached", *untracked_options, "--", *pathspecs)
            )
            findings = {finding for finding in findings if finding.path not in replaced_paths}
        if stages != "nothing":
            base_revision = scanner.get_base_revision(root)
            findings.update(scanner.scan_diff(root, directory, base_revision, "--", *pathspecs))
        if stages in ("unignored", "all"):
            exclude_options = ["--exclude-standard"] if stages == "unignored" else []
            for path in scanner.list_files(root, directory, "--others", *exclude_options, "--", *pathspecs):
                scanner.check_deadline()
                findings.update(scanner.scan_text(path, read_text_file(path), first_line=1))
    if findings and only_pathspecs:
        committed_paths = set(scanner.list_files(root, cwd, "--cached", "--others", "--", *only_pathspecs))
        findings = {finding for finding in findings if finding.path in committed_paths}
    return sorted(findings)


def scan_history(root: str, revisions: Sequence[str], timeout: float) -> list[CredentialFinding]:
    """Return the lines on which any commit in `revisions` added a certain credential."""
    scanner = _Scanner((), credentials.CERTAIN, timeout)
    log_arguments = ("--patch", "--format=", "--no-show-signature", *revisions, "--")
    return sorted(set(scanner.scan_diff(root, root, *log_arguments, subcommand="log")))


def read_text_file(path: str) -> str:
    """Return the content of `path`, or "" for a symlink, a directory, or an unreadable or binary file."""
    if os.path.islink(path) or not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ""
    with open(path, "rb") as file:
        head = file.read(BINARY_DETECTION_BYTES)
        if b"\0" in head:
            return ""
        _check_size(path, os.path.getsize(path))
        return (head + file.read()).decode("latin-1")


def _check_size(subject: str, byte_count: int) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise ScanLimitError(
            f"{subject} is over {MAX_FILE_BYTES // 10**6} MB, too large to check for tokens."
        )


class _Scanner:
    """Runs git and scans its output, all within one deadline."""

    def __init__(self, git_options: Sequence[str], min_confidence: int, timeout: float) -> None:
        self._git_options = ["--no-optional-locks"]
        for setting in GIT_SETTINGS:
            self._git_options += ["-c", setting]
        self._git_options += git_options
        self._min_confidence = min_confidence
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout

    def check_deadline(self) -> float:
        """Return the remaining seconds, or raise ScanLimitError if there are none."""
        remaining_seconds = self._deadline - time.monotonic()
        if remaining_seconds <= 0:
            raise ScanLimitError(f"The commit is too large to check for tokens in {self._timeout} seconds.")
        return remaining_seconds

    def find_repository_root(self, cwd: str) -> str:
        return os.fsdecode(self._run_git(cwd, "rev-parse", "--show-toplevel")).rstrip("\n")

    def get_base_revision(self, root: str) -> str:
        """Return the object id of HEAD, or that of the empty tree before the first commit."""
        head = self._run_git(root, "rev-parse", "--quiet", "--verify", "HEAD")
        return (head or self._run_git(root, "hash-object", "-t", "tree", "--stdin")).decode().strip()

    def list_files(self, root: str, cwd: str, *arguments: str) -> list[str]:
        """Return the output of `git ls-files` with `arguments`, as absolute paths."""
        names = os.fsdecode(self._run_git(cwd, "ls-files", "-z", "--full-name", *arguments)).split("\0")
        return [os.path.join(root, name) for name in names if name]

    def scan_diff(
        self, root: str, cwd: str, *arguments: str, subcommand: str = "diff"
    ) -> Iterator[CredentialFinding]:
        """Yield the credentials on the lines that git's `subcommand` with `arguments` shows as added."""
        diff = self._run_git(cwd, subcommand, *DIFF_OPTIONS, *arguments)
        _check_size("The commit", len(diff))
        # Every content line starts with "+" or "-", so none can be mistaken for a file or hunk header.
        for section in (b"\n" + diff).split(b"\ndiff --git ")[1:]:
            file_header, *hunks = section.split(b"\n@@ ")
            name = file_header.rpartition(b"\n+++ ")[2].rstrip(b"\t")
            if name.startswith(b'"'):
                name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
            path = os.path.join(root, os.fsdecode(name.removeprefix(b"b/")))
            for hunk in hunks:
                self.check_deadline()
                hunk_header, _, body = hunk.decode("latin-1").partition("\n")
                added_text = "\n".join(line[1:] for line in body.split("\n") if line.startswith("+"))
                first_line = int(re.findall(r"\+(\d+)", hunk_header)[0])
                yield from self.scan_text(path, added_text, first_line)

    def scan_text(self, path: str, text: str, first_line: int) -> Iterator[CredentialFinding]:
        """Yield the credentials in `text`. It is scanned in chunks, to check the deadline between them."""
        start = 0
        while start < len(text):
            self.check_deadline()
            max_end = start + 2 * CHUNK_SIZE
            newline_index = text.find("\n", start + CHUNK_SIZE, max_end)
            end = max_end if newline_index < 0 else newline_index + 1
            line_count = text.count("\n", start, end)
            last_line = line_count if text[end - 1 : end] == "\n" else line_count + 1
            chunk = text[start : end + OVERLAP_SIZE]
            for line, confidence in credentials.find_unmarked_lines(chunk, self._min_confidence).items():
                if line <= last_line:
                    yield CredentialFinding(path, first_line + line - 1, confidence)
            start = end
            first_line += line_count

    def _run_git(self, cwd: str, *arguments: str) -> bytes:
        """Return git's output. A failure is ignored, since the commit itself will then fail."""
        command = ["git", "-C", cwd, *self._git_options, *arguments]
        while True:
            timeout = self.check_deadline()
            try:
                return subprocess.run(command, input=b"", capture_output=True, timeout=timeout).stdout
            except subprocess.TimeoutExpired:
                continue  # check_deadline raises in the next iteration
