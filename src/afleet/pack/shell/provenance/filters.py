"""Determine which variables and tokens in a filter's input remain in its output."""

from __future__ import annotations

import re

from ...effects import LISTED_VARIABLE, MAX_HARMLESS_LENGTH
from ..programs.options import parse_options
from .regex import compile_pattern

GREP_PROGRAMS = ("grep", "egrep", "fgrep", "ggrep", "rg")
LINE_SELECTION = r"(?:sed -n|awk) /([^/]+)/p?"
SED_SUBSTITUTION = r"s([/|#,])((?:\\.|(?!\1).)*)\1((?:\\.|(?!\1).)*)\1([gIi]*)"


def filter_sources(argv: list[str], sources: list[str]) -> list[str]:
    """Return the `sources` of the input of `argv` whose value it prints. Paths are always kept."""
    if _prints_only_prefix(argv):
        return [source for source in sources if source[0] == "/"]
    if argv[0] in ("sed", "gsed"):
        sources = [source for source in sources if not _masks_url_password(argv, source)]
    return [source for source in sources if source[0] != LISTED_VARIABLE or _prints_value(argv, source[1:])]


def _masks_url_password(argv: list[str], source: str) -> bool:
    """Return whether `source` is a URL whose only credential is a password, and the sed `argv` removes it."""
    url = re.fullmatch(r".\w+=([\w+]+://[^:/@]*:([^@]+)@[\w.:-]+(?:/[\w-]*)?(?:\?ssl\w*=[\w-]+)?)", source)
    if not url:
        return False
    output = _apply_sed(argv, url[1])
    return url[2][:4] not in output and url[2][-4:] not in output


def _prints_only_prefix(argv: list[str]) -> bool:
    match = re.fullmatch(r"(?:head -c ?|cut -[cb] ?1?-)(\d+)", " ".join(argv))
    return bool(match and int(match[1]) <= MAX_HARMLESS_LENGTH)


def _prints_value(argv: list[str], line: str) -> bool:
    """Return whether `argv`, given the `NAME=value` `line`, prints more than a short part of the value."""
    value = line.partition("=")[2]
    output = line
    if argv[0] in GREP_PROGRAMS:
        output = _apply_grep(argv, line)
    elif address := re.fullmatch(LINE_SELECTION, " ".join(argv)):
        output = line if compile_pattern(address[1], argv[0], ()).search(line) else ""
    elif argv[0] in ("sed", "gsed"):
        output = _apply_sed(argv, line)
    elif argv[0] == "cut":
        options, _ = parse_options(argv, "-d -f")
        if options == {"-d": ["="], "-f": ["1"]}:
            return False
        if width := re.fullmatch(r"cut -[cb] ?1?-(\d+)", " ".join(argv)):
            output = line[: int(width[1])]
    elif argv[0].endswith("awk") and parse_options(argv, "-F")[0].get("-F") == ["="]:
        fields = re.findall(r"\$\w+|print *(?:[;}]|$)", re.sub(r"length\(\$\d\)", "", argv[-1]))
        return set(fields) != {"$1"}
    starts = range(max(1, len(value) - MAX_HARMLESS_LENGTH))
    return any(value[start : start + MAX_HARMLESS_LENGTH + 1] in output for start in starts)


def _apply_grep(argv: list[str], line: str) -> str:
    options, operands = parse_options(argv, "-e --regexp -f -m -A -B -C")
    if not options.keys().isdisjoint(("-f", "-A", "-B", "-C")):
        return line
    patterns = options.get("-e", []) + options.get("--regexp", []) or operands[:1]
    expressions = [compile_pattern(pattern, argv[0], options) for pattern in patterns]
    matches = [match[0] for expression in expressions for match in expression.finditer(line)]
    if "-v" in options or "--invert-match" in options:
        return "" if matches else line
    if "-o" in options or "--only-matching" in options:
        return "\n".join(matches)
    return line if matches else ""


def _apply_sed(argv: list[str], line: str) -> str:
    """Apply the substitutions in a sed script to `line`, and ignore its other commands."""
    options, operands = parse_options(argv, "-e")
    script = ";".join(options.get("-e") or operands[:1])
    for _, pattern, replacement, flags in re.findall(SED_SUBSTITUTION, script):
        pattern_options = ["-E"] if "-E" in options or "-r" in options else []
        if "i" in flags.lower():
            pattern_options.append("-i")
        expression = compile_pattern(pattern, "sed", pattern_options)
        try:
            line = expression.sub(replacement.replace("&", r"\g<0>"), line, count=int("g" not in flags))
        except (re.error, IndexError):  # a replacement that only sed understands
            continue
    return line
