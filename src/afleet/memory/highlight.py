"""Find where a text matches a query, by the rules of the search: terms, their stems, and substrings."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise

from afleet.pack.search import terms
from afleet.pack.search.ranking import MAX_QUERY_LENGTH, Stemmer

type Span = tuple[int, int]  # a start index and an exclusive end index

WORD_PATTERN = re.compile(r"\S+")
RUN_PATTERN = re.compile(f"([{terms.UNSPACED_SCRIPTS}]+)|[^{terms.UNSPACED_SCRIPTS}]+")


def find_match_spans(texts: list[str], query: str) -> list[list[Span]]:
    """Return the sorted, disjoint spans that match `query` in each of `texts`."""
    query_words = query[:MAX_QUERY_LENGTH].split()
    if not query_words:
        return [[] for _ in texts]
    words = {word for text in texts for word in text.split()}
    spans_by_word = _match_words(words, query_words)
    return [
        [
            (word.start() + start, word.start() + end)
            for word in WORD_PATTERN.finditer(text)
            for start, end in spans_by_word[word[0]]
        ]
        for text in texts
    ]


def _match_words(words: set[str], query_words: list[str]) -> dict[str, list[Span]]:
    query_terms = terms.extract_terms(" ".join(query_words))
    # A stop word such as "a" would match everywhere, so it counts only if the query has nothing else.
    literals = [word for word in query_words if terms.extract_terms(word)] or query_words
    literal_pattern = re.compile("|".join(re.escape(word.casefold()) for word in literals))
    terms_by_word = {word: list(_iter_term_spans(word)) for word in words}
    stemmer = Stemmer()
    with closing(stemmer.db):
        query_stems = set(stemmer.stem_terms(query_terms).values())
        stems = stemmer.stem_terms(term for pairs in terms_by_word.values() for term, _ in pairs)
    return {
        word: _merge_spans(
            [span for term, span in term_spans if stems.get(term) in query_stems]
            + _find_literal_spans(word, literal_pattern)
        )
        for word, term_spans in terms_by_word.items()
    }


def _find_literal_spans(word: str, pattern: re.Pattern[str]) -> list[Span]:
    spans = [match.span() for match in pattern.finditer(word.casefold())]
    if not spans or word.isascii():
        return spans
    # Case folding can lengthen a word: "ß" becomes "ss".
    indexes = [index for index, character in enumerate(word) for _ in character.casefold()]
    return [(indexes[start], indexes[end - 1] + 1) for start, end in spans]


def _iter_term_spans(word: str) -> Iterator[tuple[str, Span]]:
    """Yield each term that the index has for `word`, with its span in `word`."""
    normalized, source_spans = _normalize_word(word)
    for run in RUN_PATTERN.finditer(normalized):
        if run[1]:
            starts = range(run.start(), max(run.start() + 1, run.end() - 1))
            located_terms = [
                (term, (start, start + len(term)))
                for start in starts
                if (term := normalized[start : min(start + 2, run.end())])
            ]
        else:
            located_terms = list(_iter_compound_terms(run[0], run.start()))
        for term, (start, end) in located_terms:
            yield term, (source_spans[start][0], source_spans[end - 1][1]) if source_spans else (start, end)


def _iter_compound_terms(text: str, offset: int) -> Iterator[tuple[str, Span]]:
    """Yield the parts of each identifier or path in `text`, and each adjacent pair joined."""
    for compound in re.finditer(terms.COMPOUND_PATTERN, text):
        parts = []
        end = 0
        for part in re.split(terms.PART_BOUNDARY_PATTERN, compound[0]):
            start = compound[0].index(part, end)
            end = start + len(part)
            parts.append((part, offset + compound.start() + start, offset + compound.start() + end))
        pairs = [(first[0] + second[0], first[1], second[2]) for first, second in pairwise(parts)]
        for part, start, end in parts + pairs:
            for term in terms.normalize_terms([part]):
                yield term, (start, end)


def _normalize_word(word: str) -> tuple[str, list[Span]]:
    """Return `word` without accents, and the source span of each character. ASCII needs no spans."""
    if word.isascii():
        return word, []
    characters = []
    source_spans = []
    start = 0
    for grapheme in map(str, unicodedata.iter_graphemes(word)):
        for character in terms.remove_accents(grapheme):
            characters.append(character)
            source_spans.append((start, start + len(grapheme)))
        start += len(grapheme)
    return "".join(characters), source_spans


def _merge_spans(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged
