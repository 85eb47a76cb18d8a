"""Classify a candidate value: a placeholder, an identifier, a password or random text."""

from __future__ import annotations

import re

_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_UNPRONOUNCEABLE = re.compile(r"^[^aeiouy]+$|[^aeiouy]{6}|q[^ul]|[jvwxz][bcdfgjkqvxz]|[bcdfgkpv][jqxz]")
_HEX = re.compile(r"(?=[a-f-]*\d)(?=[\d-]*[a-f])[a-f\d-]{16,}$", re.I)
_TEMPLATE = re.compile(
    r"\$[{(]|\{\{|\{[\w.!:\[\]'\"]*\}|^\{\w|^<[^>]*>$|^<[A-Za-z_ -]*$|<%|^\[[\w -]*\]|%\(\w+\)|^%\w+%$"
    r"|^%[a-z]$|%s(?![A-Za-z0-9])|^\$(?:[A-Z_][A-Z\d_]*|[a-z_]+\d?|\d|[a-z]+(?:[A-Z][a-z]+)+)(?![\w!@#$%^&*])"
    r"|^#\{|^@\w+@$|^__\w+__$"
)
_ELIDED_OR_EXTERNAL = re.compile(
    r"\.\.\.|\u2026|\*\*\*|\u2022\u2022|xxxx|XXXX|^(?:op|vault|arn|urn|ssm|env|file):|^ENC\["
)
# A complete interpolation. What is left of a value without these tells a template from a password.
_INTERPOLATION = re.compile(
    r"\{\{[^{}]*\}\}|[$#]\{[A-Za-z_][^{}]*\}|\$\([a-z]{2,}[^()]*\)|%\(\w+\)[a-z]|%[sd]"
    r"|\{\w*(?:\.\w+|\[['\"]?\w+['\"]?\])*(?:![rsa])?(?::[\w.]+)?\}"
    r"|<%.*%>|\$[A-Z_][A-Z\d_]{3,}\b"
)
_REGULAR_EXPRESSION = re.compile(r"\[\^?(?:a-[zf]|A-[ZF]|0-9)|\(\?[:=!]\.[*+]|\\[dwsS](?:[+*]\)?\$$|\{\d)")
# "Password" in other languages, as the value of that key in a message catalog.
_TRANSLATED_LABEL = re.compile(
    r"\b(?:contraseñas?|clave|senha|palavra-passe|mot de passe|passwort|kennwort|wachtwoord|lösenord|passord"
    r"|adgangskode|salasana|hasło|heslo|jelszó|parol[aăe]|şifre|lozinka|geslo|contrasenya|kata sandi|mật khẩu"
    r"|парол[ья]|κωδικός|סיסמה|كلمة المرور)\b|密码|密碼|パスワード|비밀번호"
)
_FILLER_WORDS = (
    "example your changeme placeholder dummy redacted masked replace insert todo here sample fake paste "
    "omitted hidden"
)
_FILLERS = frozenset(_FILLER_WORDS.split())
# A value made of these words alone is documentation, a type or a setting.
_GENERIC_WORDS = (
    "a an the my our some any new old no not is of in on off and or to be me it this that same other "
    "pass passwd password passwords passphrase pwd pw secret secrets token tokens key keys api apikey access "
    "auth authorization credential credentials bearer basic digest oauth jwt client private public session "
    "user username name login admin root guest test testing demo dev local default foo bar baz qux abc xyz "
    "xxx yyy zzz postgres postgresql mysql redis mongo db database host value values string str bytes int "
    "bool boolean text number object dict list none null nil undefined true false yes required optional "
    "empty unset set change changed changeit prompt ask input stdin env file path field hash hashed "
    "encrypted plain plaintext invalid valid wrong incorrect correct missing expired unknown disabled "
    "enabled auto always never include omit inherit read write super top very refresh id option flag "
    "origin argument parameter reset confirm current random generated mypassword mypass mysecret "
    "mysecretpassword "
    "mytoken yourpassword testpass testpassword newpassword somepassword"
)
_GENERIC = frozenset(_GENERIC_WORDS.split())
_LOCATION = re.compile(
    r"(?:~|\.\.?|\$\w+)/|/[a-z._-][\w.-]*(?:/[\w. @-]*)*$|/[A-Z][a-z]+/|[A-Za-z]:\\|[a-z][a-z\d+]*://"
    r"|[\w./-]+\.(?:pem|key|json|txt|ya?ml|crt|pub|p12|py|js|ts|md|sh|toml|conf|age|gpg|html|com|org|io)$"
)


def split_words(name: str) -> list[str]:
    """Return the lowercase words and numbers of a snake_case, kebab-case or camelCase `name`."""
    return [piece.lower() for piece in _PIECE.findall(name)]


