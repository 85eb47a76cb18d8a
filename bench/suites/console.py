"""Every page of the console over HTTP, on a large fleet, beside its style sheet from the same server."""

import html
import re
import statistics
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path

from afleet.console import demo
from afleet.pack.guards import audit, clearance, requests
from bench import large_fleet
from bench.harness import (
    BenchmarkError,
    Contender,
    Home,
    compare_contenders,
    read_peak_megabytes,
    require_program,
)
from bench.table import Cost, Row

Get = Callable[[str], str]
PEER = "/static/console.css"
START_PAGES = ("/", "/projects/p1?q=branch", "/rules?sender=a1")  # the rest is found by following links
PAGING = {"start", "after"}
MIN_PAGE_COUNT = 10


def measure_rows(rounds: int) -> Iterator[Row]:
    home = large_fleet.get_home()
    afleet = require_program("afleet")
    _fill_guard_log(home)
    command = [afleet, "console", "--port", "0", "--no-open"]
    with subprocess.Popen(command, cwd=home.path, env=home.env, stdout=subprocess.PIPE, text=True) as server:
        try:
            get = _sign_in(server)
            times = {
                path: _measure_p95(get, path, max(20, rounds * 4)) for path in (PEER, *_discover_pages(get))
            }
            peak = read_peak_megabytes(server.pid)
        finally:
            server.terminate()
    peer = Cost(times.pop(PEER), peak)
    for path, seconds in times.items():
        yield Row(f"Console, `{path}`, p95", Cost(seconds, peak), "its style sheet", peer, 0, 0.1)
    listing = Contender("afleet", home, [afleet, "agent", "list"])
    version = Contender("`afleet --version`", home, [afleet, "--version"])
    row = compare_contenders("`afleet agent list`, 300 agents", listing, version, goal=0, rounds=rounds)
    yield row._replace(max_seconds=0.15)


def _fill_guard_log(home: Home) -> None:
    """Fill both files of the guard log with recent entries, and open the most clearance requests."""
    state = home.path / ".local/state/afleet"
    for name in (audit.LOG_FILE, audit.ROTATED_LOG_FILE):
        Path(f"{state}{name}").unlink(missing_ok=True)
    for number in range(2500):
        path = f"/etc/service{number % 30}.conf"
        audit.append_entry(
            str(state), "clearance", "ask", path, clearance.format_clearance_request(path, "is a system file")
        )
    with requests.ClearanceStore(str(state)) as store:
        for number in range(requests.MAX_OPEN_REQUESTS):
            store.add_request(demo.build_clearance_request(f"/etc/service{number}.conf", f"s{number}"))


def _sign_in(server: subprocess.Popen[str]) -> Get:
    printed = ""
    while "listening on" not in printed:
        if not (server.stdout and (line := server.stdout.readline())):
            raise BenchmarkError(f"the console did not start:\n{printed}")
        printed += line
    origin, link = re.findall(r"(http://127\S+)(/signin\S+)", printed)[-1]
    browser = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    )

    def get(path: str) -> str:
        try:
            with browser.open(origin + path) as response:
                return str(response.read().decode())
        except OSError as error:
            raise BenchmarkError(f"{path}: {error}") from None

    get(link)
    return get


def _discover_pages(get: Get) -> list[str]:
    """Return one page of each kind. Every second path segment is a name or an id, and is ignored."""
    kinds: dict[object, str] = {}
    queue = list(START_PAGES)
    for link in queue:
        path, _, query = link.partition("?")
        kind = (
            tuple(path.split("/")[1::2]),
            path.count("/"),
            frozenset(re.findall(r"(\w+)=", query)) - PAGING,
        )
        if kind not in kinds and not path.startswith(("/api", "/static")):
            kinds[kind] = link
            queue += map(html.unescape, re.findall(r'<a [^>]*href="(/[^"#]*)', get(link)))
    if len(kinds) < MIN_PAGE_COUNT:
        raise BenchmarkError(f"the console's links lead only to {', '.join(kinds.values())}")
    return sorted(kinds.values())


def _measure_p95(get: Get, path: str, count: int) -> float:
    times = []
    for _ in range(count):
        start = time.perf_counter()
        get(path)
        times.append(time.perf_counter() - start)
    return statistics.quantiles(times, n=20, method="inclusive")[-1]
