"""One git command that may discard work: its arguments, and the kinds of loss that it can cause."""

from __future__ import annotations

import os

from ...projects import iter_ancestors, read_git_link
from ...shell.programs.options import parse_options
from ...shell.state import UNKNOWN
from ...snapshots.git import STASH_REF
from .losses import Cause, LostRef, is_directory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...snapshots.git import WorkTree
    from .losses import Losses

WHOLE_WORK_TREE = ":/"
IGNORE_FILES = ":(top,glob)**/.gitignore"
REVERTING_SUBCOMMANDS = ("reset", "checkout", "switch", "restore", "stash")
MAIN_BRANCHES = ("refs/heads/main", "refs/heads/master")


class GitCall:
    """`preceding` has the arguments of the line's earlier git commands, which have not run yet."""

    def __init__(
        self,
        work_tree: WorkTree,
        arguments: list[str],
        value_options: str,
        cause: Cause,
        preceding: list[list[str]],
        losses: Losses,
    ) -> None:
        self.work_tree = work_tree
        self.arguments = arguments
        self.options, self.operands = parse_options(arguments, value_options)
        self.cause = cause
        self.preceding = preceding
        # The commands that put files of the work tree into the index, a commit or the stash.
        self._recording_commands = [
            words
            for words in preceding
            if words[0] in ("add", "stage", "commit")
            or (words[0] == "stash" and not {"drop", "clear", "list", "show"} & set(words[1:2]))
        ]
        self.has_recorded_work = bool(self._recording_commands)
        self.losses = losses

    def has_option(self, names: str) -> bool:
        """Return whether any of the space-separated `names` was given. git accepts a prefix of a long one."""
        return any(
            name == option or (len(option) > 3 and name.startswith(option))
            for name in names.split()
            for option in self.options
        )

    def get_values(self, names: str) -> list[str]:
        return [value for name in names.split() for value in self.options.get(name, ())]

    def get_pathspecs(self, words: list[str]) -> list[str]:
        """Return `words`, or a pathspec for everything if the paths are known only at run time."""
        is_unknown = self.has_option("--pathspec-from-file") or any(UNKNOWN in word for word in words)
        return [WHOLE_WORK_TREE] if is_unknown else words

    def split_revision(self) -> tuple[str, list[str]]:
        """Return the revision among the operands, or "", and the pathspecs that follow it."""
        operands = self.operands
        if "--" in self.arguments:
            has_revision = len(operands) > len(self.arguments) - self.arguments.index("--") - 1
        elif not operands or UNKNOWN in operands[0]:
            return "".join(operands[:1]), self.get_pathspecs(operands) if self.arguments[
                0
            ] == "checkout" else []
        else:
            # A name that matches no file is a revision, even one that a fetch has yet to create.
            has_revision = bool(
                self.work_tree.resolve_revision(operands[0])
            ) or not self.work_tree.read_lines("ls-files", "--", operands[0])
        revision = operands[0] if has_revision else ""
        return revision, self.get_pathspecs(operands[has_revision:])

    def discard_changes(
        self,
        pathspecs: list[str],
        *,
        replacement: str = "",
        keeps_index: bool = False,
        untracked: bool = False,
        ignored: bool = False,
    ) -> None:
        """Record that tracked files get the content of the revision `replacement`, HEAD or the index."""
        untracked |= self.has_recorded_work
        entries = self.work_tree.read_status(pathspecs, "all" if untracked else "no", ignored)
        if keeps_index and not replacement:  # the index is the source
            entries = [entry for entry in entries if not entry.matches_index]
        self.losses.add_entries(self.work_tree, entries, self.cause)
        if not keeps_index:
            self.losses.add_staged_versions(self.work_tree, entries, self.cause)
        if replacement and replacement != "HEAD":
            self._discard_obstructions(replacement, pathspecs)

    def discard_index(self, pathspecs: list[str]) -> None:
        entries = self.work_tree.read_status(pathspecs, "no", with_ignored=False)
        self.losses.add_staged_versions(self.work_tree, entries, self.cause)

    def discard_untracked(
        self, pathspecs: list[str], untracked: bool, ignored: bool, directories: bool
    ) -> None:
        # A file that is only staged becomes untracked after one of these.
        follows_unstaging = any(words[0] in ("reset", "rm", "restore") for words in self.preceding)
        ignored = ignored or self._may_lose_ignore_rules()
        entries = self.work_tree.read_status(pathspecs, "all" if directories else "normal", ignored)
        removes_repositories = "".join(word for word in self.arguments if word[0:1] == "-").count("f") > 1
        selected_entries = []
        for entry in entries:
            is_new = entry.category == "untracked" or (entry.is_added and follows_unstaging)
            if not (entry.category == "ignored" or (untracked and is_new)):
                continue
            is_repository = os.path.exists(entry.path + "/.git")
            if not is_directory(entry.path) or (directories and (removes_repositories or not is_repository)):
                selected_entries.append(entry)
        self.losses.add_entries(self.work_tree, selected_entries, self.cause)

    def discard_overwritten_ignored_files(self, revision: str) -> None:
        """Record the ignored files that `revision` tracks: switching to it overwrites them without asking."""
        if commit := self.work_tree.resolve_revision(revision) or self.work_tree.resolve_revision(
            f"origin/{revision}"
        ):
            self._discard_obstructions(commit, [])

    def discard_submodule_changes(self) -> None:
        entries = self.work_tree.read_status([], "no", with_ignored=False)
        self.losses.add_paths([entry.path for entry in entries if read_git_link(entry.path)], self.cause)

    def discard_stash_entries(self, selector: str | None) -> None:
        """Record the loss of the stash entry `selector`, such as `stash@{1}` or `1`, or of all for None."""
        self._discard_recorded_work()
        lines = self.work_tree.read_lines("log", "--walk-reflogs", "--format=%H %gs", STASH_REF, "--")
        index = (selector or "").rpartition("{")[2].rstrip("}")
        # After a push or another drop on the same line, the index refers to another entry than it does now.
        has_shifted = self.has_recorded_work or any(ref.name == STASH_REF for ref, _ in self.losses.refs)
        if index.isdecimal() and not has_shifted:
            lines = lines[int(index) : int(index) + 1]
        for line in reversed(lines):
            commit, _, subject = line.partition(" ")
            self.losses.add_ref(LostRef(self.work_tree, STASH_REF, commit, subject), self.cause, [])

    def discard_refs(self, names: list[str], replacement: str = "") -> None:
        """Record that the refs `names` are deleted, or point to the revision `replacement` afterwards."""
        if not names:
            return
        self._discard_recorded_work()
        patterns = [
            name.partition(UNKNOWN)[0].rpartition("/")[0] if UNKNOWN in name else name for name in names
        ]
        lines = self.work_tree.read_lines(
            "for-each-ref", "--format=%(objectname) %(refname) %(subject)", *patterns
        )
        refs = [line.split(" ", 2) for line in lines]
        refs = [ref for ref in refs if ref[1] in names or (patterns != names and ref[1] not in MAIN_BRANCHES)]
        self.losses.lost_ref_names.update(name for _, name, _ in refs)
        for commit, name, subject in refs:
            lost_ref = LostRef(self.work_tree, name, commit, subject)
            self.losses.add_ref(lost_ref, self.cause, sorted(self.losses.lost_ref_names), replacement)

    def move_head(self, revision: str) -> None:
        """Record that the current branch and its files are set to `revision`."""
        if revision == "HEAD" or not (head := self.work_tree.resolve_revision("HEAD")):
            return
        for branch in self._list_preceding_branches():
            # A revision such as `HEAD~1` has another meaning after the switch.
            is_relative = revision.startswith(("HEAD", "@"))
            self.discard_refs([f"refs/heads/{branch}"], "" if is_relative else revision)
        name = "".join(self.work_tree.read_lines("symbolic-ref", "--quiet", "HEAD")) or "HEAD"
        ref = LostRef(self.work_tree, name, head, self.work_tree.read_subject(head))
        if bases := self.losses.add_ref(ref, self.cause, [name], revision):
            for path in self.work_tree.list_differences(bases[0][1:], head, "--"):
                self.losses.add_file(path, self.cause)

    def leave_detached_head(self, revision: str) -> None:
        """Record the commits that only a detached HEAD holds, when HEAD moves to `revision`."""
        if revision not in ("HEAD", "@"):
            # The reflog of HEAD still has them, so a failure to save them is not worth a question.
            cause = Cause(self.cause.name, self.cause.workspace, is_certain=False)
            self.losses.add_detached_head(self.work_tree, self.work_tree, cause, revision)

    def _list_preceding_branches(self) -> list[str]:
        """Return the branches that the line's earlier commands may switch to."""
        operands = [
            operand
            for words in self.preceding
            if words[0] in ("checkout", "switch")
            for operand in parse_options(words, "")[1][:1]
        ]
        return [UNKNOWN if operand == "-" else operand for operand in operands]

    def _may_lose_ignore_rules(self) -> bool:
        """Return whether the line may change a .gitignore, so that `git clean` removes ignored files."""
        if self.losses.changes_ignore_rules:
            return True
        commands = [words for words in self.preceding if words[0] in REVERTING_SUBCOMMANDS]
        if not commands:
            return False
        operands = {word for words in commands for word in parse_options(words, "")[1][:1]}
        commits = filter(None, (self.work_tree.resolve_revision(f"{word}^{{commit}}") for word in operands))
        entries = self.work_tree.read_status([IGNORE_FILES], "no", with_ignored=False)
        return bool(entries) or any(
            self.work_tree.list_differences(commit, "--", IGNORE_FILES) for commit in commits
        )

    def _discard_recorded_work(self) -> None:
        """Record the files of a commit or stash entry that the line has yet to make."""
        if self.has_recorded_work:
            includes_ignored = any(
                {"-a", "--all"} & set(words) if words[0] == "stash" else {"-f", "--force"} & set(words)
                for words in self._recording_commands
            )
            self.discard_changes([], ignored=includes_ignored)

    def _discard_obstructions(self, revision: str, pathspecs: list[str]) -> None:
        """Record the untracked and ignored files that are in the way of the files of `revision`."""
        if not (commit := self.work_tree.resolve_revision(revision)):
            self.losses.add_entries(
                self.work_tree, self.work_tree.read_status(pathspecs, "all", False), self.cause
            )
            return
        added_paths = self.work_tree.list_differences("--cached", "--diff-filter=D", commit, "--", *pathspecs)
        obstructions = {
            ancestor
            for path in added_paths
            for ancestor in iter_ancestors(path)
            if os.path.lexists(ancestor) and (ancestor == path or not os.path.isdir(ancestor))
        }
        self.losses.add_paths(sorted(obstructions), self.cause)
