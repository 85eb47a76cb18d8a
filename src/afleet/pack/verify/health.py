"""Summarize whether the hooks are working, for deploy, status, doctor and the reports of a sync."""

from __future__ import annotations

from typing import TypedDict

from .. import hook_failures
from .checks import Problems
from .switches import find_disabling_settings

ALL_HOOKS = "all"  # the only entry of `failing` if a setting turns every hook off


class HookHealth(TypedDict):
    problems: list[str]  # sentences; the command fails if there are any
    failing: list[str]  # the hooks that have a problem, or whose last run in a session failed
    is_damaged: bool  # whether a problem is in the hooks themselves, and not in a setting


def get_hook_health(state_directory: str, plugin: str, problems: Problems | None) -> HookHealth:
    """Combine `problems`, the result of `check_hooks`, with disabling settings and recorded failures."""
    problems = problems or {}
    disabling_settings = find_disabling_settings(plugin)
    sentences = describe_problems(problems)
    for path, key in disabling_settings.items():
        sentences.append(
            f"{path} turns afleet's hooks and guards off. Remove {key} from it, or from its source."
        )
    failing = sorted({*problems, *hook_failures.list_failing_hooks(state_directory)})
    return HookHealth(
        problems=sentences, failing=[ALL_HOOKS] if disabling_settings else failing, is_damaged=bool(problems)
    )


def describe_problems(problems: Problems) -> list[str]:
    """Return one sentence for each distinct cause, since a damaged pack usually breaks all hooks alike."""
    names_by_cause: dict[str, list[str]] = {}
    for name, cause in problems.items():
        names_by_cause.setdefault(cause, []).append(name)
    sentences = []
    for cause, (first, *others) in names_by_cause.items():
        suffix = f" The same holds for {len(others)} more." if others else ""
        sentences.append(f"The {first} hook {cause}.{suffix}")
    return sentences
