"""Determine whether a recursive search would print lines of a secret file.

Most projects contain a .env file, so a search is denied only if its pattern matches in that file.
"""

from __future__ import annotations

import os
import time

from ...credentials.files import read_head
from ...projects import find_work_tree
from .search_options import SEARCH_PROGRAMS, Search, parse_grep_tool_call, parse_search_command

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ...effects import Effects
    from ...hook_protocol import HookRequest
    from .files import SecretClassifier

MAX_SEARCHED_BYTES = 4_000_000  # a larger secret file is assumed to match
MAX_IGNORE_FILE_BYTES = 65_536


def find_exposed_file(
    directory: str, classifier: SecretClassifier, effects: Effects, request: HookRequest
) -> str:
    """Return a secret file below `directory` from which the call would print lines, or "".

    Raise TimeoutError if `request.deadline` passes before every directory has been listed.
    """
    if request.payload["tool_name"] == "Grep":
        searches = [parse_grep_tool_call(request.payload["tool_input"])]
    else:
        commands = [command for command in effects.commands if command.program in SEARCH_PROGRAMS]
        searches = [search for command in commands if (search := parse_search_command(command, directory))]
    # Other programs that read a whole directory, such as `diff -r`, are denied only in a directory of keys.
    if not searches and classifier.is_credential_store(directory):
        searches = [Search("grep", [""], {})]
    for search in searches:
        for path in _iter_candidates(directory, search, classifier, request.deadline):
            is_secret = classifier.classify_file(path, read_content="/.ssh/" in path or path.endswith(".pem"))
            if is_secret and _prints_from_file(search, path):
                return path
    return ""


def _iter_candidates(
    root: str, search: Search, classifier: SecretClassifier, deadline: float
) -> Iterator[str]:
    """Yield the files that `search` visits below `root` and whose path may be secret, breadth-first.

    The loop over the entries makes no system call, so a tree costs a fraction of the search itself.
    """
    may_be_secret = classifier.build_name_filter()
    followed_links = {root}
    # The ignored names are None outside a work tree, where .gitignore has no effect.
    root_ignored_names: frozenset[str] | None = frozenset() if find_work_tree(root) else None
    queue = [(root, classifier.is_secret_directory(root), root_ignored_names)]
    for directory, is_secret_directory, ignored_names in queue:  # also visits what it appends
        if time.monotonic() > deadline:
            raise TimeoutError
        try:
            with os.scandir(directory) as iterator:
                entries = list(iterator)
        except OSError:  # the search cannot read it either
            continue
        if not search.includes_ignored:
            ignored_names = _update_ignored_names(directory, entries, ignored_names)
        for entry in entries:
            is_candidate = is_secret_directory or may_be_secret(entry.name.lower())
            if not _is_entered(entry, search, followed_links):
                if is_candidate:
                    yield entry.path
            elif search.enters_directory(entry.name, is_ignored=entry.name in (ignored_names or ())):
                is_secret = is_secret_directory or (
                    is_candidate and classifier.is_secret_directory(entry.path)
                )
                queue.append((entry.path, is_secret, ignored_names))


def _is_entered(entry: os.DirEntry[str], search: Search, followed_links: set[str]) -> bool:
    """Return whether `entry` is a directory, or a symlink to one that `search` follows for the first time."""
    if not (search.follows_symlinks and entry.is_symlink()):
        return entry.is_dir(follow_symlinks=False)
    target = os.path.realpath(entry.path)
    is_new_directory = target not in followed_links and os.path.isdir(target)
    followed_links.add(target)
    return is_new_directory


def _update_ignored_names(
    directory: str, entries: list[os.DirEntry[str]], inherited_names: frozenset[str] | None
) -> frozenset[str] | None:
    """Return the directory names that .gitignore files exclude literally, such as node_modules.

    This only saves time: git itself decides whether a matching secret file is ignored.
    """
    names = {entry.name for entry in entries}
    if ".git" in names:
        inherited_names = frozenset()
    if inherited_names is None or ".gitignore" not in names:
        return inherited_names
    lines = read_head(directory + "/.gitignore", MAX_IGNORE_FILE_BYTES).decode(errors="replace").splitlines()
    patterns = {line.strip().removeprefix("**/").rstrip("/") for line in lines}
    exceptions = {os.path.basename(pattern[1:]) for pattern in patterns if pattern.startswith("!")}
    if "*" in exceptions:
        return frozenset()
    # A pattern with a leading slash applies only in this directory.
    entries[:] = [
        entry
        for entry in entries
        if "/" + entry.name not in patterns or entry.name in exceptions or not entry.is_dir()
    ]
    return (inherited_names | patterns) - exceptions


def _prints_from_file(search: Search, path: str) -> bool:
    from ..test_first.source_files import is_git_ignored

    if not search.selects_file(os.path.basename(path)):
        return False
    content = read_head(path, MAX_SEARCHED_BYTES)
    if len(content) < MAX_SEARCHED_BYTES and not search.prints_lines_of(content):
        return False
    # A matching glob overrides the rules for ignored files.
    return search.includes_ignored or bool(search.include_globs) or not is_git_ignored(path)
