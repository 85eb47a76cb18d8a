"""Glob matching and pathname expansion. In a pattern, a backslash escapes a character."""

from __future__ import annotations

import os

from .expand import is_glob
from .state import UNKNOWN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .state import AnalysisContext, Shell

MAX_PATTERN_LENGTH = 1024


def matches_glob(pattern: str, text: str, context: AnalysisContext) -> bool:
    """Return whether all of `text` matches `pattern`. `fnmatch` would import `re`."""
    if len(pattern) > MAX_PATTERN_LENGTH or not context.spend_steps(len(pattern) * len(text) // 200):
        return pattern in (text, "*")
    pattern_index = 0
    text_index = 0
    # After a mismatch, the last `*` takes one more character and matching resumes from these.
    resume_pattern_index = -1
    resume_text_index = 0
    while text_index < len(text):
        if pattern[pattern_index : pattern_index + 1] == "*":
            pattern_index += 1
            resume_pattern_index = pattern_index
            resume_text_index = text_index
        elif next_index := _match_character(pattern, pattern_index, text[text_index]):
            pattern_index = next_index
            text_index += 1
        elif resume_pattern_index < 0:
            return False
        else:
            resume_text_index += 1
            pattern_index = resume_pattern_index
            text_index = resume_text_index
    return not pattern[pattern_index:].strip("*")


def _match_character(pattern: str, index: int, char: str) -> int:
    """Return the index after the pattern element at `index` if it matches `char`, and 0 otherwise."""
    element = pattern[index : index + 1]
    if element == "\\":
        return index + 2 if pattern[index + 1 : index + 2] == char else 0
    bracket_end = pattern.find("]", index + 2) if element == "[" else -1
    if bracket_end < 0:
        return index + 1 if element in ("?", char) else 0
    members = pattern[index + 1 : bracket_end]
    if "[:" in members:  # a named class is assumed to match
        return bracket_end + 2
    negated = members[0] in "!^"
    if negated:
        members = members[1:]
    is_member = char in members or any(
        members[dash - 1] <= char <= members[dash + 1]
        for dash in range(1, len(members) - 1)
        if members[dash] == "-"
    )
    return bracket_end + 1 if is_member != negated else 0


def _find_group(pattern: str) -> int:
    """Return the index of the operator of the first extglob group, such as `!(a|b)`, or -1."""
    for index in range(pattern.rfind(")") - 1):
        if pattern[index] in "?*+@!" and pattern[index + 1] == "(" and pattern[index - 1 : index] != "\\":
            return index
    return -1


def _matches_extended_glob(pattern: str, text: str, context: AnalysisContext) -> bool:
    """Like `matches_glob`, with extglob groups that are not nested."""
    index = _find_group(pattern)
    if index < 0:
        return matches_glob(pattern, text, context)
    operator = pattern[index]
    group, _, suffix = pattern[index + 2 :].partition(")")
    for start in range(len(text) + 1):
        if not matches_glob(pattern[:index], text[:start], context):
            continue
        for end in range(start, len(text) + 1) if suffix or operator in "*+" else [len(text)]:
            if not context.spend_steps(1):
                return True
            is_member = any(matches_glob(item, text[start:end], context) for item in group.split("|"))
            is_match = is_member != (operator == "!") or (operator in "?*" and start == end)
            is_repeated = is_member and operator in "*+" and start < end < len(text)
            if (is_match and _matches_extended_glob(suffix, text[end:], context)) or (
                is_repeated and _matches_extended_glob(f"*({group}){suffix}", text[end:], context)
            ):
                return True
    return False


def expand_glob(pattern: str, shell: Shell) -> list[str]:
    """Return the existing paths that match `pattern`."""
    if UNKNOWN in pattern or len(pattern) > MAX_PATTERN_LENGTH:
        return []
    paths = [""]
    components = pattern.split("/")
    for position, component in enumerate(components, 1):
        separator = "/" if position < len(components) else ""
        if component == "**" and "globstar" in shell.shopt_options:
            for path in paths:  # breadth-first: the loop also visits the paths that it appends
                paths += [
                    f"{path}{entry.name}/"
                    for entry in shell.list_directory(path)
                    if entry.name[0] != "." and not entry.is_symlink() and entry.is_dir()
                ]
            if separator:
                continue
        if is_glob(component) or _find_group(component) >= 0:
            include_hidden = component[0] == "." or "dotglob" in shell.shopt_options
            paths = [
                path + entry.name + separator
                for path in paths
                for entry in shell.list_directory(path)
                if (include_hidden or entry.name[0] != ".")
                and _matches_extended_glob(component, entry.name, shell.context)
            ]
        else:
            paths = [path + component.replace("\\", "") + separator for path in paths]
    return [path for path in paths if os.path.lexists(os.path.join(shell.cwd, path))]
