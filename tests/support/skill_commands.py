"""The commands that the built-in layers name, and how each is said to run."""

import re
from typing import NamedTuple

from tests.support.machine import CHECKOUT

COMMAND_PATTERN = re.compile(
    r"`((?:afleet|git|op|\./setup\.sh)(?:\s[^`]*)?)`(?:\s+\((asks[^)]*|terminal)\))?"
)
PLACEHOLDER_PATTERN = re.compile(r"(?<![\w-])[A-Z]{2,}\b")


class SkillCommand(NamedTuple):
    source: str
    text: str
    marker: str  # "asks", "asks outside REPO", "terminal", or "" for a command that a session may run

    def format(self, **values):
        """Return the command line with each placeholder replaced from `values`."""
        return PLACEHOLDER_PATTERN.sub(lambda match: str(values[match[0]]), self.text)


def list_skill_commands():
    return [
        SkillCommand(str(path.relative_to(CHECKOUT)), " ".join(text.replace(r"\|", "|").split()), marker)
        for path in sorted((CHECKOUT / "layers").rglob("*.md"))
        for text, marker in COMMAND_PATTERN.findall(path.read_text())
    ]
