"""Random words that have neither a known format nor a label, rated by what is near them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from . import DOUBTFUL, LIKELY, values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import Span

_UNKNOWN_ISSUER = (
    r"(?:^|(?<=[^\w-]))(?:[a-z0-9]{1,12}[_-]){0,2}(?:sk|pat|token|tok|secret|live|(key|api|prod|test))"
    r"[_-](?:[a-z0-9]{1,8}[_-])?([A-Za-z0-9]{24,}[\w-]*)"
)
# A key in base62 or base64url, or the 40 base64 characters of an AWS secret key.
_WORD = r"(?<![\w+/.-])(?:[A-Za-z0-9+/]{40}|[\w-]{24,128})(?![\w+/=-]|\.\w)"
_TOPIC = (
    r"(?i:passw|secret|token|key|auth(?!or\b)|cred|log ?in|\bapi|client|bearer|refresh|access|sign)|A[KS]IA"
    r"|\s-[a-zA-Z] [\"']?$|[?&]\w{1,20}=$"
)
# What precedes, or starts, an identifier, a digest or a public key.
_PUBLIC_LABEL = (
    r"(?:(?i:\b(?:id|sid|kid|v|list)|_id|hash|sha\d*|digest|checksum|integrity|nonce|etag|cursor|fingerprint"
    r"|thumbprint|(?:public|pub|site|publishable|cache|idempotency|websocket)[ _-]?key|(?:page|next)_?token)"
    r"|[a-z]I[dD])s?(?: is)?\W{1,6}$"
)
_PUBLIC_PREFIX = r"sha\d|0x|AAAA|Qm|[a-z]{2,12}[_-][A-Za-z0-9]{14,31}$|pk_"


def find_random_words(text: str, run: re.Match[str], confidence: int) -> Iterator[Span]:
    """Yield the keys in `run`, a match of consecutive token characters in `text`."""
    offset = run.start()
    for match in re.finditer(_UNKNOWN_ISSUER, run[0]):
        # A digest is a common suffix of a cache key or an image tag.
        is_token = values.is_mixed_case_random if match[1] else values.is_random
        if is_token(match[2]) and not values.is_placeholder(match[2][:200]):
            yield offset + match.start(), offset + match.end(), LIKELY
    for match in re.finditer(_WORD, run[0]):
        start = offset + match.start()
        end = offset + match.end()
        before = text[max(0, start - 80) : start]
        if not _is_key(match[0]) or _is_in_base64_block(before, text[end : end + 80]):
            continue
        line = before.rpartition("\n")[2]
        if re.search(_PUBLIC_LABEL, line):
            continue
        if re.search(_TOPIC, line):
            yield start, end, LIKELY
        elif confidence <= DOUBTFUL and len(match[0]) >= 32:
            yield start, end, DOUBTFUL


def _is_key(word: str) -> bool:
    is_fragmented = len(values.split_words(word)) * 3.2 > len(word)
    return (
        is_fragmented
        and values.is_mixed_case_random(word)
        and not (re.match(_PUBLIC_PREFIX, word) or values.is_placeholder(word))
    )


def _is_in_base64_block(before: str, after: str) -> bool:
    """Return whether the text between `before` and `after` is one line of a certificate or the like."""
    return bool(
        re.search(r"(?:[\w+/]{60}|-----)[\s\"'+]+$", before) or re.match(r"[\s\"'+]+[\w+/]{60}", after)
    )
