"""Brace expansion, as in `{a,b}` and `{1..3}`."""

from __future__ import annotations

from .nodes import Text, get_unquoted_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .nodes import Word
    from .state import AnalysisContext

MAX_PART_LENGTH = 1024
MAX_BRACE_WORDS = 256
MAX_SEQUENCE_LENGTH = 30  # characters in a sequence expression such as {1..9}


def expand_braces(word: Word, context: AnalysisContext) -> list[Word]:
    """Return the words that the `{a,b}` and `{1..3}` groups in `word` produce."""
    # Unquoted text is split into one part per character, so that a group is a slice of the list.
    parts: Word = []
    for part in word:
        if isinstance(part, Text) and not part.quoted:
            parts += [Text(char, quoted=False) for char in part.text[:MAX_PART_LENGTH]]
        else:
            parts.append(part)
    words: list[Word] = []
    stack = [parts]
    while stack and len(words) < MAX_BRACE_WORDS and context.spend_steps(1 + len(parts) // 10):
        parts = stack.pop()
        if alternatives := _expand_first_group(parts, context):
            stack += reversed(alternatives)
        else:
            words.append(_merge_unquoted_text(parts))
    return words or [word]


def _expand_first_group(parts: Word, context: AnalysisContext) -> list[Word]:
    """Return the words that the leftmost brace group in `parts` produces, or [] if there is no group."""
    # A group is given by the indexes of its braces and commas.
    open_groups: list[list[int]] = []
    leftmost_group: list[int] = []
    for index, part in enumerate(parts):
        char = get_unquoted_text(part)
        if char == "{":
            open_groups.append([index])
        elif char == "," and open_groups:
            open_groups[-1].append(index)
        elif char == "}" and open_groups:
            group = [*open_groups.pop(), index]
            start = group[0]
            if len(group) > 2:
                if not leftmost_group or start < leftmost_group[0]:
                    leftmost_group = group
            elif not leftmost_group and index - start < MAX_SEQUENCE_LENGTH:
                items = _expand_sequence(parts[start + 1 : index])
                if items and context.spend_steps(len(items) * len(parts) // 100):
                    return [[*parts[:start], Text(item, quoted=True), *parts[index + 1 :]] for item in items]
    if not leftmost_group:
        return []
    prefix = parts[: leftmost_group[0]]
    suffix = parts[leftmost_group[-1] + 1 :]
    spans = list(zip(leftmost_group, leftmost_group[1:]))[:MAX_BRACE_WORDS]
    return [prefix + parts[start + 1 : end] + suffix for start, end in spans]


def _expand_sequence(parts: Word) -> list[str]:
    """Return the items of a sequence expression such as `1..3` or `a..c`, or [] if `parts` is not one."""
    texts = [part.text for part in parts if isinstance(part, Text)]
    if len(texts) < len(parts):  # bash expands braces before variables
        return []
    start, _, end = "".join(texts).partition("..")
    if start.isdecimal() and end.isdecimal():
        step = 1 if int(start) <= int(end) else -1
        width = len(start) if start[0] == "0" else 0
        numbers = range(int(start), int(end) + step, step)
        return [str(number).zfill(width) for number in numbers[:MAX_BRACE_WORDS]]
    if len(start) == len(end) == 1:
        return [chr(code) for code in range(ord(start), ord(end) + 1)[:MAX_BRACE_WORDS]]
    return []


def _merge_unquoted_text(parts: Word) -> Word:
    word: Word = []
    for part in parts:
        text = get_unquoted_text(part)
        previous_text = get_unquoted_text(word[-1]) if word else ""
        if text and previous_text:
            word[-1] = Text(previous_text + text, quoted=False)
        else:
            word.append(part)
    return word
