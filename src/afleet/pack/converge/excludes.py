"""Exclude the files that afleet deploys into a project from that project's `git status`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from ..projects import find_common_git_directory, find_work_tree, is_within, read_git_link
from ..verify.prerequisites import LOCAL_SETTINGS_FILE
from . import slots
from .messages import Bundle, Target

if TYPE_CHECKING:
    from .step import Step


def build_exclude_targets(bundle: Bundle) -> dict[str, Target]:
    """Return a target for the info/exclude file of each repository that `bundle` deploys files to."""
    targets: dict[str, Target] = {}
    for directory, pattern in [*bundle["excludes"].items(), *_iter_file_patterns(bundle["targets"])]:
        if not pattern or not os.path.isdir(directory):
            continue
        if git_directory := _find_git_directory(os.path.realpath(directory)):
            path = git_directory + "/info/exclude"
            target = targets.setdefault(path, Target(format="lines", slots={}, needs=git_directory))
            target["slots"][slots.make_line_slot(pattern)] = {
                "value": pattern,
                "source": "inventory/projects.yaml",
            }
    return targets


def find_retained_lines(
    removal_steps: Iterable[Step], deployed_targets: dict[str, Target]
) -> dict[tuple[str, str], bool]:
    """Return the exclude file and slot of each project file that `removal_steps` leave on disk.

    The value is whether afleet still manages the file, and so removes the line together with it later.
    """
    lines: dict[tuple[str, str], bool] = {}
    for step in removal_steps:
        target = deployed_targets.get(step.path)
        has_user_keys = step.path.endswith(LOCAL_SETTINGS_FILE) and (
            step.content is not None if step.has_writes else step.actual is not None
        )
        if not target or not (step.record or has_user_keys):
            continue
        for directory, pattern in _iter_file_patterns({step.path: target}):
            if git_directory := _find_git_directory(os.path.realpath(directory)):
                key = (git_directory + "/info/exclude", slots.make_line_slot(pattern))
                lines[key] = lines.get(key, False) or bool(step.record)
    return lines


def _iter_file_patterns(targets: dict[str, Target]) -> Iterator[tuple[str, str]]:
    """Yield the checkout and an exact pattern for each project file, so that the user's own stay visible."""
    for path, target in targets.items():
        if "checkout" not in target:
            continue
        root = find_work_tree(os.path.realpath(target["needs"]))
        real_path = os.path.realpath(path)
        if root and is_within(real_path, root):
            pattern = re.sub(r"[\\*?\[ ]", r"\\\g<0>", "/" + os.path.relpath(real_path, root))
            yield target["needs"], re.sub(r"[\r\n]", "?", pattern)


def _find_git_directory(path: str) -> str | None:
    root = find_work_tree(path)
    if not root:
        return None
    git_directory = os.path.normpath(find_common_git_directory(root) or read_git_link(root) or root + "/.git")
    return git_directory if os.path.isdir(git_directory) else None
