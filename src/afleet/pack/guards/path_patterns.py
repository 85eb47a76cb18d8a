"""Match the path patterns that users list in hooks.yaml for the clearance and secrets guards."""

from __future__ import annotations

import os

from .symlinks import get_real_path


def normalize_pattern(pattern: str, home: str) -> str:
    """Return `pattern` as a pattern for absolute paths. A relative one matches below any directory."""
    first_component, slash, suffix = os.path.normpath(pattern).removesuffix("/**").partition("/")
    if first_component in ("~", "$HOME", "${HOME}"):
        first_component = home
    elif first_component:
        first_component = "**/" + first_component
    return first_component + slash + suffix


def matches_pattern(path: str, pattern: str) -> bool:
    """Return whether `path` or an ancestor matches `pattern`, ignoring case. Only `**` spans directories."""
    pattern += "/**"
    if pattern.startswith("/"):
        literal_prefix = pattern[: pattern.rfind("/", 0, pattern.index("*"))]
        pattern = get_real_path(literal_prefix) + pattern[len(literal_prefix) :]
    names = path.lower().split("/")
    positions = {0}  # each number of `names` that the pattern so far can have matched
    for component in pattern.lower().split("/"):
        if component == "**":
            positions = set(range(min(positions), len(names) + 1))
        else:
            positions = {
                position + 1
                for position in positions
                if position < len(names) and matches_component(names[position], component)
            }
        if not positions:
            return False
    return True


def matches_component(name: str, pattern: str) -> bool:
    """Return whether `name` matches `pattern`. `fnmatch` would import `re` on every write."""
    prefix, *segments = pattern.split("*")
    if not segments or not name.startswith(prefix):
        return name == pattern
    remainder = name[len(prefix) :]
    for segment in segments[:-1]:
        if segment not in remainder:
            return False
        remainder = remainder[remainder.index(segment) + len(segment) :]
    return remainder.endswith(segments[-1])
