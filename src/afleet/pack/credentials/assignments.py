"""Credentials assigned to a label in configuration, code, headers and options."""

from __future__ import annotations

import re

from . import DOUBTFUL, LIKELY, values
from .names import PASSWORD, SECRET, WEAK
from .prose import read_passphrase
from .rating import rate_value
from .syntax import SEPARATOR, is_expression, read_value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import Span

# The last word of a type's or a variable's name.
_IDENTIFIER_SUFFIX = re.compile(
    r"(?:Array|Buffer|Bytes|String|Client|Provider|Strategy|Service|Config|Options|Params|Type|Data|Hash"
    r"|Value|Password|Secret|Token|Key|Auth|Credentials?)$"
)
_COMMAND_BEFORE = re.compile(
    r"(?:\b(?:ENV|ARG|define|setenv|setx|set(?: -\w+)*|config(?: --\w+)*|(?:login|machine) \S+|enable|SET) +"
    r"|^[+\s]*)[\"']?$"
)


class _Assignment:
    """A label, its separator and the value after it, with the surrounding text on the line."""

    def __init__(self, text: str, name: str, kind: int, prefix: str, separator: re.Match[str]) -> None:
        self.name = name
        self.kind = kind
        self.prefix = prefix
        self.separator = separator[0]
        self.syntax = separator.lastgroup
        # `opening` is a quote, or an auth scheme with its trailing space.
        self.start, self.value, self.opening = read_value(text, separator.end())
        self.end = self.start + len(self.value)
        self.is_quoted = bool(self.opening) and self.opening[-1] != " "
        self.is_option = name[0] == "-"
        suffix_start = self.end + len(self.opening) if self.is_quoted else self.end
        self.suffix = text[suffix_start : self.end + 40].partition("\n")[0].rstrip()


def read_assignment(text: str, name: str, name_end: int, kind: int, prefix: str) -> Span | None:
    """Return the span of a credential assigned to the label `name`. `prefix` precedes it on its line."""
    separator = SEPARATOR.match(text, name_end)
    if not separator:
        return None
    assignment = _Assignment(text, name, kind, prefix, separator)
    value = assignment.value
    if len(value) < 4 or values.is_placeholder(value) or values.is_location(value):
        if assignment.syntax == "assigned" and not assignment.is_quoted:
            return read_passphrase(text, name, assignment.start)
        return None
    if _is_code(assignment) or _is_sentence(assignment):
        return None
    if name == "PASS" and assignment.separator.startswith(":") and not values.is_random(value):
        return None  # a test runner's output

    is_literal = _is_literal(assignment)
    kind = _adjust_kind(assignment)
    level = rate_value(name, kind, value, is_literal)
    if level == DOUBTFUL:
        if passphrase := read_passphrase(text, name, assignment.start):
            return passphrase
        level = _rate_doubtful_value(assignment, kind, is_literal)
    if not level:
        return None
    if not assignment.is_quoted and (
        assignment.syntax == "compared" or (not is_literal and _is_type_name(value))
    ):
        return None
    return assignment.start, assignment.end, level


def _is_variable(assignment: _Assignment) -> bool:
    """Return whether `assignment` sets an environment variable, an option or a URL parameter."""
    name = assignment.name
    prefix = assignment.prefix
    if assignment.separator not in ("=", ":-"):
        return False
    if name.isupper() or assignment.is_option or prefix[-1:] in (";", "?", "&"):
        return True
    if assignment.separator != "=" or assignment.kind != PASSWORD or not assignment.value.isalnum():
        return False
    # A formatter puts spaces around an assignment, and a comma after a keyword argument on its own line.
    return not (prefix or assignment.suffix) or bool(re.search(r"\w=[\w.@-]+ $", prefix))


