"""Read the fleet repo from a commit, not from the working tree."""

import hashlib
import os
from collections.abc import Mapping

from afleet.pack import files
from afleet.repo import git, tree
from afleet.repo.git_index import SUBMODULE_MODE, SYMLINK_MODE, Entry


class BlobStore:
    """The repository's blobs, plus the `pending` blobs that are not yet written to it."""

    def __init__(self, root: str, repository: git.Repository) -> None:
        self.repository = repository
        self.prefix = os.path.join(os.path.realpath(root), "").removeprefix(repository.root + "/")
        self.pending: dict[str, bytes] = {}
        # Content is stored unconverted, unless the repo defines a filter, which may encrypt it.
        attribute_files = (
            f"{repository.root}/.gitattributes",
            f"{root}/.gitattributes",
            f"{repository.common_directory}/info/attributes",
        )
        self._has_filters = any(b"filter=" in (files.read_file(path) or b"") for path in attribute_files)

    def compute_object_id(self, data: bytes) -> str:
        return hashlib.new(self.repository.object_format, b"blob %d\0" % len(data) + data).hexdigest()

    def add_blob(self, tracked_path: str, data: bytes) -> str:
        """Return the object id of `data`. Without filters, the blob is only added to `pending`."""
        if self._has_filters:
            return git.run_git(
                self.repository.root, "hash-object", "-w", "--stdin", "--path", tracked_path, stdin_data=data
            )
        object_id = self.compute_object_id(data)
        self.pending[object_id] = data
        return object_id

    def read_blob(self, tracked_path: str, entry: str) -> bytes:
        object_id = entry.split()[1]
        if object_id in self.pending:
            return self.pending[object_id]
        options = ["--filters", f"--path={tracked_path}"] if self._has_filters else ["blob"]
        return git.read_output(self.repository.root, "cat-file", *options, object_id)

    def read_tree(self, entries: Mapping[str, Entry], working_tree: tree.Tree) -> tree.Tree:
        """Return the files of a commit's `entries`. Symlinks and submodules come from `working_tree`."""
        result = tree.read_directories(
            tree.BUILTIN_DIRECTORY, tree.BUILTIN_SOURCE_DIRECTORIES, tree.BUILTIN_PREFIX
        )
        for tracked_path, entry in entries.items():
            path = tracked_path.removeprefix(self.prefix)
            if not entry or not tracked_path.startswith(self.prefix) or not tree.is_source_path(path):
                continue
            source = working_tree.get(path)
            if entry.startswith((SYMLINK_MODE, SUBMODULE_MODE)):
                result |= {
                    child_path: child
                    for child_path, child in working_tree.items()
                    if f"{child_path}/".startswith(path + "/")
                }
            elif source and source.origin == path and entry.endswith(self.compute_object_id(source.data)):
                result[path] = source
            else:
                permissions = int(entry[3:6], 8)  # the 644 of "100644"
                result[path] = tree.SourceFile(self.read_blob(tracked_path, entry), permissions, path)
        return result
