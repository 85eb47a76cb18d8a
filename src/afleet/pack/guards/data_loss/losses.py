"""What one tool call would discard: files, staged versions and commits, and losses that cannot be saved."""

from __future__ import annotations

import os
import stat
import time

from ...projects import find_common_git_directory, find_work_tree, is_within, iter_ancestors, read_git_link
from ...snapshots.git import GitError, WorkTree
from .locations import Locations, Workspace, is_cache, is_in_cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from ...hook_protocol import HookRequest
    from ...snapshots.git import StatusEntry

MAX_FILE_COUNT = 10_000
MAX_PATHSPEC_COUNT = 200
UNNAMED_CAUSE = "command"  # a redirection, `find -delete`, inline code or an MCP tool


class Cause:
    """A command that discards work. If `is_certain`, the guard asks when it cannot save that work."""

    def __init__(self, name: str, workspace: Workspace, is_certain: bool) -> None:
        self.name = name  # without arguments, which may contain secrets
        self.workspace = workspace
        self.is_certain = is_certain


class LostRef:
    def __init__(self, work_tree: WorkTree, name: str, commit: str, subject: str) -> None:
        self.work_tree = work_tree
        self.name = name
        self.commit = commit
        self.subject = subject
        self.bases: list[str] = []  # the parents of the lost commits, each prefixed with "^"


