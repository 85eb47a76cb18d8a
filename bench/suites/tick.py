"""A tick of 80 repos on a loopback GitHub that takes 50 ms a reply, beside the same tick one at a time."""

import sys
from collections.abc import Iterator
from itertools import pairwise

from afleet.health import github as limits
from afleet.health.tick import WORKERS, tick
from bench.harness import BenchmarkError, Contender, Home, measure_once, open_scratch_directory
from bench.table import Row
from tests.support.github import TOKEN, MockGitHub

REPOS = 80
CHANGED = 3
DELAY = 0.05
PROGRAM = """
import sys
from afleet.health.github import client
from afleet.health.tick import tick
token, url, workers, *repos = sys.argv[1:]
reports = tick(client(token, url), repos, dry_run=False, workers=int(workers))
sys.exit(any(report.failed or len(report.findings) != 4 for report in reports))
"""


def measure_rows(rounds: int) -> Iterator[Row]:
    with open_scratch_directory() as directory, MockGitHub() as github:
        for number in range(REPOS):
            repo = github.repo(f"me/r{number}", private=True)
            repo.pull("Idle", days=9)
            repo.issue("Old", days=40)
            repo.run("CI", "failure")
            repo.alert("left-pad", "Pads too much")
        # Untimed, so with no pause: create each repo's issue from the previous week.
        pause = limits.WRITE_INTERVAL_SECONDS
        limits.WRITE_INTERVAL_SECONDS = 0
        names = list(github.repos)
        for start in range(0, REPOS, 20):  # one client for all would wait out its points for a minute
            tick(limits.client(TOKEN, github.url), names[start : start + 20], dry_run=False)
        limits.WRITE_INTERVAL_SECONDS = pause
        github.delay = DELAY

        def advance_week() -> None:
            check_limits(github)
            github.log.clear()
            for repo in list(github.repos.values())[:CHANGED]:
                repo.run("CI", "failure")

        def create_contender(name: str, workers: int) -> Contender:
            command = [sys.executable, "-c", PROGRAM, TOKEN, github.url, str(workers), *github.repos]
            return Contender(name, Home(directory), command, advance_week)

        github.log.clear()
        subject = create_contender("afleet", WORKERS)
        peer = create_contender("afleet, one repo at a time", 1)
        title = f"Tick, {REPOS} repos, {CHANGED} issues to update"
        row = Row(title, measure_once(subject), peer.name, measure_once(peer), 0.25)
        check_limits(github)
        yield row


def check_limits(github: MockGitHub) -> None:
    writes = [request.time for request in github.log if request.method != "GET"]
    points = len(github.log) + 4 * len(writes)
    if github.max_concurrent_requests > 100 or points > 900 or any(b - a < 1 for a, b in pairwise(writes)):
        raise BenchmarkError("the tick went past GitHub's limits: 100 at once, 900 points, a write a second.")
