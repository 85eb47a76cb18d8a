"""Word expansion: turn parsed words into the strings that a program would receive."""

from __future__ import annotations

from . import limits
from .nodes import Arithmetic, ArrayLiteral, Parameter, SimpleCommand, Text, get_unquoted_text
from .state import MAX_TEXT_LENGTH, UNKNOWN, UNKNOWN_NUMBER, Stream

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .nodes import Substitution, Word, WordPart
    from .state import Shell

    Field = list[tuple[str, bool]]  # the segments of one argument, as (text, quoted)

GLOB_ESCAPE_TABLE = {ord(char): "\\" + char for char in "\\(*?["}
MAX_EXPANSION_SIZE = 4 * MAX_TEXT_LENGTH  # a value can double with each assignment
SMALL_EXPANSION_SIZE = 200  # a smaller expansion costs no steps
MAX_IFS_LENGTH = 8
MAX_INTEGER_LENGTH = 18
FIRST_SUBSTITUTION_FD = 63  # as in bash


def expand_arguments(words: list[Word], shell: Shell) -> list[str]:
    """Expand `words` as a command's arguments: with brace expansion, field splitting and globs."""
    arguments = []
    for word in words:
        variants = [word]
        if any("{" in get_unquoted_text(part) for part in word):
            from .braces import expand_braces

            variants = expand_braces(word, shell.context)
        for variant in variants:
            for field in _split_fields(variant, shell):
                paths = None
                if any(not quoted and (is_glob(text) or "(" in text) for text, quoted in field):
                    from .patterns import expand_glob

                    paths = expand_glob(_format_pattern(field), shell)
                    shell.context.record_disk_access()
                arguments += paths or ["".join(text for text, _ in field)]
    return arguments


def expand_string(word: Word, shell: Shell) -> str:
    """Expand `word` to a single string, as for the value of an assignment."""
    return "".join(" ".join(_expand_part(part, shell)) for part in _expand_tilde(word, shell))


def expand_pattern(word: Word, shell: Shell) -> str:
    """Expand `word` to a glob pattern in which quoted characters are escaped."""
    field = [(" ".join(_expand_part(part, shell)), part.quoted) for part in _expand_tilde(word, shell)]
    return _format_pattern(field)


def is_glob(text: str) -> bool:
    return "*" in text or "?" in text or ("[" in text and "]" in text)


def parse_integer(text: str) -> int | None:
    is_integer = len(text) <= MAX_INTEGER_LENGTH and text.strip().removeprefix("-").isdecimal()
    return int(text) if is_integer else None


def _format_pattern(field: Field) -> str:
    return "".join(text.translate(GLOB_ESCAPE_TABLE) if quoted else text for text, quoted in field)


def _expand_tilde(word: Word, shell: Shell) -> Word:
    text = get_unquoted_text(word[0]) if word else ""
    if "~" not in text:
        return word
    prefix, _, after_tilde = text.partition("~")
    if prefix and not (prefix[-1] == "=" and prefix[:-1].isidentifier()):  # bash expands of=~/file
        return word
    user, slash, suffix = after_tilde.partition("/")
    variable = {"": "HOME", shell.env.get("USER"): "HOME", "+": "PWD", "-": "OLDPWD"}.get(user)
    if variable is None:
        return word
    directory = Text(prefix + shell.get_scalar(variable), quoted=True)
    return [directory, Text(slash + suffix, quoted=False), *word[1:]]


def _split_fields(word: Word, shell: Shell) -> list[Field]:
    """Expand `word`, and split it between array elements and at IFS characters in unquoted expansions."""
    fields: list[Field] = [[]]
    for part in _expand_tilde(word, shell):
        for value_index, value in enumerate(_expand_part(part, shell)):
            if value_index:
                fields.append([])
            if part.quoted or isinstance(part, Text):
                fields[-1].append((value, part.quoted))
                continue
            for separator in shell.get_scalar("IFS")[:MAX_IFS_LENGTH]:
                value = value.replace(separator, "\n")
            for segment_index, segment in enumerate(value.split("\n")):
                if segment_index:
                    fields.append([])
                if segment:
                    fields[-1].append((segment, False))
    return [field for field in fields if field]


def _expand_part(part: WordPart, shell: Shell) -> list[str]:
    """Return the values of `part`. Only an array has more than one."""
    if isinstance(part, Text):
        return [part.text]
    if isinstance(part, Parameter):
        values = _expand_parameter(part, shell)
    elif isinstance(part, ArrayLiteral):
        values = expand_arguments(part.words, shell)
    elif isinstance(part, Arithmetic):
        expand_string(part.expression, shell)  # for the effects of substitutions in it
        values = [UNKNOWN_NUMBER]
    else:
        values = [_expand_substitution(part, shell)]
    size = sum(map(len, values)) + 10 * len(values)
    if size < SMALL_EXPANSION_SIZE:
        return values
    has_budget = shell.context.spend_steps(size // 20)
    if size >= MAX_EXPANSION_SIZE:
        shell.context.report_limit(limits.TEXT_TOO_LONG)
        return [UNKNOWN]
    return values if has_budget else [UNKNOWN]


def _expand_substitution(substitution: Substitution, shell: Shell) -> str:
    from .walk import walk_node  # circular: words contain commands, and commands contain words

    body = substitution.body
    if isinstance(body, SimpleCommand) and not body.words and body.redirects:  # $(<file)
        body = SimpleCommand([[Text("cat", quoted=True)]], body.redirects)
    output = Stream()
    walk_node(body, shell.fork(stdout=output))
    if substitution.is_process:
        path = f"/dev/fd/{FIRST_SUBSTITUTION_FD + len(shell.context.written_files)}"
        shell.context.written_files[path] = output
        return path
    shell.add_expansion_sources(output.sources)
    return output.get_text().rstrip("\n")


def _expand_parameter(parameter: Parameter, shell: Shell) -> list[str]:
    if parameter.name in ("@", "*"):
        subscript = parameter.name
    elif parameter.index:
        subscript = expand_string(parameter.index, shell)
    else:
        subscript = "0"
    is_whole_array = subscript in ("@", "*")
    previous_sources = shell.expansion_sources
    values = _look_up_parameter(parameter.name, shell)
    if values and not is_whole_array:
        index = parse_integer(subscript)
        values = [UNKNOWN] if index is None else values[index:][:1]
    if parameter.operator:
        from .operators import apply_operator, hides_value

        if hides_value(parameter):
            shell.expansion_sources = previous_sources
        values = apply_operator(parameter, values, is_whole_array, shell)
    if values is None:
        return [UNKNOWN]
    return values if subscript == "@" or not parameter.quoted else [" ".join(values)]


def _look_up_parameter(name: str, shell: Shell) -> list[str] | None:
    if name in ("@", "*"):
        return shell.arguments[1:]
    if name == "#":
        return [str(len(shell.arguments) - 1)]
    if name.isdecimal():
        position = int(name[:9])
        return shell.arguments[position : position + 1]
    return shell.get_variable(name)
