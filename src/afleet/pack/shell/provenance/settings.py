"""Recognize a search that prints only plain settings, such as a port, from a file such as .env."""

from __future__ import annotations

import re

from ..programs.options import parse_options
from .regex import compile_pattern

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterable

UNKNOWN = "\0"  # as in shell/state.py
# An allowlist: a password can have any name and any value. No word here is long enough to be a token.
PLAIN_SETTING = re.compile(
    r"(export )?("
    r"(\w+_)?(PORT|HOST|HOSTNAME|ENV|ENVIRONMENT|DEBUG|LOG_LEVEL|REGION|TZ)=(['\"]?)"
    r"([a-z0-9]{1,15}([.:-][a-z0-9]{1,15})*|[A-Za-z]{0,11})\5"
    r"|\w+=(['\"]?)(true|false|https?://(localhost|127\.0\.0\.1)(:\d+)?(/[a-z]{0,15}\d?)*)\8"
    r")"
)
# With any other option, grep may print more than the lines that `compile_pattern` matches.
LINE_OPTIONS = frozenset(("-e", "-E", "-F", "-H", "-h", "-I", "-i", "-n", "-o", "-r", "-s", "-w", "--color"))


def matches_only_settings(text: str, patterns: Iterable[str], program: str, options: Container[str]) -> bool:
    """Return whether each line of `text` that one of `patterns` matches is a plain setting."""
    return not any(
        expression.search(line) and not PLAIN_SETTING.fullmatch(line.strip())
        for expression in (compile_pattern(pattern, program, options) for pattern in patterns)
        for line in text.split("\n")
    )


def prints_only_settings(argv: list[str], text: str) -> bool:
    """Return whether `argv` is a grep that prints nothing but plain settings from a file with `text`."""
    options, operands = parse_options(argv, "-e")
    patterns = options.get("-e") or operands[:1]
    is_known = UNKNOWN not in text and all(UNKNOWN not in word and "\n" not in word for word in patterns)
    return (
        argv[0] == "grep"
        and is_known
        and LINE_OPTIONS.issuperset(options)
        and matches_only_settings(text, patterns, argv[0], options)
    )
