"""The scanner, which splits shell text into words and their parts."""

from __future__ import annotations

import time

from . import limits
from .nodes import Arithmetic, ArrayLiteral, Parameter, Substitution, Text, get_unquoted_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .nodes import Node, Word, WordPart

METACHARACTERS = " \t\n;&|<>()"
NAME_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")
SPECIAL_PARAMETERS = "@*#?-$!0123456789"
PARAMETER_OPERATORS = ":- := :+ :? ## %% // ^^ ,, - = + ? # % / ^ , : @".split()  # noqa: SIM905
ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "0": "\n", "\\": "\\", "'": "'", '"': '"'}
MAX_PARSE_DEPTH = 40
MAX_PARSE_STEPS = 100_000  # words and their parts; a heredoc or a single-quoted string is one step
MAX_BACKTRACKS = 4
STEPS_PER_DEADLINE_CHECK = 256


def decode_escapes(text: str) -> str:
    """Decode backslash escapes as printf does. NUL becomes a newline, since both only separate names."""
    segments = []
    for segment in text.split("\\\\"):
        prefix, *escaped = segment.split("\\")
        decoded = (ESCAPES.get(piece[:1], "\\" + piece[:1]) + piece[1:] for piece in escaped)
        segments.append(prefix + "".join(decoded))
    return "\\".join(segments)