def _is_code(assignment: _Assignment) -> bool:
    """Return whether the value is source code, such as an expression or a type, and not data."""
    value = assignment.value
    prefix = assignment.prefix
    syntax = assignment.syntax
    separator = assignment.separator
    opening = assignment.opening
    # In `input("Password: ") + "x"`, the quote after the label closes a string.
    is_closing_quote = assignment.is_quoted and (
        value[0] in " ,)" or (prefix.count(opening) % 2 and opening not in separator)
    )
    if is_closing_quote and not re.fullmatch(r"[\w!@#$%^&*+/=-]+", value):
        return True
    is_argument = assignment.is_option and not re.search(r"[(\[{]", value)
    is_variable_value = _is_variable(assignment) and not assignment.suffix.startswith(",")
    if not (assignment.is_quoted or is_argument or is_variable_value) and is_expression(value):
        return True
    if syntax == "cell" and prefix.rfind("{{") > prefix.rfind("}}"):
        return True  # a template's filter
    is_code_syntax = syntax in ("assigned", "typed") and separator != "=" and not opening
    if is_code_syntax and _is_identifier(value, assignment.kind, assignment.suffix):
        return True
    is_next_item = syntax == "argument" and separator[-1] != "(" and not assignment.is_option
    if is_next_item and ("\n" in separator or not prefix.endswith(('"', "'"))):
        return True  # a list of names
    if syntax == "compared" and assignment.kind == WEAK and "=" in separator:
        return True
    return bool(re.fullmatch(r"0x\w{1,8}", value))


def _is_sentence(assignment: _Assignment) -> bool:
    """Return whether only a space follows the label, outside a command. Prose has stricter rules."""
    if assignment.syntax != "spaced" or assignment.is_option:
        return False
    is_complete = assignment.suffix in ("", ";") or "login" in assignment.prefix
    return not (_COMMAND_BEFORE.search(assignment.prefix) and is_complete)


def _is_literal(assignment: _Assignment) -> bool:
    """Return whether the syntax rules out that the value is an identifier."""
    name = assignment.name
    syntax = assignment.syntax
    # In Markdown, backticks mark an identifier as often as a literal.
    is_ambiguous = syntax in ("compared", "argument", "cell", "block") or assignment.opening == "`"
    if is_ambiguous and not assignment.is_option:
        return False
    if assignment.is_quoted or syntax == "element" or _is_variable(assignment):
        return True
    if assignment.is_option:
        return not assignment.value.isupper()
    is_set_by_command = name.isupper() or "login" in assignment.prefix or "set" in assignment.prefix
    return syntax == "spaced" and is_set_by_command and name != "PASS"


def _adjust_kind(assignment: _Assignment) -> int:
    """Return the label's kind, lowered for an ambiguous abbreviation and raised after an auth scheme."""
    is_explicit = assignment.separator == "=" or assignment.is_quoted or assignment.syntax == "element"
    if assignment.name.lower() in ("pass", "pwd", "pw") and not is_explicit:
        return SECRET if assignment.syntax == "assigned" else WEAK
    if assignment.opening and not assignment.is_quoted:
        return max(assignment.kind, SECRET)
    return assignment.kind


def _rate_doubtful_value(assignment: _Assignment, kind: int, is_literal: bool) -> int:
    """Return the confidence, or 0, for a value whose characters alone make it DOUBTFUL."""
    value = assignment.value
    ends_line = not assignment.suffix.strip("\"'`")
    is_config_line = ends_line and assignment.syntax in ("assigned", "field", "spaced")
    is_password_name = kind == PASSWORD or assignment.name.lower().endswith("secret")
    if is_password_name and is_config_line and _is_plain_password(value, assignment.separator):
        return LIKELY
    if is_literal or (is_config_line and kind == PASSWORD and value.islower() and value.isalpha()):
        return DOUBTFUL
    return 0


def _is_identifier(value: str, kind: int, suffix: str) -> bool:
    """Return whether an unquoted `value` with a digit is a type or a variable. `suffix` ends its line."""
    if not values.is_compound_identifier(value):
        return False
    if _IDENTIFIER_SUFFIX.search(value):
        return kind != PASSWORD or bool(re.match(r" ?[,;)}|=?]", suffix))
    return bool(re.fullmatch(r"[ )}]*(?:[,;]| \{)", suffix))


def _is_type_name(value: str) -> bool:
    return bool(re.fullmatch(r"[\w.]*[a-z\dA-Z](?:Key|Token|Auth|Credentials?)(?:[A-Z][a-z]+)*", value))


def _is_plain_password(value: str, separator: str) -> bool:
    """Return whether an unquoted `value` without digits is a password, and no variable or type."""
    if re.fullmatch(r"[A-Za-z]+(?:-[A-Za-z]+){2,}", value):
        return True
    return "=" not in separator and bool(re.fullmatch(r"[a-z-]{6,}(?<!ed)(?<!ing)(?<!ion)", value))
