"""Adopt the files of the Claude directory that are on an allow-list, and their dependencies."""

import fnmatch
import glob
import itertools
import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping

from afleet.adopt import local_edits, overlay_writer, references, runtime_state
from afleet.adopt.dependencies import Dependencies
from afleet.adopt.overlay_writer import ManualEditRequiredError
from afleet.adopt.proposal import AdoptedItem, Proposal, get_overlay_name
from afleet.adopt.references import Reference
from afleet.pack.converge.compare import is_in_managed_directory, is_same_file
from afleet.pack.converge.step import read_file_state
from afleet.pack.credentials.files import classify_file
from afleet.pack.projects import is_within
from afleet.repo import tree

ALLOWED_PATTERNS = (
    "CLAUDE.md",
    "rules",
    "skills",
    "commands",
    "agents",
    "hooks",
    "output-styles",
    "keybindings.json",
    "statusline*",
    "settings-*.json",
)
PACKAGE_DIRECTORIES = {"node_modules", ".venv", "venv"}
MAX_FILE_COUNT = 5000


def _is_allowed(name: str) -> bool:
    return any(fnmatch.fnmatchcase(name.lower(), pattern.lower()) for pattern in ALLOWED_PATTERNS)


def list_allowed_names(proposal: Proposal) -> list[str]:
    """Return the top-level entries of the Claude directory that match ALLOWED_PATTERNS."""
    claude_directory = proposal.paths.claude
    names = sorted(os.listdir(claude_directory)) if os.path.isdir(claude_directory) else []
    return [name for name in names if _is_allowed(name)]


def adopt_files(
    proposal: Proposal,
    names: Iterable[str],
    referrers: Mapping[str, Iterable[Reference]],
    is_explicit: bool = False,
) -> Dependencies:
    """Adopt the files and directories `names`, and their transitive dependencies.

    `referrers` has further references, such as a hook's, by a label for messages.
    `is_explicit` means that the user named `names` on the command line.
    """
    paths = proposal.paths
    dependencies = Dependencies(proposal)
    roots = [f"{paths.claude}/{name}" for name in names]
    queue = deque(roots)
    for label, referrer_references in referrers.items():
        queue += dependencies.select_paths(label, referrer_references)

    # All scripts are scanned first, because any of them may write to a file that was listed earlier.
    file_paths: dict[str, None] = {}  # an ordered set
    visited_roots = set()
    while queue:
        root = queue.popleft()
        if root in visited_roots or root in file_paths:
            continue
        visited_roots.add(root)
        for path in _list_files(proposal, root):
            file_paths[path] = None
            queue += dependencies.select_paths(paths.shorten_path(path), references.scan_file(paths, path))

    explicit_roots = roots if is_explicit else []
    for path in file_paths:
        proposal.examined_paths.add(path)
        try:
            if path not in proposal.deployed_targets and path not in explicit_roots:
                _refuse_probable_state(proposal, path, dependencies.writers.get(path))
            _adopt_file(proposal, path, any(is_within(path, root) for root in explicit_roots))
        except ManualEditRequiredError as error:
            proposal.skip_path(path, str(error))
        except OSError as error:
            proposal.skip_unreadable_path(path, error)
    return dependencies


def _refuse_probable_state(proposal: Proposal, path: str, writer: str | None) -> None:
    if writer or runtime_state.is_probable_state(os.path.relpath(path, proposal.paths.claude), path):
        evidence = f"{writer} writes to it, so it" if writer else "it"
        display_path = proposal.paths.shorten_path(path)
        raise ManualEditRequiredError(
            f"{evidence} looks like runtime state. `afleet adopt {display_path}` adopts it"
        )


def _list_files(proposal: Proposal, root: str) -> list[str]:
    """List the files below `root`. The limit applies to each skill, so a large one excludes no other."""
    paths = _walk_path(proposal, root, ())
    if root == f"{proposal.paths.claude}/skills":
        return list(paths)
    return _limit_files(proposal, root, paths)


def _limit_files(proposal: Proposal, directory: str, paths: Iterator[str]) -> list[str]:
    limited_paths = list(itertools.islice(paths, MAX_FILE_COUNT + 1))
    if len(limited_paths) <= MAX_FILE_COUNT:
        return limited_paths
    proposal.skip_path(
        directory, f"it contains more than {MAX_FILE_COUNT:,} files. Adopt its subdirectories separately"
    )
    return []


def _walk_path(proposal: Proposal, path: str, ancestors: tuple[str, ...]) -> Iterator[str]:
    """Yield the adoptable files at or below `path`. `ancestors` are the real paths of its parents."""
    if os.path.basename(path) in runtime_state.IGNORED_NAMES or is_in_managed_directory(path + "/"):
        return
    try:
        os.lstat(path)
    except OSError as error:
        proposal.skip_unreadable_path(path, error)
        return
    real_path = os.path.realpath(path)
    if reason := _describe_exclusion(proposal, path, real_path, ancestors):
        proposal.skip_path(path, reason)
        return
    if os.path.islink(path):
        display_path = proposal.paths.shorten_path(path)
        proposal.add_note(
            f"{display_path} is a link to {real_path}. "
            "Its content is adopted, and later deploys write through it."
        )
    if os.path.isdir(path):
        yield from _walk_directory(proposal, path, (*ancestors, real_path))
    else:
        yield path


