"""The operators of parameter expansion, such as `${name:-default}` and `${name%suffix}`."""

from __future__ import annotations

from ..effects import MAX_HARMLESS_LENGTH
from .expand import expand_pattern, expand_string, is_glob, parse_integer
from .nodes import get_literal_text
from .patterns import matches_glob
from .state import MAX_PATH_LENGTH, UNKNOWN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .nodes import Parameter
    from .state import AnalysisContext, Shell


def apply_operator(
    parameter: Parameter, values: list[str] | None, is_whole_array: bool, shell: Shell
) -> list[str] | None:
    """Apply the operator of `parameter` to its `values`. None stands for unknown values."""
    operator = parameter.operator
    if operator[-1] in "-=+":
        return _apply_default(parameter, values, shell)
    argument = expand_pattern(parameter.argument, shell)
    if not values or operator[-1] == "?":
        return values
    if operator == "indirect":
        if is_whole_array:
            return [str(index) for index in range(len(values))]
        return shell.get_variable(values[0])
    if operator in ("^^", ",,"):
        return [value.upper() if operator == "^^" else value.lower() for value in values]
    if operator == ":":
        if parameter.name in ("@", "*"):
            values = [shell.arguments[0], *values]
        return _slice_values(values, argument, is_whole_array)
    if operator[0] not in "#%/" or UNKNOWN in argument or max(map(len, values)) > MAX_PATH_LENGTH:
        return None
    context = shell.context
    transform = _replace_pattern if operator[0] == "/" else _remove_affix
    return [transform(value, operator, argument, context) for value in context.iter_within_budget(values)]


def hides_value(parameter: Parameter) -> bool:
    """Return whether `parameter` discloses no secret, as `${KEY:+set}`, `${#KEY}` and `${KEY:0:4}` do not."""
    if parameter.operator != ":":
        return parameter.operator in ("+", ":+", "length")
    offset, _, length = (get_literal_text(parameter.argument) or "").partition(":")
    count = parse_integer(length or offset.strip().partition("-")[2])
    return count is not None and 0 <= count <= MAX_HARMLESS_LENGTH


def _apply_default(parameter: Parameter, values: list[str] | None, shell: Shell) -> list[str] | None:
    """Apply `-`, `=` or `+`, with or without a colon."""
    operator = parameter.operator
    if values is None:  # a variable that is not known is assumed to be unset
        shell.context.assumption_count += 1
    is_set = bool(values) and (operator[0] != ":" or values != [""])
    if operator[-1] == "+":
        return [expand_string(parameter.argument, shell)] if is_set else []
    if not is_set:
        values = [expand_string(parameter.argument, shell)]
        if operator[-1] == "=":
            shell.set_variable(parameter.name, values)
    return values


def _slice_values(values: list[str], bounds: str, is_whole_array: bool) -> list[str] | None:
    """Apply `${name:offset:length}`, where `bounds` is `offset:length`."""
    offset_text, _, length_text = bounds.partition(":")
    offset = parse_integer(offset_text or "0")
    length = parse_integer(length_text) if length_text else MAX_PATH_LENGTH
    if offset is None or length is None:
        return None
    return values[offset:][:length] if is_whole_array else [values[0][offset:][:length]]


def _remove_affix(value: str, operator: str, pattern: str, context: AnalysisContext) -> str:
    """Remove the prefix or suffix that matches `pattern`; `##` and `%%` take the longest."""
    lengths = range(len(value) + 1)
    for length in context.iter_within_budget(lengths if len(operator) == 1 else reversed(lengths)):
        if operator[0] == "#":
            affix = value[:length]
            remainder = value[length:]
        else:
            affix = value[len(value) - length :]
            remainder = value[: len(value) - length]
        if matches_glob(pattern, affix, context):
            return remainder
    return value


def _replace_pattern(value: str, operator: str, argument: str, context: AnalysisContext) -> str:
    """Apply `${name/pattern/replacement}`, where `argument` is `pattern/replacement`."""
    # UNKNOWN cannot occur in `argument`, so it can stand in for an escaped slash.
    pattern, _, replacement = argument.replace("\\/", UNKNOWN).partition("/")
    pattern = pattern.replace(UNKNOWN, "/").replace("\\", "")
    replacement = replacement.replace(UNKNOWN, "/").replace("\\", "")
    if pattern.startswith(("#", "%")):
        anchor = pattern[0]
        remainder = _remove_affix(value, anchor * 2, pattern[1:], context)
        if remainder == value and pattern[1:]:
            return value
        return replacement + remainder if anchor == "#" else remainder + replacement
    if is_glob(pattern) or len(replacement) * len(value) > 100 * MAX_PATH_LENGTH:
        return UNKNOWN
    if not pattern:
        return value
    return value.replace(pattern, replacement, -1 if operator == "//" else 1)
