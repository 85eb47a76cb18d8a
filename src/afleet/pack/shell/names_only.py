"""Recognize the common filters that print the names in a file such as .env without their values."""

from __future__ import annotations

import re

NAMES_ONLY_FILTER = re.compile(
    r"(cut (-s )?(-d ?= -f ?1|-f ?1 -d ?=)"
    r"|awk -F ?= (!?/[^/]*/ ?)?\{ ?print \$1 ?\}"
    r"|sed ((-[Ee] )?s/=\.\*|-E s/=\.\+)\$?/[^/&\\]*/g?"
    r"|grep (-E )?-[Eh]*o[Eh]* (-E )?\^(\[(\^#?=|(A-Z|a-z|0-9|_)+)\][*+]?)+=?"
    r")( [^-\s]\S*)*"
)
# The filters print a line without "=" in full, such as a comment or part of a multiline key.
SAFE_LINE = re.compile(r"(export )?([A-Z][A-Z0-9_]* ?=(?!=).*|[\w.]+ ?=[^=].*)|#(?![^=]*\d\w{5}).*|")


def is_names_only_filter(argv: list[str]) -> bool:
    return bool(NAMES_ONLY_FILTER.fullmatch(" ".join(argv)))


def has_only_assignments(text: str) -> bool:
    """Return whether each line of `text` is an assignment, blank, or a comment without a token."""
    return all(SAFE_LINE.fullmatch(line.strip()) for line in text.removeprefix("\ufeff").splitlines())
