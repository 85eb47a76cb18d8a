"""Predict the output of common programs, where that is cheap and a later command may use it as a path."""

from __future__ import annotations

import os

from ..projects import find_work_tree, read_git_link
from .expand import parse_integer
from .patterns import matches_glob
from .programs.options import parse_options
from .state import MAX_TEXT_LENGTH, NO_MATCH, UNKNOWN, UNKNOWN_NUMBER, WILDCARD
from .words import decode_escapes
from .wrappers import parse_leading_options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .programs.options import Options
    from .state import Shell, Status

UNKNOWN_RELATIVE_PATH = "./" + UNKNOWN
ESCAPED_PERCENT = "\1"  # stands in for %% while a printf format is split
GREP_VALUE_OPTIONS = "-e -f -m -A -B -C --include --exclude --exclude-dir"
RIPGREP_VALUE_OPTIONS = GREP_VALUE_OPTIONS + " -g --glob -t --type"
GREP_FILE_LIST_OPTIONS = ("-l", "-L", "--files-with-matches", "--files")
UNSUPPORTED_PATTERN_CHARACTERS = "\\[*+?|({" + UNKNOWN
MAX_GREP_PATTERNS = 20
MAX_EXACT_MATCH_LENGTH = 300


def predict_output(argv: list[str], shell: Shell) -> str:
    """Return what `argv` would print, with UNKNOWN for each part that cannot be predicted."""
    if argv[0] in ("echo", "printf"):
        return predict_echo_output(argv)
    if argv[0] not in _PREDICTORS or not shell.context.spend_steps(5):
        return UNKNOWN + "\n"
    return "".join(line + "\n" for line in _PREDICTORS[argv[0]](argv, shell))


def predict_echo_output(argv: list[str]) -> str:
    """Return what the `echo` or `printf` command `argv` would print."""
    if argv[0] != "echo":
        return _format_printf(argv[2:] if argv[1:2] == ["--"] else argv[1:])
    flags = argv[1] if argv[1:] and argv[1] in ("-n", "-e", "-ne", "-en") else ""
    text = " ".join(argv[2:] if flags else argv[1:])
    if "n" not in flags:
        text += "\n"
    return decode_escapes(text) if "e" in flags else text


def _format_printf(arguments: list[str]) -> str:
    template, *values = arguments or [""]
    # Each segment is a conversion specification without its "%", and the literal text after it.
    prefix, *segments = decode_escapes(template).replace("%%", ESCAPED_PERCENT).split("%")
    text = ""
    value_index = 0
    while len(text) < MAX_TEXT_LENGTH:  # printf repeats the format until the values are used up
        text += prefix
        for segment in segments:
            value = values[value_index] if value_index < len(values) else ""
            text += value if segment[:1] in "sdbq" else UNKNOWN
            text += segment.lstrip("-.0123456789")[1:]
            value_index += 1
        if not segments or value_index >= len(values):
            break
    return text.replace(ESCAPED_PERCENT, "%")


