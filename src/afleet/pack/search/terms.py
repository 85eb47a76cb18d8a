"""Turn text into search terms. SQLite's Porter tokenizer stems them afterwards."""

from __future__ import annotations

import re

from .vocabulary import CANONICAL_FORMS, STOP_WORDS

MAX_TERM_LENGTH = 40  # a commit id fits; longer runs are encoded data
MAX_CACHED_WORDS = 200_000
# Thai, Hangul, kana and Han, which do not mark each word with spaces.
UNSPACED_SCRIPTS = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
# The patterns are strings, because compiling one that the prompt does not need delays the hook.
COMPOUND_PATTERN = r"[^\W_]+(?:[-_./:]+[^\W_]+)*"
PART_BOUNDARY_PATTERN = (
    r"[-_./:]+|(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})"
)

_groups_by_word: dict[str, list[list[str]]] = {}


def extract_term_groups(text: str) -> list[list[str]]:
    """Return a list of terms for each word, identifier or path in `text`, in order."""
    if len(_groups_by_word) > MAX_CACHED_WORDS:
        _groups_by_word.clear()
    groups = []
    for word in text.split():
        word_groups = _groups_by_word.get(word)
        if word_groups is None:
            word_groups = _groups_by_word[word] = [group for group in _split_word(word) if group]
        groups += word_groups
    return groups


def extract_terms(text: str) -> list[str]:
    return [term for group in extract_term_groups(text) for term in group]


def _split_word(word: str) -> list[list[str]]:
    if word.isascii():
        word = word.strip("\"'`*()[],.:;!?")
        if word.isalpha() and (word.islower() or word.istitle()):
            return [normalize_terms([word])]
        return [_split_compound(compound) for compound in re.findall(COMPOUND_PATTERN, word)]
    groups = []
    for index, run in enumerate(re.split(f"([{UNSPACED_SCRIPTS}]+)", remove_accents(word))):
        if index % 2:
            groups += _split_unspaced(run)
        else:
            groups += map(_split_compound, re.findall(COMPOUND_PATTERN, run))
    return groups


def _split_compound(compound: str) -> list[str]:
    """Return the parts of an identifier or path, and each adjacent pair joined: `parse_config` as a whole."""
    parts = re.split(PART_BOUNDARY_PATTERN, compound)
    return normalize_terms(parts + [first + second for first, second in zip(parts, parts[1:])])


def _split_unspaced(run: str) -> list[list[str]]:
    """Return the overlapping character pairs of `run`. Two form a group, since they share a character."""
    pairs = [run[start : start + 2] for start in range(max(1, len(run) - 1))]
    return [pairs[start : start + 2] for start in range(0, len(pairs), 2)]


def normalize_terms(words: list[str]) -> list[str]:
    return [
        CANONICAL_FORMS.get(word, word)
        for word in map(str.casefold, words)
        if word not in STOP_WORDS and len(word) <= MAX_TERM_LENGTH
    ]


def remove_accents(word: str) -> str:
    """Return `word` without accents, and with compatibility characters such as full-width ones replaced."""
    from unicodedata import normalize

    characters = (character for character in normalize("NFKD", word) if not "\u0300" <= character <= "\u036f")
    return normalize("NFC", "".join(characters))
