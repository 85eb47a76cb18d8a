"""The undo log of one transaction: the files and index entries that it replaces, and how to restore them.

A transaction replaces files, then the index, then moves HEAD. That last step is its commit point.
"""

import contextlib
import errno
import hashlib
import json
import os
import shutil
import stat
from dataclasses import asdict, dataclass, field

from afleet.pack import files
from afleet.pack.errors import AfleetError
from afleet.pack.paths import get_local_paths
from afleet.repo import git, git_index
from afleet.repo.git_index import Entry
from afleet.repo.workspace import JOURNAL_FILE, Workspace

FORMAT = 1
ACTIVE_VARIABLE = "AFLEET_TRANSACTION"  # set for the git hooks that run inside a transaction
STAGING_TAG = "transaction"


@dataclass
class Replacement:
    path: str  # relative to the fleet repo ("./") or the home ("~/"), so that it survives a moved home
    old_digest: str | None
    new_digest: str | None
    new_directories: list[str]  # the parents that do not exist yet, deepest first
    tracked_path: str | None  # its path in git, if it has one


@dataclass
class JournalRecord:
    description: str
    old_head: str | None = None
    new_tree: str | None = None  # None when HEAD does not move
    replacements: list[Replacement] = field(default_factory=list)
    old_entries: dict[str, Entry] = field(default_factory=dict)
    new_entries: dict[str, Entry] = field(default_factory=dict)


def compute_digest(path: str) -> str | None:
    """Return a digest of a file's content or a symlink's target, or None if `path` is neither."""
    try:
        mode = os.lstat(path).st_mode
    except FileNotFoundError, NotADirectoryError:
        return None
    if stat.S_ISLNK(mode):
        return "link " + os.readlink(path)
    if not stat.S_ISREG(mode):
        return None
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def move_file(source: str, destination: str) -> None:
    """Atomically replace `destination` with `source`, which is copied if it is on another file system."""
    try:
        os.replace(source, destination)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        staged_path = files.get_staging_path(destination, STAGING_TAG)
        files.remove_file(staged_path)
        shutil.copy2(source, staged_path, follow_symlinks=False)
        os.replace(staged_path, destination)


