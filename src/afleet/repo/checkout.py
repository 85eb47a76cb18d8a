"""Move the current branch and the working tree to another commit, in one transaction."""

import os

from afleet.pack.errors import AfleetError
from afleet.repo import git, git_index
from afleet.repo.git_index import SUBMODULE_MODE, Entry
from afleet.repo.transaction import open_transaction


class UncommittedChangesError(AfleetError):
    """Moving the branch would overwrite the user's files."""


def move_branch(root: str, old_commit: str | None, new_commit: str, description: str) -> None:
    """Move the current branch from `old_commit` to `new_commit`. The caller must hold `lock_repo`.

    Raise `UncommittedChangesError` if that would overwrite an uncommitted or ignored file.
    """
    with open_transaction(root, description) as transaction:
        repository = transaction.repository
        workspace_path = transaction.workspace.path
        if not repository or transaction.head != old_commit:
            raise AfleetError(f"HEAD of {root} moved while afleet was reading it. Try again.")
        repository_root = repository.root
        old_entries = git_index.read_commit_entries(repository_root, old_commit)
        new_entries = git_index.read_commit_entries(repository_root, new_commit)
        changes = {
            path: new_entries.get(path)
            for path in sorted(old_entries.keys() | new_entries.keys())
            if old_entries.get(path) != new_entries.get(path)
        }
        index_entries = git_index.read_index_entries(repository_root)
        indexed_paths = [path for path in changes if path in index_entries]
        conflicts = [path for path in changes if index_entries.get(path) != old_entries.get(path)]
        conflicts += _find_modified_paths(repository, workspace_path, indexed_paths)
        conflicts += _find_untracked_conflicts(repository_root, changes, old_entries)
        if conflicts:
            raise UncommittedChangesError(
                f"These uncommitted files would be overwritten: {', '.join(sorted(set(conflicts)))}"
            )

        written_paths = [path for path, entry in changes.items() if _is_file(entry)]
        output_directory = _export_files(repository_root, workspace_path, new_commit, written_paths)
        for path, entry in changes.items():
            transaction.set_index_entry(path, index_entries.get(path), entry)
            if not _is_file(entry) and _is_file(old_entries.get(path)):
                transaction.journal.add_replacement(f"{repository_root}/{path}", None, path)
        for path in written_paths:
            transaction.journal.add_replacement(
                f"{repository_root}/{path}", f"{output_directory}/{path}", path
            )
        transaction.reset_head(new_commit)


def _export_files(repository_root: str, workspace_path: str, commit: str, paths: list[str]) -> str:
    """Check out `paths` of `commit` into a new directory in `workspace_path`, and return that directory.

    git writes the files, so that modes, symlinks and the repo's filters apply as in any checkout.
    """
    index = workspace_path + "/checkout-index"
    git_index.run_with_index(repository_root, index, "read-tree", commit)
    output_directory = workspace_path + "/checkout"
    os.mkdir(output_directory)
    arguments = ["--work-tree", output_directory, "checkout-index", "-z", "--stdin"]
    path_list = os.fsencode("".join(path + "\0" for path in paths))
    git_index.run_with_index(repository_root, index, *arguments, stdin_data=path_list)
    return output_directory


def _is_file(entry: Entry) -> bool:
    return bool(entry and not entry.startswith(SUBMODULE_MODE))


def _find_modified_paths(repository: git.Repository, workspace_path: str, paths: list[str]) -> list[str]:
    """Return the `paths` that differ from the index, including those marked `assume-unchanged`."""
    existing_paths = {path for path in paths if os.path.lexists(f"{repository.root}/{path}")}
    if not existing_paths:
        return []
    index = workspace_path + "/compare-index"
    entries = git_index.read_index_entries(repository.root)
    git_index.set_entries(
        repository, index, {path: entries[path] for path in existing_paths if _is_file(entries[path])}
    )
    git_index.refresh_index(repository.root, index)
    output = git_index.run_with_index(repository.root, index, "diff-files", "-z", "--raw")
    return output.split("\0")[1::2]


def _find_untracked_conflicts(
    repository_root: str, changes: dict[str, Entry], old_entries: dict[str, str]
) -> list[str]:
    """Return the untracked files that occupy the path of a new file or of one of its parents."""
    removed = {path for path, entry in changes.items() if not entry}
    # On a case-insensitive file system, the new path of a case-only rename resolves to the old file.
    removed_files = {_get_file_id(f"{repository_root}/{path}") for path in removed}
    conflicts = []
    for path, entry in changes.items():
        if not _is_file(entry) or _is_file(old_entries.get(path)):
            continue
        parts = path.split("/")
        for prefix in ("/".join(parts[:count]) for count in range(1, len(parts) + 1)):
            location = f"{repository_root}/{prefix}"
            if not os.path.lexists(location):
                break
            if os.path.islink(location) or not os.path.isdir(location):
                if _get_file_id(location) not in removed_files:
                    conflicts.append(prefix)
                break
        else:
            file_paths = (
                os.path.relpath(f"{parent}/{name}", repository_root)
                for parent, _, names in os.walk(location)
                for name in names
            )
            conflicts += [file_path for file_path in file_paths if file_path not in removed]
    return conflicts


def _get_file_id(path: str) -> tuple[str, int] | None:
    return (path.casefold(), os.lstat(path).st_ino) if os.path.lexists(path) else None
