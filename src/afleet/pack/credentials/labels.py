"""Find each label, and pass the text after it to the rules for its syntax."""

from __future__ import annotations

import re
from collections.abc import Iterator

from . import LIKELY
from .assignments import read_assignment
from .generated import read_generated_literal
from .names import NONE, STEMS, WEAK, classify_name
from .prose import read_sentence
from .syntax import extend_value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import Span

_STEM = re.compile("|".join(STEMS))
_NAME_PART = re.compile(r"[\w.-]{0,64}", re.A)


def find_labelled(text: str, lowercase_text: str, confidence: int, raw_text: str) -> Iterator[Span]:
    """Yield the labelled values in `text`, which is `raw_text` with its escapes blanked."""
    position = 0
    while stem := _STEM.search(lowercase_text, position):
        before = text[max(0, stem.start() - 64) : stem.start()]
        start = stem.start() - _match_name_length(before[::-1], 0)
        position = stem.end() + _match_name_length(text, stem.end())
        name = text[start:position].rstrip(".")
        name_end = start + len(name)
        prefix = text[max(0, start - 64) : start].rpartition("\n")[2]
        kind = classify_name(name)
        if kind <= WEAK and prefix[-1:] == " " and name.isalpha():  # a name of two words, such as "API key"
            kind = classify_name(f"{prefix[:-1].rpartition(' ')[2]} {name}".lower())
        # In `afleet secret exec VARIABLE=NAME`, the value is the name of a secret.
        if kind == NONE or ("secret exec " in prefix and " -- " not in prefix):
            continue
        span = read_generated_literal(raw_text, name, name_end, prefix) if kind > WEAK else None
        span = span or read_assignment(text, name, name_end, kind, prefix)
        if (not span or span[2] < LIKELY) and text[name_end : name_end + 1] == " ":
            span = read_sentence(text, name, name_end, kind) or span
        if span and span[2] >= confidence:
            position = extend_value(text, span[0], span[1])
            yield span[0], position, span[2]


def _match_name_length(text: str, position: int) -> int:
    match = _NAME_PART.match(text, position)
    return len(match[0]) if match else 0
