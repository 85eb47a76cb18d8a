"""Print the accuracy of search and recall."""

import argparse
import json
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

from afleet.memory import search
from afleet.pack.ledger.store import Ledger
from afleet.pack.search import recall
from afleet.pack.search.index import Index
from afleet.pack.search.vocabulary import STOP_WORDS
from bench.harness import open_scratch_directory
from bench.recall import load_projects, store_entries

RESULT_COUNT = 5


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.recall", description=__doc__)
    parser.add_argument("set", choices=["tuning", "held_out", "unconstrained"], nargs="?", default="tuning")
    parser.add_argument(
        "--questions",
        type=Path,
        metavar="FILE",
        help="use JSON lines with `notes`, and `questions` that have a `question` and `relevant` indexes",
    )
    options = parser.parse_args()
    projects = load_questions(options.questions) if options.questions else load_projects(options.set)
    counts = sum(map(count_outcomes, projects), Counter())
    for outcome, total in (
        ("plain BM25 has it in the first five", "related"),
        ("search has it in the first five", "related"),
        ("recall adds it", "related"),
        ("recall adds something to an unrelated prompt", "unrelated"),
    ):
        if counts[total]:
            print(f"{outcome}: {counts[outcome] / counts[total]:.1%} of {counts[total]}")


def load_questions(path: Path) -> list[Any]:
    return [
        {
            "entries": [{"kind": "note", "text": text} for text in document["notes"]],
            "related": [{"prompt": case["question"], **case} for case in document["questions"]],
            "unrelated": [],
        }
        for document in map(json.loads, path.read_text().splitlines())
    ]


def count_outcomes(project: Any) -> Counter[str]:
    counts = Counter(related=len(project["related"]), unrelated=len(project["unrelated"]))
    with open_scratch_directory() as directory, closing(Ledger(str(directory), "laptop")) as ledger:
        entry_ids = store_entries(ledger, "shop", project["entries"])
        index = Index(ledger, in_memory=True)
        index.update()
        for case in project["related"]:
            prompt = case["prompt"]
            results = {
                "plain BM25 has it in the first five": [
                    entry_ids[row] for row in rank_with_plain_bm25(project["entries"], prompt)
                ],
                "search has it in the first five": [
                    entry["id"] for entry in search.search_entries(ledger, prompt, limit=RESULT_COUNT)
                ],
                "recall adds it": [
                    match.entry["id"] for match in recall.find_relevant_matches(index, prompt, "shop", "")
                ],
            }
            relevant_ids = {entry_ids[row] for row in case["relevant"]}
            counts.update(outcome for outcome, ids in results.items() if relevant_ids.intersection(ids))
        for prompt in project["unrelated"]:
            if recall.find_relevant_matches(index, prompt, "shop", ""):
                counts["recall adds something to an unrelated prompt"] += 1
    return counts


def rank_with_plain_bm25(entries: list[dict[str, str]], prompt: str) -> list[int]:
    """Return the indexes of the best `entries` by FTS5's ranking: any word, stemmed, no stop words."""
    words = "".join(character if character.isalnum() else " " for character in prompt.lower()).split()
    expression = " OR ".join(f'"{word}"' for word in words if word not in STOP_WORDS) or '""'
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE entries USING fts5(text, tokenize=porter)")
        rows = ((index, f"{entry['text']} {entry.get('why', '')}") for index, entry in enumerate(entries))
        db.executemany("INSERT INTO entries (rowid, text) VALUES (?, ?)", rows)
        query = "SELECT rowid FROM entries(?) ORDER BY rank LIMIT ?"
        return [row for (row,) in db.execute(query, (expression, RESULT_COUNT))]


if __name__ == "__main__":
    main()
