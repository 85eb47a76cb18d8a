"""Run every rule over a text, and merge what they find."""

from __future__ import annotations

import re
from collections.abc import Iterable

from . import CERTAIN, fingerprints, formats

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import Span

_COLOR_CODE = r"(?:\x1b|\\(?:e|033|x1[bB]|u001[bB]))\[[\d;]{0,20}[mK]"
_ESCAPED_WHITESPACE = {r"\\n": "  \n", r"\n": " \n", r"\r": "  ", r"\t": "  "}
_ASCII_LOWERCASE = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}


def scan_text(
    text: str, confidence: int, known_values: Iterable[str] = (), *, with_vault: bool = True
) -> list[Span]:
    visible_text = _blank_escapes(text)
    spans = [
        *(fingerprints.find_vault_values(text) if with_vault else ()),
        *fingerprints.find_known_values(text, known_values),
        *formats.find_tokens(visible_text, confidence),
        *formats.find_key_blocks(visible_text),
    ]
    if confidence < CERTAIN:
        from . import names, positions

        lowercase_text = visible_text.lower()
        if len(lowercase_text) != len(text):  # U+0130 becomes two characters, which would shift the offsets
            lowercase_text = visible_text.translate(_ASCII_LOWERCASE)
        if any(stem in lowercase_text for stem in names.STEMS):
            from . import labels  # compiling its patterns takes longer than scanning a short text

            spans += labels.find_labelled(visible_text, lowercase_text, confidence, text)
        spans += positions.find_positional(visible_text, lowercase_text, confidence)
    return _merge_overlaps(spans)


def _blank_escapes(text: str) -> str:
    """Return `text` with whitespace of the same length for colour codes and escaped line ends."""
    if "\x1b" in text or "\\" in text:
        text = re.sub(_COLOR_CODE, lambda match: " " * len(match[0]), text)
        for escape, whitespace in _ESCAPED_WHITESPACE.items():
            text = text.replace(escape, whitespace)
    return text


def _merge_overlaps(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end, confidence in sorted(spans):
        if merged and start < merged[-1][1]:
            previous = merged.pop()
            merged.append((previous[0], max(previous[1], end), max(previous[2], confidence)))
        else:
            merged.append((start, end, confidence))
    return merged
