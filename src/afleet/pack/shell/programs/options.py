"""Split a program's arguments into options and operands, as getopt does."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    Options = dict[str, list[str]]  # option -> its values; a flag has none


def parse_options(
    argv: list[str], value_options: str, *, stop_at_operand: bool = False, allow_clusters: bool = True
) -> tuple[Options, list[str]]:
    """Return the options and the operands in `argv[1:]`.

    `value_options` lists the options that take a value, separated by spaces. An option listed as "-i?" takes
    only an attached value, as in "-i.bak". Without `allow_clusters`, "-abc" is a single option.
    """
    names_with_value = value_options.split()
    options: Options = {}
    operands: list[str] = []
    words = iter(argv[1:])
    for word in words:
        if word == "--":
            operands += words
        elif word[:1] != "-" or word == "-":
            operands.append(word)
            if stop_at_operand:
                operands += words
        elif word[1] == "-" or not allow_clusters or word in names_with_value:
            name, equals, value = word.partition("=")
            values = options.setdefault(name, [])
            if equals:
                values.append(value)
            elif name in names_with_value:
                values.append(next(words, ""))
        else:
            for value_start, letter in enumerate(word[1:], 2):
                name = "-" + letter
                values = options.setdefault(name, [])
                if name in names_with_value:
                    values.append(word[value_start:] or next(words, ""))
                    break
                if name + "?" in names_with_value:
                    values.append(word[value_start:])
                    break
    return options, operands
