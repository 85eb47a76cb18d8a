"""Decide quickly whether a file of any size may hold a credential."""

from __future__ import annotations

import re

from . import DOUBTFUL, find_spans
from .variables import extract_credential

MAX_SCAN_BYTES = 256 * 1024  # bytes that the rules read; with more candidate text, encrypting is cheaper
CHUNK_SIZE = 256 * 1024  # small enough to stay in the CPU cache between the searches
CONTEXT_SIZE = 256  # bytes on each side of a literal
# Almost every labelled or positional credential is close to one of these.
_LITERALS = (b"pass", b"pw", b"secret", b"token", b"key", b"auth", b"cred", b"cookie", b"bearer", b"hook")
# A search for a single byte is memchr, which is several times faster.
_MARKERS = (b"@", b"|", b"?", b" -")
_LONG_WORD = b"a" * 16
_ALPHANUMERIC = bytes(ord("a") if bytes([code]).isalnum() else ord(" ") for code in range(256))
_PAIR = re.compile(r'"([\w.-]{1,80})"\s{0,3}:\s{0,3}"([^"\n]{1,4000})"')


def scan_bytes(data: bytes) -> bool:
    if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        data = data.decode("utf-16", "replace").encode()
    candidates = data if len(data) <= MAX_SCAN_BYTES else _extract_candidates(data)
    if candidates is None:
        return True
    text = candidates.decode(errors="replace")
    if find_spans(text, DOUBTFUL):
        return True
    return any(extract_credential(name, value) for name, value in set(_PAIR.findall(text)))


def _extract_candidates(data: bytes) -> bytes | None:
    """Return the distinct text around each literal and long word, or None if it exceeds `MAX_SCAN_BYTES`."""
    windows: set[bytes] = set()
    total_size = 0
    for offset in range(0, len(data), CHUNK_SIZE):
        chunk = data[offset : offset + CHUNK_SIZE + 32]
        lowercase_chunk = chunk.lower()
        searches = [(lowercase_chunk, literal) for literal in (*_LITERALS, *_MARKERS)]
        for haystack, literal in (*searches, (chunk.translate(_ALPHANUMERIC), _LONG_WORD)):
            index = haystack.find(literal)
            while index >= 0:
                window = data[max(0, offset + index - CONTEXT_SIZE) : offset + index + 2 * CONTEXT_SIZE]
                windows.add(window)
                total_size += len(window)
                if total_size > MAX_SCAN_BYTES:
                    return None
                next_index = index + CONTEXT_SIZE
                if literal == _LONG_WORD:  # its start is enough to rate it, so skip to its end
                    word_end = haystack.find(b" ", index)
                    next_index = max(next_index, word_end if word_end >= 0 else len(haystack))
                index = haystack.find(literal, next_index)
    return b"\n".join(windows)
