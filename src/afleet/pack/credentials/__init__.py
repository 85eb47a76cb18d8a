"""The credential detector.

Masking stored text favours precision: it uses findings of at least `LIKELY` confidence. A check before text
enters git favours recall: it also uses `DOUBTFUL` ones. The rules are imported on first use, because most
hook calls scan no text.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    Span = tuple[int, int, int]  # the start and end offsets of a value, and the confidence

MASK = "[masked]"
# Confidence levels.
DOUBTFUL = 1
LIKELY = 2
CERTAIN = 3
ALLOW_MARKERS = ("afleet:allow", "gitleaks:allow", "pragma: allowlist secret")  # on a line with a fake value


def find_spans(text: str, confidence: int = LIKELY, known_values: Iterable[str] = ()) -> list[Span]:
    """Return the credentials of at least `confidence` in `text`, sorted and without overlaps."""
    if not text:
        return []
    from .scan import scan_text

    return scan_text(text, confidence, known_values)


def mask_spans(text: str, spans: list[Span]) -> str:
    """Return `text` with `MASK` for each of `spans`."""
    parts = []
    position = 0
    for start, end, _ in spans:
        parts += [text[position:start], MASK]
        position = end
    return "".join(parts) + text[position:]


def mask_credentials(text: str, confidence: int = LIKELY) -> str:
    """Return `text` with `MASK` for each credential of at least `confidence`."""
    return mask_spans(text, find_spans(text, confidence))


def get_line_numbers(text: str, spans: list[Span]) -> list[int]:
    """Return the 1-based numbers of the lines on which `spans` start."""
    line_numbers = []
    position = 0
    line_number = 1
    for start, _, _ in spans:
        line_number += text.count("\n", position, start)
        position = start
        line_numbers.append(line_number)
    return list(dict.fromkeys(line_numbers))


def find_unmarked_lines(text: str, confidence: int, known_values: Iterable[str] = ()) -> dict[int, int]:
    """Map each line number with a credential, and none of `ALLOW_MARKERS`, to its highest confidence."""
    spans = find_spans(text, confidence, known_values)
    lines = text.split("\n") if spans else []
    confidence_by_line = {
        line_number: level
        for level in range(confidence, CERTAIN + 1)
        for line_number in get_line_numbers(text, [span for span in spans if span[2] == level])
        if not any(marker in lines[line_number - 1] for marker in ALLOW_MARKERS)
    }
    return dict(sorted(confidence_by_line.items()))


def describe_masking(text: str) -> str:
    """Return the notice for the author of `text`, or an empty string if masking would not change it."""
    return format_notice(get_line_numbers(text, find_spans(text)))


def format_notice(line_numbers: list[int]) -> str:
    if not line_numbers:
        return ""
    listed = ", ".join(map(str, line_numbers[:10]))
    if len(line_numbers) > 10:
        listed += " and more"
    noun = "lines" if len(line_numbers) > 1 else "line"
    return (
        f"What looks like a credential became {MASK} on {noun} {listed}. "
        "To share one, store it with `afleet secret set NAME` and give the name."
    )


def may_contain_credential(data: bytes) -> bool:
    """Return whether a file's `data` may contain a credential. False positives are accepted."""
    from .prefilter import scan_bytes

    return scan_bytes(data)
