"""Parse YAML and JSON strictly, with line numbers and hints in the errors."""

import functools
import json
import math
from typing import Any, NoReturn

lazy import yaml

from afleet.repo import source_cache
from afleet.repo.schema import KeyPath
lazy from afleet.pack.json_types import JsonObject
lazy from afleet.repo.yaml_loader import StrictLoader

MAX_ALIAS_EXPANSION_BYTES = 2**21  # a few nested aliases can expand to gigabytes
NODE_OVERHEAD_BYTES = 8  # the size attributed to each node, in addition to its text
MAX_DISPLAYED_NUMBER_LENGTH = 24
NESTING_ERROR_MESSAGE = "values nest too deeply. Flatten them."


class ParseError(Exception):
    def __init__(self, message: str, line: int | None = None) -> None:
        self.message = message
        self.line = line


def _get_line_at_offset(data: bytes, offset: int) -> int:
    """Return the 1-based line of `offset` in `data`, or 1 for the -1 of a failed search."""
    return data.count(b"\n", 0, max(offset, 0)) + 1


def decode_text(data: bytes) -> str:
    """Decode `data` as UTF-8 with an optional byte-order mark, or raise `ParseError`."""
    if b"\0" in data:  # UTF-16 without a byte-order mark can be valid UTF-8
        line = _get_line_at_offset(data, data.index(b"\0"))
        raise ParseError("this is not UTF-8 text (it has a NUL byte). Save it as UTF-8.", line)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = _get_line_at_offset(data, error.start)
        raise ParseError("this is not UTF-8 text. Save it as UTF-8.", line) from None


def parse_yaml(data: bytes, *, booleans_as_text: bool = False, allow_duplicates: bool = False) -> Any:
    loader = StrictLoader(data)
    loader.booleans_as_text = booleans_as_text
    loader.allow_duplicates = allow_duplicates
    try:
        node = loader.get_single_node()
        # Measure before construction, because a merge key (`<<`) copies the merged values.
        if (
            node
            and b"*" in data
            and _measure_node(node, {}) > MAX_ALIAS_EXPANSION_BYTES + NODE_OVERHEAD_BYTES * len(data)
        ):
            raise ParseError(
                f"its aliases expand to more than {MAX_ALIAS_EXPANSION_BYTES >> 20} MB. Write fewer."
            )
        return loader.construct_document(node) if node else None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        cause = ", ".join(filter(None, (error.context, error.problem)))
        if hint := _guess_error_cause(data, mark.line if mark else 0):
            message = f"not valid YAML. {hint} ({cause})"
        else:
            message = f"not valid YAML: {cause}. Check the indent and the quotes there."
        raise ParseError(message, mark.line + 1 if mark else None) from None
    except yaml.reader.ReaderError as error:
        line = _get_line_at_offset(data, error.position)
        raise ParseError(f"this is not plain UTF-8 text ({error.reason}). Save it as UTF-8.", line) from None
    except RecursionError:
        raise ParseError(NESTING_ERROR_MESSAGE) from None


def _guess_error_cause(data: bytes, line_index: int) -> str | None:
    if data.lstrip().startswith(b"```"):
        return "Remove the Markdown fence (```) around it."
    if not data.strip():
        return "The file is empty: write {} in it, or remove it."
    nearby_lines = b"".join(data.splitlines()[max(line_index - 1, 0) : line_index + 1])
    if "\N{NO-BREAK SPACE}".encode() in nearby_lines:
        return "There is a no-break space there; type a plain one."
    if b"\t" in nearby_lines and not data.lstrip().startswith(b"{"):
        return "Indent with spaces, not tabs."
    return None


def _measure_node(node: yaml.Node, sizes: dict[int, float]) -> float:
    """Return the size of `node` with its aliases expanded, in time linear in the file's size."""
    if id(node) not in sizes:
        sizes[id(node)] = math.inf  # the size of a node that contains itself
        if isinstance(node, yaml.ScalarNode):
            size: float = len(node.value)
        else:
            is_map = isinstance(node, yaml.MappingNode)
            children = [child for pair in node.value for child in pair] if is_map else node.value
            size = sum(_measure_node(child, sizes) for child in children)
        sizes[id(node)] = NODE_OVERHEAD_BYTES + size
    return sizes[id(node)]


def parse_json(data: bytes) -> Any:
    """Parse `data`, and raise `ParseError` also for duplicate keys and non-finite numbers."""

    def build_object(pairs: list[tuple[str, object]]) -> JsonObject:
        content = dict(pairs)
        if len(content) < len(pairs):
            names = [name for name, _ in pairs]
            duplicate = next(name for name in names if names.count(name) > 1)
            line = _get_line_at_offset(data, data.rfind(json.dumps(duplicate).encode()))
            raise ParseError(f'"{duplicate}" appears twice. Keep one.', line)
        return content

    def reject_constant(constant: str) -> NoReturn:
        raise ParseError(f"{constant} is not valid JSON. Use a number or a string.")

    def parse_number(convert: type[int | float], text: str) -> int | float:
        if math.isinf(float(text)):
            line = _get_line_at_offset(data, data.find(text.encode()))
            if len(text) > MAX_DISPLAYED_NUMBER_LENGTH:
                text = text[:MAX_DISPLAYED_NUMBER_LENGTH] + "..."
            raise ParseError(
                f"{text} is out of range for a JSON number. Use a smaller one or a string.", line
            )
        return convert(text)

    try:
        return json.loads(
            data,
            object_pairs_hook=build_object,
            parse_constant=reject_constant,
            parse_float=functools.partial(parse_number, float),
            parse_int=functools.partial(parse_number, int),
        )
    except json.JSONDecodeError as error:
        hint = (
            _guess_error_cause(data, error.lineno - 1)
            or "JSON takes double quotes only, and has no comments and no trailing commas."
        )
        raise ParseError(f"not valid JSON: {error.msg}. {hint}", error.lineno) from None
    except UnicodeDecodeError:
        raise ParseError("this is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise ParseError(NESTING_ERROR_MESSAGE) from None


@functools.lru_cache(maxsize=4)
def _compose_nodes(data: bytes) -> yaml.Node | None:
    try:
        # JSON without tabs is valid YAML.
        node: yaml.Node | None = yaml.compose(data.replace(b"\t", b" "), StrictLoader)
    except yaml.YAMLError:
        return None
    return node


@source_cache.memoize
def find_line_number(data: bytes, key_path: KeyPath) -> int:
    """Return the 1-based line of the value at `key_path`, or of its nearest existing ancestor."""
    node = _compose_nodes(data)
    line_index = 0
    for component in key_path:
        if isinstance(node, yaml.MappingNode):
            pair = find_pair(node, component)
            if pair is None:
                break
            key, node = pair
            line_index = key.start_mark.line
        elif (
            isinstance(node, yaml.SequenceNode) and isinstance(component, int) and component < len(node.value)
        ):
            item: yaml.Node = node.value[component]
            line_index = item.start_mark.line
            node = item
        else:
            break
    return line_index + 1


def find_pair(mapping: yaml.Node, name: str | int) -> tuple[yaml.Node, yaml.Node] | None:
    """Return the key node and the value node of `name` in `mapping`."""
    return next(((key, value) for key, value in mapping.value if key.value == name), None)
