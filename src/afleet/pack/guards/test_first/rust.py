"""Detect edits that change only the unit tests of a Rust file, which Rust keeps beside the source."""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...json_types import JsonObject

TOKEN_PATTERN = (
    r'r(#*)".*?(?:"\1|\Z)'  # raw string
    r'|"(?:[^"\\]|\\.)*"?'  # string
    r"|'(?:\\.|[^'\\])'"  # character
    r"|//[^\n]*"  # comment
    r"|#\[[^\]\n]{0,200}\]"  # attribute
    r"|\w+|\S"
)
TEST_ATTRIBUTE_PATTERN = r"#\[(cfg\((all\()?test\b|(\w+::)?(rs)?test\b)"


def changes_only_tests(path: str, arguments: JsonObject) -> bool:
    """Return whether a tool call with `arguments` changes only test code and comments in `path`."""
    if "command" in arguments:
        return "#[test]" in arguments["command"] or "#[cfg(test)]" in arguments["command"]
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            old_content = file.read()
    except FileNotFoundError:
        old_content = ""
    new_content = arguments.get("content", old_content)
    for edit in arguments.get("edits") or [arguments]:
        old_text = edit.get("old_string", edit.get("oldText"))
        new_text = edit.get("new_string", edit.get("newText"))
        if old_text is not None and new_text is not None:
            new_content = new_content.replace(old_text, new_text, -1 if edit.get("replace_all") else 1)
    return new_content != old_content and _list_source_tokens(new_content) == _list_source_tokens(old_content)


def _list_source_tokens(code: str) -> list[str]:
    """Return the tokens of `code` that are neither comments nor part of an item with a test attribute."""
    tokens = []
    in_test_item = False
    brace_depth = 0
    for match in re.finditer(TOKEN_PATTERN, code, re.DOTALL):
        token = match[0]
        if in_test_item:
            if token == "{":
                brace_depth += 1
            elif token == "}":
                brace_depth -= 1
            in_test_item = brace_depth > 0 or token not in ("}", ";")
        elif re.match(TEST_ATTRIBUTE_PATTERN, token):
            in_test_item = True
            brace_depth = 0
        elif not token.startswith("//"):  # doc tests are comments
            tokens.append(token)
    return tokens