class Scanner:
    """Reads words from `text`. It never fails: an unclosed quote or bracket ends at the end of the text.

    Words can contain commands, so the subclass `Parser` supplies `parse_block` and `skip_blanks`.
    """

    def __init__(
        self,
        text: str,
        reached_limits: set[str],
        depth: int = 0,
        remaining_steps: int = MAX_PARSE_STEPS,
        deadline: float = limits.NO_DEADLINE,
    ) -> None:
        self.text = text
        self.offset = 0
        self.reached_limits = reached_limits
        self.depth = depth
        self.remaining_steps = remaining_steps
        self.deadline = deadline
        self.remaining_backtracks = MAX_BACKTRACKS

    def parse_block(self, *terminators: str) -> Node:
        raise NotImplementedError

    def skip_blanks(self, newlines: bool = False) -> None:
        raise NotImplementedError

    def can_nest(self) -> bool:
        """Return whether another nesting level is allowed, and report the limit if not."""
        if self.depth < MAX_PARSE_DEPTH:
            return True
        self.reached_limits.add(limits.NESTING_TOO_DEEP)
        return False

    def peek(self) -> str:
        """Return the next character, at the cost of one step. Return "" once text or steps run out."""
        self.remaining_steps -= 1
        if self.remaining_steps < 0:
            self.reached_limits.add(limits.TOO_MANY_WORDS)
            self.offset = len(self.text)
        elif not self.remaining_steps % STEPS_PER_DEADLINE_CHECK and time.monotonic() > self.deadline:
            self.reached_limits.add(limits.DEADLINE_PASSED)
            self.offset = len(self.text)
        return self.text[self.offset : self.offset + 1]

    def consume(self, token: str) -> bool:
        """Advance past `token` if it is next, and return whether it was."""
        if not self.text.startswith(token, self.offset):
            return False
        self.offset += len(token)
        return True

    def read_until(self, delimiter: str, allow_escapes: bool = False) -> str:
        """Return the text before the next `delimiter`, and advance past both."""
        text = self.text
        start = self.offset
        if allow_escapes:
            end = start
            while end < len(text) and text[end] != delimiter:
                end += 2 if text[end] == "\\" else 1
        else:
            end = text.find(delimiter, start)
            if end < 0:
                end = len(text)
        self.offset = min(end + 1, len(text))
        return text[start:end]

    def read_name(self) -> str:
        start = self.offset
        while self.text[self.offset : self.offset + 1] in NAME_CHARACTERS:
            self.offset += 1
        return self.text[start : self.offset]

    def read_word(self, delimiters: str = METACHARACTERS, quoted: bool = False) -> Word:
        """Read up to one of `delimiters`. With no delimiters, read the body of a heredoc."""
        parts: Word = []
        special_characters = delimiters + "\\'\"$`"
        while char := self.peek():
            if char in delimiters:
                is_bracket = delimiters == METACHARACTERS and char in "<>("
                part = self._read_bracketed_part(parts) if is_bracket else None
                if not part:
                    break
                parts.append(part)
                continue
            self.offset += 1
            if char == "\\":
                parts += self._read_escape(delimiters, quoted)
            elif char == "'" and not quoted:
                parts.append(Text(self.read_until("'"), quoted=True))
            elif char == '"' and delimiters:
                parts += self.read_word('"', quoted=True) or [Text("", quoted=True)]
                self.consume('"')
            elif char == "$" and self.can_nest():
                self.depth += 1
                parts.append(self._read_dollar_expansion(quoted))
                self.depth -= 1
            elif char == "`":
                parts.append(Substitution(self._parse_backticks(), quoted))
            else:
                parts.append(Text(char + self._read_plain_text(special_characters), quoted))
        return parts

    def read_words(self, newlines: bool = False) -> list[Word]:
        words = []
        self.skip_blanks(newlines)
        while word := self.read_word():
            words.append(word)
            self.skip_blanks(newlines)
        return words

    def parse_parenthesized(self) -> Node:
        """Parse the commands after an opening parenthesis, and consume the closing one."""
        node = self.parse_block(")")
        self.consume(")")
        return node

    def read_arithmetic(self) -> Word | None:
        """Read `((...))`. Consume nothing and return None for other text, such as two nested subshells."""
        start = self.offset
        if not self.consume("(("):
            return None
        parts: Word = []
        open_parentheses = 0
        while True:
            parts += self.read_word("()", quoted=True)
            char = self.peek()
            self.offset += len(char)
            open_parentheses += 1 if char == "(" else -1
            if open_parentheses < 0 or not char:
                break
            parts.append(Text(char, quoted=True))
        # Backtracking at every level would take exponential time.
        if self.consume(")") or not self.remaining_backtracks:
            return parts
        self.remaining_backtracks -= 1
        self.offset = start
        return None

    def _read_plain_text(self, special_characters: str) -> str:
        text = self.text
        length = len(text)
        start = end = self.offset
        while end < length and text[end] not in special_characters:
            end += 1
        self.offset = end
        return text[start:end]

    def _read_escape(self, delimiters: str, quoted: bool) -> Word:
        """Read the character after a backslash. A line continuation gives no part."""
        char = self.text[self.offset : self.offset + 1]
        self.offset += len(char)
        if char == "\n":
            return []
        keeps_backslash = quoted and char not in "$`\\" + delimiters
        return [Text("\\" + char if keeps_backslash else char, quoted=True)]

    def _read_bracketed_part(self, preceding_parts: Word) -> WordPart | None:
        """Read brackets that belong to a word, as in `<(...)`, `name=(...)` and `@(...)`."""
        if not self.can_nest():
            return None
        char = self.text[self.offset]
        if char != "(":
            if not self.consume(char + "("):
                return None
            return Substitution(self.parse_parenthesized(), quoted=True, is_process=True)
        previous_char = get_unquoted_text(preceding_parts[-1])[-1:] if preceding_parts else ""
        if previous_char == "=":
            self.offset += 1
            self.depth += 1
            words = self.read_words(newlines=True)
            self.depth -= 1
            self.consume(")")
            return ArrayLiteral(words)
        if previous_char and previous_char in "?*+@!":
            return Text(self.read_until(")") + ")", quoted=False)
        if previous_char and any("*" in get_unquoted_text(part) for part in preceding_parts):
            self.read_until(")")  # a glob qualifier of zsh, as in `*.log(.)`, which only removes matches
            return Text("", quoted=False)
        return None

    def _parse_backticks(self) -> Node:
        segments = self.read_until("`", allow_escapes=True).split("\\\\")
        script = "\\".join(segment.replace("\\`", "`").replace("\\$", "$") for segment in segments)
        nested_parser = type(self)(
            script, self.reached_limits, self.depth + 1, self.remaining_steps, self.deadline
        )
        node = nested_parser.parse_block()
        self.remaining_steps = nested_parser.remaining_steps
        return node

    def _read_dollar_expansion(self, quoted: bool) -> WordPart:
        """Read what follows a `$`."""
        char = self.peek()
        if char == "(":
            expression = self.read_arithmetic()
            if expression is not None:
                return Arithmetic(expression, quoted)
            self.consume("(")
            return Substitution(self.parse_parenthesized(), quoted)
        if self.consume("{"):
            return self._read_braced_parameter(quoted)
        if not quoted and self.consume("'"):
            return Text(decode_escapes(self.read_until("'", allow_escapes=True)), quoted=True)
        if char and char in SPECIAL_PARAMETERS:
            self.offset += 1
            return Parameter(char, quoted)
        if name := self.read_name():
            return Parameter(name, quoted)
        is_locale_string = char == '"' and not quoted
        return Text("" if is_locale_string else "$", quoted)

    def _read_braced_parameter(self, quoted: bool) -> Parameter:
        """Read what follows `${`."""
        prefix_operator = ""
        if self.text[self.offset + 1 : self.offset + 2] != "}":
            if self.consume("#"):
                prefix_operator = "length"
            elif self.consume("!"):
                prefix_operator = "indirect"
        name = self.read_name()
        if not name and self.peek() != "}":
            name = self.peek()
            self.offset += len(name)
        index = None
        if self.consume("["):
            index = self.read_word("]}", quoted=True)
            self.consume("]")
        operator = next((operator for operator in PARAMETER_OPERATORS if self.consume(operator)), "")
        argument = self.read_word("}", quoted and operator[-1:] in "-=+?")
        self.consume("}")
        return Parameter(name, quoted, index, prefix_operator or operator, argument)
