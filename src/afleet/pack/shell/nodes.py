"""The syntax tree of a shell script.

These are plain classes because importing `dataclasses` or `typing` would slow down every tool call.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Union

    WordPart = Union["Text", "Parameter", "Arithmetic", "Substitution", "ArrayLiteral"]
    Word = list[WordPart]


class Text:
    """Literal text in a word."""

    def __init__(self, text: str, quoted: bool) -> None:
        self.text = text
        self.quoted = quoted


class Parameter:
    """`$name`, or `${name[index]<operator>argument}`. `${#name}` and `${!name}` have named operators."""

    def __init__(
        self,
        name: str,
        quoted: bool,
        index: Word | None = None,
        operator: str = "",
        argument: Word | None = None,
    ) -> None:
        self.name = name
        self.quoted = quoted
        self.index = index
        self.operator = operator
        self.argument = argument or []


class Arithmetic:
    """`$((expression))`."""

    def __init__(self, expression: Word, quoted: bool) -> None:
        self.expression = expression
        self.quoted = quoted


class Substitution:
    """`$(body)` or its backtick form. With `is_process`, it is `<(body)` or `>(body)`."""

    def __init__(self, body: Node, quoted: bool, is_process: bool = False) -> None:
        self.body = body
        self.quoted = quoted
        self.is_process = is_process


class ArrayLiteral:
    """The `(words)` of `name=(words)`."""

    quoted = False

    def __init__(self, words: list[Word]) -> None:
        self.words = words


class Redirect:
    """A redirection such as `2>>target`. The `target` of a heredoc is its body."""

    def __init__(self, descriptor: str, operator: str, target: Word) -> None:
        self.descriptor = descriptor
        self.operator = operator
        self.target = target


class Node:
    """A simple or compound command."""


class SimpleCommand(Node):
    def __init__(self, words: list[Word], redirects: list[Redirect]) -> None:
        self.words = words
        self.redirects = redirects


class CommandList(Node):
    """Commands in sequence, each with the operator that precedes it: `;`, `&&` or `||`."""

    def __init__(self, items: list[tuple[str, Node]]) -> None:
        self.items = items


class Pipeline(Node):
    def __init__(self, stages: list[Node]) -> None:
        self.stages = stages


class Negation(Node):
    def __init__(self, body: Node) -> None:
        self.body = body


class Subshell(Node):
    """`(body)`, or a background job."""

    def __init__(self, body: Node) -> None:
        self.body = body


class RedirectedCommand(Node):
    """A compound command with redirections."""

    def __init__(self, body: Node, redirects: list[Redirect]) -> None:
        self.body = body
        self.redirects = redirects


class IfClause(Node):
    def __init__(self, condition: Node, then_body: Node, else_body: Node) -> None:
        self.condition = condition
        self.then_body = then_body
        self.else_body = else_body


class WhileLoop(Node):
    """A `while` or `until` loop, or a C-style `for` loop."""

    def __init__(self, condition: Node, body: Node) -> None:
        self.condition = condition
        self.body = body


class ForLoop(Node):
    def __init__(self, variable: str, words: list[Word], body: Node) -> None:
        self.variable = variable
        self.words = words
        self.body = body


class CaseClause(Node):
    """A `case` statement. Each arm is its patterns and its body."""

    def __init__(self, subject: Word, arms: list[tuple[list[Word], Node]]) -> None:
        self.subject = subject
        self.arms = arms


class FunctionDefinition(Node):
    def __init__(self, name: str, body: Node) -> None:
        self.name = name
        self.body = body


class ConditionalCommand(Node):
    """`[[ words ]]`."""

    def __init__(self, words: list[Word]) -> None:
        self.words = words


class ArithmeticCommand(Node):
    """`((expression))`."""

    def __init__(self, expression: Word) -> None:
        self.expression = expression


def get_unquoted_text(part: WordPart) -> str:
    """Return the text of `part` if it is unquoted literal text, and "" otherwise."""
    return part.text if isinstance(part, Text) and not part.quoted else ""


def get_literal_text(word: Word) -> str:
    """Return `word` without expanding it. A parameter is given as `$name`; other expansions are omitted."""
    text = ""
    for part in word:
        if isinstance(part, Text):
            text += part.text
        elif isinstance(part, Parameter):
            text += "$" + part.name
    return text
