"""Translate the patterns of grep, ripgrep and sed to Python's syntax."""

from __future__ import annotations

import re
import warnings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container

BASIC_SYNTAX_PROGRAMS = ("grep", "ggrep", "sed")
POSIX_CLASSES = {
    "[:alpha:]": "a-zA-Z",
    "[:alnum:]": "a-zA-Z0-9",
    "[:digit:]": "0-9",
    "[:xdigit:]": "0-9a-fA-F",
    "[:upper:]": "A-Z",
    "[:lower:]": "a-z",
    "[:space:]": r"\s",
    "[:blank:]": r" \t",
}


def compile_pattern(pattern: str, program: str, options: Container[str]) -> re.Pattern[str]:
    """Return `pattern` as `program` reads it with `options`. An invalid pattern is taken literally."""

    def has_option(names: str) -> bool:
        return any(name in options for name in names.split())

    is_smart_case = has_option("-S --smart-case") and pattern.islower()
    flags = re.MULTILINE | (re.IGNORECASE if has_option("-i --ignore-case") or is_smart_case else 0)
    expression = pattern
    if program == "fgrep" or has_option("-F --fixed-strings"):
        expression = re.escape(pattern)
    else:
        if program in BASIC_SYNTAX_PROGRAMS and not has_option("-E -P --extended-regexp --perl-regexp"):
            expression = re.sub(r"\\.|[(){}|+?]", _convert_basic_operator, pattern)
        for name, characters in POSIX_CLASSES.items():
            expression = expression.replace(name, characters)
        expression = expression.replace(r"\<", r"\b").replace(r"\>", r"\b")
    if has_option("-w --word-regexp"):
        expression = rf"(?<!\w)(?:{expression})(?!\w)"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # `re` warns on stderr about a pattern such as `[[a]`
        try:
            return re.compile(expression, flags)
        except (re.error, OverflowError):
            return re.compile(re.escape(pattern), flags)


def _convert_basic_operator(match: re.Match[str]) -> str:
    """In a basic regular expression, `\\(` is an operator and `(` is a literal."""
    text = match[0]
    if len(text) == 1:
        return "\\" + text
    return text[1] if text[1] in "(){}|+?" else text