class Losses:
    def __init__(self, request: HookRequest) -> None:
        self.deadline = request.deadline
        self.cwd = os.path.realpath(request.cwd)
        self.locations = Locations(request)
        self.files: dict[str, Cause] = {}
        self.staged_versions: dict[str, tuple[WorkTree, int, str, Cause]] = {}  # path -> mode and blob
        self.refs: list[tuple[LostRef, Cause]] = []
        self.lost_ref_names: set[str] = set()  # the refs that the tool call deletes or moves
        self.changes_ignore_rules = False  # whether the tool call writes or removes a .gitignore
        self.questions: list[str] = []  # each describes a loss that cannot be saved

    @property
    def item_count(self) -> int:
        return len(self.files) + len(self.staged_versions) + len(self.refs)

    def add_paths(self, paths: Iterable[str], cause: Cause) -> None:
        """Add what no commit holds at or below each of `paths`."""
        paths_by_work_tree: dict[str | None, list[str]] = {}
        for path in paths:
            directory = path if is_directory(path) else os.path.dirname(path)
            root = None if "/.git/" in path + "/" else find_work_tree(directory)
            # A repository below the workspace is lost with its commits, so all its files are saved.
            if root == path and not read_git_link(path) and not is_within(cause.workspace.root, path):
                root = None
            paths_by_work_tree.setdefault(root, []).append(path)
        for root, group in paths_by_work_tree.items():
            try:
                if root:
                    self._add_uncommitted_paths(WorkTree(root, self.deadline), group, cause)
                    continue
            except GitError:
                pass  # nothing is known to be committed
            for path in group:
                self.add_tree(path, cause, is_ignored=False)

    def add_entries(self, work_tree: WorkTree, entries: Iterable[StatusEntry], cause: Cause) -> None:
        """Add the files of status `entries`, including those in submodules and nested repositories."""
        for entry in entries:
            if entry.category == "tracked" and not is_directory(entry.path):
                self.add_file(entry.path, cause)
            elif read_git_link(entry.path):
                self.add_paths([entry.path], cause)
            elif not is_in_cache(entry.path, work_tree.root, entry.category == "ignored"):
                self.add_tree(entry.path, cause, entry.category == "ignored")

    def add_staged_versions(self, work_tree: WorkTree, entries: Iterable[StatusEntry], cause: Cause) -> None:
        """Add each staged version in `entries` that the file in the work tree does not also hold."""
        for entry in entries:
            if entry.staged_version and not entry.matches_index:
                self.staged_versions[entry.path] = (work_tree, *entry.staged_version, cause)

    def add_ref(self, ref: LostRef, cause: Cause, lost_names: list[str], replacement: str = "") -> list[str]:
        """Add `ref` if only `lost_names` hold some of its commits. Return `ref.bases`."""
        holders = filter(None, [replacement and ref.work_tree.resolve_revision(replacement)])
        revisions = ref.work_tree.list_exclusive_commits(ref.commit, lost_names, *holders)
        ref.bases = [revision for revision in revisions if revision[0] == "^"]
        if revisions and not any(
            (other.name, other.commit) == (ref.name, ref.commit) for other, _ in self.refs
        ):
            self.refs.append((ref, cause))
        return ref.bases

    def add_detached_head(
        self, work_tree: WorkTree, repository: WorkTree, cause: Cause, replacement: str = ""
    ) -> None:
        """Add the commits that only the HEAD of `work_tree` holds, to be restored in `repository`."""
        lines = work_tree.read_lines("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
        if lines[1:] == ["HEAD"]:
            ref = LostRef(repository, "HEAD", lines[0], repository.read_subject(lines[0]))
            self.add_ref(ref, cause, [], replacement)

    def add_tree(self, path: str, cause: Cause, is_ignored: bool) -> None:
        """Add every file at or below `path`, except caches."""
        for file_path in self.iter_files(path, is_ignored, stops_at_work_trees=True):
            if is_directory(file_path) and read_git_link(file_path):
                self.add_paths([file_path], cause)
            if len(self.files) >= MAX_FILE_COUNT:
                if not cause.is_certain:
                    return
                raise FileLimitError(
                    f"{quote_name(cause.name)} would discard over {MAX_FILE_COUNT:,} files that no commit "
                    f"holds, which is too many to save. They include {file_path}."
                )
            self.add_file(file_path, cause)

    def add_file(self, path: str, cause: Cause) -> None:
        try:
            mode = os.lstat(path).st_mode
        except OSError:
            return
        if (stat.S_ISREG(mode) or stat.S_ISLNK(mode)) and (cause.is_certain or path not in self.files):
            self.files[path] = cause

    def iter_files(self, root: str, is_ignored: bool, stops_at_work_trees: bool = False) -> Iterator[str]:
        """Yield the files at or below `root`, except caches, and the directories that are not entered."""
        pending = [root]
        while pending:
            if time.monotonic() > self.deadline:
                raise TimeoutError
            path = pending.pop()
            if "/.git/" not in path and is_cache(path, is_ignored):
                continue
            if stops_at_work_trees and path != root and read_git_link(path):
                yield path
            elif is_directory(path) and os.access(path, os.R_OK | os.X_OK):
                pending += [os.path.join(path, name) for name in sorted(os.listdir(path), reverse=True)]
            elif os.path.lexists(path):
                yield path

    def _add_uncommitted_paths(self, work_tree: WorkTree, paths: Sequence[str], cause: Cause) -> None:
        pathspecs = [f":(literal){path}" for path in paths] if len(paths) <= MAX_PATHSPEC_COUNT else []
        entries = work_tree.read_status(pathspecs, untracked="all", with_ignored=True)
        selected_paths = set(paths)
        selected_entries = [
            entry for entry in entries if not selected_paths.isdisjoint(iter_ancestors(entry.path))
        ]
        self.add_entries(work_tree, selected_entries, cause)
        if work_tree.root in selected_paths:
            self.add_staged_versions(work_tree, entries, cause)
            if common_directory := find_common_git_directory(work_tree.root):
                main_root = find_work_tree(common_directory) or common_directory
                self.add_detached_head(work_tree, WorkTree(main_root, self.deadline), cause)
            if not cause.name.startswith("git"):  # git would also remove what this link points to
                self.add_file(work_tree.root + "/.git", cause)
        # git lists an ignored directory instead of the paths in it.
        ignored_directories = {entry.path for entry in entries if entry.category == "ignored"}
        for path in paths:
            is_ignored = not ignored_directories.isdisjoint(iter_ancestors(os.path.dirname(path)))
            if is_ignored and not is_in_cache(path, work_tree.root, is_ignored=True):
                self.add_tree(path, cause, is_ignored=True)


class FileLimitError(Exception):
    """The tool call would discard more than MAX_FILE_COUNT files, so the search for more stops."""


def is_directory(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def quote_name(cause_name: str) -> str:
    """Return `cause_name` as the subject of a sentence."""
    return "The command" if cause_name == UNNAMED_CAUSE else f"`{cause_name}`"
