"""Keep the string literals of afleet's source in a message, and remove every interpolated value.

A list of names to remove would miss those in a repo that does not load, or in another program's error.
"""

import ast
import builtins
import errno
import functools
import os
import re
from pathlib import Path

import afleet

PACKAGE_DIRECTORY = Path(afleet.__file__).parent
# Their help and examples hold likely names, such as "server".
EXCLUDED_PACKAGES = ("cli", "console", "mcp")
PLACEHOLDER = "<...>"
BUILTIN_ERROR_NAMES = frozenset(name for name in vars(builtins) if name.endswith("Error"))
HOOK_EVENT_PATTERN = re.compile(
    r"\b(?:Session(?:Start|End)|(?:Pre|Post)(?:ToolUse(?:Failure)?|Compact)|UserPromptSubmit)\b"
)


@functools.cache
def _collect_source_phrases() -> frozenset[str]:
    texts = [os.strerror(number) for number in errno.errorcode]
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        if path.relative_to(PACKAGE_DIRECTORY).parts[0] not in EXCLUDED_PACKAGES:
            nodes = ast.walk(ast.parse(path.read_bytes()))
            texts += [
                node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)
            ]
    # One word alone could also be someone's name.
    return (
        frozenset(text for text in texts if re.search(r"[A-Za-z]\W* \W*[A-Za-z]", text)) | BUILTIN_ERROR_NAMES
    )


def redact_message(message: str) -> str:
    spans = [match.span() for match in HOOK_EVENT_PATTERN.finditer(message)]
    for phrase in _collect_source_phrases():
        if phrase in message:
            before, after = (r"\b" if end.isalnum() else "" for end in (phrase[0], phrase[-1]))
            spans += [match.span() for match in re.finditer(before + re.escape(phrase) + after, message)]
    redacted = ""
    position = 0
    for start, end in [*sorted(spans), (len(message), len(message))]:
        if start > position:
            redacted += PLACEHOLDER
        redacted += message[max(start, position) : end]
        position = max(position, end)
    return redacted
