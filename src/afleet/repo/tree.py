"""Read the files of a fleet repo and of the built-in defaults into memory."""

import os
from collections.abc import Callable
from typing import NamedTuple

from afleet.pack.errors import AfleetError

PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# A wheel has the defaults inside the package; a source checkout has them at its root.
BUILTIN_DIRECTORY = (
    PACKAGE_DIRECTORY + "/builtin"
    if os.path.isdir(PACKAGE_DIRECTORY + "/builtin")
    else os.path.dirname(os.path.dirname(PACKAGE_DIRECTORY))
)
BUILTIN_SOURCE_DIRECTORIES = ("layers", "hooks", "overlays")
SOURCE_DIRECTORIES = (
    *BUILTIN_SOURCE_DIRECTORIES,
    "inventory",
    "secrets",
)  # the directories of a fleet repo that a render reads
BUILTIN_PREFIX = "built-in "
MAX_FILE_BYTES = 32 * 2**20
IGNORED_ENTRY_NAMES = {".git", ".gitkeep", ".DS_Store", "Thumbs.db", "desktop.ini", "__pycache__"}


class SourceFile(NamedTuple):
    data: bytes
    mode: int
    origin: str  # the path in the fleet repo, or "built-in " and the path


Tree = dict[str, SourceFile]

type ErrorHandler = Callable[[AfleetError], object]


def read_tree(root: str, visited_paths: set[str] | None = None, on_error: ErrorHandler | None = None) -> Tree:
    """Return each file by its path in the repo. A repo file replaces the built-in file of the same path.

    Every file and directory that is read is added to `visited_paths`; a directory ends in a slash.
    With `on_error`, an unreadable entry is reported to it and skipped.
    """
    builtin = read_directories(BUILTIN_DIRECTORY, BUILTIN_SOURCE_DIRECTORIES, BUILTIN_PREFIX, visited_paths)
    return builtin | read_directories(root, SOURCE_DIRECTORIES, "", visited_paths, on_error)


def read_pack(visited_paths: set[str] | None = None) -> Tree:
    return read_directories(PACKAGE_DIRECTORY, ("pack",), "", visited_paths)


def read_directories(
    root: str,
    directories: tuple[str, ...],
    prefix: str = "",
    visited_paths: set[str] | None = None,
    on_error: ErrorHandler | None = None,
) -> Tree:
    tree: Tree = {}
    for directory in directories:
        if os.path.lexists(f"{root}/{directory}"):  # a broken symlink must fail, not count as empty
            _read_directory(
                root,
                directory,
                prefix,
                tree,
                set() if visited_paths is None else visited_paths,
                on_error or _raise_error,
            )
    return tree


def list_entries(directory: str) -> list[os.DirEntry[str]]:
    """Return the entries of `directory` sorted by name, without editor and system files."""
    with os.scandir(directory) as scanner:
        entries = {entry.name: entry for entry in scanner}
    return [
        entries[name]
        for name in sorted(entries)
        if not _is_ignored_name(name) or (name == ".gitkeep" and _may_be_empty(directory))
    ]


def _may_be_empty(directory: str) -> bool:
    """Return whether `directory` is an overlay or a domain, which can exist with only a .gitkeep."""
    return os.path.dirname(directory.rstrip("/")).endswith(("/overlays", "/layers/domains"))


def is_source_path(path: str) -> bool:
    """Return whether `read_tree` reads a file at `path`."""
    parts = path.split("/")
    return parts[0] in SOURCE_DIRECTORIES and not any(map(_is_ignored_name, parts))


def _is_ignored_name(name: str) -> bool:
    return name in IGNORED_ENTRY_NAMES or name.endswith(("~", ".swp")) or name.startswith(".#")


def _read_source(entry: os.DirEntry[str], origin: str) -> SourceFile:
    if entry.is_file():  # opening a pipe would block
        # File objects would double the time of this, the hottest loop of a deploy.
        descriptor = os.open(entry.path, os.O_RDONLY)
        try:
            status = os.fstat(descriptor)
            if status.st_size <= MAX_FILE_BYTES:
                return SourceFile(
                    _read_all(descriptor, status.st_size), status.st_mode & 0o755 | 0o600, origin
                )
        finally:
            os.close(descriptor)
    entry.stat()  # raises for a broken symlink
    repo_path = origin.removeprefix(BUILTIN_PREFIX)
    raise AfleetError(f"{repo_path}: not a regular file of at most 32 MB. Move it out of the fleet repo.")


def _read_all(descriptor: int, expected_size: int) -> bytes:
    data = os.read(descriptor, expected_size + 1)
    if len(data) == expected_size:
        return data
    with open(descriptor, "rb", closefd=False) as file:  # a short read, or the file is being written
        return data + file.read()


def _read_directory(
    root: str, directory: str, prefix: str, tree: Tree, visited_paths: set[str], on_error: ErrorHandler
) -> None:
    def report_os_error(path: str, error: OSError) -> None:
        on_error(AfleetError(f"{path}: {error.strerror}. Repair or remove it in {root}."))

    visited_paths.add(f"{root}/{directory}/")
    try:
        entries = list_entries(f"{root}/{directory}")
    except OSError as error:
        report_os_error(directory, error)
        return
    for entry in entries:
        path = f"{directory}/{entry.name}"
        try:
            if entry.is_dir():
                _read_directory(root, path, prefix, tree, visited_paths, on_error)
            else:
                visited_paths.add(entry.path)
                tree[path] = _read_source(entry, prefix + path)
        except OSError as error:
            report_os_error(path, error)
        except AfleetError as error:
            on_error(error)


def _raise_error(error: AfleetError) -> None:
    raise error from None
