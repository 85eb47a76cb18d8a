"""Check what the git commands of one command line would commit for credentials."""

from __future__ import annotations

import os
import tempfile

from ...commit_scan import CredentialFinding, IndexChange, ScanLimitError, read_text_file, scan_commit
from ...credentials import CERTAIN, LIKELY, find_unmarked_lines
from ...projects import is_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ...effects import Command, Effects
    from ...hook_protocol import HookRequest
    from .. import Verdict
    from .files import SecretClassifier

GLOBAL_VALUE_OPTIONS = ("-C", "-c", "--git-dir", "--work-tree", "--namespace")
SUBCOMMAND_VALUE_OPTIONS = frozenset(
    "-m -F -C -c -t --message --file --author --date --reuse-message --reedit-message --fixup --squash "  # noqa: SIM905
    "--template --trailer --cleanup --pathspec-from-file".split()
)
WHOLE_TREE_PATHSPECS = [":/"]
UNKNOWN = "\0"  # the shell analysis's placeholder for text that is known only at run time
MAX_LISTED_FINDINGS = 10


class _GitCommand:
    """A parsed git command."""

    def __init__(self, command: Command) -> None:
        self.argv = command.argv
        self.cwd = command.cwd
        self.location_options: list[str] = []  # --git-dir and --work-tree, with absolute paths
        self.subcommand = ""
        self.options: dict[str, str] = {}
        self.pathspecs: list[str] = []
        words = iter(command.argv[1:])
        self._parse_global_arguments(words)
        self._parse_subcommand_arguments(words)
        if self.has_option("--pathspec-from-file") or any(UNKNOWN in pathspec for pathspec in self.pathspecs):
            self.pathspecs = WHOLE_TREE_PATHSPECS

    def has_option(self, *names: str) -> bool:
        return any(name in self.options for name in names)

    def get_index_change(self) -> IndexChange | None:
        """Return what the command stages or unstages, if anything."""
        pathspecs = self.pathspecs or WHOLE_TREE_PATHSPECS
        if self.subcommand in ("add", "stage") and not self.has_option("-n", "--dry-run"):
            if self.has_option("-u", "--update"):
                return IndexChange(self.cwd, pathspecs, "tracked")
            if self.pathspecs or self.has_option("-A", "--all"):
                is_forced = self.has_option("-f", "--force")
                return IndexChange(self.cwd, pathspecs, "all" if is_forced else "unignored")
        elif self.subcommand == "commit" and (self.pathspecs or self.has_option("-a", "--all")):
            return IndexChange(self.cwd, pathspecs, "tracked")
        elif self.subcommand == "rm" or (self.subcommand == "restore" and self.has_option("-S", "--staged")):
            return IndexChange(self.cwd, self.pathspecs, "nothing") if self.pathspecs else None
        elif self.subcommand == "reset" and not self.has_option("--soft"):
            pathspecs = [pathspec for pathspec in self.pathspecs if pathspec != "HEAD"]
            return IndexChange(self.cwd, pathspecs or WHOLE_TREE_PATHSPECS, "nothing")
        return None

    def _parse_global_arguments(self, words: Iterator[str]) -> None:
        """Consume `words` up to and including the subcommand."""
        for word in words:
            if not word.startswith("-"):
                self.subcommand = word
                return
            name, equals, value = word.partition("=")
            if name in GLOBAL_VALUE_OPTIONS and not equals:
                value = next(words, "")
            if name == "-C":
                self.cwd = os.path.join(self.cwd, value)
            elif name in ("--git-dir", "--work-tree"):
                self.location_options.append(f"{name}={os.path.join(self.cwd, value)}")

    def _parse_subcommand_arguments(self, words: Iterator[str]) -> None:
        for word in words:
            if word == "--":
                self.pathspecs += words
            elif word.startswith("--"):
                name, equals, value = word.partition("=")
                if name in SUBCOMMAND_VALUE_OPTIONS and not equals:
                    value = next(words, "")
                self.options[name] = value
            elif word.startswith("-"):
                self._parse_short_options(word, words)
            else:
                self.pathspecs.append(word)

    def _parse_short_options(self, cluster: str, words: Iterator[str]) -> None:
        for value_start, letter in enumerate(cluster[1:], 2):
            name = "-" + letter
            if name in SUBCOMMAND_VALUE_OPTIONS:
                self.options[name] = cluster[value_start:] or next(words, "")
                return
            self.options[name] = ""
            if name in ("-S", "-u") and self.subcommand == "commit":  # these take an optional attached value
                return


