"""Properties of the memory topic and the briefing, on random events."""

import random

from afleet.pack.hook_protocol import count_utf16_units
from afleet.pack.ledger.events import Event
from afleet.pack.ledger.store import Ledger
from afleet.pack.memory import briefing
from afleet.pack.memory import topic as memory_topic


def generate_events(rng):
    def generate_text():
        pieces = ["word ", "🙂", "\n", "\n## Next steps\n", "\n# Other\n", "\n```\n", "é"]
        return "".join(rng.choices(pieces, k=rng.choice([0, 5, 300, 4000])))

    for number in range(1, 30):
        body = {"session": f"s{rng.randrange(8)}", "project": "shop", "time": rng.randrange(9)}
        body |= {
            "text": generate_text(),
            "answer": generate_text(),
            "first_line": "line",
            "tasks": [generate_text()],
        }
        body["state"] = rng.choice(["open", "ended", "unfinished"])
        kind = rng.choice([*memory_topic.KINDS, "handover", "of-a-later-release"])
        yield Event("origin", number, f"{number:016x}", rng.randrange(9), 0, "desk", f"memory.{kind}", body)


def test_briefing_of_shuffled_events_fits_its_length_limit(tmp_path):
    for seed in range(10):
        rng = random.Random(seed)
        generated_events = list(generate_events(rng))
        ledger = Ledger(str(tmp_path / f"{seed}a"), "laptop")
        replica = Ledger(str(tmp_path / f"{seed}b"), "laptop")
        ledger.ingest_events(generated_events)
        replica.ingest_events(rng.sample(generated_events * 2, 2 * len(generated_events)))
        assert memory_topic.search_entries(ledger) == memory_topic.search_entries(replica) != []
        assert memory_topic.summarize_latest_handovers(ledger, ["shop", "blog"]).keys() == {"shop"}
        for max_length in (0, 500, 6000):
            text = briefing.compose_briefing(ledger, "shop", None, max_length)
            assert count_utf16_units(text) <= max_length
        assert text.endswith(briefing.SEARCH_HINT)
