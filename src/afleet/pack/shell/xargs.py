"""Simulate `xargs`, and the xargs-like subset of GNU parallel."""

from __future__ import annotations

from .expand import parse_integer
from .run import simulate_program
from .state import MAX_PATH_LENGTH, Stream
from .wrappers import parse_leading_options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .state import Shell

VALUE_OPTIONS = "-I -J -n -L -P -d -a -E -s -j --max-args --max-procs --delimiter --arg-file --jobs"
DELIMITER_OPTIONS = ("-0", "--null", "-d", "--delimiter")
MAX_REPLACEMENTS = 20  # in one word


def simulate_xargs(argv: list[str], shell: Shell) -> None:
    options, command = parse_leading_options(argv[1:], VALUE_OPTIONS)
    input_stream = shell.open_file(options.get("-a") or options.get("--arg-file") or "-")
    text = input_stream.get_text()
    shell.context.report_if_truncated(text)
    placeholder = options.get("-I") or options.get("-J") or options.get("--replace")
    if not placeholder and ("-i" in options or "--replace" in options or "{}" in command):
        placeholder = "{}"
    if ":::" in command:  # parallel takes the items from the arguments after this
        separator_index = command.index(":::")
        text = "\n".join(command[separator_index + 1 :])
        command = command[:separator_index]
    is_item_per_line = placeholder or any(option in options for option in DELIMITER_OPTIONS)
    items = [line for line in text.split("\n") if line] if is_item_per_line else text.split()

    if not command:
        shell.stdout.append(" ".join(items) + "\n", input_stream.sources)
        return
    if command[0] == "echo":
        shell.stdout.append("", input_stream.sources)
    if placeholder:
        commands = (replace_placeholder(command, placeholder, item) for item in items)
    else:
        max_arguments = parse_integer(options.get("-n") or options.get("--max-args", ""))
        batch_size = max(max_arguments or len(items), 1)
        batch_starts = range(0, len(items) or 1, batch_size)
        commands = (command + items[start : start + batch_size] for start in batch_starts)
    for child_argv in shell.context.iter_within_budget(commands):
        simulate_program(child_argv, shell.fork(stdin=Stream()))


def replace_placeholder(command: list[str], placeholder: str, item: str) -> list[str]:
    """Return `command` with `item` in place of `placeholder` in each word."""
    return [word.replace(placeholder, item[:MAX_PATH_LENGTH], MAX_REPLACEMENTS) for word in command]
