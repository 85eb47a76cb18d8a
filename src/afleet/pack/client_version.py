"""Read the version of the Claude Code client that runs this hook."""

from __future__ import annotations

import os


def get_claude_version() -> tuple[int, ...]:
    """Parse AI_AGENT, such as "claude-code_2-1-361_harness". Return () for any other value."""
    client, _, suffix = os.environ.get("AI_AGENT", "").partition("_")
    numbers = suffix.partition("_")[0].split("-")
    if client != "claude-code" or not all(map(str.isdecimal, numbers)):
        return ()
    return tuple(map(int, numbers))
