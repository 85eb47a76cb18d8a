"""Track the files whose stored content or changes git prints."""

from __future__ import annotations

import os

from ...projects import find_work_tree
from ..programs.git import GLOBAL_VALUE_OPTIONS
from ..programs.options import parse_options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..state import Shell

VALUE_OPTIONS = "-n -S -G -L -U? --grep --author --since --until"
PATCH_OPTIONS = ("-p", "-u", "--patch", "-U", "--unified", "-L", "--patch-with-stat", "--word-diff")
SUMMARY_OPTIONS = frozenset(
    "--stat --numstat --shortstat --name-only --name-status --summary --raw --quiet -s --no-patch".split()  # noqa: SIM905
)


def track_git_output(argv: list[str], shell: Shell) -> None:
    """Make each file that `argv` names, as a path or as `revision:path`, a source of stdout."""
    global_options, arguments = parse_options(argv, GLOBAL_VALUE_OPTIONS, stop_at_operand=True)
    directory = shell.resolve_path(os.path.join(".", *global_options.get("-C", ())))
    if not directory or not arguments:
        return
    subcommand = arguments[0]
    options, operands = parse_options(arguments, VALUE_OPTIONS)
    has_patch_option = any(option in options for option in PATCH_OPTIONS)
    if subcommand in ("show", "diff"):
        prints_content = has_patch_option or SUMMARY_OPTIONS.isdisjoint(options)
    elif subcommand == "cat-file":
        prints_content = options.keys().isdisjoint(("-e", "-t", "-s"))
    else:
        prints_content = subcommand in ("blame", "annotate") or (subcommand == "log" and has_patch_option)
    if not prints_content:
        return
    for operand in operands + options.get("-L", []):
        if operand.startswith((":!", ":^", ":(exclude")):
            continue
        _, colon, path = operand.rpartition(":")
        is_root_relative = colon and operand in operands and not path.startswith(("./", "../"))
        base_directory = (find_work_tree(directory) if is_root_relative else None) or directory
        path = os.path.join(base_directory, path.lstrip("/") if colon else path)
        # Without a colon, a name that is not on disk is a revision, unless it follows `--`.
        is_named_file = colon or "--" in arguments[: arguments.index(operand) if operand in arguments else 0]
        if os.path.isfile(path) or (is_named_file and not os.path.isdir(path)):
            shell.record_effect("read", path.rstrip("*"))
