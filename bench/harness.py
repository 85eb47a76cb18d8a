"""Scratch homes, and the timing of two commands against each other."""

import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from bench.table import Cost, Row

CHECKOUT = Path(__file__).resolve().parents[1]
PATH = f"{Path(sys.executable).parent}:{CHECKOUT}/.tools/bin:/usr/bin:/bin"
GITCONFIG = "[user]\nname = Bench\nemail = bench@example.invalid\n[init]\ndefaultBranch = main\n"

Command = Sequence[str | Path]


class BenchmarkError(Exception):
    """The measurement is invalid."""


def require_program(name: str) -> str:
    if path := shutil.which(name, path=PATH):
        return path
    raise BenchmarkError(f"{name} is not installed. Run bench/install-peers.sh.")


class Home:
    """A home directory whose commands inherit nothing from the caller's environment."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.env = {"HOME": str(path), "PATH": PATH, "LANG": "C.UTF-8", "AFLEET_INSTALL": "no"}
        self.write(".gitconfig", GITCONFIG)

    def write(self, name: str | Path, text: str) -> None:
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def run(self, *command: str | Path, stdin: str = "", exit_codes: tuple[int, ...] = (0,)) -> str:
        result = subprocess.run(
            command, cwd=self.path, env=self.env, input=stdin, capture_output=True, text=True
        )
        if result.returncode not in exit_codes:
            line = " ".join(map(str, command))
            raise BenchmarkError(f"`{line}` exited with {result.returncode}:\n{result.stdout}{result.stderr}")
        return result.stdout

    def version(self, name: str) -> str:
        return str(re.findall(r"\d+\.\d+\.\d+", self.run(require_program(name), "--version"))[0])


@contextmanager
def open_scratch_directory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="afleet-bench-") as directory:
        yield Path(directory).resolve()


class Contender(NamedTuple):
    name: str
    home: Home
    command: Command
    before: Callable[[], None] = lambda: None  # setup for each run, not timed
    stdin: str = ""
    expected_output: str = ""  # a substring of each run's stdout
    exit_codes: tuple[int, ...] = (0,)

    def run(self, *wrapper: str) -> None:
        output = self.home.run(*wrapper, *self.command, stdin=self.stdin, exit_codes=self.exit_codes)
        if self.expected_output not in output:
            raise BenchmarkError(f'{self.command} did not print "{self.expected_output}":\n{output}')


def measure_seconds(contender: Contender) -> float:
    contender.before()
    # Otherwise a command that calls fsync also pays for what was written before it.
    os.sync()
    start = time.perf_counter()
    contender.run()
    return time.perf_counter() - start


def measure_peak_megabytes(contender: Contender) -> float:
    """Return the resident size of the largest process that the command ran and waited for."""
    contender.before()
    # A direct child would report this process's size as its floor; GNU time is small.
    with tempfile.NamedTemporaryFile("r") as report:
        contender.run(require_program("time"), "--quiet", "--format=%M", f"--output={report.name}")
        return int(report.read()) * 1024 / 1e6


def read_peak_megabytes(pid: int) -> float:
    """Return the peak resident size of the running process `pid`."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


def measure_once(contender: Contender) -> Cost:
    """Measure one run, for a command that is too slow to repeat."""
    contender.before()
    os.sync()
    start = time.perf_counter()
    megabytes = measure_peak_megabytes(contender._replace(before=lambda: None))
    return Cost(time.perf_counter() - start, megabytes)


def create_python_baseline(home: Home, python: str = sys.executable) -> Contender:
    """Return the cheapest Python program that can read JSON."""
    return Contender("`python3 -I -S -c 'import json'`", home, [python, "-I", "-S", "-c", "import json"])


def compare_contenders(case: str, subject: Contender, peer: Contender, *, goal: float, rounds: int) -> Row:
    """Time both alternately, so that load affects both. The run for memory is also the warm-up."""
    pair = (subject, peer)
    peaks = [measure_peak_megabytes(contender) for contender in pair]
    times: tuple[list[float], list[float]] = ([], [])
    for number in range(rounds):
        for side in (0, 1) if number % 2 else (1, 0):
            times[side].append(measure_seconds(pair[side]))
    subject_cost, peer_cost = (
        Cost(statistics.median(runs), peak) for runs, peak in zip(times, peaks, strict=True)
    )
    return Row(case, subject_cost, peer.name, peer_cost, goal)
