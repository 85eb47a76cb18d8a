"""Credentials in sentences, and passphrases of several words."""

from __future__ import annotations

import re

from . import LIKELY, values
from .names import PASSWORD, SECRET, WEAK
from .rating import VERSIONED_WORD
from .syntax import is_expression, read_value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import Span

# Words between a label and its value in a sentence: "the password for staging is now X".
_PROSE = re.compile(
    r"(?: [\w.@'()/-]{1,30}){0,7}?(?P<verb> (?:is|was|to|be|are|remains|ist|lautet|es|est|[057])(?: now"
    r"| still| set to| just)?:? "
    r"|\)?: | = | [-\u2013\u2014] | )(?P<quote>\*\*|[\"'`])?(?=(?P<value>[^\s\"'`\\]{6,160}))"
    r"(?=[^\s\"'`\\]{0,159}[\d!@#$%^&*])"
)
_ADJECTIVE = re.compile(
    r"(?:ed|ing|ble|[ae]nt|ive|al|[lrt]y|ure|ous|ect|ic|ful|less|[ae]te|ion|where|id|en|own|ong|ort|ar|ack|text)$"
    r"|^\w+-\w+$"
)


def read_sentence(text: str, name: str, name_end: int, kind: int) -> Span | None:
    if name.lower() in ("pass", "session", "sessions", "license", "webhook"):
        return None
    match = _PROSE.match(text, name_end)
    if not match:
        return _read_stated_password(text, name, name_end) if kind == PASSWORD else None
    start, value, _ = read_value(text, match.start("value"))
    value = value.removesuffix("**")
    if len(value) < 6 or values.is_placeholder(value) or values.is_location(value) or is_expression(value):
        return None
    if "=" in match["verb"] and not match["quote"] and values.is_compound_identifier(value):
        return None  # an assignment, which `read_assignment` has rated
    has_verb = match["verb"] != " "
    is_adjacent = match.start("verb") == name_end
    if not re.search(r"[^\w+/=.~%:|-]", value) and len(value) >= 16 and values.is_random(value):
        # A digest near the word "token" is more often a commit than a credential.
        is_stated = is_adjacent or (has_verb and (kind > WEAK or "to" not in match["verb"]))
        is_credential = is_stated or (values.is_mixed_case_random(value) and kind > WEAK)
        is_credential = is_credential and ("/" not in value or values.is_mixed_case_random(value))
        is_public_key = name.lower() == "key" and re.fullmatch(r"[A-F\d]+|age1.*", value)
        is_credential = is_credential and not is_public_key
    else:
        is_other_syntax = re.search(r"^[-#$@:%]|[=/<>{}]|@\w+\.\w|^[a-z\d]+_|^[A-Z]+-\d+$", value)
        is_password = values.is_complex(value) and not VERSIONED_WORD.match(value) and not is_other_syntax
        is_stated = has_verb and "=" not in match["verb"] and (is_adjacent or len(value) >= 8)
        is_credential = is_password and (
            (kind == PASSWORD and (is_stated or is_adjacent))
            or (kind == SECRET and is_adjacent and has_verb and len(value) >= 8)
            or (kind == SECRET and is_adjacent and len(value) >= 12 and bool(re.search(r"\d\d", value)))
        )
    return (start, start + len(value), LIKELY) if is_credential else None


def _read_stated_password(text: str, name: str, name_end: int) -> Span | None:
    """Return the span of a password without digits in "the password is X"."""
    verb = re.compile(r"(?: (?:for|on|of)(?: [\w.@-]{1,30}){1,4}?)? is:? ").match(text, name_end)
    if not verb:
        return None
    start, value, quote = read_value(text, verb.end())
    if quote:
        is_password = bool(re.fullmatch(r"[A-Za-z -]{6,}", value))
    else:
        ends_sentence = re.compile(r"[.!]?[ \r]{0,3}(?:\n|$)|\. ").match(text, start + len(value))
        is_long_word = re.fullmatch(r"[A-Za-z-]{8,}", value)
        is_password = bool(ends_sentence and is_long_word) and not _ADJECTIVE.search(value)
    if is_password and not values.is_placeholder(value):
        return start, start + len(value), LIKELY
    return read_passphrase(text, name, start) if "phrase" in name.lower() else None


def read_passphrase(text: str, name: str, start: int) -> Span | None:
    """Return the span of an unquoted passphrase of several words that ends its line."""
    if not re.search(r"(?i)phrase|mnemonic|password", name):
        return None
    match = re.compile(r"[a-z]{3,12}(?: [a-z]{3,12}){3,23}(?=[ \t\r]*(?:\n|$))").match(text, start)
    stop_words = (
        r"\b(?:the|for|and|not|that|this|with|used?|from|when|must|should|will|password|\w*phrase|your?)\b"
    )
    return (start, match.end(), LIKELY) if match and not re.search(stop_words, match[0]) else None
