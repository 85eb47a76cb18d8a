"""Replace keys and values in YAML text, and preserve every other character."""

import json
from collections.abc import Callable, Iterator

import yaml

from afleet.repo import formats

# The map keys that lead to a scalar. List indexes are omitted, and the path of a map key ends in None.
type ScalarPath = tuple[str | None, ...]


def replace_scalars(data: bytes, replace: Callable[[ScalarPath, str], str | None]) -> bytes:
    """Return `data` with each scalar for which `replace` returns a string replaced by that string.

    Raise `ParseError` if `data` is invalid, or if a scalar to replace has escapes or line breaks.
    """
    formats.parse_yaml(data)
    text = formats.decode_text(data)
    # By end position, because an alias yields its anchor's node again.
    replacements = {
        node.end_mark.index: (node, new_value)
        for scalar_path, node in _iter_scalars(yaml.compose(text, yaml.SafeLoader), ())
        if (new_value := replace(scalar_path, node.value)) is not None
    }
    if not replacements:
        return data
    for end, (node, new_value) in sorted(replacements.items(), reverse=True):
        start = text.rfind(node.value, node.start_mark.index, end)
        if start < 0:
            raise formats.ParseError(
                f'afleet cannot change "{node.value}" as it is written. Edit it by hand.'
            )
        needs_quotes = not node.style and yaml.safe_load(new_value) != new_value
        spelling = json.dumps(new_value, ensure_ascii=False) if needs_quotes else new_value
        text = text[:start] + spelling + text[start + len(node.value) :]
    return text.encode("utf-8-sig" if data.startswith(b"\xef") else "utf-8")


def _iter_scalars(node: yaml.Node | None, path: ScalarPath) -> Iterator[tuple[ScalarPath, yaml.ScalarNode]]:
    if isinstance(node, yaml.ScalarNode):
        yield path, node
    elif isinstance(node, yaml.SequenceNode):
        for child in node.value:
            yield from _iter_scalars(child, path)
    elif isinstance(node, yaml.MappingNode):
        for key, child in node.value:
            yield from _iter_scalars(key, (*path, None))
            yield from _iter_scalars(child, path if key.value == "<<" else (*path, key.value))
