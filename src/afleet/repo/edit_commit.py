"""Apply a `RepoEdit` as a transaction whose commit excludes the user's uncommitted changes."""

import os
import sys
from collections.abc import Callable, Collection

from afleet.pack import files
from afleet.pack.errors import AfleetError
from afleet.repo import formats, git, git_index, tree
from afleet.repo.committed import BlobStore
from afleet.repo.git_index import Entry
from afleet.repo.rebase_edit import merge_change
from afleet.repo.secret_names import DIRECTORY as SECRETS_DIRECTORY
from afleet.repo.transaction import Transaction
from afleet.repo.yaml_edit import set_yaml_key
lazy from afleet.repo.edit import RepoEdit

RepoValidator = Callable[[tree.Tree], list[str]]  # returns the problems of a fleet repo


class UncommittedDependencyError(Exception):
    """The edit cannot be committed, or is invalid, without the user's uncommitted changes."""


def commit_edit(
    transaction: Transaction, edit: RepoEdit, validate: RepoValidator, verify: bool = True
) -> None:
    """Write the files of `edit`, and commit them unless they depend on uncommitted changes."""
    for path, source in edit.external_files.items():
        transaction.journal.add_replacement(path, transaction.write_temporary_file(source.data, source.mode))
    if not transaction.repository:
        for path, change in edit.changed.items():
            staged_path = transaction.write_temporary_file(change.data, change.mode) if change else None
            transaction.journal.add_replacement(_resolve_path(edit, path), staged_path, path)
        transaction.apply()
        return
    plan = CommitPlan(transaction, transaction.repository, edit)
    ignored_paths = _select_ignored_paths(edit.root, edit.moved_from.values())
    ignored_moves = {new: old for new, old in edit.moved_from.items() if old in ignored_paths}
    for path in edit.changed:
        plan.add_file(path, is_tracked=path not in ignored_paths and path not in ignored_moves)
    try:
        plan.compute_entries()
        plan.check_commit(validate)
    except UncommittedDependencyError as error:
        transaction.apply()
        print(
            f"{error}\nSo this edit is written but not committed. Commit it with your changes.",
            file=sys.stderr,
        )
    else:
        plan.store_blobs()
        for path, entry in plan.new_index_entries.items():
            transaction.set_index_entry(path, plan.index_entries.get(path), entry)
        transaction.commit(plan.commit_entries, verify)
    for path in sorted(ignored_moves.keys() - _select_ignored_paths(edit.root, ignored_moves)):
        print(
            f"git ignored {ignored_moves[path]}, but does not ignore its new path {path}. "
            "It was not committed. Add the new path to .gitignore to keep it out of later commits.",
            file=sys.stderr,
        )


