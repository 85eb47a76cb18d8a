"""Rewrite Perl, Ruby, awk or unparsable Python as JavaScript, as far as strings, variables and calls go.

The evaluator in node.py skips what it does not understand, so it can follow literal paths in the result.
"""

from __future__ import annotations

import re

from ..state import UNKNOWN
from ..words import decode_escapes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container

_STRING = r"""'(?:\\.|[^'\\])*'?|"(?:\\.|[^"\\])*"?"""
_REGEX_BODY = r"(?:\\.|[^/\\\n])*/"
_REGEX = rf"\b(?:s|tr|y)/{_REGEX_BODY}{_REGEX_BODY}|(?:\bm|\bif |\bunless |(?<=[~(,;!{{])\s?|^)/{_REGEX_BODY}"
_COMMON = r"|(?P<comment>(?<!\$)#[^\n]*)|(?P<name>[$@]?\w+)|::|->|=>|\|\||&&|[=!]=|[^ \t]"
_TRIPLE_QUOTED_STRING = r"'''.*?(?:'''|\Z)|" + r'""".*?(?:"""|\Z)'
TOKENS = {
    "python": rf"(?P<string>[rbfRBFt]{{0,2}}(?:{_TRIPLE_QUOTED_STRING}|{_STRING})){_COMMON}",
    "other": rf"""(?P<variable>\$?ENV[\[{{]['"]?\w+['"]?[\]}}])|(?P<string>{_STRING}|`[^`]*`?)"""
    rf"|(?P<regex>{_REGEX}){_COMMON}",
}
INTERPOLATIONS = {
    "python": r"\{([^{}]*)\}",
    "ruby": r"#\{([^{}]*)\}",
    "perl": r"\$(ENV\{\w+\}|\{\w+\}|\w+)",
}
OPERATORS = {
    "python": {"/": "+`/`+"},
    "ruby": {"::": "."},
    "perl": {".": "+", "->": ".", "::": ".", "=>": ",", "my": "", "our": ""},
    "awk": {},
}
# These end the arguments of a call without parentheses.
CALL_TERMINATORS = (";", "\n", "}", "||", "&&", "or", "and", "if", "unless", "for", "foreach", "do", "end")
PYTHON_LOOP = re.compile(r"\bfor (\w+) in ([^:;]{1,2000}):[ ;]*")
ENVIRONMENT_VARIABLE = re.compile(r"""\$?ENV[\[{]['"]?(\w+)['"]?[\]}]""")


def translate_code(code: str, language: str, commands: Container[str] = ()) -> str:
    """Return `code` as JavaScript. `commands` are the functions that may be called without parentheses."""
    pattern = TOKENS["python" if language == "python" else "other"]
    matches = [match for match in re.finditer(pattern, code, re.DOTALL) if match.lastgroup != "comment"]
    output = []
    open_calls = [0]  # for each open parenthesis, the calls in it that have none of their own
    for match, next_match in zip(matches, [*matches[1:], None]):
        token = match[0]
        if token in CALL_TERMINATORS or token == ")":
            output.append(")" * open_calls[-1])
            open_calls[-1] = 0
        if token == "(":
            open_calls.append(0)
        elif token == ")" and open_calls[1:]:
            open_calls.pop()
        output.append(_translate_token(token, match.lastgroup, language))
        if token in commands and not (next_match and next_match[0] in ("(", "=", "::")):
            output.append("(")
            open_calls[-1] += 1
    text = " ".join(output)
    if language != "python":
        return text
    # Only the first statement of a loop's body is evaluated for each item.
    return PYTHON_LOOP.sub(r"for (const \1 of \2) ", text).replace(", mode = ", ", ")


def _translate_token(token: str, kind: str | None, language: str) -> str:
    if kind == "string":
        template = _translate_string(token, language)
        return f"system({template})" if token[0] == "`" else template
    if kind == "variable":
        return ENVIRONMENT_VARIABLE.sub(r"process.env.\1", token)
    if token in OPERATORS[language]:
        return OPERATORS[language][token]
    if kind == "regex" or token in ("/", "`"):
        return "0"
    # A sigil keeps a variable apart from a function of the same name, but is not valid in an identifier.
    return ";" if token == "\n" else token.replace("$", "_").replace("@", "_")


def _translate_string(token: str, language: str) -> str:
    """Return the string literal `token` as a template literal."""
    literal = token.lstrip("rbfRBFt")
    prefix = token[: len(token) - len(literal)].lower()
    quote_length = 3 if literal[:3] in ('"""', "'''") else 1
    text = decode_escapes(literal[quote_length:-quote_length]).replace("\\", UNKNOWN).replace("`", UNKNOWN)
    is_interpolated = "f" in prefix if language == "python" else literal[0] != "'" and language != "awk"

    def translate_interpolation(match: re.Match[str]) -> str:
        expression = ENVIRONMENT_VARIABLE.sub(r"process.env.\1", match[1])
        if language == "perl" and expression == match[1]:
            expression = "_" + expression.strip("{}")
        return "${" + expression + "}"

    if is_interpolated:
        text = re.sub(INTERPOLATIONS[language], translate_interpolation, text)
    return f"`{text}`"