def check_commits(effects: Effects, request: HookRequest, classifier: SecretClassifier) -> Verdict | None:
    """Return the strictest verdict on the `git commit` commands in `effects`."""
    command_line = str(request.payload["tool_input"].get("command"))
    git_commands = [_GitCommand(command) for command in effects.commands if command.program == "git"]
    changes: list[IndexChange] = []
    creates_repository = False
    verdict = None
    for git in git_commands:
        if UNKNOWN in git.cwd:
            continue
        if git.subcommand == "init":
            creates_repository = True
        if change := git.get_index_change():
            changes.append(change)
        if git.subcommand != "commit" or git.has_option("--dry-run", "--help", "-h"):
            continue
        try:
            commit_verdict = _check_commit(
                git, changes, creates_repository, command_line, effects, classifier
            )
        except ScanLimitError as error:
            return "ask", f"afleet: {error} Commit it in smaller parts, or have the user allow it unchecked."
        if commit_verdict and commit_verdict[0] == "deny":
            return commit_verdict
        verdict = commit_verdict or verdict
    return verdict


def _check_commit(
    git: _GitCommand,
    changes: list[IndexChange],
    creates_repository: bool,
    command_line: str,
    effects: Effects,
    classifier: SecretClassifier,
) -> Verdict | None:
    """Return the verdict on one commit, given the index `changes` that precede it on `command_line`."""
    message_confidence = _get_confidence(_get_commit_message(git, command_line, effects))
    if message_confidence == CERTAIN:
        return "deny", "afleet: the commit message contains a token. Remove it, then commit again."
    # Files that the command line writes cannot be scanned yet, so its own text is scanned instead.
    command_line_confidence = 0
    if changes and any(is_within(path, os.path.realpath(git.cwd)) for path in effects.writes):
        command_line_confidence = _get_confidence(command_line)
    if command_line_confidence == CERTAIN:
        return "deny", (
            "afleet: this command line contains a token, writes files and commits them. "
            "Keep the token out of tracked files, and commit in a separate call."
        )
    all_findings = _scan_files(git, changes, creates_repository)
    findings = [finding for finding in all_findings if not classifier.is_allowed(finding.path)]
    if certain_findings := [finding for finding in findings if finding.confidence == CERTAIN]:
        return "deny", (
            f"afleet: this commit would record a token, at {_format_locations(certain_findings)}. "
            "In a separate call, remove the token (read it from the environment) or add the file to "
            ".gitignore and unstage it. Then stage and commit again. "
            "If the value is fake, put `afleet:allow` in a comment on its line."
        )
    if findings or message_confidence or command_line_confidence:
        # A labeled value is often a test fixture, which only the user can confirm.
        location = f"at {_format_locations(findings)}" if findings else "from the command line"
        return "ask", (
            f"afleet: this commit would record what looks like a password or key, {location}. "
            "If the value is fake, put `afleet:allow` in a comment on its line."
        )
    return None


def _get_commit_message(git: _GitCommand, command_line: str, effects: Effects) -> str:
    """Return text that includes the commit message. If that is unknown, return all of `command_line`."""
    arguments = " ".join(git.argv[git.argv.index("commit") :])
    message_file = git.options.get("-F") or git.options.get("--file")
    message_path = ""
    if message_file and UNKNOWN not in message_file:
        message_path = os.path.realpath(os.path.join(git.cwd, message_file))
    if UNKNOWN in arguments or message_file in ("-", "/dev/stdin") or message_path in effects.writes:
        return command_line  # the message is usually in a heredoc
    return arguments + "\n" + read_text_file(message_path)


def _get_confidence(text: str) -> int:
    """Return the highest confidence of any credential in `text`, or 0 if none is at least LIKELY."""
    return max(find_unmarked_lines(text, LIKELY).values(), default=0)


def _scan_files(
    git: _GitCommand, changes: list[IndexChange], creates_repository: bool
) -> list[CredentialFinding]:
    if creates_repository and not os.path.exists(git.cwd + "/.git"):
        # The repository does not exist yet, so the scan uses an empty temporary one.
        with tempfile.TemporaryDirectory() as git_directory:
            for name in ("objects", "refs"):
                os.mkdir(f"{git_directory}/{name}")
            with open(git_directory + "/HEAD", "w") as head_file:
                head_file.write("ref: refs/heads/main\n")
            return scan_commit(
                git.cwd, changes, git_options=[f"--git-dir={git_directory}", f"--work-tree={git.cwd}"]
            )
    only_pathspecs = [] if git.has_option("-i", "--include") else git.pathspecs
    return scan_commit(git.cwd, changes, only_pathspecs=only_pathspecs, git_options=git.location_options)


def _format_locations(findings: list[CredentialFinding]) -> str:
    text = ", ".join(f"{finding.path}:{finding.line}" for finding in findings[:MAX_LISTED_FINDINGS])
    if len(findings) > MAX_LISTED_FINDINGS:
        text += f" and {len(findings) - MAX_LISTED_FINDINGS} more"
    return text
