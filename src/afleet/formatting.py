"""Text formatting that the CLI, the console and MCP share."""

import time


def format_age(timestamp: float) -> str:
    """Return the time since `timestamp` in its largest whole unit, such as "3 h ago"."""
    seconds = time.time() - timestamp
    for unit, unit_seconds in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= unit_seconds:
            return f"{int(seconds // unit_seconds)} {unit} ago"
    return "just now"


def format_count(count: int, noun: str) -> str:
    """Return `count` with the singular `noun` or its regular plural, such as "2 commits"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_clock_time(timestamp: float) -> str:
    """Return the local time of day of `timestamp` with its zone, such as "14:05 CET"."""
    return time.strftime("%H:%M %Z", time.localtime(timestamp))
