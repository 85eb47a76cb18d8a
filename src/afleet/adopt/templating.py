"""Convert text to a template that renders to the same bytes here, and to its own paths on another machine."""

import re
import shlex
from typing import Any

from afleet.pack.paths import MachinePaths

SHELL_KEYS = {
    "command",
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "otelHeadersHelper",
    "headersHelper",
}
GENERATED_EXPRESSION = re.compile(r"\{\{ (?:(?:home|claude_dir)(?: \| quote)?|'[^']*') \}\}")
QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.S)
# Added quotes would be literal text in a here-document, and an apostrophe in a comment starts no string.
SHELL_LITERAL = re.compile(
    r"""(?<!<)<<-?[ \t]*['"\\]?(\w+).*?\n\t*\1$|(?<!\S)#[^\n]*|""" + QUOTED.pattern, re.S | re.M
)
SHELL_SHEBANG = re.compile(r"#!.*\b(?:ba|da|k|z)?sh\b")
BOM = "\ufeff"


def _format_literal_expression(match: re.Match[str]) -> str:
    """Return a Jinja expression for the text of `match`. Single quotes keep a JSON template valid JSON."""
    return "{{ '" + match[0].encode("unicode_escape").decode() + "' }}"


def escape_jinja(text: str) -> str:
    """Escape the Jinja delimiters in `text`, and a final `{`, which could join a following expression."""
    return re.sub(r"\{+[%#]|\{\{+|\{\Z", _format_literal_expression, text)


def has_user_logic(value: object) -> bool:
    """Return whether `value`, a part of a parsed template, contains Jinja that adopt did not generate."""
    if isinstance(value, dict):
        return any(map(has_user_logic, value.values()))
    if isinstance(value, list):
        return any(map(has_user_logic, value))
    return isinstance(value, str) and bool(re.search(r"\{[{%#]", GENERATED_EXPRESSION.sub("", value)))


def escape_value(value: object) -> Any:
    if isinstance(value, dict):
        return {escape_jinja(key): escape_value(child) for key, child in value.items()}
    if isinstance(value, list):
        return list(map(escape_value, value))
    return escape_jinja(value) if isinstance(value, str) else value


class TemplateConverter:
    """Replaces this machine's home and Claude directories with template variables."""

    def __init__(self, paths: MachinePaths) -> None:
        self.variables_by_path = {paths.claude: "claude_dir"}
        if paths.home != "/":
            self.variables_by_path[paths.home] = "home"
        alternatives = "|".join(map(re.escape, self.variables_by_path))
        self.path_pattern = re.compile(rf"(?<![\w.~<*)}}])({alternatives})(?![\w-]|\.\w)")

    def convert_text(self, text: str, is_shell: bool = False) -> str:
        """Return `text` as a template. If `is_shell`, an unquoted path gets the `quote` filter."""
        literal_spans = [match.span() for match in SHELL_LITERAL.finditer(text)] if is_shell else []
        parts = []
        position = 0
        for match in self.path_pattern.finditer(text):
            path = match[0]
            expression = self.variables_by_path[path]
            is_unquoted = is_shell and not any(start <= match.start() < end for start, end in literal_spans)
            # If this machine's path needed quotes, the filter would change the text here.
            if is_unquoted and shlex.quote(path) == path:
                expression += " | quote"
            parts.append(escape_jinja(text[position : match.start()]))
            parts.append("{{ " + expression + " }}")
            position = match.end()
        return "".join(parts) + escape_jinja(text[position:])

    def convert_value(self, value: object, is_shell: bool = False, key: str = "") -> Any:
        """Return the JSON `value`, which is stored under `key`, with each string as a template."""
        if isinstance(value, dict):
            # No shell runs the `command` of an MCP server, or one that has `args` beside it.
            is_shell_command = is_shell and "args" not in value
            return {
                self.convert_text(name): self.convert_value(
                    child, name != "command" or is_shell_command, name
                )
                for name, child in value.items()
            }
        if isinstance(value, list):
            return [self.convert_value(child) for child in value]
        if isinstance(value, str):
            return self.convert_text(value, is_shell and key in SHELL_KEYS)
        return value

    def convert_file(self, name: str, data: bytes) -> tuple[str, bytes]:
        """Return the name and content to store. A file becomes a template only if it must."""
        try:
            text = data.decode()
        except UnicodeDecodeError:
            return name, data
        # Under its own name, a .gitattributes would apply to the fleet repo's files in every clone.
        needs_template = name.endswith(".j2") or name.rpartition("/")[2] == ".gitattributes"
        if not needs_template and ("\0" in text or not self.path_pattern.search(text)):
            return name, data
        return name + ".j2", self._build_template(name, text).encode()

    def _build_template(self, name: str, text: str) -> str:
        # Jinja converts every line ending to LF, and a template loses its byte-order mark.
        is_crlf = "\r" in text and text.count("\r\n") == text.count("\r") == text.count("\n")
        pieces = re.split(f"(\r|{BOM})", text.replace("\r\n", "\n") if is_crlf else text)
        is_shell_script = name.endswith((".sh", ".bash", ".zsh")) or bool(SHELL_SHEBANG.match(text))
        is_shell = is_shell_script and len(pieces) == 1
        # The pieces at odd indexes are the separators.
        template = "".join(
            re.sub(".", _format_literal_expression, piece)
            if index % 2
            else self.convert_text(piece, is_shell)
            for index, piece in enumerate(pieces)
        )
        if is_crlf:
            return r"{% filter replace('\n', '\r\n') %}" + template + "{% endfilter %}"
        return template
