"""Strict checks of structured configuration: environment variables, headers, arguments and URLs."""

from __future__ import annotations

import re

from . import DOUBTFUL, find_spans, values
from .names import classify_name

_SCHEME = re.compile(r"(?:bearer|basic|token) +", re.I)
_RUN = re.compile(r"(?<![\w@:#+=-])[\w+=-]{20,}", re.A)


def has_random_word(text: str) -> bool:
    """Return whether `text` has a random word, since some servers take a key with no label."""
    return any(
        values.is_random(run) and not values.is_placeholder(run) and max(map(len, re.split("[_-]", run))) > 15
        for run in _RUN.findall(text)
    )


def extract_credential(name: str, value: str) -> str:
    """Return the credential in a variable or header, without a scheme such as `Bearer`, or else ""."""
    scheme = _SCHEME.match(value)
    bare = value[scheme.end() :] if scheme else value
    is_literal = len(bare) > 3 and not (values.is_placeholder(bare) or values.is_location(bare))
    is_named = (scheme or classify_name(name)) and is_literal and not re.fullmatch(r"\d{1,5}|\d+000", bare)
    is_random = "/" not in bare and has_random_word(bare)
    return bare if is_named or is_random or find_spans(value, DOUBTFUL) else ""
