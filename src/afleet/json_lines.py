"""Parse JSON Lines, the format in which the agent clients print events and save conversations."""

import json
from collections.abc import Iterable, Iterator

lazy from afleet.pack.json_types import JsonObject


def parse_objects(lines: Iterable[bytes]) -> Iterator[JsonObject]:
    """Yield the JSON objects in `lines`, skipping a client's warnings and a partly written last line."""
    for line in lines:
        try:
            value = json.loads(line)
        except ValueError:
            continue
        if isinstance(value, dict):
            yield value
