"""Describe where Claude Code reads a project's local configuration on this machine.

The probe runs this module on an SSH machine that may have no pack, so it imports only projects.py.
"""

from __future__ import annotations

import os
from typing import NamedTuple, TypedDict

from .projects import Projects, find_common_git_directory, find_work_tree, is_within

COMPONENT_DIRECTORIES = ("skills", "agents", "commands")  # in a project's .claude/
HOME_CONFLICT = "the home directory"


class ProjectLayout(TypedDict):
    server_key: str  # the key of `projects` in ~/.claude.json; empty for a subdirectory of a repository
    # The project's directory in each other worktree -> the parts that Claude Code does not inherit there.
    worktrees: dict[str, list[str]]
    conflicts: dict[
        str, str
    ]  # part -> what else would load it; a part is "settings", "servers" or a directory


class _Location(NamedTuple):
    directory: str
    root: str  # of the work tree that contains the directory; empty if there is none
    repository_key: str  # the directory itself outside a repository


def describe_layouts(
    home: str, directories: dict[str, str], names: list[str]
) -> dict[str, ProjectLayout | None]:
    """Return the layout of each project in `names`, or None if its directory is missing.

    `directories` has the path of every registered project, by name.
    """
    existing = {name: os.path.realpath(path) for name, path in directories.items() if os.path.isdir(path)}
    locations = {name: _find_location(directory) for name, directory in existing.items()}
    projects = Projects(existing)
    home = os.path.realpath(home)
    return {
        name: _describe_layout(name, locations, projects, home) if name in existing else None
        for name in names
    }


def list_layout_inputs(directory: str) -> list[str]:
    """Return the paths whose stat signature changes with the worktrees of the project at `directory`."""
    root = find_work_tree(os.path.realpath(directory))
    if not root:
        return []
    registry = _get_common_directory(root) + "/worktrees"
    suffix = os.path.realpath(directory)[len(root) :]
    paths = [registry, *(f"{registry}/{name}/gitdir" for name in _list_names(registry))]
    for worktree in _list_worktrees(root):
        if worktree != root:
            paths.append(worktree + (suffix or "/.claude"))
    return paths


def _find_location(directory: str) -> _Location:
    root = find_work_tree(directory) or ""
    return _Location(directory, root, _get_repository_key(root) if root else directory)


def _describe_layout(
    name: str, locations: dict[str, _Location], projects: Projects, home: str
) -> ProjectLayout:
    directory, root, repository_key = locations[name]
    server_key = repository_key if root in ("", directory) else ""
    is_main_checkout = root == server_key

    conflicts: dict[str, str] = {}
    for other_name, other in locations.items():
        if other_name != name:
            for part in _list_shared_parts(directory, root, server_key, other):
                conflicts.setdefault(part, f'project "{other_name}"')
    if is_within(home, directory):
        conflicts = dict.fromkeys(("settings", "servers", *COMPONENT_DIRECTORIES), HOME_CONFLICT)

    worktrees = {}
    for worktree in _list_worktrees(root) if root else ():
        path = worktree + directory[len(root) :]
        checkout = projects.find(path) if path != directory and os.path.isdir(path) else None
        if not checkout or checkout.name != name:
            continue
        if is_main_checkout:  # a worktree inherits each directory that it lacks, and all else
            parts = [part for part in COMPONENT_DIRECTORIES if os.path.isdir(f"{path}/.claude/{part}")]
        else:
            parts = ["settings", *COMPONENT_DIRECTORIES, *([] if server_key else ["servers"])]
        if parts:
            worktrees[path] = parts
    return ProjectLayout(server_key=server_key, worktrees=worktrees, conflicts=conflicts)


def _list_shared_parts(directory: str, root: str, server_key: str, other: _Location) -> list[str]:
    """Return the parts of the project at `directory` that a session in the project `other` would load."""
    is_nested = is_within(other.directory, directory)
    has_same_key = other.repository_key == server_key
    parts = []
    if has_same_key or (is_nested and not server_key):  # .mcp.json is read from every ancestor
        parts.append("servers")
    if has_same_key and server_key == directory:
        parts += ["settings", *COMPONENT_DIRECTORIES]
    elif is_nested and other.root == root:
        parts += COMPONENT_DIRECTORIES
    return parts


def _get_common_directory(root: str) -> str:
    return find_common_git_directory(root) or root + "/.git"


def _get_repository_key(root: str) -> str:
    """Return the main checkout of the work tree `root`, or its bare repository."""
    return _get_common_directory(root).removesuffix("/.git")


def _list_worktrees(root: str) -> list[str]:
    """Return the real path of each work tree of the repository at `root`, including deleted ones."""
    common_directory = _get_common_directory(root)
    worktrees = [os.path.dirname(common_directory)] if common_directory.endswith("/.git") else []
    for name in _list_names(common_directory + "/worktrees"):
        entry = f"{common_directory}/worktrees/{name}"
        try:
            with open(entry + "/gitdir", "rb") as file:
                link = os.fsdecode(file.read()).rstrip("\r\n")
        except OSError:
            continue
        worktrees.append(os.path.realpath(os.path.dirname(os.path.join(entry, link))))
    return worktrees


def _list_names(directory: str) -> list[str]:
    try:
        return sorted(os.listdir(directory))
    except OSError:
        return []
