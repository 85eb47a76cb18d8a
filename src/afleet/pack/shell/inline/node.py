"""Track paths through a short Node program: strings, variables, calls and loops over arrays."""

from __future__ import annotations

import re

from .. import limits
from ..state import UNKNOWN
from ..words import decode_escapes
from .library import get_item, simulate_call, to_list, to_string

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from ..state import Shell
    from .library import Value

    CallSimulator = Callable[[str, list[Value], Mapping[str, Value], Shell], Value]

# No alternative backtracks, even for an unterminated literal, so tokenizing takes linear time.
TOKEN = re.compile(
    r"""//[^\n]*|/\*(?:[^*]|\*(?!/))*(?:\*/)?|(?<=[(,=])\s?/(?:\\.|[^/\\\n])*/?"""
    r"""|'(?:\\.|[^'\\\n])*'?|"(?:\\.|[^"\\\n])*"?|`(?:\\.|[^`\\])*`?|[\w$]+|=>|[=!]==?|\S""",
    re.DOTALL,
)
CLOSING_BRACKETS = {"(": ")", "[": "]", "{": "}"}
GLOBAL_MODULES = ("fs", "path", "os", "process", "console", "child_process")
MAX_QUALIFIER_LENGTH = 100


def analyze_javascript(code: str, argv: list[str], shell: Shell, prints_result: bool) -> None:
    """Record the effects of running `code` with Node. `prints_result` is true for `node -p`."""
    evaluate_tokens(code, {"process.argv": argv}, simulate_call, shell)
    if prints_result:
        shell.stdout.append("", shell.expansion_sources)


def evaluate_tokens(code: str, variables: dict[str, Value], simulate: CallSimulator, shell: Shell) -> None:
    """Evaluate the JavaScript `code` with initial `variables`. `simulate` handles each call."""
    try:
        _Evaluator(code, variables, {}, simulate, shell).evaluate_list("")
    except RecursionError:
        shell.context.report_limit(limits.NESTING_TOO_DEEP)


