"""Validators for parsed YAML and JSON. A validator yields every mismatch, not only the first."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
lazy import difflib

from afleet.repo import source_cache
lazy from afleet.pack.credentials import mask_credentials

KeyPath = tuple[str | int, ...]
Mismatches = Iterator[tuple[KeyPath, str]]  # the location of each invalid value, and the message
Validator = Callable[[object, KeyPath], Mismatches]

MAX_DISPLAYED_VALUE_LENGTH = 60


class WarningMessage(str):
    """A mismatch message that is only a warning: the value is kept and the deploy continues."""


def format_suggestion(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """Return ` Did you mean "x"?` for the choice closest to `word`, or "" if none is close."""
    choices_by_lowercase = {choice.lower(): choice for choice in choices}
    matches = _find_closest_match(word.lower(), sorted(choices_by_lowercase), cutoff)
    return f' Did you mean "{choices_by_lowercase[matches[0]]}"?' if matches else ""


@source_cache.memoize
def _find_closest_match(word: str, choices: list[str], cutoff: float) -> list[str]:
    return difflib.get_close_matches(word, choices, 1, cutoff)


def format_key_path(key_path: KeyPath) -> str:
    components = (
        f"[{component}]" if isinstance(component, int) else f".{component}" for component in key_path
    )
    return "".join(components).lstrip(".")


def make_mismatch(key_path: KeyPath, value: object, expected: str) -> tuple[KeyPath, str]:
    """Return the mismatch for an invalid `value`. `expected` completes the sentence "... must be"."""
    serialized = "empty" if value is None else json.dumps(value, ensure_ascii=False, default=str)
    actual = mask_credentials(serialized)[:MAX_DISPLAYED_VALUE_LENGTH]
    return key_path, f"{format_key_path(key_path) or 'the file'} is {actual}, but must be {expected}."


def make_validator(expected: str, predicate: Callable[[object], object]) -> Validator:
    """Return a validator that accepts the values for which `predicate` is true."""

    def validate(value: object, key_path: KeyPath) -> Mismatches:
        if predicate(value):
            return
        _, message = make_mismatch(key_path, value, expected)
        if is_quoted_literal(value) and predicate(json.loads(str(value))):
            message += " Remove the quotes."
        yield key_path, message

    return validate


def is_quoted_literal(value: object) -> bool:
    """Return whether `value` is a string that would be a boolean or an integer without its quotes."""
    return isinstance(value, str) and bool(re.fullmatch(r"true|false|0|[1-9][0-9]{0,17}", value))


def make_pattern_validator(pattern: str, expected: str) -> Validator:
    return make_validator(expected, lambda value: isinstance(value, str) and re.fullmatch(pattern, value))


def make_git_url_validator(expected: str) -> Validator:
    def validate(value: object, key_path: KeyPath) -> Mismatches:
        if isinstance(value, str) and re.match(r"https?://([^/@]*:[^/]*|[^/@]{20,})@", value, re.IGNORECASE):
            advice = "Remove it, and use git's credential helper."
            yield key_path, f"{format_key_path(key_path)} holds a password or token. {advice}"
        else:
            # git would parse a leading dash as an option.
            yield from make_pattern_validator(r"[^\s-][^\0\n]*", expected)(value, key_path)

    return validate


def make_enum_validator(*choices: str) -> Validator:
    return make_validator("one of " + ", ".join(choices), lambda value: value in choices)


def make_range_validator(minimum: int, maximum: int) -> Validator:
    return make_validator(
        f"a whole number from {minimum} to {maximum}",
        lambda value: type(value) is int and minimum <= value <= maximum,
    )


ANY_VALUE = make_validator("anything", lambda value: True)
STRING = make_validator("text, in quotes", lambda value: isinstance(value, str))
BOOLEAN = make_validator("true or false", lambda value: isinstance(value, bool))
NUMBER = make_validator("a number", lambda value: type(value) in (int, float))
NAME = make_pattern_validator(
    r"\w[\w.-]{0,63}", "a name of up to 64 letters, digits, dots, dashes and underscores"
)
PUBLIC_KEY = make_pattern_validator(
    r"age1[0-9a-z]{58}|ssh-ed25519 [A-Za-z0-9+/]{68}", 'a public key: "age1..." or "ssh-ed25519 ..."'
)


# scripts/reference.py lists the config keys by inspecting the closure variables `item`, `key` and `fields`.
def make_list_validator(item: Validator) -> Validator:
    def validate(value: object, key_path: KeyPath) -> Mismatches:
        if not isinstance(value, list):
            yield make_mismatch(key_path, value, "a list, such as [a, b]")
            return
        for index, entry in enumerate(value):
            yield from item(entry, (*key_path, index))

    return validate


def make_map_validator(item: Validator, key: Validator = ANY_VALUE) -> Validator:
    def validate(value: object, key_path: KeyPath) -> Mismatches:
        if not isinstance(value, dict):
            yield make_mismatch(key_path, value, "a map of names to values")
            return
        for name, entry in value.items():
            yield from key(name, (*key_path, name))
            yield from item(entry, (*key_path, name))

    return validate


def make_record_validator(
    fields: Mapping[str, Validator], *, required: Iterable[str] = (), third_party: bool = False
) -> Validator:
    """Return a validator for a map with the keys in `fields`.

    A `third_party` map, whose schema is another program's, may have unknown keys.
    In afleet's own maps, a key whose value is None counts as absent.
    """

    def validate(value: object, key_path: KeyPath) -> Mismatches:
        if value is None and not third_party:
            value = {}
        if not isinstance(value, dict):
            yield make_mismatch(key_path, value, "a map with keys such as " + ", ".join(list(fields)[:3]))
            return
        for name in required:
            if value.get(name) is None:
                yield key_path, f'{format_key_path(key_path) or "the file"} has no "{name}". Add it.'
        for name, entry in value.items():
            if name in fields:
                if third_party or entry is not None:
                    yield from fields[name](entry, (*key_path, name))
            elif not third_party:
                hint = format_suggestion(name, fields) or f" Known keys: {', '.join(fields)}."
                location = f" in {format_key_path(key_path)}" if key_path else ""
                yield (*key_path, name), f'unknown key "{name}"{location}.{hint}'

    return validate
