"""Mail between homes over a real PostgreSQL on loopback, each home with its own `afleet ledger live`.

Latency: from before the sender's ledger stores a message until the other home's ledger shows it.
Throughput: each of 20 homes stores its share; the clock stops when all 20 ledgers hold every message.
The peer is the same messages stored in one ledger, with no transport. Git transfers nothing meanwhile.
"""

import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from afleet.ledger.postgresql_config import URL_SECRET_NAME
from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import commands as mail_commands
from bench.harness import BenchmarkError, Home, open_scratch_directory, read_peak_megabytes, require_program
from bench.table import Cost, Row
from tests.support.postgres import Postgres

HOMES = 20
MESSAGES_PER_HOME = 250
LATENCY_SAMPLE_COUNT = 200
TEXT = "Check the totals in the cart before the release, and keep the old prices for open orders."
PEER = "storing in one ledger"


def measure_rows(rounds: int) -> Iterator[Row]:
    with open_scratch_directory() as directory, Postgres() as server, ExitStack() as stack:
        first = _create_fleet(directory, server.url)
        single_ledger = Ledger(str(directory / "alone"), "alone")
        homes = [LiveHome(first, directory / str(number), stack) for number in range(2)]
        _wait_until_connected(homes, server)
        seconds = _measure_p95(lambda: _time_delivery([homes[0].ledger], [homes[1].ledger], 1))
        peer = _measure_p95(lambda: _time_delivery([single_ledger], [single_ledger], 1))
        size = max(read_peak_megabytes(home.loop.pid) for home in homes)
        case = f"PostgreSQL, send to arrival in another home, p95 of {LATENCY_SAMPLE_COUNT}"
        yield Row(case, Cost(seconds, size), PEER, Cost(peer, size), 0, max_seconds=0.1)

        homes += [LiveHome(first, directory / str(number), stack) for number in range(2, HOMES)]
        _wait_until_connected(homes, server)
        ledgers = [home.ledger for home in homes]
        total = HOMES * MESSAGES_PER_HOME
        seconds = statistics.median(
            _time_delivery(ledgers, ledgers, MESSAGES_PER_HOME) for _ in range(min(rounds, 3))
        )
        peer = _time_delivery([single_ledger], [single_ledger], total)
        size = max(read_peak_megabytes(home.loop.pid) for home in homes)
        case = f"PostgreSQL, {total:,} messages into all of {HOMES} ledgers ({total / seconds:,.0f} a second)"
        yield Row(case, Cost(seconds, size), PEER, Cost(peer, size), 0, max_seconds=total / 1000)


def _create_fleet(directory: Path, url: str) -> Home:
    home = Home(directory / "first")
    afleet = require_program("afleet")
    home.run("git", "init", "-q", "--bare", directory / "remote.git")
    home.run(afleet, "init", "fleet", "--machine", "laptop", "--remote", directory / "remote.git")
    home.run(afleet, "sync", "--files-only")
    home.run(afleet, "secret", "set", URL_SECRET_NAME, stdin=url)
    return home


class LiveHome:
    """A home with the first one's keys, and a ledger and a loop of its own."""

    def __init__(self, first: Home, path: Path, stack: ExitStack) -> None:
        for name in ("fleet", ".config"):
            shutil.copytree(first.path / name, path / name)
        self.ledger = Ledger(str(path / ".local/state/afleet"), "laptop")
        command = [require_program("afleet"), "--repo", "fleet", "ledger", "live"]
        self.loop = stack.enter_context(subprocess.Popen(command, cwd=path, env=Home(path).env))
        stack.callback(self.loop.terminate)


def _wait_until_connected(homes: list[LiveHome], server: Postgres) -> None:
    """Wait, untimed, until every loop has connected and all ledgers hold the same messages."""
    ledgers = [home.ledger for home in homes]
    goal = _count_open_messages(ledgers[0]) + len(ledgers)
    for ledger in ledgers:
        mail_commands.send_message(ledger, "operator", "project:shop", TEXT)
    _wait_until(
        lambda: (
            len(server.sql("SELECT 1 FROM pg_stat_activity WHERE application_name = 'afleet'")) == len(homes)
        ),
        0.5,
    )
    _wait_until(lambda: all(_count_open_messages(ledger) == goal for ledger in ledgers), 0.05)


def _count_open_messages(ledger: Ledger) -> int:
    return int(ledger.db.execute("SELECT coalesce(sum(count), 0) FROM mail_waiting").fetchone()[0])


def _wait_until(condition: Callable[[], bool], interval: float) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise BenchmarkError("the messages did not arrive within a minute")
        time.sleep(interval)


def _time_delivery(senders: list[Ledger], receivers: list[Ledger], count_per_sender: int) -> float:
    goal = _count_open_messages(receivers[0]) + len(senders) * count_per_sender
    start = time.perf_counter()
    for ledger in senders:
        with ledger:
            for _ in range(count_per_sender):
                mail_commands.send_message(ledger, "operator", "project:shop", TEXT)
    _wait_until(
        lambda: all(_count_open_messages(ledger) == goal for ledger in receivers),
        0.001 if count_per_sender == 1 else 0.01,
    )
    return time.perf_counter() - start


def _measure_p95(measure: Callable[[], float]) -> float:
    return statistics.quantiles([measure() for _ in range(LATENCY_SAMPLE_COUNT)], n=20)[-1]
