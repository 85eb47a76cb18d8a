"""Print colored text, tables and JSON."""

import os
import sys
lazy import json
lazy from collections.abc import Iterable, Sequence

lazy from afleet.pack.credentials import describe_masking
lazy from afleet.profiles.selection import add_profile_option

COLOR_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "magenta": 35, "cyan": 36}
# Control characters in text from files or other machines must not reach the terminal.
CONTROL_ESCAPES = {
    code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\t\n"
}


def colorize(text: str, color: str = "") -> str:
    """Escape the control characters in `text`, and apply `color` if stdout supports it."""
    text = text.translate(CONTROL_ESCAPES)
    supports_color = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    if color and (supports_color or os.environ.get("FORCE_COLOR")) and not os.environ.get("NO_COLOR"):
        return f"\033[{COLOR_CODES[color]}m{text}\033[0m"
    return text


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], empty_message: str) -> None:
    cells = [[colorize(str(cell)) for cell in row] for row in rows]
    if not cells:
        print(empty_message)
        return
    widths = [max(map(len, column)) for column in zip(headers, *cells, strict=True)]
    header_line, *row_lines = (
        "  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in (headers, *cells)
    )
    print(colorize(header_line, "dim"), *row_lines, sep="\n")


def warn_if_masked(*texts: str) -> None:
    """Tell the author of `texts`, on stderr, where the stored copy differs."""
    for notice in filter(None, map(describe_masking, filter(None, texts))):
        print(notice, file=sys.stderr)


def print_line(text: str) -> None:
    print(colorize(text), flush=True)


def announce_work(text: str) -> None:
    """Print `text` before work that can take seconds, if stderr is a terminal."""
    if sys.stderr.isatty():
        print(colorize(f"{text}...", "dim"), file=sys.stderr, flush=True)


def print_advice(text: str) -> None:
    """Print `text`, which names afleet commands for the user to run next."""
    print_line(add_profile_option(text))
