"""Detect writes to deployed files, using the deploy receipt."""

from __future__ import annotations

import json

from ..projects import is_within
from .symlinks import get_real_path, list_symlinks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ..hook_protocol import HookRequest

PROJECT_DIRECTORIES = ("/.claude/rules/fleet", "/.claude/skills", "/.claude/agents", "/.claude/commands")
GENERATED_SOURCE = "afleet"  # the receipt's source for a generated file
BUILT_IN_SOURCE_PREFIX = "built-in "


def find_denial_reason(request: HookRequest, writes: list[str], trees: list[str]) -> str:
    """Return the reason for a denial if `writes` or `trees` include a deployed file, and "" otherwise."""
    claude_directory = request.paths["claude"]
    app_directories = request.config.get("apps", {}).values()
    # A dotfiles manager may have replaced the Claude directory, or entries of it, with symlinks.
    directories_by_real_path = {
        get_real_path(directory): directory
        for directory in (claude_directory, *list_symlinks(claude_directory), *app_directories)
    }
    candidates = [
        (receipt_path, path in trees)
        for path in writes + trees
        for receipt_path in _iter_receipt_paths(request, directories_by_real_path, path)
    ]
    if not candidates:
        return ""
    try:
        with open(request.paths["state"] + "/deploy/receipt.json", "rb", buffering=0) as file:
            receipt_bytes = file.read()
    except FileNotFoundError:
        return ""
    for candidate, is_tree in candidates:
        # A substring search is far cheaper than parsing. For a tree, it omits the closing quote.
        encoded_path = json.dumps(candidate).encode()
        if (encoded_path[:-1] if is_tree else encoded_path) not in receipt_bytes:
            continue
        for path, target in json.loads(receipt_bytes)["targets"].items():
            is_modified = is_within(path, candidate) if is_tree else path == candidate
            if is_modified and target["format"] == "file":
                source = target["slots"][""]["source"]
                # The pack and the hook registration have no editable source; the clearance guard covers them.
                if source != GENERATED_SOURCE or path.endswith(".md"):
                    return _format_denial(path, source, request.fleet_repo)
    return ""


def _iter_receipt_paths(
    request: HookRequest, directories_by_real_path: dict[str, str], real_path: str
) -> Iterator[str]:
    """Yield each path under which the receipt could list `real_path`."""
    for real_directory, directory in directories_by_real_path.items():
        if is_within(real_path, real_directory):
            yield directory + real_path[len(real_directory) :]
    for project_directory in PROJECT_DIRECTORIES:
        root, separator, suffix = real_path.partition(project_directory)
        checkout = request.projects.find(root) if separator else None
        if checkout and checkout.root == root:
            yield request.projects.directories[checkout.name] + separator + suffix
            yield real_path  # a worktree's own copy


def _format_denial(path: str, source: str, fleet_repo: str) -> str:
    relative_path = source.removeprefix(BUILT_IN_SOURCE_PREFIX)
    if fleet_repo:
        location = f"{fleet_repo}/{relative_path}"
    else:
        location = f"{relative_path} in the fleet repo, which is on another machine"
    if source == GENERATED_SOURCE:
        remedy = "It is generated from the fleet repo's layers: change those"
    elif source.startswith(BUILT_IN_SOURCE_PREFIX):
        remedy = f"To replace it, write {location}"
    else:
        remedy = f"Edit its source, {location}"
    return (
        f"afleet: {path} is a deployed copy, so an edit would not last. {remedy}, then run `afleet deploy`."
    )