def _read_lines(paths: list[str], shell: Shell) -> list[str]:
    """Return the lines of the files `paths`, or of stdin if there are none."""
    lines = []
    for path in shell.context.iter_within_budget(paths or ["-"]):
        lines += shell.open_file(path).get_text().splitlines()
    return lines if shell.context.spend_steps(len(lines) // 4) else [UNKNOWN]


def _is_count_option(word: str) -> bool:
    """Return whether `word` is like the `-5` of `head -5`."""
    return word[:1] == "-" and word[1:].isdigit()


def _predict_line_filter(argv: list[str], shell: Shell) -> list[str]:
    options, paths = parse_options([word for word in argv if not _is_count_option(word)], "-n -c -k -t -o")
    lines = _read_lines([] if argv[0] == "tee" else paths, shell)
    if argv[0] in ("head", "tail") and UNKNOWN not in "".join(lines):
        counts = options.get("-n") or [word[1:] for word in argv if _is_count_option(word)]
        line_count = parse_integer(counts[0]) if counts else None
        if line_count:
            return lines[:line_count] if argv[0] == "head" else lines[-line_count:]
    if argv[0] == "sort":
        return sorted(lines, reverse="-r" in options)
    return lines


def _predict_path_utility(argv: list[str], shell: Shell) -> list[str]:
    options, paths = parse_options(argv, "-s --relative-to")
    if argv[0] == "dirname":
        return [os.path.dirname(path.rstrip("/")) or (UNKNOWN if UNKNOWN in path else ".") for path in paths]
    if argv[0] == "basename":
        suffix = "".join(options.get("-s") or paths[1:2])
        return [os.path.basename(path.rstrip("/")).removesuffix(suffix) for path in paths[:1]]
    if "--relative-to" in options:
        return [UNKNOWN]
    return [(shell.resolve_path(path) or UNKNOWN).replace(WILDCARD, UNKNOWN) for path in paths]


def _predict_pwd(argv: list[str], shell: Shell) -> list[str]:
    if "-P" in argv:
        return [shell.resolve_path(".") or UNKNOWN]
    return [shell.get_scalar("PWD")]


def _predict_mktemp(argv: list[str], shell: Shell) -> list[str]:
    options, templates = parse_options(argv, "-p --suffix")
    directory = "".join(options.get("-p") or options.get("--tmpdir") or [])
    if not directory and (not templates or "-t" in options or "--tmpdir" in options):
        directory = shell.get_environment().get("TMPDIR") or "/tmp"
    shell.context.assumption_count += 1
    return [os.path.join(directory, templates[0] if templates else "tmp.XXXXXXXXXX")]


def _predict_git(argv: list[str], shell: Shell) -> list[str]:
    options, arguments = parse_leading_options(argv[1:], "-C -c")
    if arguments == ["rev-parse", "--show-toplevel"]:
        directory = shell.resolve_path(options.get("-C", ".")) or "/"
        return [find_work_tree(directory) or UNKNOWN]
    if arguments[:1] == ["rev-parse"] and arguments[1:] in (["--git-dir"], ["--absolute-git-dir"]):
        work_tree = find_work_tree(shell.resolve_path(options.get("-C", ".")) or "/")
        return [read_git_link(work_tree) or work_tree + "/.git" if work_tree else UNKNOWN]
    lists_files = arguments[:1] in (["ls-files"], ["grep"]) or "--name-only" in arguments
    return [UNKNOWN_RELATIVE_PATH if lists_files else UNKNOWN]


def _predict_ls(argv: list[str], shell: Shell) -> list[str]:
    options, paths = parse_options(argv, "-I")
    if "-l" in options:
        return [UNKNOWN]
    shell.context.assumption_count += 1
    include_hidden = "-a" in options or "-A" in options
    names = []
    for path in paths or ["."]:
        if "-d" in options or not os.path.isdir(shell.make_absolute(path) or ""):
            names.append(path)
        else:
            entries = shell.list_directory(path)
            names += [entry.name for entry in entries if include_hidden or entry.name[0] != "."]
    return names


def _predict_grep(argv: list[str], shell: Shell) -> list[str]:
    is_ripgrep = argv[0] == "rg"
    options, operands = parse_options(argv, RIPGREP_VALUE_OPTIONS if is_ripgrep else GREP_VALUE_OPTIONS)
    patterns = options.get("-e") or operands[:1]
    paths = operands if "-e" in options else operands[1:]
    shell.context.assumption_count += 1

    def may_select(text: str) -> bool:
        return _is_selected_by_grep(text, patterns, options, shell) is not False

    if not any(option in options for option in GREP_FILE_LIST_OPTIONS):
        if "-o" in options or "-c" in options or len(paths) > 1:
            return [UNKNOWN]
        return [line for line in _read_lines(paths, shell) if may_select(line)]
    if is_ripgrep:  # it skips files that git ignores, and ignore files are not modeled
        roots = (patterns + paths if "--files" in options else paths) or ["."]
        return [
            root if os.path.isfile(shell.make_absolute(root) or "") else f"{root}/{UNKNOWN}" for root in roots
        ]
    from .find import sample_paths

    roots = paths or ["."]
    matching_files = [
        path
        for path in _list_grep_files(roots, options, shell)
        if may_select(shell.read_from_disk(shell.make_absolute(path) or ""))
    ]
    return sample_paths(matching_files, shell) or [os.path.join(root, NO_MATCH) for root in roots]


def _list_grep_files(roots: list[str], options: Options, shell: Shell) -> list[str]:
    """Return the files below `roots` that pass the --include and --exclude `options`."""
    from .find import walk_directory

    def matches_option(option: str, path: str) -> bool:
        name = os.path.basename(path)
        return any(matches_glob(glob, name, shell.context) for glob in options.get(option, ()))

    def should_prune(path: str, _depth: int) -> bool:
        return matches_option("--exclude-dir", path)

    return [
        path
        for root in shell.context.iter_within_budget(roots)
        for path, file_type, _ in walk_directory(root, shell, should_prune)
        if file_type == "f"
        and not matches_option("--exclude", path)
        and ("--include" not in options or matches_option("--include", path))
    ]


def _is_selected_by_grep(text: str, patterns: list[str], options: Options, shell: Shell) -> Status:
    """Return whether grep selects `text`, or None if a pattern has more syntax than `.`, `^` and `$`."""
    if UNKNOWN in text or len(patterns) > MAX_GREP_PATTERNS:
        return None
    if any(char in pattern for pattern in patterns for char in UNSUPPORTED_PATTERN_CHARACTERS):
        return None
    if "-i" in options:
        text = text.lower()
        patterns = [pattern.lower() for pattern in patterns]
    is_match = any(_matches_simple_regex(pattern, text, shell) for pattern in patterns)
    is_inverted = "-v" in options or "-L" in options
    return is_match != is_inverted


def _matches_simple_regex(pattern: str, text: str, shell: Shell) -> bool:
    """Match a short line exactly. For other `text`, only look for the literal segments of `pattern`."""
    if len(text) < MAX_EXACT_MATCH_LENGTH and "\n" not in text:
        glob = f"*{pattern}*".replace(".", "?").replace("*^", "").replace("$*", "")
        return matches_glob(glob, text, shell.context)
    return all(segment in text for segment in pattern.strip("^$").split("."))


def _predict_tr(argv: list[str], shell: Shell) -> list[str]:
    character_sets = [decode_escapes(word) for word in argv[1:]]
    if [len(characters) for characters in character_sets] != [1, 1]:
        return [UNKNOWN]
    old_char, new_char = character_sets
    return shell.stdin.get_text().replace(old_char, new_char).splitlines()


def _predict_cut(argv: list[str], shell: Shell) -> list[str]:
    options, paths = parse_options(argv, "-d -f -c")
    field_number = parse_integer("".join(options.get("-f", [])))
    if not field_number or field_number < 0:
        return [UNKNOWN]
    delimiter = "".join(options.get("-d", [])) or "\t"
    return [(line.split(delimiter)[field_number - 1 :] or [line])[0] for line in _read_lines(paths, shell)]


# Program -> the function that returns its output lines.
_PREDICTORS: dict[str, Callable[[list[str], Shell], list[str]]] = {
    **dict.fromkeys(("cat", "tee", "sort", "uniq", "head", "tail"), _predict_line_filter),
    **dict.fromkeys(("dirname", "basename", "realpath", "readlink"), _predict_path_utility),
    **dict.fromkeys(("grep", "egrep", "rg"), _predict_grep),
    # Like a number, the output of these never starts with a slash.
    **dict.fromkeys(("date", "seq", "whoami", "hostname", "uuidgen"), lambda *_: [UNKNOWN_NUMBER]),
    "pwd": _predict_pwd,
    "mktemp": _predict_mktemp,
    "git": _predict_git,
    "ls": _predict_ls,
    "tr": _predict_tr,
    "cut": _predict_cut,
}
