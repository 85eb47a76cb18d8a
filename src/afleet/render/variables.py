"""The variables that templates receive, and the merging of the fleet's and the machine's `vars`."""

import functools
from collections.abc import Iterator
from typing import TypedDict

from afleet.repo import formats, inventory, source_cache
from afleet.repo.model import Fleet, Machine
from afleet.repo.schema import KeyPath, format_key_path
from afleet.repo.tree import Tree
from afleet.repo.validation import ValidationErrors
lazy from afleet.pack.json_types import JsonObject

# YAML 1.1 reads these as booleans, and they are also the codes of a country and a province.
AMBIGUOUS_WORDS = ("NO", "ON")


class TemplateVariables(TypedDict):
    machine: str
    platform: str
    distribution: str
    wsl: bool
    home: str
    user: str
    claude_dir: str
    vars: dict[str, object]


class SpelledBoolean(int):
    """A YAML boolean that prints with its original spelling, so that `off` does not become `False`."""

    spelling: str

    def __repr__(self) -> str:
        return self.spelling

    def __eq__(self, other: object) -> bool:
        return other in (self.spelling, bool(self))

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = int.__hash__


def merge_variables(
    fleet: Fleet, machine: Machine, sources: Tree, problems: ValidationErrors
) -> dict[str, object]:
    """Return the fleet's `vars` overridden by the machine's. A key without a value overrides nothing."""
    merged: dict[str, object] = {}
    for values, path, key_path in (
        (fleet.settings.get("vars", {}), inventory.SETTINGS_PATH, ("vars",)),
        (machine.vars, inventory.MACHINES_PATH, ("machines", machine.name, "vars")),
    ):
        if values and path in sources:
            spellings = _parse_spellings(sources[path].data)
            for key in key_path:
                spellings = spellings[key]
            values = {name: _apply_spellings(value, spellings[name]) for name, value in values.items()}
            for location, word in _find_ambiguous_words(values, key_path):
                message = f"is {word}, a boolean in conditions and in JSON. Quote it, or write true or false."
                problems.warn(path, f"{format_key_path(location)} {message}", location)
        merged |= {name: value for name, value in values.items() if value is not None or name not in merged}
    return merged


@source_cache.memoize
@functools.lru_cache(maxsize=2)
def _parse_spellings(data: bytes) -> JsonObject:
    """Parse `data` with each boolean as the string that the file has."""
    document: JsonObject = formats.parse_yaml(data, booleans_as_text=True)
    return document


def _apply_spellings(value: object, spelling: object) -> object:
    """Return `value` with each boolean as a `SpelledBoolean`. `spelling` has the same structure."""
    if isinstance(value, dict) and isinstance(spelling, dict):
        return {name: _apply_spellings(entry, spelling[name]) for name, entry in value.items()}
    if isinstance(value, list) and isinstance(spelling, list):
        return list(map(_apply_spellings, value, spelling, strict=True))
    if isinstance(value, bool):
        boolean = SpelledBoolean(value)
        boolean.spelling = str(spelling)
        return boolean
    return value


def _find_ambiguous_words(value: object, key_path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(value, dict):
        for key, entry in value.items():
            yield from _find_ambiguous_words(entry, (*key_path, key))
    elif isinstance(value, list):
        for index, entry in enumerate(value):
            yield from _find_ambiguous_words(entry, (*key_path, index))
    elif isinstance(value, SpelledBoolean) and value.spelling in AMBIGUOUS_WORDS:
        yield key_path, value.spelling
