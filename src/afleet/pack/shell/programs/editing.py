"""Handlers for programs that edit files in place, or whose script names an output file."""

from __future__ import annotations

from ..state import UNKNOWN
from .invocation import Invocation

AWK_VALUE_OPTIONS = "-F -v -f -e -i -l --file --source --include --assign --field-separator"
PATCH_VALUE_OPTIONS = "-d -i -o -p -r -B -D -F -V -Y -z --directory --input --output --strip --reject-file"
VIM_WRITE_COMMANDS = ("w", "wq", "wa", "wqa", "write", "x", "xa", "up", "update", "sav", "saveas")
MAX_AWK_TARGET_LENGTH = 1024


def describe_sed(invocation: Invocation) -> None:
    argv = invocation.argv
    invocation.argv = argv[:1] + [
        word for previous_word, word in zip(argv, argv[1:]) if not _is_bsd_backup_suffix(word, previous_word)
    ]
    files = invocation.parse_arguments("-e -f -l -i? -I? --expression --file --line-length")
    scripts = invocation.get_values("-e --expression")
    if not invocation.has_option("-e -f --expression --file"):
        scripts = files[:1]
        files = files[1:]
    if invocation.has_option("-i -I --in-place"):
        invocation.add_effects("write" if invocation.has_option("--follow-symlinks") else "entry", files)
    else:
        invocation.add_effects("read", files)
    for script in scripts:
        if "w" in script:
            invocation.add_effects("write", [_find_sed_output_file(line) for line in script.splitlines()])


def _is_bsd_backup_suffix(word: str, previous_word: str) -> bool:
    """Return whether `word` is the separate suffix of BSD's `sed -i`. No GNU sed script looks like one."""
    if previous_word[:1] != "-" or previous_word[-1:] not in "iI":
        return False
    return word in ("", "~") or (word[0] == "." and word[1:].isalnum())


def _find_sed_output_file(line: str) -> str:
    """Return the file of the `w` command or flag in one `line` of a sed script, or ""."""
    index = 0
    while index < len(line):
        char = line[index]
        index += 1
        if char in "wW":
            return line[index:].strip()
        if char in "aicrRbtT:#":  # the remainder is text, a label or an input file
            break
        if char == "/":
            index = _skip_past_delimiter(line, index, "/")
        elif char in "sy\\":
            delimiter = line[index : index + 1]
            index = _skip_past_delimiter(line, index + 1, delimiter)
            if char != "\\":  # `s` and `y` also have a replacement
                index = _skip_past_delimiter(line, index, delimiter)
    return ""


def _skip_past_delimiter(text: str, index: int, delimiter: str) -> int:
    """Return the index after the first unescaped `delimiter` from `index` on."""
    while index < len(text) and text[index] != delimiter:
        index += 2 if text[index] == "\\" else 1
    return index + 1


def describe_awk(invocation: Invocation) -> None:
    operands = invocation.parse_arguments(AWK_VALUE_OPTIONS, stop_at_operand=True)
    scripts = invocation.get_values("-e --source")
    if not invocation.has_option("-f -e --file --source"):
        scripts = operands[:1]
        operands = operands[1:]
    files = [operand for operand in operands if "=" not in operand.partition("/")[0]]
    is_in_place = any(name.startswith("inplace") for name in invocation.get_values("-i --include"))
    invocation.add_effects("entry" if is_in_place else "read", files)
    variables = {}
    for assignment in invocation.get_values("-v --assign"):
        name, _, value = assignment.partition("=")
        variables[name] = value
    for script in scripts:
        invocation.add_effects("write", _find_awk_output_files(script, variables))


def _find_awk_output_files(script: str, variables: dict[str, str]) -> list[str]:
    """Return the target of each `>` in a print statement of `script`, outside parentheses and strings."""
    output_files = []
    index = 0
    parenthesis_depth = 0
    in_print_statement = False
    while index < len(script):
        char = script[index]
        index += 1
        if char == '"':
            index = _skip_past_delimiter(script, index, '"')
        elif char in ";}\n":
            in_print_statement = False
        elif char in "()":
            parenthesis_depth += 1 if char == "(" else -1
        elif script.startswith("print", index - 1):
            in_print_statement = True
            parenthesis_depth = 0
        elif char == ">" and in_print_statement and not parenthesis_depth:
            in_print_statement = False
            target = script[index : index + MAX_AWK_TARGET_LENGTH].lstrip("> (")
            for terminator in ";})\n":
                target = target.partition(terminator)[0]
            output_files.append(_evaluate_awk_concatenation(target, variables))
    return output_files


def _evaluate_awk_concatenation(expression: str, variables: dict[str, str]) -> str:
    """Return the value of adjacent strings and variables. A name missing from `variables` is UNKNOWN."""
    text = ""
    for index, segment in enumerate(expression.split('"')):
        if index % 2:  # inside quotes
            text += segment
        else:
            text += "".join(variables.get(name, UNKNOWN) for name in segment.split())
    return text


def describe_perl(invocation: Invocation) -> None:
    _describe_one_liner(invocation, "-e -E -I -i? -M? -m? -F? -C? -x?", code_options="-e -E")


def describe_ruby(invocation: Invocation) -> None:
    _describe_one_liner(invocation, "-e -I -r -C -E -i? -F? -W? -x?", code_options="-e")


def _describe_one_liner(invocation: Invocation, value_options: str, code_options: str) -> None:
    files = invocation.parse_arguments(value_options, stop_at_operand=True)
    if not invocation.has_option(code_options):
        files = files[1:]  # the first operand is the script
        invocation.is_described = invocation.has_option("-c")  # a syntax check
    if invocation.has_option("-i"):
        invocation.add_effects("entry", files)
    elif invocation.has_option("-p -n"):
        invocation.add_effects("read", files)


def describe_vim(invocation: Invocation) -> None:
    operands = invocation.parse_arguments("-c -u -U -S -i -T --cmd")
    files = [word for word in operands if word[:1] != "+"]
    commands = invocation.get_values("-c --cmd") + [word[1:] for word in operands if word[:1] == "+"]
    # Without command arguments, the commands come from standard input or a script, and are assumed to save.
    saves_files = not commands
    for command in "|".join(commands).split("|"):
        name, _, argument = command.strip(" :%").partition(" ")
        if name in ("argdo", "bufdo", "silent", "silent!"):
            name = argument.rpartition(" ")[2]
            argument = ""
        if name.rstrip("!") in VIM_WRITE_COMMANDS:
            invocation.add_effects("write", [argument.strip("> ")])
            saves_files = saves_files or not argument
    invocation.add_effects("write" if saves_files and not invocation.has_option("-R -M") else "read", files)


def describe_patch(invocation: Invocation) -> None:
    operands = invocation.parse_arguments(PATCH_VALUE_OPTIONS)
    if invocation.has_option("--dry-run --check -C"):
        return
    invocation.change_directory(invocation.get_values("-d --directory"))
    if output_files := invocation.get_values("-o --output") or operands[:1]:
        invocation.add_effects("write", output_files)
    else:
        invocation.add_effects("build", ["."])


HANDLERS = {
    "sed": describe_sed,
    "awk": describe_awk,
    "perl": describe_perl,
    "ruby": describe_ruby,
    "vim": describe_vim,
    "patch": describe_patch,
}
