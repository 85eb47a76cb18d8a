"""Parse and edit a shared YAML file, with the code that edits the fleet repo's own YAML files."""

from afleet.pack.converge.comment_preserving import CommentedDocument
from afleet.pack.converge.documents import DocumentParseError
from afleet.pack.converge.slots import ABSENT
from afleet.repo import formats, yaml_edit


class YamlDocument(CommentedDocument):
    def parse(self, text: str) -> object:
        try:
            content = formats.parse_yaml(text.encode())
        except formats.ParseError as error:
            raise DocumentParseError(f"line {error.line or 1}: {error.message.rstrip('.')}") from None
        if not isinstance(content, dict):
            return {} if content is None else content
        # A top-level key with no value, such as `mcp_servers:`, is an empty map.
        return {name: {} if value is None else _expand_aliases(value) for name, value in content.items()}

    def edit_text(self, text: str, path: list[str], value: object) -> str:
        new_value = yaml_edit.DELETE if value is ABSENT else value
        try:
            return yaml_edit.set_yaml_key(text.encode(), path, new_value).decode()
        except formats.ParseError as error:
            raise DocumentParseError(error.message.partition(". ")[0]) from None


def _expand_aliases(value: object) -> object:
    """Return a deep copy of `value` in which no two entries share an object, as YAML aliases do."""
    if isinstance(value, dict):
        return {name: _expand_aliases(entry) for name, entry in value.items()}
    if isinstance(value, list | set | tuple):
        return [_expand_aliases(entry) for entry in value]
    return value