class Journal:
    def __init__(
        self, workspace: Workspace, repository: git.Repository | None, record: JournalRecord
    ) -> None:
        self.workspace = workspace
        self.repository = repository
        self.record = record
        self.root = os.path.realpath(workspace.root)
        self.modified_paths: list[
            str
        ] = []  # files that `resolve` did not restore, because the user changed them
        self._sources: list[str | None] = []

    @classmethod
    def load(cls, workspace: Workspace) -> Journal | None:
        path = f"{workspace.path}/{JOURNAL_FILE}"
        data = files.read_file(path)
        if data is None:
            return None
        try:
            fields = json.loads(data)
            if fields.pop("format") != FORMAT:
                raise AfleetError(f"{path} comes from a newer afleet. Run any command of that afleet.")
            fields["replacements"] = [Replacement(**entry) for entry in fields["replacements"]]
            return cls(workspace, git.find_repository(workspace.root), JournalRecord(**fields))
        except ValueError, KeyError, TypeError, AttributeError:
            raise AfleetError(
                f"{path} is damaged. Check `git status` in {workspace.root}, then move {workspace.path} away."
            ) from None

    @property
    def description(self) -> str:
        return self.record.description

    def add_replacement(self, path: str, source: str | None, tracked_path: str | None = None) -> None:
        """Plan to move `source`, a workspace file, to `path`, or to remove `path` if `source` is None."""
        old_digest = compute_digest(path)
        if old_digest:
            backup_path = self._get_backup_path(len(self._sources))
            try:
                os.link(path, backup_path, follow_symlinks=False)
            except OSError:
                shutil.copy2(path, backup_path, follow_symlinks=False)
        directories = []
        parent = os.path.dirname(path)
        while source and not os.path.isdir(parent):
            directories.append(self._shorten_path(parent))
            parent = os.path.dirname(parent)
        new_digest = compute_digest(source) if source else None
        self.record.replacements.append(
            Replacement(self._shorten_path(path), old_digest, new_digest, directories, tracked_path)
        )
        self._sources.append(source)

    def save(self) -> None:
        content = json.dumps({"format": FORMAT, **asdict(self.record)})
        files.write_file(f"{self.workspace.path}/{JOURNAL_FILE}", content.encode(), durable=True)

    def replace_files(self) -> None:
        for replacement, source in zip(self.record.replacements, self._sources, strict=True):
            path = self._expand_path(replacement.path)
            if compute_digest(path) != replacement.old_digest:
                raise AfleetError(f"{path} changed while afleet was editing it. Try again.")
            if source:
                # A directory outside the repo holds private files.
                mode = 0o777 if replacement.tracked_path else 0o700
                os.makedirs(os.path.dirname(path), mode, exist_ok=True)
                move_file(source, path)
            elif replacement.old_digest:
                os.unlink(path)
                self._remove_empty_parents(path)

    def replace_index(self, entries: dict[str, Entry]) -> None:
        """Set `entries` in the repository's index. The caller must hold the index lock."""
        assert self.repository
        index_path = self.workspace.path + "/index"
        git_index.copy_index(self.repository, index_path)
        git_index.set_entries(self.repository, index_path, entries)
        git_index.refresh_index(self.repository.root, index_path)
        move_file(index_path, self.repository.index_path)

    def resolve(self) -> bool:
        """Keep the transaction if HEAD has moved to it, or else undo it. Return whether it was kept."""
        committed_paths = self._find_committed_paths()
        if committed_paths is not None:
            self._restore_files(committed_paths)
            self._restore_index(committed_paths)
        self.close()
        return committed_paths is None

    def close(self) -> None:
        if self.repository:
            git_index.IndexLock(self.repository, self.workspace.path).release()
        files.remove_file(f"{self.workspace.path}/{JOURNAL_FILE}")

    def _find_committed_paths(self) -> set[str] | None:
        """Return the paths committed since the transaction began, or None if HEAD is its own commit."""
        if not self.repository:
            return set()
        repository_root = self.repository.root
        head = git.get_head(repository_root)
        if head == self.record.old_head:
            return set()
        if git.try_run_git(repository_root, "rev-parse", "HEAD^{tree}") == self.record.new_tree:
            return None
        old = git_index.read_commit_entries(repository_root, self.record.old_head)
        new = git_index.read_commit_entries(repository_root, head)
        return {path for path in old.keys() | new.keys() if old.get(path) != new.get(path)}

    def _restore_files(self, committed_paths: set[str]) -> None:
        replacements = self.record.replacements
        # The user's commit may contain a public key whose private key this transaction created.
        keeps_untracked = any(replacement.tracked_path in committed_paths for replacement in replacements)
        for index, replacement in reversed(list(enumerate(replacements))):
            path = self._expand_path(replacement.path)
            with contextlib.suppress(OSError):
                os.unlink(files.get_staging_path(path, STAGING_TAG))
            is_committed = replacement.tracked_path in committed_paths
            if is_committed or (keeps_untracked and not replacement.tracked_path):
                continue
            self._restore_file(path, replacement, self._get_backup_path(index))

    def _restore_file(self, path: str, replacement: Replacement, backup_path: str) -> None:
        digest = compute_digest(path)
        if digest != replacement.new_digest:
            if digest != replacement.old_digest:
                self.modified_paths.append(path)
        elif not replacement.old_digest:
            if digest:
                os.unlink(path)
        elif os.path.lexists(backup_path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            move_file(backup_path, path)
        for directory in replacement.new_directories:
            with contextlib.suppress(OSError):
                os.rmdir(self._expand_path(directory))

    def _restore_index(self, committed_paths: set[str]) -> None:
        if not self.repository or not self.record.new_entries:
            return
        current_entries = git_index.read_index_entries(self.repository.root)
        old_entries = {
            path: old
            for path, old in self.record.old_entries.items()
            if path not in committed_paths
            and old != current_entries.get(path) == self.record.new_entries[path]
        }
        if not old_entries:
            return
        lock = git_index.IndexLock(self.repository, self.workspace.path)
        backup_path = self.workspace.path + "/index.old"
        if lock.is_held() and not committed_paths and os.path.exists(backup_path):
            move_file(backup_path, self.repository.index_path)  # a rename works on a full disk
            return
        if not lock.is_held():  # the user removed the lock, and may have staged other changes
            files.remove_file(backup_path)
            lock.acquire()
        self.replace_index(old_entries)

    def _remove_empty_parents(self, path: str) -> None:
        with contextlib.suppress(OSError):
            while (path := os.path.dirname(path)).startswith(self.root + "/"):
                os.rmdir(path)

    def _get_backup_path(self, index: int) -> str:
        return f"{self.workspace.path}/{index}.old"

    def _shorten_path(self, path: str) -> str:
        if path.startswith(self.root + "/"):
            return "./" + path.removeprefix(self.root + "/")
        return get_local_paths().shorten_path(path)

    def _expand_path(self, path: str) -> str:
        return self.root + path[1:] if path.startswith("./") else get_local_paths().expand_path(path)
