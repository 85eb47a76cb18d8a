"""The validator for `commands:` in hooks/hooks.yaml: the operator's rules to ask about or deny a command."""

import re
lazy import unicodedata

from afleet.repo.schema import (
    STRING,
    KeyPath,
    Mismatches,
    Validator,
    format_key_path,
    make_list_validator,
    make_mismatch,
    make_pattern_validator,
    make_record_validator,
)
lazy from afleet.pack.hook_config import CommandRule
lazy from afleet.pack.json_types import JsonObject
lazy from afleet.pack.shell.builtins import BUILTINS
lazy from afleet.pack.shell.wrappers import WRAPPERS

DECISIONS = ("ask", "deny")
# Shell or regular expression syntax, typographic quotes and dashes, or punctuation: none would ever match.
FOREIGN_SYNTAX = re.compile(r"""['"`;&<>(){}\[\]^$\\\u2013\u2014\u2018-\u201d]|,$|\w\.$|^\.\*$""")


def _validate_pattern(value: object, key_path: KeyPath) -> Mismatches:
    if not isinstance(value, str) or not value.split():
        yield make_mismatch(key_path, value, 'a program and its arguments, such as "terraform apply|destroy"')
    elif error := _find_program_error(value.split()) or _find_word_error(value.split()):
        yield make_mismatch(key_path, value, error)


def _validate_exception(value: object, key_path: KeyPath) -> Mismatches:
    if not isinstance(value, str) or len(value.split()) != 1:
        yield make_mismatch(key_path, value, 'one argument, such as "--dry-run" or "--context=dev"')
    elif error := _find_word_error(value.split()):
        yield make_mismatch(key_path, value, error)


def _find_program_error(words: list[str]) -> str | None:
    """Return what the pattern `words` must be instead, if the guard could never see its program."""
    for program in filter(None, words[0].lower().split("|")):
        if "/" in program or "=" in program or program.startswith("-"):
            return "a pattern that starts with a program's name, without its directory"
        for name in (program, " ".join([program, *words[1:2]]), " ".join([program, *words[1:3]])):
            if name in WRAPPERS or name in ("xargs", "parallel"):
                return f'a pattern for the program that "{name}" runs, because the guard removes wrappers'
        if program in BUILTINS:
            return f'a pattern for a program, and "{program}" is a shell builtin'
    return None


def _find_word_error(words: list[str]) -> str | None:
    for word in words:
        alternatives = word.split("|")
        if not all(alternatives):
            return 'written with a word on each side of "|", and no space'
        has_full_width_letters = unicodedata.normalize("NFKC", word) != unicodedata.normalize("NFC", word)
        if FOREIGN_SYNTAX.search(word) or has_full_width_letters:
            return 'plain words, with "*" and "|" as the only syntax, and no quotes'
        if word.startswith("-") and not all(alternative.startswith("-") for alternative in alternatives):
            return 'written with an option in each alternative, such as "--context=a|--context=b"'
    return None


def _make_rule_validator(fields: dict[str, Validator]) -> Validator:
    """Return a validator for a record of `fields` that has exactly one decision."""

    def validate(value: object, key_path: KeyPath) -> Mismatches:
        mismatches = list(make_record_validator(fields)(value, key_path))
        yield from mismatches
        rule = value if isinstance(value, dict) else {}
        if not mismatches and sum(rule.get(decision) is not None for decision in DECISIONS) != 1:
            yield key_path, f'{format_key_path(key_path)} must have exactly one of "ask" and "deny".'

    return validate


SQL_KEYWORDS = make_pattern_validator(r"\s*\w+(\s+\w+)*\s*", 'keywords, such as "drop table"')
COMMAND_RULES = make_list_validator(
    _make_rule_validator(
        {
            **dict.fromkeys(DECISIONS, _validate_pattern),
            "unless": make_list_validator(_validate_exception),
            "sql": make_list_validator(SQL_KEYWORDS),
            "reason": STRING,
        }
    )
)


def parse_command_rules(entries: list[JsonObject]) -> list[CommandRule]:
    """Return the rules for machine.json. A value that failed validation is None, and is skipped."""
    return [
        {
            "decision": decision,
            "pattern": " ".join(entry[decision].split()),
            "unless": [word.strip() for word in entry.get("unless") or () if word],
            "sql": entry.get("sql") or [],
            "reason": (entry.get("reason") or "").strip(),
        }
        for entry in entries
        for decision in DECISIONS
        if entry and entry.get(decision)
    ]
