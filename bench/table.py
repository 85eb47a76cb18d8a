"""Benchmark results, and their Markdown table."""

import os
import platform
import re
from typing import NamedTuple

MEMORY_GOAL_MB = 150
START = "<!-- figures -->"
END = "<!-- end of figures -->"
HEADER = (
    "| Case | afleet | Peer | Peer's time | Ratio | Goal | Peak MB, afleet / peer | Result |\n"
    "|---|--:|---|--:|--:|--:|--:|---|"
)


class Cost(NamedTuple):
    seconds: float
    megabytes: float


class Row(NamedTuple):
    case: str
    cost: Cost
    peer: str
    peer_cost: Cost
    goal: float  # the highest ratio that is good enough
    max_seconds: float | None = None  # an absolute goal, which replaces the ratio
    max_megabytes: float = MEMORY_GOAL_MB

    @property
    def ratio(self) -> float:
        return self.cost.seconds / self.peer_cost.seconds

    @property
    def met(self) -> bool:
        fast = self.cost.seconds <= self.max_seconds if self.max_seconds else self.ratio <= self.goal
        return fast and self.cost.megabytes < self.max_megabytes

    def markdown(self) -> str:
        cells = (
            self.case,
            f"{self.cost.seconds * 1000:,.0f} ms",
            self.peer,
            f"{self.peer_cost.seconds * 1000:,.0f} ms",
            f"{self.ratio:.2f}",
            f"{self.max_seconds * 1000:,.0f} ms" if self.max_seconds else f"{self.goal:.2f}",
            f"{self.cost.megabytes:.0f} / {self.peer_cost.megabytes:.0f}",
            "met" if self.met else "**missed**",
        )
        return f"| {' | '.join(cells)} |"


class Unfinished(NamedTuple):
    suite: str
    met: bool = False

    def markdown(self) -> str:
        return f"| Suite `{self.suite}` |{' |' * 6} **failed** |"


def format_heading(suite: str, conditions: str) -> str:
    return f"Suite `{suite}`: {conditions}\n\n{HEADER}"


def replace_figures(page: str, suite: str, conditions: str, rows: list[str]) -> str:
    """Return `page` with `rows` as the table of `suite`, or without that table if `rows` is empty."""
    start, end = page.index(START) + len(START), page.index(END)
    sections = re.finditer(r"(?ms)^Suite `(\w+)`: .*?(?=^Suite `|\Z)", page[start:end])
    tables = {section[1]: section[0].strip() for section in sections if section[1] != suite}
    if rows:
        tables[suite] = "\n".join([format_heading(suite, conditions), *rows])
    return "\n\n".join([page[:start], *(tables[name] for name in sorted(tables)), page[end:]])


def describe_conditions(rounds: int) -> str:
    return (
        f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores, "
        f"load {os.getloadavg()[0]:.1f} at the start, Python {platform.python_version()}. "
        f"Measured with `--rounds {rounds}`."
    )