def _select_ignored_paths(root: str, paths: Collection[str]) -> set[str]:
    """Return those of `paths` that are untracked and that git ignores."""
    if not paths:
        return set()
    output = git.read_output(root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard")
    return set(os.fsdecode(output).split("\0")).intersection(paths)


def _resolve_path(edit: RepoEdit, path: str) -> str:
    """Return the absolute path to change. A write follows a symlink; a removal deletes the symlink."""
    directory, name = os.path.split(f"{edit.root}/{path}")
    location = f"{os.path.realpath(directory)}/{name}"
    return os.path.realpath(location) if edit.changed[path] else location


class CommitPlan:
    """Computes the commit entries and index entries of an edit."""

    def __init__(self, transaction: Transaction, repository: git.Repository, edit: RepoEdit) -> None:
        self.transaction = transaction
        self.repository = repository
        self.edit = edit
        self.repository_root = repository.root
        self.head_entries = git_index.read_commit_entries(self.repository_root, transaction.head)
        self.index_entries = git_index.read_index_entries(self.repository_root)
        self.commit_entries: dict[str, Entry] = {}
        self.new_index_entries: dict[str, Entry] = {}
        self._tracked_files: list[tuple[str, str, bytes | None]] = []  # path, tracked path, old content
        self.blobs = BlobStore(edit.root, repository)
        self._temporary_files: dict[str, str] = {}  # by object id

    def add_file(self, path: str, *, is_tracked: bool) -> None:
        source = self.edit.changed[path]
        location = _resolve_path(self.edit, path)
        before = files.read_file(location)
        original = self.edit.original.get(path)
        if original and original.origin == path and original.data != before:
            raise AfleetError(f"{location} changed while afleet was editing it. Try again.")
        staged_path = self.transaction.write_temporary_file(source.data, source.mode) if source else None
        if not location.startswith(self.repository_root + "/") and os.path.islink(f"{self.edit.root}/{path}"):
            self.transaction.journal.add_replacement(location, staged_path)  # git tracks only the symlink
            return
        if not is_tracked:
            self.transaction.journal.add_replacement(location, staged_path)
            return
        tracked_path = self._get_tracked_path(path, location)
        self.transaction.journal.add_replacement(location, staged_path, tracked_path)
        self._tracked_files.append((path, tracked_path, before))
        if source and staged_path:
            self._temporary_files[self.blobs.compute_object_id(source.data)] = staged_path

    def compute_entries(self) -> None:
        for path, tracked_path, before in self._tracked_files:
            head_entry = self.head_entries.get(tracked_path)
            index_entry = self.index_entries.get(tracked_path)
            new_entry = self._apply_change(path, tracked_path, before, head_entry)
            if new_entry != head_entry:
                self.commit_entries[tracked_path] = new_entry
            if index_entry != head_entry:
                new_entry = self._apply_change(path, tracked_path, before, index_entry)
            self.new_index_entries[tracked_path] = new_entry

    def _get_tracked_path(self, path: str, location: str) -> str:
        tracked_path = parent = os.path.relpath(location, self.repository_root)
        while parent := os.path.dirname(parent):
            if (
                parent == ".."
                or os.path.lexists(f"{self.repository_root}/{parent}/.git")
                or parent in self.index_entries
            ):
                raise AfleetError(
                    f"{path} lies in a submodule or outside {self.repository_root}, "
                    f"so afleet cannot commit it."
                )
        return tracked_path

    def _apply_change(self, path: str, tracked_path: str, before: bytes | None, entry: Entry) -> Entry:
        """Return the entry that results from applying the edit's change of `path` to `entry`."""
        source = self.edit.changed[path]
        is_unmodified = before is None or bool(entry and entry.endswith(self.blobs.compute_object_id(before)))
        # A secret is replaced whole, and its two files must stay a pair.
        if is_unmodified or path.startswith(SECRETS_DIRECTORY + "/"):
            data = source.data if source else None
            if before is None and entry and path in self.edit.assignments:
                data = self._rebase_change(path, b"", self.blobs.read_blob(tracked_path, entry))
        else:
            assert before is not None
            base = self.blobs.read_blob(tracked_path, entry) if entry else None
            data = self._rebase_change(path, before, base)
        if not source or data is None:
            return None
        original = self.edit.original.get(path)
        mode = "100755" if source.mode & 0o100 else "100644"
        if entry and original and original.mode == source.mode and entry.startswith("100"):
            mode = entry.split()[0]  # do not commit the user's uncommitted chmod
        return f"{mode} {self.blobs.add_blob(tracked_path, data)}"

    def _rebase_change(self, path: str, before: bytes, base: bytes | None) -> bytes | None:
        """Return `base` with the edit's change of `path` applied. The edit was made on `before`."""
        source = self.edit.changed[path]
        if base == before:
            return source.data if source else None
        if path in self.edit.assignments:
            try:
                data = base or b""
                for key, value in self.edit.assignments[path]:
                    data = set_yaml_key(data, key, value)
                return data
            except formats.ParseError:
                pass
        elif source:
            merged = merge_change(self.transaction, path, before, source.data, base)
            if merged is not None:
                return merged
        raise UncommittedDependencyError(f"{path} has uncommitted changes that overlap with afleet's.")

    def store_blobs(self) -> None:
        paths = [
            self._temporary_files.get(object_id) or self.transaction.write_temporary_file(data)
            for object_id, data in self.blobs.pending.items()
        ]
        if paths:
            path_list = os.fsencode("".join(path + "\n" for path in paths))
            git.run_git(
                self.repository_root,
                "hash-object",
                "-w",
                "--no-filters",
                "--stdin-paths",
                stdin_data=path_list,
            )

    def check_commit(self, validate: RepoValidator) -> None:
        """Raise `UncommittedDependencyError` if the commit is invalid without the uncommitted changes."""
        if not self.commit_entries:
            return
        committed = self.blobs.read_tree({**self.head_entries, **self.commit_entries}, self.edit.tree)
        if committed == self.edit.tree:
            return
        problems = validate(committed)
        if not problems:
            return
        head_tree = self.blobs.read_tree(self.head_entries, self.edit.original)
        if new_problems := find_new_problems(validate(head_tree), problems):
            raise UncommittedDependencyError("\n".join(["Without your uncommitted changes:", *new_problems]))


def find_new_problems(before: list[str], after: list[str]) -> list[str]:
    """Return the problems that are only in `after`, ignoring locations, which an edit shifts."""
    existing_messages = {problem.partition(": ")[2] for problem in before}
    return [problem for problem in after if problem.partition(": ")[2] not in existing_messages]
