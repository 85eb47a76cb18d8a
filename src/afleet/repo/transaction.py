"""Change the working tree, the index and HEAD together, or not at all. journal.py undoes a partial change."""

import contextlib
import logging
import os
from collections.abc import Iterator

from afleet.pack import files
from afleet.pack.errors import AfleetError
from afleet.pack.paths import get_local_paths
from afleet.repo import attributes, git, git_index, interrupted
from afleet.repo.git_index import Entry
from afleet.repo.journal import ACTIVE_VARIABLE, Journal, JournalRecord
from afleet.repo.workspace import Workspace, open_workspace

IN_PROGRESS_MARKERS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def lock_repo(root: str) -> Iterator[None]:
    """Lock out other writers, and recover any interrupted transaction."""
    if os.environ.get(ACTIVE_VARIABLE):
        raise AfleetError(f"A git hook cannot change {root} while afleet is committing there.")
    with files.Lock(get_local_paths().state + "/repo.lock"):
        interrupted.recover_if_needed(root)
        if attributes.is_exposed_to_global_attributes(root):
            # In the clone's config, so that the user's own git commands are covered too.
            with guard_git_locks(root, "config"):
                git.run_git(root, "config", "--local", attributes.CONFIG_KEY, os.devnull)
        yield


def check_no_merge_in_progress(root: str, repository: git.Repository) -> None:
    if any(os.path.exists(f"{repository.git_directory}/{name}") for name in IN_PROGRESS_MARKERS):
        raise AfleetError(
            f"{root} is in the middle of a merge or rebase. Finish or abort it, then try again."
        )


class Transaction:
    """A change of the repo. Content is staged in the workspace, so a full disk fails before any change."""

    def __init__(self, workspace: Workspace, repository: git.Repository | None, description: str) -> None:
        self.workspace = workspace
        self.repository = repository
        self.record = JournalRecord(description)
        self.journal = Journal(workspace, repository, self.record)
        self._file_count = 0

    @property
    def head(self) -> str | None:
        return self.record.old_head

    def write_temporary_file(self, data: bytes, mode: int = 0o600) -> str:
        self._file_count += 1
        path = f"{self.workspace.path}/{self._file_count}.new"
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
            os.fchmod(file.fileno(), mode)
            file.flush()
            os.fsync(file.fileno())
        return path

    def set_index_entry(self, path: str, old: Entry, new: Entry) -> None:
        if old != new:
            self.record.old_entries[path] = old
            self.record.new_entries[path] = new

    def apply(self) -> None:
        """Replace the planned files and index entries."""
        self.journal.save()
        self.journal.replace_files()
        if self.repository and self.record.new_entries:
            git_index.copy_index(self.repository, self.workspace.path + "/index.old")
            self.journal.replace_index(self.record.new_entries)

    def commit(self, entries: dict[str, Entry], verify: bool = True, allow_empty: bool = False) -> None:
        """Apply, then commit HEAD's tree with `entries` replaced. The user's hooks and signing key apply."""
        assert self.repository
        if not entries and not allow_empty:
            self.apply()
            return
        repository_root = self.repository.root
        index_path = self.workspace.path + "/commit-index"
        git_index.run_with_index(repository_root, index_path, "read-tree", self.head or "--empty")
        git_index.set_entries(self.repository, index_path, entries)
        self.record.new_tree = git_index.run_with_index(repository_root, index_path, "write-tree")
        self.apply()
        options = ["--quiet", "--allow-empty", "--message", self.record.description]
        if not verify:
            options.append("--no-verify")
        self._move_head(
            *git.get_identity_options(repository_root),
            "commit",
            *options,
            extra_env={"GIT_INDEX_FILE": index_path},
        )
        if (
            git.run_git(repository_root, "rev-parse", "HEAD^{tree}") != self.record.new_tree
        ):  # a hook reformatted a file
            committed = git_index.read_commit_entries(repository_root, "HEAD")
            paths = [path for path, entry in entries.items() if self.record.new_entries.get(path) == entry]
            self.journal.replace_index({path: committed.get(path) for path in paths})

    def reset_head(self, commit: str) -> None:
        """Apply, then point the current branch at `commit`."""
        assert self.repository
        self.record.new_tree = git.run_git(self.repository.root, "rev-parse", commit + "^{tree}")
        self.apply()
        reason = f"afleet: {self.record.description}"
        self._move_head("update-ref", "-m", reason, "HEAD", commit, self.head or "", extra_env={})

    def _move_head(self, *arguments: str, extra_env: dict[str, str]) -> None:
        assert self.repository
        repository_root = self.repository.root
        branch = git.try_run_git(repository_root, "symbolic-ref", "--quiet", "HEAD")
        self.workspace.record_git_locks(self.repository.git_directory, ["HEAD", "AUTO_MERGE"])
        self.workspace.record_git_locks(self.repository.common_directory, [branch] if branch else [])
        git.run_git(
            repository_root,
            *git_index.PRIVATE_INDEX_OPTIONS,
            *git.NO_MAINTENANCE_OPTIONS,
            *arguments,
            extra_env=extra_env | {ACTIVE_VARIABLE: "1"},
            # If this process is killed and git is not, recovery must wait for git's result.
            pass_fds=(self.workspace.descriptor,),
        )


@contextlib.contextmanager
def open_transaction(root: str, description: str) -> Iterator[Transaction]:
    """Yield a transaction, and roll it back on an exception.

    The caller must hold `lock_repo`, and end the block with `apply`, `commit` or `reset_head`.
    """
    repository = git.find_repository(root)
    if repository:
        check_no_merge_in_progress(root, repository)
    with open_workspace(root) as workspace:
        transaction = Transaction(workspace, repository, description)
        transaction.journal.save()  # from here on, recovery releases the index lock
        try:
            if repository:
                # Held to the end, so that after a kill git refuses to commit half of the change.
                git_index.IndexLock(repository, workspace.path).acquire()
                transaction.record.old_head = git.get_head(repository.root)
            yield transaction
        except BaseException:
            logger.info('Rolling back "%s" in %s', description, root)
            # If the rollback fails, the journal remains and the next command retries it.
            with contextlib.suppress(AfleetError, OSError):
                workspace.remove_stale_git_locks()
                transaction.journal.resolve()
            raise
        transaction.journal.close()


@contextlib.contextmanager
def guard_git_locks(root: str, *names: str) -> Iterator[None]:
    """Record the git lock files of the refs or config in `names`, so that recovery can remove stale ones."""
    repository = git.find_repository(root)
    with open_workspace(root) as workspace:
        if repository:
            workspace.record_git_locks(repository.common_directory, names)
        yield


def update_refs(root: str, targets: dict[str, str | None]) -> None:
    """Point each ref at its commit, or delete it for None."""
    lines = (f"update {ref} {commit}\n" if commit else f"delete {ref}\n" for ref, commit in targets.items())
    with guard_git_locks(root, *targets):
        git.run_git(root, "update-ref", "--stdin", stdin_data=os.fsencode("".join(lines)))
