"""Recognise the values of vault secrets without decrypting them, which the pack cannot do.

A fingerprint is a value's first two characters, its length and its salted digest. The file is stored
beside the machine's key, whose reader can decrypt the values anyway.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping

from .. import files
from ..paths import get_local_paths
from . import CERTAIN, values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    from . import Span

    class _Fingerprints(TypedDict):
        format: int
        salt: str
        values: dict[str, tuple[str, int]]  # digest -> the value's first two characters and its length
        words: list[str]  # the digests of the values that the user allowed as ordinary words


FINGERPRINTS_FILE = "keys/fingerprints.json"  # in the config directory
FORMAT_VERSION = 1
MIN_VALUE_LENGTH = 6  # a shorter value occurs in other text by chance
MIN_EMBEDDED_LENGTH = 12  # a shorter value counts only as a whole word
MAX_WORD_LENGTH = 20
MAX_LABEL_DISTANCE = 60  # characters before a word, on its line
_LABEL_PATTERN = r"pass(?:word|wd|phrase)?(?![a-z])|pwd?(?![a-z])|secret|token|key(?![a-z])|credential|bearer"
_POSITION_PATTERN = r"(?:://[^\s/]*:|\s(?:-u|--user)[ =]?\S+:|\s-p ?)[\"']?$"
_PUBLIC_NAMES = {"user", "username", "name", "email", "host", "hostname", "domain", "region", "org", "owner"}


def add_values(config_directory: str, secret_values: Mapping[str, bytes]) -> None:
    """Record `secret_values`, by name. Earlier ones stay, since a replaced value may still be valid."""
    decoded = {name: value.decode(errors="replace").strip() for name, value in secret_values.items()}
    texts = {
        text for name, value in decoded.items() if is_maskable(name, value) for text in _get_spellings(value)
    }
    if not texts:
        return
    with files.Lock(f"{config_directory}/keys/lock"):
        stored = _load_fingerprints(config_directory)
        if not stored:
            stored = {"format": FORMAT_VERSION, "salt": os.urandom(16).hex(), "values": {}, "words": []}
        added = {_compute_digest(stored["salt"], text): (text[:2], len(text)) for text in texts}
        if added.keys() - stored["values"].keys():
            stored["values"].update(added)
            files.write_private(f"{config_directory}/{FINGERPRINTS_FILE}", json.dumps(stored).encode())


def is_plain_word(text: str) -> bool:
    return len(text) <= MAX_WORD_LENGTH and text.isalpha() and text[1:].islower()


def set_word_allowed(config_directory: str, word: str, is_allowed: bool) -> bool:
    """Record whether the value `word` counts only as a credential. Return False if it has no fingerprint."""
    with files.Lock(f"{config_directory}/keys/lock"):
        stored = _load_fingerprints(config_directory)
        if not stored or (digest := _compute_digest(stored["salt"], word)) not in stored["values"]:
            return False
        stored["words"] = sorted(
            {*stored["words"], digest} if is_allowed else set(stored["words"]) - {digest}
        )
        files.write_private(f"{config_directory}/{FINGERPRINTS_FILE}", json.dumps(stored).encode())
    return True


def is_maskable(name: str, value: str) -> bool:
    """Return whether to mask `value` everywhere. A vault also holds user and host names."""
    if len(value) < MIN_VALUE_LENGTH or (value.isalpha() and values.is_placeholder(value)):
        return False
    return _PUBLIC_NAMES.isdisjoint(values.split_words(name)[-1:])


def _get_spellings(text: str) -> Iterator[str]:
    """Yield `text` as it is, JSON-escaped and URL-encoded; of a multi-line one, the key-like words."""
    from urllib.parse import quote

    if "\n" not in text:
        yield from (text, json.dumps(text)[1:-1], quote(text, safe=""))
        return
    # Such a value is a file. Its keys are also found where only a part of it is quoted or re-indented.
    for line in text.split("\n")[:200]:
        for word in line.split()[-1:]:
            is_password_line = word == line.strip() and len(word) >= 8 and values.is_complex(word)
            if is_password_line or values.is_random(word):
                yield word


def _load_fingerprints(config_directory: str) -> _Fingerprints | None:
    """Return the stored fingerprints, or None if the file is missing or damaged. A deploy replaces it."""
    try:
        stored = json.loads(files.read_file(f"{config_directory}/{FINGERPRINTS_FILE}") or b"{}")
        entries = {digest: (str(head), int(length)) for digest, (head, length) in stored["values"].items()}
        words = list(map(str, stored.get("words", ())))
        return {"format": FORMAT_VERSION, "salt": str(stored["salt"]), "values": entries, "words": words}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None


def _compute_digest(salt: str, text: str) -> str:
    import hashlib

    return hashlib.sha256((salt + text).encode(errors="replace")).hexdigest()


def find_vault_values(text: str) -> Iterator[Span]:
    stored = _load_fingerprints(get_local_paths().config)
    if not stored:
        return
    for head, length in set(stored["values"].values()):
        for start in _find_offsets(text, head, length):
            digest = _compute_digest(stored["salt"], text[start : start + length])
            if digest in stored["values"] and (digest not in stored["words"] or _is_credential(text, start)):
                yield start, start + length, CERTAIN


def _is_credential(text: str, start: int) -> bool:
    """Return whether the word at offset `start` follows a credential's label, or is a password operand."""
    prefix = text[max(0, start - MAX_LABEL_DISTANCE) : start].rpartition("\n")[2].lower()
    return bool(re.search(_LABEL_PATTERN, prefix) or re.search(_POSITION_PATTERN, prefix))


def find_known_values(text: str, known_values: Iterable[str]) -> Iterator[Span]:
    for value in known_values:
        if len(value) >= MIN_VALUE_LENGTH:
            for start in _find_offsets(text, value, len(value)):
                yield start, start + len(value), CERTAIN


def _find_offsets(text: str, head: str, length: int) -> Iterator[int]:
    """Yield each offset at which a value of `length` characters that starts with `head` could be."""
    start = text.find(head)
    while 0 <= start <= len(text) - length:
        is_embedded = text[start - 1 : start].isalnum() or text[start + length : start + length + 1].isalnum()
        if length >= MIN_EMBEDDED_LENGTH or not is_embedded or text[max(0, start - 2) : start - 1] == "-":
            yield start
        start = text.find(head, start + 1)
