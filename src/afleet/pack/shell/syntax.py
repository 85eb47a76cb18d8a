"""The parser, which builds a syntax tree in one pass. It skips invalid syntax and parses what follows."""

from __future__ import annotations

from . import limits, nodes
from .nodes import get_literal_text
from .words import METACHARACTERS, Scanner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .nodes import Node, Redirect, Word

REDIRECT_OPERATORS = ("<<<", "<<-", "&>>", "<<", ">>", "&>", ">&", "<&", "<>", "<", ">")
OPENING_KEYWORDS = frozenset(
    ("{", "if", "while", "until", "for", "foreach", "select", "case", "[[", "function")
)
CLOSING_TOKENS = frozenset(("then", "elif", "else", "fi", "do", "done", "esac", "}", ")", ";;"))
MAX_KEYWORD_LENGTH = len("function")
LARGE_HEREDOC_LENGTH = 20_000  # a longer body is scanned only if it contains a command substitution


def parse_script(
    text: str, reached_limits: set[str] | None = None, deadline: float = limits.NO_DEADLINE
) -> Node:
    """Return the syntax tree of `text`, and add each limit that truncates it to `reached_limits`."""
    return Parser(text, set() if reached_limits is None else reached_limits, deadline=deadline).parse_block()


class Parser(Scanner):
    """A recursive descent parser for bash."""

    _pending_heredocs: list[Redirect] | None = None  # their bodies start after the next newline

    def skip_blanks(self, newlines: bool = False) -> None:
        """Skip blanks, comments and line continuations. With `newlines`, skip those and heredoc bodies."""
        text = self.text
        while char := text[self.offset : self.offset + 1]:
            if char in " \t":
                self.offset += 1
            elif char == "#":
                line_end = text.find("\n", self.offset)
                self.offset = len(text) if line_end < 0 else line_end
            elif char == "\n" and newlines:
                self.offset += 1
                heredocs = self._pending_heredocs or []
                self._pending_heredocs = None
                for heredoc in heredocs:
                    heredoc.target = self._read_heredoc(heredoc.target, strip_tabs=heredoc.operator == "<<-")
            elif char != "\\" or not self.consume("\\\n"):
                return

    def parse_block(self, *terminators: str) -> Node:
        """Parse commands up to one of `terminators`, which is not consumed."""
        items: list[tuple[str, Node]] = []
        self.depth += 1
        while True:
            self.skip_blanks(newlines=True)
            token = self._peek_keyword() if self.peek() else ""
            if not token or token in terminators or (terminators and token == ")"):
                break
            start = self.offset
            if token in CLOSING_TOKENS:
                self.offset += len(token)
                continue
            and_or_list = [(";", self._parse_pipeline())]
            while self.text.startswith(("&&", "||"), self.offset):
                operator = self.text[self.offset : self.offset + 2]
                self.offset += 2
                self.skip_blanks(newlines=True)
                and_or_list.append((operator, self._parse_pipeline()))
            if self.consume("&"):
                and_or_list = [(";", nodes.Subshell(nodes.CommandList(and_or_list)))]
            elif self._peek_keyword() == ";" or self.offset == start:
                self.offset += 1
            items += and_or_list
        self.depth -= 1
        return items[0][1] if len(items) == 1 else nodes.CommandList(items)

    def _read_heredoc(self, delimiter_word: Word, strip_tabs: bool) -> Word:
        body = self._read_heredoc_text(get_literal_text(delimiter_word), strip_tabs)
        if strip_tabs:
            body = "\n".join(line.lstrip("\t") for line in body.split("\n"))
        is_bulk_data = len(body) > LARGE_HEREDOC_LENGTH and "$(" not in body and "`" not in body
        if is_bulk_data or any(part.quoted for part in delimiter_word):
            return [nodes.Text(body, quoted=True)]
        # The body gets only a share of the steps, so that a long one cannot hide the commands after it.
        allotted_steps = self.remaining_steps // 10
        body_parser = Parser(body, self.reached_limits, self.depth + 1, allotted_steps, self.deadline)
        word = body_parser.read_word("", quoted=True)
        self.remaining_steps -= allotted_steps - body_parser.remaining_steps
        return word

    def _read_heredoc_text(self, delimiter: str, strip_tabs: bool) -> str:
        """Return the text before the line that consists of `delimiter`, and advance past that line."""
        text = self.text
        start = self.offset
        while self.offset < len(text):
            delimiter_offset = text.find(delimiter, self.offset)
            if delimiter_offset < 0:
                self.offset = len(text)
                break
            line_start = max(self.offset, text.rfind("\n", self.offset, delimiter_offset) + 1)
            self.offset = line_start
            line = self.read_until("\n")
            if strip_tabs:
                line = line.lstrip("\t")
            if line == delimiter:
                return text[start:line_start]
            # Inside `$(...)`, bash accepts the closing parenthesis on the delimiter's line.
            if self.depth > 1 and line in (delimiter + ")", delimiter + ')"'):
                self.offset = delimiter_offset + len(delimiter)
                return text[start:line_start]
        return text[start:]

    def _peek_keyword(self) -> str:
        """Return the next token, truncated if it is too long to be a reserved word."""
        lookahead = self.text[self.offset : self.offset + MAX_KEYWORD_LENGTH + 1]
        if lookahead[:2] in (";;", ";&"):
            return ";;"
        for length, char in enumerate(lookahead):
            if char in METACHARACTERS:
                return lookahead[: length or 1]
        return lookahead

    def _consume_keyword(self, keyword: str) -> bool:
        self.skip_blanks(newlines=True)
        return self._peek_keyword() == keyword and self.consume(keyword)

    def _parse_pipeline(self) -> Node:
        negated = False
        while True:
            token = self._peek_keyword()
            if token not in ("!", "time") or not self.peek():
                break
            self.offset += len(token)
            if token == "!":
                negated = not negated
            self.skip_blanks()
            if self.consume("-p "):
                self.skip_blanks()
        stages = [self._parse_command()]
        while not self.text.startswith("||", self.offset) and (self.consume("|&") or self.consume("|")):
            self.skip_blanks(newlines=True)
            stages.append(self._parse_command())
        node = stages[0] if len(stages) == 1 else nodes.Pipeline(stages)
        return nodes.Negation(node) if negated else node

    def _parse_command(self) -> Node:
        node = None
        if self.can_nest():
            self.depth += 1
            node = self._parse_compound_command(self._peek_keyword())
            self.depth -= 1
        if node is None:
            return self._parse_simple_command()
        redirects = []
        self.skip_blanks()
        while redirect := self._parse_redirect():
            redirects.append(redirect)
            self.skip_blanks()
        return nodes.RedirectedCommand(node, redirects) if redirects else node

    def _parse_simple_command(self) -> Node:
        words = []
        redirects = []
        while True:
            self.skip_blanks()
            if redirect := self._parse_redirect():
                redirects.append(redirect)
            elif word := self.read_word():
                words.append(word)
            else:
                break
        if len(words) == 1 and self.can_nest() and self.consume("("):
            return self._parse_function_body(get_literal_text(words[0]))
        return nodes.SimpleCommand(words, redirects)

    def _parse_function_body(self, name: str) -> Node:
        self._consume_keyword(")")
        self.skip_blanks(newlines=True)
        self.depth += 1
        body = self._parse_command()
        self.depth -= 1
        return nodes.FunctionDefinition(name, body)

    def _parse_redirect(self) -> Redirect | None:
        lookahead = self.text[self.offset : self.offset + 6]
        after_digits = lookahead.lstrip("0123456789")
        if not after_digits.startswith(REDIRECT_OPERATORS) or after_digits[1:2] == "(":
            return None
        operator = next(operator for operator in REDIRECT_OPERATORS if after_digits.startswith(operator))
        descriptor = lookahead.removesuffix(after_digits)
        self.offset += len(descriptor) + len(operator)
        if ">" in operator and self.text.startswith(("|", "!"), self.offset):
            self.offset += 1  # overrides noclobber; all forms but `>|` are zsh's
        self.skip_blanks()
        redirect = nodes.Redirect(descriptor, operator, self.read_word())
        if operator in ("<<", "<<-"):
            self._pending_heredocs = self._pending_heredocs or []
            self._pending_heredocs.append(redirect)
        return redirect

    def _parse_compound_command(self, token: str) -> Node | None:
        """Parse the compound command that starts with `token`. Return None if `token` starts none."""
        if token == "(":
            expression = self.read_arithmetic()
            if expression is not None:
                return nodes.ArithmeticCommand(expression)
        elif token not in OPENING_KEYWORDS:
            return None
        self.consume(token)
        self.skip_blanks()
        if token == "(":
            return nodes.Subshell(self.parse_parenthesized())
        if token == "{":
            return self._parse_terminated_block("}")
        if token == "if":
            return self._parse_if_clause()
        if token in ("while", "until"):
            condition = self._parse_terminated_block("do")
            if token == "until":
                condition = nodes.Negation(condition)
            return nodes.WhileLoop(condition, self._parse_terminated_block("done"))
        if token == "case":
            return self._parse_case_clause()
        if token == "[[":
            return self._parse_conditional_command()
        if token == "function":
            name = get_literal_text(self.read_word())
            self._consume_keyword("(")
            return self._parse_function_body(name)
        return self._parse_for_loop(token)

    def _parse_terminated_block(self, terminator: str) -> Node:
        node = self.parse_block(terminator)
        self._consume_keyword(terminator)
        return node

    def _parse_if_clause(self) -> Node:
        condition = self._parse_terminated_block("then")
        then_body = self.parse_block("elif", "else", "fi")
        if self.can_nest() and self._consume_keyword("elif"):
            self.depth += 1
            else_body = self._parse_if_clause()
            self.depth -= 1
        else:
            self._consume_keyword("else")
            else_body = self._parse_terminated_block("fi")
        return nodes.IfClause(condition, then_body, else_body)

    def _parse_for_loop(self, keyword: str) -> Node:
        arithmetic_header = self.read_arithmetic()
        variable = self.read_name()
        all_arguments: Word = [nodes.Parameter("@", quoted=True)]
        if self._consume_keyword("("):  # zsh
            words = self.read_words(newlines=True)
            self.consume(")")
        else:
            words = self.read_words() if self._consume_keyword("in") else [all_arguments]
        self._consume_keyword(";")
        if self._consume_keyword("do"):
            body = self._parse_terminated_block("done")
        elif keyword == "foreach":
            body = self._parse_terminated_block("end")
        else:  # zsh's short form, or a body in braces
            body = self._parse_pipeline()
        if arithmetic_header is not None:
            return nodes.WhileLoop(nodes.ArithmeticCommand(arithmetic_header), body)
        return nodes.ForLoop(variable, words, body)

    def _parse_case_clause(self) -> Node:
        subject = self.read_word()
        self._consume_keyword("in")
        arms = []
        while not self._consume_keyword("esac") and self.peek():
            self._consume_keyword("(")
            patterns = self.read_words()
            while self.consume("|"):
                patterns += self.read_words()
            if not self.consume(")"):
                break
            arms.append((patterns, self.parse_block(";;", "esac")))
            for terminator in (";;&", ";;", ";&"):
                if self.consume(terminator):
                    break
        return nodes.CaseClause(subject, arms)

    def _parse_conditional_command(self) -> Node:
        words = []
        while not self._consume_keyword("]]"):
            char = self.peek()
            if not char:
                break
            word = self.read_word()
            if not word:  # inside [[ ]], the operators < > ( ) && and || are ordinary words
                is_doubled = char in "&|" and self.text.startswith(char * 2, self.offset)
                operator = char * 2 if is_doubled else char
                self.consume(operator)
                word = [nodes.Text(operator, quoted=True)]
            words.append(word)
        return nodes.ConditionalCommand(words)