def is_placeholder(value: str) -> bool:
    """Return whether `value` is a template, a reference or a stand-in for a credential."""
    if len(set(value[-20:])) < 3:
        return True
    if _ELIDED_OR_EXTERNAL.search(value):
        # An abbreviated token has few distinct symbols; a generated password can have three dots by chance.
        symbol_count = len(set(re.findall(r"[^\w\s.*/:+=,\[\]-]", value)))
        return symbol_count < 4 or not is_scrambled(value)
    if _TEMPLATE.search(value) and not is_scrambled(value):
        return True
    if _TRANSLATED_LABEL.search(value.lower()) and not is_complex(value):
        return True
    value = value.replace("%20", " ")
    words = split_words(value)
    if "EXAMPLE" in value or (not _FILLERS.isdisjoint(words) and not is_random(value)):
        return True
    return value.isascii() and _GENERIC.issuperset(words) and not re.search(r"[^\w .:/-]", value)


def is_location(value: str) -> bool:
    """Return whether `value` is a path or a URL."""
    if not _LOCATION.match(value) or (value[0] == "/" and is_mixed_case_random(value)):
        return False
    return "://" in value or not (re.search(r"[^\w/\\.:~$@ -]", value) and is_scrambled(value))


def is_scrambled(value: str) -> bool:
    """Return whether `value` is a generated password, in which any symbol can occur by chance.

    Outside its interpolations, such a value has many distinct symbols or changes of character class, and
    few words. `is_random` does not cover it, because that needs a long alphanumeric run.
    """
    if _REGULAR_EXPRESSION.search(value):
        return False
    literal_text = _INTERPOLATION.sub(" ", value[:200])
    pieces = split_words(literal_text)
    total_length = sum(map(len, pieces))
    boundary_count = len(pieces) - len(re.findall(r"[A-Za-z0-9]+", literal_text))
    irregularity = boundary_count + len(set(re.findall(r"[^\w\s./:-]", literal_text)))
    has_both_cases = literal_text not in (literal_text.lower(), literal_text.upper())
    if total_length < 4 or irregularity < (3 if has_both_cases else 5) or irregularity * 5 < total_length:
        return False
    word_length = sum(len(piece) for piece in pieces if _is_word(piece))
    return word_length * 2 <= total_length or irregularity >= word_length


def is_random(value: str) -> bool:
    """Return whether `value` is generated text: under half of its characters are in pronounceable words."""
    if _HEX.match(value):
        return True
    pieces = split_words(value[:200])
    total_length = sum(map(len, pieces))
    if total_length < 10 or not re.search(r"[A-Za-z0-9]{7}", value) or not re.search("[A-Za-z]", value):
        return False
    word_length = sum(len(piece) for piece in pieces if _is_word(piece))
    # Short words and numbers are common in identifiers, but there separators stand between them.
    boundary_count = len(pieces) - len(re.findall(r"[A-Za-z0-9]+", value[:200]))
    is_fragmented = boundary_count * 6 >= total_length or max(map(len, pieces)) > 11
    return is_fragmented and (word_length * 2 < total_length or _count_digit_letter_pairs(value) > 2)


def is_wordless(value: str) -> bool:
    """Return whether `value` is hex, or mixed-case with few words. Unlike `is_random`, it can be short."""
    if re.fullmatch(r"(?=.*\d)(?=.*[a-f])[a-f\d]+", value):
        return True
    pieces = _PIECE.findall(value)
    if len(pieces) < 3 or value in (value.lower(), value.upper()):
        return False
    # An identifier's words are lowercase or capitalised.
    words = [piece for piece in pieces if not piece.isupper() and _is_word(piece.lower())]
    is_camel_case = re.fullmatch(r"[A-Z]?[a-z]{2,}(?:[A-Z][a-z]+)+\d*", value)
    return not is_camel_case and sum(map(len, words)) * 2 < len(value)


def is_generated_with_symbols(value: str) -> bool:
    """Return whether `value` is scrambled, or has too few symbols for that but no words between them."""
    if is_scrambled(value):
        return True
    if " " in value or _INTERPOLATION.search(value) or _REGULAR_EXPRESSION.search(value):
        return False
    return bool(re.search(r"[^\w\s./:-]", value)) and is_wordless(value)


def is_compound_identifier(value: str) -> bool:
    """Return whether `value` is camelCase or PascalCase words around one number, such as `Uint8Array`."""
    if not re.fullmatch(r"[A-Za-z]+\d{1,3}(?:[A-Z][a-z]{2,})+", value):
        return False
    return sum(len(piece) for piece in split_words(value) if _is_word(piece)) * 2 >= len(value)


def _is_word(piece: str) -> bool:
    if len(piece) < 4:
        return len(piece) == 3 and piece in _GENERIC
    return not _UNPRONOUNCEABLE.search(piece) and len(re.findall("[aeiouy]", piece)) * 5 >= len(piece)


def _count_digit_letter_pairs(value: str) -> int:
    return len(re.findall(r"\d[A-Za-z]", value[:200]))


def is_mixed_case_random(value: str) -> bool:
    """Return whether `value` is random and, unlike a digest or a UUID, has both letter cases and digits."""
    return all(re.search(pattern, value) for pattern in ("[a-z]", "[A-Z]", r"\d")) and is_random(value)


def is_complex(value: str) -> bool:
    """Return whether `value` mixes letters with digits, or with symbols that no identifier has."""
    return bool(re.search(r"[^\W\d_]", value) and re.search(r"[\d!@#$%^&*+~]|\w[?=]\w", value))