class _Evaluator:
    """Evaluates tokens in one pass, without a syntax tree. Unsupported syntax evaluates to UNKNOWN."""

    def __init__(
        self,
        code: str,
        variables: dict[str, Value],
        variable_sources: dict[str, list[str]],
        simulate: CallSimulator,
        shell: Shell,
    ) -> None:
        self.tokens: list[str] = [
            token for token in TOKEN.findall(code) if not token.startswith(("//", "/*"))
        ]
        self.index = 0
        self.variables = variables
        self.variable_sources = variable_sources  # variable -> files whose content it includes
        self.simulate = simulate
        self.shell = shell

    def evaluate_list(self, closing_bracket: str) -> list[Value]:
        """Return the comma-separated values up to `closing_bracket`, which is consumed."""
        items: list[list[Value]] = [[]]
        while self._peek() and not self._consume(closing_bracket):
            if self._consume(","):
                items.append([])
            else:
                items[-1].append(self.evaluate_expression())
        return [values[0] if len(values) == 1 else UNKNOWN for values in items if values]

    def evaluate_expression(self) -> Value:
        value = self._evaluate_term()
        while self._consume("+"):
            value = to_string(value) + to_string(self._evaluate_term())
        return value

    def _peek(self, distance: int = 0) -> str:
        index = self.index + distance
        return self.tokens[index] if index < len(self.tokens) else ""

    def _consume(self, token: str) -> bool:
        if self._peek() != token:
            return False
        self.index += 1
        return True

    def _evaluate_first_argument(self) -> Value:
        """Evaluate up to the closing parenthesis, and return the first value."""
        values = self.evaluate_list(")")
        return values[0] if values else UNKNOWN

    def _evaluate_loop(self, variable: str, iterable: Value, closing_bracket: str = "") -> None:
        """Evaluate the next expression, or the tokens up to `closing_bracket`, once for each item."""
        body_start = self.index
        for item in self.shell.context.iter_within_budget(to_list(iterable) or [UNKNOWN]):
            self.index = body_start
            self.variables[variable] = item
            if closing_bracket:
                self.evaluate_list(closing_bracket)
            else:
                self.evaluate_expression()
            self.shell.context.spend_steps(self.index - body_start)

    def _evaluate_term(self) -> Value:
        self._consume("await")
        token = self._peek()
        self.index += 1
        name = ""
        value: Value = UNKNOWN
        if token == "for" and self._peek(3) == "of":  # for (const variable of ...)
            variable = self._peek(2)
            self.index += 4
            self._evaluate_loop(variable, self._evaluate_first_argument())
        elif token in CLOSING_BRACKETS:
            value = self._evaluate_brackets(token)
        elif token.startswith("`"):
            value = re.sub(r"\$\{([^{}]*)\}", self._evaluate_interpolation, token[1:-1])
        elif token.startswith(("'", '"')):
            value = decode_escapes(token[1:-1])
        elif token == "__dirname":
            value = "."
        elif not token.isidentifier():
            return UNKNOWN
        elif self._consume("="):
            self.shell.expansion_sources = []
            self.variables[token] = self.evaluate_expression()
            self.variable_sources[token] = self.shell.expansion_sources
        else:
            if token == "console":  # only what follows can be printed by this call
                self.shell.expansion_sources = []
            self.shell.add_expansion_sources(self.variable_sources.get(token, ()))
            value = self.variables.get(token, UNKNOWN)
            if token in GLOBAL_MODULES or value == UNKNOWN:
                name = token
        return self._evaluate_suffixes(name, value)

    def _evaluate_brackets(self, opening_bracket: str) -> Value:
        """Evaluate an object, an array, a block or a parenthesized expression."""
        if opening_bracket == "{" and self._peek(1) == ":":
            properties = {}
            while self._peek(1) == ":":
                key = self._peek()
                self.index += 2
                properties[key] = self.evaluate_expression()
                self._consume(",")
            self.evaluate_list("}")
            return properties
        values = self.evaluate_list(CLOSING_BRACKETS[opening_bracket])
        if opening_bracket == "[":
            return values
        return values[0] if len(values) == 1 else UNKNOWN

    def _evaluate_interpolation(self, match: re.Match[str]) -> str:
        evaluator = _Evaluator(match[1], self.variables, self.variable_sources, self.simulate, self.shell)
        return to_string(evaluator.evaluate_expression())

    def _evaluate_suffixes(self, name: str, value: Value) -> Value:
        """Apply each `.member`, `[index]` and `(arguments)` after a term.

        `name` is the qualified name so far. It is empty after a term that has only a `value`.
        """
        while True:
            if self._consume("."):
                name = f"{name[-MAX_QUALIFIER_LENGTH:]}.{self._peek()}"
                self.index += 1
                if name.startswith("process."):
                    variable = name.removeprefix("process.env.")
                    value = self.variables.get(name) or self.shell.get_scalar(variable)
            elif self._consume("["):
                value = self._evaluate_subscript(value)
                name = ""
            elif not self._consume("("):
                return value
            elif name == "require":
                name = to_string(self._evaluate_first_argument()).removeprefix("node:")
                self.shell.imports.append(name)
                value = UNKNOWN
            else:
                value = self._evaluate_call(name, value)
                name = ""

    def _evaluate_subscript(self, container: Value) -> Value:
        subscript = self._peek()
        self.evaluate_list("]")
        return get_item(container, int(subscript[:9])) if subscript.isdecimal() else UNKNOWN

    def _evaluate_call(self, name: str, receiver: Value) -> Value:
        if name in (".forEach", ".map"):
            parameter = self._peek(1) if self._peek() == "(" else self._peek()
            self._evaluate_loop(parameter, receiver, ")")
            return UNKNOWN
        arguments = self.evaluate_list(")")
        if name == ".filter":  # any item may pass
            return receiver
        if name.startswith("."):
            arguments.insert(0, receiver)
        return self.simulate(name or "?", arguments, {}, self.shell)
