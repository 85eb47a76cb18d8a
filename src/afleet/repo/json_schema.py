"""Validate a value against the subset of JSON Schema that claude_settings.json uses.

The `jsonschema` package takes longer to import than a deploy takes, and lacks our one extension:
`tolerated` lists the kinds of invalid value at a node that do not make Claude Code ignore the whole file.
"""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple, TypeGuard

from afleet.pack.json_types import JsonObject
from afleet.repo.schema import KeyPath, format_key_path, is_quoted_literal, make_mismatch

Schema = JsonObject

MISSING_KEY = "missing key"
UNKNOWN_KEY = "unknown key"
MAX_SAFE_INTEGER = 2**53 - 1  # JavaScript's; the schema uses it to mean "no maximum"
JSON_TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
TYPE_DESCRIPTIONS = {
    "null": "null",
    "boolean": "true or false",
    "number": "a number",
    "integer": "a whole number",
    "string": "text, in quotes",
    "array": "a list, such as [a, b]",
    "object": "a map of names to values",
}
CONSTRAINT_DESCRIPTIONS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "above {}",
    "maximum": "at most {}",
    "minLength": "of length {} or more",
    "maxLength": "of length {} or less",
    "minItems": "of length {} or more",
    "pattern": "matching {}",
    "format": "a URL",
}


class Violation(NamedTuple):
    key_path: KeyPath
    message: str
    schema: Schema
    kind: str  # from `get_value_kind`, or MISSING_KEY or UNKNOWN_KEY

    @property
    def is_tolerated(self) -> bool:
        return self.kind in self.schema.get("tolerated", ())


def get_value_kind(value: object) -> str:
    """Return the JSON type of `value`. Some keys convert a quoted boolean, so that is a kind of its own."""
    return "quoted boolean" if value in ("true", "false") else JSON_TYPES[type(value)]


def find_violations(value: object, schema: Schema, key_path: KeyPath = ()) -> Iterator[Violation]:
    if "anyOf" in schema:
        yield from _check_union(value, schema, key_path)
    elif not _has_type(value, schema) or not _meets_constraints(value, schema):
        yield _make_violation(value, schema, key_path)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from find_violations(item, schema.get("items", {}), (*key_path, index))
    elif isinstance(value, dict):
        yield from _check_object(value, schema, key_path)


def _check_object(value: JsonObject, schema: Schema, key_path: KeyPath) -> Iterator[Violation]:
    properties = schema.get("properties", {})
    additional = schema.get("additionalProperties", {})
    for name in schema.get("required", ()):
        if name not in value:
            expected = _describe_schema(properties[name])
            message = f'{format_key_path(key_path)} has no "{name}". Add it, as {expected}.'
            yield Violation(key_path, message, properties[name], MISSING_KEY)
    for name, entry in value.items():
        if name in properties or additional:
            yield from find_violations(entry, properties.get(name, additional), (*key_path, name))
        elif additional is False:
            message = (
                f'unknown key "{name}" in {format_key_path(key_path)}. Known keys: {", ".join(properties)}.'
            )
            yield Violation((*key_path, name), message, schema, UNKNOWN_KEY)


def _check_union(value: object, schema: Schema, key_path: KeyPath) -> Iterator[Violation]:
    branches = [branch for branch in schema["anyOf"] if _has_type(value, branch)]
    if any(not any(find_violations(value, branch, key_path)) for branch in branches):
        return
    if not branches or not isinstance(value, dict | list):
        yield _make_violation(value, schema, key_path)
    elif isinstance(value, dict) and len(branches) > 1:
        # The first required key of each branch is the discriminator, such as a hook's `type`.
        name = branches[0]["required"][0]
        discriminators = [branch["properties"][name].get("enum", []) for branch in branches]
        selected = [
            branch
            for branch, choices in zip(branches, discriminators, strict=True)
            if value.get(name) in choices
        ]
        if selected:
            yield from find_violations(value, selected[0], key_path)
        else:
            expected = {"enum": [choice for choices in discriminators for choice in choices]}
            discriminator_schema = {"required": [name], "properties": {name: expected}}
            for violation in _check_object(value, discriminator_schema, key_path):
                yield violation._replace(schema=branches[0]["properties"][name])
    else:
        yield from find_violations(value, branches[0], key_path)


def _has_type(value: object, schema: Schema) -> bool:
    actual = JSON_TYPES[type(value)]
    if schema.get("type") == "integer":
        return _is_number(value) and value % 1 == 0
    return bool(schema.get("type", actual) == actual)


def _is_number(value: object) -> TypeGuard[float]:
    return JSON_TYPES[type(value)] == "number"


def _meets_constraints(value: object, schema: Schema) -> bool:
    if "enum" in schema:
        return value in schema["enum"]
    if isinstance(value, str | list):
        minimum_length = schema.get("minLength") or schema.get("minItems") or 0
        if not minimum_length <= len(value) <= schema.get("maxLength", len(value)):
            return False
    if isinstance(value, str):
        is_uri = schema.get("format") != "uri" or re.match(r"\s*[A-Za-z][A-Za-z0-9+.-]*:(?!//$)", value)
        return bool(is_uri and re.search(schema.get("pattern", ""), value, re.ASCII))
    if _is_number(value):
        is_above = "exclusiveMinimum" not in schema or value > schema["exclusiveMinimum"]
        return bool(is_above and schema.get("minimum", value) <= value <= schema.get("maximum", value))
    return True


def _make_violation(value: object, schema: Schema, key_path: KeyPath) -> Violation:
    _, message = make_mismatch(key_path, value, _describe_schema(schema))
    if is_quoted_literal(value) and not any(find_violations(json.loads(str(value)), schema)):
        message += " Remove the quotes."
    return Violation(key_path, message, schema, get_value_kind(value))


def _describe_schema(schema: Schema) -> str:
    if "anyOf" in schema:
        return " or ".join(dict.fromkeys(map(_describe_schema, schema["anyOf"])))
    if "enum" in schema:
        choices = ", ".join(map(json.dumps, schema["enum"]))
        return f"one of {choices}" if len(schema["enum"]) > 1 else choices
    constraints = [
        text.format(schema[keyword])
        for keyword, text in CONSTRAINT_DESCRIPTIONS.items()
        if keyword in schema and schema[keyword] != MAX_SAFE_INTEGER
    ]
    return ", ".join([TYPE_DESCRIPTIONS.get(schema.get("type", ""), "any value"), *constraints])
