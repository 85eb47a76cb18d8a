"""Rate a labelled value by its characters and by the kind of its label."""

from __future__ import annotations

import re

from . import DOUBTFUL, LIKELY, values
from .names import PASSWORD, WEAK, classify_name

VERSIONED_WORD = re.compile(
    r"(?i:.{0,24}(?:sha|md|base|utf|u?int|float|bytes|aes|rsa|[hre]s|pkcs|rfc|argon|pbkdf|oauth|ed|x|v)[-_#]?\d+\w{0,3}$"
    r"|(?:\w{0,24}(?:password|passwd|pwd|pw|pass|token|secret|key|arg|param|value))_?\d$|\d+-?[a-z]{1,10}$|[\^~<>=]*\d+\.\d)"
)


def rate_value(name: str, kind: int, value: str, is_literal: bool) -> int:
    """Return the confidence that `value` is a credential, or 0. `is_literal` rules out an identifier."""
    if " " in value:
        if values.is_mixed_case_random(value) and len(value) > 12 * value.count(" ") and name.isupper():
            return LIKELY
        return _rate_phrase(name, kind, value) if is_literal else 0
    if (
        value.startswith(("age1", "ssh-", "sha256:", "sha512-", "SHA256:", "--"))
        or "\\x" in value
        or "XYZabc" in value
    ):
        return 0
    if values.is_random(value) or (
        kind > WEAK and len(values.split_words(value)) * 4 > len(value) >= 20 and value.isalnum()
    ):
        return _rate_random_value(name, kind, value, is_literal)
    if VERSIONED_WORD.match(value) and not (is_literal and kind == PASSWORD):
        return 0
    if kind == WEAK:
        is_token = name.lower().endswith(("token", "auth")) or name.isupper() or name[0] == "-"
        is_password = (
            values.is_complex(value) and len(value) >= 10 and bool(re.search(r"\d\d|\d[A-Za-z]", value))
        )
        if not (is_token and is_password) or re.search(r"[^\w!@#$&*+=:-]", value):
            return 0
        return LIKELY if name.lower().endswith(("token", "auth")) or "_" not in value else DOUBTFUL
    if re.search(r"\\[a-zA-Z.]|\(\?|\[\w-\w|\]\*|\]\+", value):  # a regular expression
        return 0
    if values.is_complex(value):
        is_snake_case = re.fullmatch(r"[a-z]+\d*(?:_[a-z]+\d*)+", value) and not is_literal
        is_long_enough = len(value) >= (5 if kind == PASSWORD else 7) or name.isupper()
        return LIKELY if is_long_enough and not is_snake_case else DOUBTFUL
    if value.isdigit():
        return LIKELY if len(value) >= (6 if kind == PASSWORD else 12) else 0
    return _rate_word(name, kind, value, is_literal)


def _rate_random_value(name: str, kind: int, value: str, is_literal: bool) -> int:
    if kind > WEAK or (len(value) >= 16 and not re.search(r"[^\w+/=.~%:|!@#$^&*-]", value)):
        is_identifier = (
            name.lower().endswith(("session", "session_id", "sessionid")) and value.count("-") == 4
        )
        is_path = "/" in value and not values.is_mixed_case_random(value) and kind == WEAK
        return 0 if is_identifier or is_path else LIKELY
    return LIKELY if name.lower().endswith("token") and is_literal else DOUBTFUL


def _rate_word(name: str, kind: int, value: str, is_literal: bool) -> int:
    """Rate a `value` that has no digits or symbols, and so may be an identifier."""
    if not re.fullmatch(r"[^\W\d][\w.:-]*", value):
        return 0
    # `PASSWORD_KEY = "user_password"` and `secret = "db-credentials"` name a credential.
    words = values.split_words(value)
    if len(words) > 1 and (
        value.isupper() or (len(words) < 4 and classify_name(value) and not name.isupper())
    ):
        return 0
    if "".join(words) in "".join(values.split_words(name)):
        return 0
    if kind == PASSWORD:
        min_length = 5
    elif name.isupper() or name[0] == "-":
        min_length = 8
    else:
        min_length = 16
    return LIKELY if is_literal and len(value) >= min_length and "_" not in value else DOUBTFUL


def _rate_phrase(name: str, kind: int, value: str) -> int:
    words = value.split()
    # A digit or a symbol stands for a letter in most of the words.
    substituted_count = sum(1 for word in words if re.search(r"[a-z][\d@$][a-z]", word))
    if kind == PASSWORD and substituted_count * 2 > len(words):
        return LIKELY
    is_sentence = value[0].isupper() and not values.is_complex(value)
    if (
        kind != PASSWORD
        or is_sentence
        or value[-1] in " :.?"
        or re.search(r"(?i)password|phrase|[=(]", value)
    ):
        return 0
    is_plain = all(word.isalpha() and len(word) > 2 for word in words)
    return LIKELY if (is_plain and len(words) > 2) or "phrase" in name.lower() or name.isupper() else DOUBTFUL
