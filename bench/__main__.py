"""Print a Markdown table of afleet beside its peers."""

import argparse
import importlib
import pkgutil
import sys
import time
from collections.abc import Iterator
from traceback import format_exc

from bench import suites
from bench.harness import CHECKOUT, BenchmarkError
from bench.table import Row, Unfinished, describe_conditions, format_heading, replace_figures

MAIN_PAGE = CHECKOUT / "docs/benchmarks.md"
RESULTS_PAGE = CHECKOUT / "docs/benchmark-results.md"
# Rows whose case starts with one of these go to MAIN_PAGE, and all others to RESULTS_PAGE.
MAIN_CASES = (
    "This machine,",
    "8 SSH hosts,",
    "Hook, 80 projects, before Write",
    "Hook, 80 projects, before an everyday",
)


def main() -> int:
    suite_names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(
        "python -m bench", description=__doc__, epilog="example: python -m bench deploy --rounds 3"
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(suite_names)} (default: all)")
    parser.add_argument("--rounds", type=int, default=5, help="timed runs of each command (default: 5)")
    parser.add_argument("--write", action="store_true", help="also replace these suites' tables in docs/")
    options = parser.parse_args()
    if unknown := [name for name in options.suites if name not in suite_names]:
        parser.error(f"there is no suite {unknown[0]}. Choose from {', '.join(suite_names)}.")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1.")

    are_goals_met = True
    for name in options.suites or suite_names:
        conditions = describe_conditions(options.rounds)
        print(format_heading(name, conditions), flush=True)
        rows = []
        for row in run_suite(name, options.rounds):
            rows.append(row.markdown())
            print(rows[-1], flush=True)
            are_goals_met &= row.met
        print()
        if options.write:
            write_tables(name, conditions, rows)
    return int(not are_goals_met)


def write_tables(suite: str, conditions: str, rows: list[str]) -> None:
    """Replace the tables of `suite` on MAIN_PAGE and RESULTS_PAGE, with each Markdown row on one of them."""
    main_rows = [row for row in rows if row.removeprefix("| ").startswith(MAIN_CASES)]
    other_rows = [row for row in rows if row not in main_rows]
    for page, page_rows in ((MAIN_PAGE, main_rows), (RESULTS_PAGE, other_rows)):
        page.write_text(replace_figures(page.read_text(), suite, conditions, page_rows))


def run_suite(name: str, rounds: int) -> Iterator[Row | Unfinished]:
    """Yield the rows of the suite `name`. If it fails, yield an Unfinished row after those it has."""
    start = time.monotonic()
    try:
        yield from importlib.import_module(f"bench.suites.{name}").measure_rows(rounds)
    except Exception as error:
        print(
            f"bench {name}: {error if isinstance(error, BenchmarkError) else format_exc()}", file=sys.stderr
        )
        yield Unfinished(name)
    print(f"bench {name}: {time.monotonic() - start:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
