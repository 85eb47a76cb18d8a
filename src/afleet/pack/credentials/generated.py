"""Generated passwords after a label, in which quotes, brackets and operators are not syntax."""

from __future__ import annotations

import re

from . import LIKELY, values
from .syntax import MAX_VALUE_LENGTH, SEPARATOR

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import Span

# In double quotes, a backslash escapes the next character. In a shell's single quotes, it can be the last.
_CLOSED_LITERAL = re.compile(
    rf"""(?P<quote>(?P<double>")|\\?["'])(?P<value>(?(double)(?:\\.|[^"\\\n]){{8,{MAX_VALUE_LENGTH}}}"""
    rf"|(?:(?!(?P=quote)).|(?<=\\)(?P=quote)){{8,{MAX_VALUE_LENGTH}}}?))(?P=quote)(?!\w)"
)
_WORD = re.compile(rf"\S{{8,{MAX_VALUE_LENGTH}}}(?!\S)")
_LINE_START = re.compile(r"[+\s-]*(?:export )?")
_LINE_END = re.compile(r"[ \r]{0,3}$", re.M)
# The next field, command or tag. Its name is a word, which a generated password rarely has there.
_NEXT_ITEM = re.compile(
    r"[;,&](?:[A-Z]?[a-z_]{3,}|[A-Z_]{3,})\w*=|(?:&&|;)[a-z]{4,}$|&&cd$|&amp;|</[\w:]+>|\]\]>|<br/?>|:\*\)$"
)
# Sequences that no expression has, such as a name directly after a closing bracket.
_INVALID_IN_CODE = re.compile(r"[)\]}][A-Za-z\d]|\w[!~$@#\\]\w|\d[A-Za-z]+\d|\d[a-z]+[A-Z]|;[^\s)]")


def read_generated_literal(raw_text: str, name: str, name_end: int, prefix: str) -> Span | None:
    """Return the span of a generated password in quotes, in a shell word, or alone on its line."""
    separator = SEPARATOR.match(raw_text, name_end)
    if not separator:
        return None
    is_option = name[0] == "-"
    is_shell_word = (separator[0][:1] == "=" and name.isupper()) or (
        is_option and separator[0][:1] in ("=", " ")
    )
    if not is_shell_word and separator.lastgroup not in ("assigned", "field", "typed"):
        return None
    start = separator.end()
    if literal := _CLOSED_LITERAL.match(raw_text, start):
        if prefix.count(literal["quote"]) % 2 and literal["quote"] not in separator[0]:
            return None
        start = literal.start("value")
        value = literal["value"]
    elif is_shell_word:
        start = name_end + 1
        value = _read_shell_word(raw_text, start, prefix)
    else:
        value = _read_rest_of_line(raw_text, start, prefix)
    return (start, start + len(value), LIKELY) if _is_generated(value) else None


def _read_word(raw_text: str, start: int) -> str:
    """Return the text from `start` to whitespace, to the next item, or to the end of an enclosing string."""
    match = _WORD.match(raw_text, start)
    word = match[0] if match else ""
    line_head = raw_text[max(0, start - MAX_VALUE_LENGTH) : start].rpartition("\n")[2]
    if "\\n" in line_head or any(line_head.count(quote) % 2 for quote in "\"'`"):
        word = re.split(r"""["'`\\]""", word)[0]
    # A quoted value that is too short for `_CLOSED_LITERAL` or has spaces, or a quoted part of a word.
    remaining_line = raw_text[start + 1 : start + MAX_VALUE_LENGTH].partition("\n")[0]
    if word[:1] in ("'", '"', "`") and word[0] in remaining_line:
        return ""
    return _NEXT_ITEM.split(word)[0]


def _read_shell_word(raw_text: str, start: int, prefix: str) -> str:
    word = _read_word(raw_text, start)
    if re.search(r"[(\[{]", prefix):
        word = word.rstrip(")]},;.")
    # After a value without other symbols, a final punctuation mark belongs to the command or the sentence.
    if re.fullmatch(r"[\w!@#$%^&*+/=-]+[.,;:]", word):
        word = word[:-1]
    is_expression = re.match(r"[A-Za-z_][\w.]*[(\[]", word) and _may_be_code(word)
    return "" if is_expression else word


def _read_rest_of_line(raw_text: str, start: int, prefix: str) -> str:
    word = _read_word(raw_text, start)
    if not (_LINE_START.fullmatch(prefix) and _LINE_END.match(raw_text, start + len(word))):
        return ""
    if re.fullmatch(r"[\w!@#$%^&*+/=-]+[,;]", word) or not word or _may_be_code(word):
        return ""
    return word


def _is_generated(value: str) -> bool:
    if len(value) < 8:
        return False
    if re.fullmatch(r"[A-Za-z\d+/]+={0,2}", value):
        is_path = re.match(r"/?[a-z]{3,}/", value) and value[0] == "/"
        return values.is_wordless(value) and not is_path and not values.is_placeholder(value)
    # The other rules rate words, and know the prefixes of schemes, digests and public keys.
    if re.fullmatch(r"[\w+/=.:-]+|[A-Za-z-]{3,} .*", value) or not values.is_generated_with_symbols(value):
        return False
    has_escapes = re.search(r"(?:\\x[\da-f]{2}|\\u[\dA-Fa-f]{4}){2}", value)
    return not (has_escapes or values.is_placeholder(value) or values.is_location(value))


def _may_be_code(value: str) -> bool:
    """Return whether an unquoted `value` has the brackets and operators of a line of source code."""
    if re.match(r"""/.*/[a-z]*[,;]$|/\^|(?:[\w.:]*[(\[])?[bfr]?(["'`]).*\1""", value):
        return True  # a regular expression, or a string literal that other rules read
    if re.fullmatch(r"[\w.]*(?:[A-Z][a-z]{2,}){2}\(", value):
        return True  # a call whose arguments are on the next lines
    if _INVALID_IN_CODE.search(value) or any(map(values.is_wordless, re.findall(r"[A-Za-z\d]{6,}", value))):
        return False
    if re.fullmatch(r"[A-Za-z\d+/]+", value) and values.is_wordless(value):
        return False
    if value[-1] in ",;([{" or value[0] == "/":
        return True
    if re.search(r"(?<=[^.(\[,])[@#]|[%^~].*[%^~&*]", value):
        return False
    count = 1
    while count:
        value, count = re.subn(r"[(\[{][^()\[\]{}]*[)\]}]", "_", value)
    # Closing brackets at the end belong to earlier lines.
    return not re.search(r"[()\[\]{}]", value.rstrip(")]}"))
