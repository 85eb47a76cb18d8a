"""Find the registered project that a path belongs to."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

    from .hook_config import HookConfig


class Checkout:
    """A project's name, and the real path of its directory in the main checkout or in a worktree."""

    def __init__(self, name: str, root: str) -> None:
        self.name = name
        self.root = root


class Projects:
    def __init__(self, directories: Mapping[str, str]) -> None:
        self.directories = directories
        self.names_by_file_id: dict[object, str] = {}
        for name, directory in directories.items():
            self.names_by_file_id.setdefault(get_file_id(directory), name)

    def find(self, path: str) -> Checkout | None:
        """Return the innermost project that contains `path`, which need not exist."""
        path = os.path.realpath(path)
        for directory in iter_ancestors(path):
            name = self.names_by_file_id.get(get_file_id(directory))
            if name is not None:
                return Checkout(name, directory)
            if common_directory := find_common_git_directory(directory):
                checkout = self._find_in_worktree(path, directory, common_directory)
                if checkout:
                    return checkout
        return None

    def _find_in_worktree(self, path: str, worktree: str, common_directory: str) -> Checkout | None:
        main_checkout, basename = os.path.split(common_directory)
        if basename == ".git":
            # Look up the same path in the main checkout, because a project can be a subdirectory of that.
            for directory in iter_ancestors(main_checkout + path[len(worktree) :]):
                name = self.names_by_file_id.get(get_file_id(directory))
                if name is not None:
                    return Checkout(name, worktree + directory[len(main_checkout) :])
                if directory == main_checkout:
                    break
        # The registered directory can itself be a worktree, a submodule or a bare repository.
        repository_id = get_file_id(common_directory)
        for name, directory in self.directories.items():
            git_directory = find_common_git_directory(directory) or read_git_link(directory) or directory
            if get_file_id(git_directory) == repository_id:
                return Checkout(name, worktree)
        return None


def get_project_id(config: HookConfig, name: str) -> str:
    """Return the key of the stored data of the project `name`. An older machine.json records none."""
    return config["projects"][name].get("id", name)


def get_file_id(path: str) -> object:
    """Return a value that is equal for all paths to one file, including symlinks and case variants."""
    try:
        status = os.stat(path)
    except OSError:
        return path
    return status.st_dev, status.st_ino


def restore_case(path: str) -> str:
    """Return the absolute `path` with the letter case that it has on disk, where the disk ignores case."""
    restored_path = ""
    for name in path.split("/")[1:]:
        # The other spelling exists only on such a disk, or by a coincidence that the listing resolves.
        if name.swapcase() != name and os.path.lexists(f"{restored_path}/{name.swapcase()}"):
            restored_path += "/" + _find_entry_name(restored_path or "/", name)
        else:
            restored_path += "/" + name
    return restored_path


def _find_entry_name(directory: str, name: str) -> str:
    """Return the name under which `directory` lists the file that `name` refers to."""
    try:
        names = os.listdir(directory)
    except OSError:
        return name
    if name in names or not os.path.lexists(f"{directory}/{name}"):
        return name
    return next((entry_name for entry_name in names if entry_name.lower() == name.lower()), name)


def iter_ancestors(path: str) -> Iterator[str]:
    """Yield `path`, which must be absolute and normalized, and then each directory above it."""
    while len(path) > 1:
        yield path
        path = path[: path.rfind("/")]
    yield "/"


def is_within(path: str, directory: str) -> bool:
    """Return whether `path` is `directory` or below it. Symlinks are not resolved."""
    return (path + "/").startswith(directory.rstrip("/") + "/")


def find_work_tree(path: str) -> str | None:
    """Return the root of the git work tree that contains `path`. A sandbox's empty `.git` does not count."""
    for directory in iter_ancestors(path):
        if os.path.exists(directory + "/.git/HEAD") or read_git_link(directory):
            return directory
    return None


def read_git_link(directory: str) -> str:
    """Return the git directory that the `.git` file of a worktree or submodule names, or an empty string."""
    label, _, target = _read_first_line(directory + "/.git").partition(": ")
    return os.path.join(directory, target) if label == "gitdir" else ""


def find_common_git_directory(directory: str) -> str:
    """Return git's common directory if `directory` is a linked worktree, and otherwise an empty string."""
    git_directory = read_git_link(directory)
    if not git_directory:
        return ""
    common_directory = _read_first_line(git_directory + "/commondir")
    return os.path.realpath(os.path.join(git_directory, common_directory)) if common_directory else ""


def _read_first_line(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.read(4096)).partition("\n")[0].rstrip("\r")
    except OSError:
        return ""
