"""Update a receipt's paths after a home or project directory moved, or a path gained a symlink."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Callable

from .. import files, homes
from ..errors import AfleetError
from ..projects import is_within, iter_ancestors
from .messages import Target

if TYPE_CHECKING:
    from .receipt import Receipt

DEFAULT_PLUGIN_SUFFIX = "/.claude/skills/fleet"
MAX_SEARCH_DEPTH = 4
MAX_SEARCHED_DIRECTORIES = 20_000
# These are large, or cause a permission prompt on macOS.
SKIPPED_DIRECTORIES = ("node_modules", "Library", "Pictures", "Music", "Movies")


def map_paths(receipt: Receipt, convert: Callable[[str], str]) -> Receipt:
    """Return a copy of `receipt` with `convert` applied to each path in it."""
    mapped = receipt.copy()
    mapped["pack"] = convert(receipt["pack"])
    mapped["python"] = convert(receipt["python"])
    mapped["folders"] = sorted(set(map(convert, receipt["folders"])))
    mapped["targets"] = {}
    for path, target in receipt["targets"].items():
        target = target.copy()
        if "needs" in target:
            target["needs"] = convert(target["needs"])
        mapped["targets"][convert(path)] = target
    return mapped


def infer_home(receipt: Receipt, home: str) -> str:
    """Return the home directory of a `receipt` that stores none, using the machine.json deployed with it."""
    plugin = os.path.dirname(receipt["pack"])
    if not plugin:
        return home
    for candidate in iter_ancestors(plugin):
        if _read_deployed_home(home + plugin[len(candidate) :]) == candidate:
            return candidate
    if deployed_home := _read_deployed_home(plugin):
        return deployed_home
    if plugin.endswith(DEFAULT_PLUGIN_SUFFIX):
        return plugin.removesuffix(DEFAULT_PLUGIN_SUFFIX)
    return home


def _read_deployed_home(plugin: str) -> str:
    config = files.read_json_object(plugin + "/machine.json")
    return str(config.get("places", {}).get("home") or "")


def match_aliases(receipt: Receipt, desired: dict[str, Target]) -> Receipt:
    """Rename each record whose file is in `desired` under another path. Removing one would remove both."""
    removed_paths = [path for path in receipt["targets"] if path not in desired]
    if not removed_paths:
        return receipt
    resolve_directory = functools.cache(os.path.realpath)

    def resolve_path(path: str) -> str:
        return os.path.join(resolve_directory(os.path.dirname(path)), os.path.basename(path))

    added_paths = {resolve_path(path): path for path in desired if path not in receipt["targets"]}
    aliases = {
        path: added_paths[resolve_path(path)] for path in removed_paths if resolve_path(path) in added_paths
    }
    return map_paths(receipt, lambda path: aliases.get(path, path)) if aliases else receipt


def check_plugin_unmoved(old: str, new: str) -> None:
    """Raise AfleetError if the plugin directory would move from `old` to `new`. Either may be empty."""
    if old and new and os.path.isdir(old) and not homes.is_same_directory(old, new):
        raise AfleetError(
            f"This sync would move the setup from {old} to {new}.\n"
            "Check CLAUDE_CONFIG_DIR. If you mean to move it, run `afleet deploy`."
        )


def check_links(receipt: Receipt, goal: Receipt, home: str) -> None:
    """Raise AfleetError if this home is a copy, and a symlink still points a target into the source home."""
    if not receipt.get("moved_from"):
        return
    former_home = os.path.realpath(receipt["moved_from"])
    if not os.path.isdir(former_home):
        return
    home = os.path.realpath(home)
    for path in {*receipt["targets"], *goal["targets"]}:
        real_path = os.path.realpath(path)
        is_in_this_home = is_within(real_path, home) and not is_within(former_home, home)
        if real_path != path and is_within(real_path, former_home) and not is_in_this_home:
            link = next((ancestor for ancestor in iter_ancestors(path) if os.path.islink(ancestor)), path)
            raise AfleetError(
                f"{link} leads into {former_home}, from which this home was copied. Nothing was changed.\n"
                "Point the link at this home's own copy, then try again."
            )


def follow_moved_projects(receipt: Receipt, home: str) -> Receipt:
    """Update the records of each project directory that was renamed, so that its files can be removed."""
    targets = receipt["targets"]
    # Project directory -> one deployed file in it, a whole file if there is one.
    sample_files = {
        target["needs"]: path
        for path, target in sorted(targets.items(), key=lambda item: item[1]["format"] == "file")
        if (target["format"] == "file" and "needs" in target) or "checkout" in target
    }
    moved = {
        directory: path
        for directory, path in sample_files.items()
        if _has_moved(directory, targets[path].get("inode"))
    }
    by_inode: dict[int, str] = {}
    if moved and "moved_from" not in receipt:  # in a copied or restored home, all inodes are new
        by_inode = _index_directories([*map(os.path.dirname, moved), home])
    for old_directory, path in moved.items():
        suffix = path[len(old_directory) :]
        new_directory = _find_new_directory(old_directory, suffix, targets[path], by_inode)
        if new_directory and new_directory + suffix not in targets:
            receipt = map_paths(receipt, functools.partial(_replace_prefix, old_directory, new_directory))
    return receipt


def _find_new_directory(old_directory: str, suffix: str, target: Target, by_inode: dict[int, str]) -> str:
    """Return the new path of `old_directory`, which had `target` at `suffix`. Empty if it is not found."""
    candidate = by_inode.get(target.get("inode", 0))
    if target["format"] != "file":
        return candidate if candidate and _has_all_slots(candidate + suffix, target) else ""
    # A deleted directory's inode number can be reused, so the file must exist too.
    if candidate and os.path.isfile(candidate + suffix):
        return candidate
    if os.path.isdir(old_directory) or target.get("checkout") == "worktree":
        return ""
    return _find_sibling(old_directory, suffix, target["slots"][""]["value"][0])


def _has_all_slots(path: str, target: Target) -> bool:
    """Return whether the shared file at `path` has every value that `target` records."""
    from .documents import DocumentParseError, load_document

    try:
        document = load_document(target["format"], files.read_file(path), [])
        return all(
            document.get(slot, entry["value"]) == entry["value"] for slot, entry in target["slots"].items()
        )
    except (OSError, DocumentParseError):
        return False


def _has_moved(directory: str, inode: int | None) -> bool:
    signature = files.get_stat_signature(directory)
    return signature is None or inode not in (None, signature[2])


def _replace_prefix(old: str, new: str, path: str) -> str:
    return new + path[len(old) :] if is_within(path, old) else path


def _find_sibling(directory: str, suffix: str, digest: str) -> str:
    """Return a sibling of `directory` whose file at `suffix` has `digest`, or an empty string."""
    from .step import read_file_state

    for entry in _list_directories(os.path.dirname(directory)):
        actual = read_file_state(entry.path + suffix) if os.path.isfile(entry.path + suffix) else None
        if actual and actual.digest == digest:
            return entry.path
    return ""


def _index_directories(roots: list[str]) -> dict[int, str]:
    """Map inodes to directories below `roots`, breadth first and without entering git repositories."""
    by_inode: dict[int, str] = {}
    level = list(dict.fromkeys(roots))
    for _ in range(MAX_SEARCH_DEPTH):
        next_level = []
        for entry in (entry for directory in level for entry in _list_directories(directory)):
            if len(by_inode) >= MAX_SEARCHED_DIRECTORIES:
                return by_inode
            if entry.inode() not in by_inode:
                by_inode[entry.inode()] = entry.path
                if entry.name not in SKIPPED_DIRECTORIES and not os.path.lexists(entry.path + "/.git"):
                    next_level.append(entry.path)
        level = next_level
    return by_inode


def _list_directories(directory: str) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(directory) as entries:
            for entry in entries:
                if not entry.name.startswith(".") and entry.is_dir(follow_symlinks=False):
                    yield entry
    except OSError:
        return