def _describe_exclusion(
    proposal: Proposal, path: str, real_path: str, ancestors: tuple[str, ...]
) -> str | None:
    """Return why the file or directory at `path` is never adopted, or None if it may be."""
    name = os.path.basename(path)
    if name == ".git":
        return "it is git's metadata, so the adopted files are a copy with no upstream"
    if name.endswith(("~", ".swp")) or name.startswith(".#"):
        return "it is an editor's temporary file"
    if reason := runtime_state.describe_definite_state(os.path.relpath(path, proposal.paths.claude)):
        return reason
    if is_within(real_path, os.path.realpath(proposal.edit.root)):
        return "it is a link into the fleet repo"
    if not os.path.exists(path) or any(is_within(directory, real_path) for directory in ancestors):
        return "it is a broken or circular link"
    if name in PACKAGE_DIRECTORIES:
        return "it holds installed packages"
    if classify_file(path) or classify_file(real_path):
        return "it holds credentials"
    return None


def _walk_directory(proposal: Proposal, directory: str, ancestors: tuple[str, ...]) -> Iterator[str]:
    try:
        names = sorted(set(os.listdir(directory)) - runtime_state.IGNORED_NAMES)
    except OSError as error:
        proposal.skip_unreadable_path(directory, error)
        return
    if not names:
        proposal.skip_path(directory, "it is an empty directory, which git cannot store")
    for name in names:
        path = f"{directory}/{name}"
        paths = _walk_path(proposal, path, ancestors)
        if directory == f"{proposal.paths.claude}/skills":
            yield from _limit_files(proposal, path, paths)
        else:
            yield from paths


def _adopt_file(proposal: Proposal, path: str, is_explicit: bool) -> None:
    if os.path.getsize(path) > tree.MAX_FILE_BYTES:
        raise ManualEditRequiredError("it is over 32 MB")
    actual = read_file_state(path)
    if not actual:
        return
    managed_targets = [
        targets[path] for targets in (proposal.deployed_targets, proposal.builder.targets) if path in targets
    ]
    for target in managed_targets:
        if target["format"] != "file" or is_same_file(target["slots"][""]["value"], actual.value):
            return
    if path in proposal.deployed_targets:
        if not is_explicit:
            display_path = proposal.paths.shorten_path(path)
            raise ManualEditRequiredError(
                f"it was edited locally. `afleet adopt {display_path}` adopts the edit"
            )
        local_edits.adopt_local_edit(proposal, path)
        return

    local_edits.require_no_token(proposal, actual.data)
    name = "claude/" + os.path.relpath(path, proposal.paths.claude)
    # Other machines still get a file of overlays/all that remove.yaml excludes from this one.
    is_shared = (
        f"overlays/all/{name}" in proposal.original_tree
        or f"overlays/all/{name}.j2" in proposal.original_tree
    )
    overlay = proposal.choose_overlay(differs_from_repo=bool(managed_targets) or is_shared)
    if name.endswith(".j2") and proposal.template_converter.convert_file(name, actual.data)[0] == name:
        raise ManualEditRequiredError("it is not UTF-8, and a deploy would read it as a template")
    stored_path = overlay_writer.write_overlay_file(
        proposal, f"overlays/{overlay}/{name}", actual.data, actual.mode
    )
    proposal.adopted_items.append(AdoptedItem(stored_path))


def copy_directory(proposal: Proposal, directory: str, destination: str) -> None:
    """Copy the adoptable files below `directory`, which a deploy does not write to, into the fleet repo."""
    for path in _list_files(proposal, directory):
        try:
            if os.path.getsize(path) > tree.MAX_FILE_BYTES:
                raise ManualEditRequiredError("it is over 32 MB")
            if actual := read_file_state(path):
                local_edits.require_no_token(proposal, actual.data)
                target = os.path.normpath(f"{destination}/{os.path.relpath(path, directory)}")
                stored_path = overlay_writer.write_overlay_file(proposal, target, actual.data, actual.mode)
                proposal.adopted_items.append(AdoptedItem(stored_path))
        except ManualEditRequiredError as error:
            proposal.skip_path(path, str(error))
        except OSError as error:
            proposal.skip_unreadable_path(path, error)


def remove_missing_files(proposal: Proposal) -> None:
    """Stop deploying to this machine each file that the overlays have and the Claude directory lacks."""
    for name, source in proposal.stack.iter_files("claude/"):
        if os.path.lexists(f"{proposal.paths.claude}/{name}"):
            continue
        if get_overlay_name(source.origin) == proposal.machine_name:
            proposal.edit.remove_file(source.origin)
            proposal.adopted_items.append(AdoptedItem(source.origin, "(removed)"))
        else:
            pattern = glob.escape(f"claude/{name}")
            removal_file = overlay_writer.add_removal(proposal, proposal.machine_name, ["files"], pattern)
            proposal.adopted_items.append(AdoptedItem(removal_file, name))
