"""Expand a git alias that the command line or a configuration file defines."""

from __future__ import annotations

import re
import shlex

from ..projects import find_common_git_directory, find_work_tree
from .programs.git import GLOBAL_VALUE_OPTIONS
from .programs.options import parse_options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .state import Shell

ALIAS_SECTION = re.compile(r"^\s*\[alias\](.*?)(?=^\s*\[|\Z)", re.DOTALL | re.IGNORECASE | re.MULTILINE)
# The parts of a value: an escape, a quoted string, a comment or other text.
VALUE_PART = re.compile(r'\\(.)|"((?:\\.|[^"\\])*)"|[#;].*|([^\\"#;]+)')


def expand_alias(argv: list[str], shell: Shell) -> tuple[list[str], Shell] | None:
    """Return the command for which the git command `argv` is an alias, and its shell. None if it is none."""
    options, (name, *arguments) = parse_options(argv, GLOBAL_VALUE_OPTIONS, stop_at_operand=True)
    child = shell.fork()
    for directory in options.get("-C", ()):
        child.change_directory(directory or ".")
    work_tree = find_work_tree(child.cwd)
    aliases = _read_aliases(work_tree, child)
    for setting in options.get("-c", ()):
        key, _, value = setting.partition("=")
        if key.lower().startswith("alias."):
            aliases[key.lower().removeprefix("alias.")] = value
    definition = aliases.get(name.lower(), "")
    if definition.startswith("!"):
        child.change_directory(work_tree or ".")
        return ["sh", "-c", definition[1:] + ' "$@"', "git", *arguments], child
    try:
        words = shlex.split(definition)
    except ValueError:  # git rejects the alias too
        return None
    if not words or words[0] == name:
        return None
    return [*argv[: len(argv) - len(arguments) - 1], *words, *arguments], shell


def _read_aliases(work_tree: str | None, shell: Shell) -> dict[str, str]:
    """Return the aliases of the user and of the repository, by lowercase name. Includes are not followed."""
    env = shell.get_environment()
    home = env.get("HOME", "")
    paths = [(env.get("XDG_CONFIG_HOME") or home + "/.config") + "/git/config", home + "/.gitconfig"]
    if work_tree:
        paths.append((find_common_git_directory(work_tree) or work_tree + "/.git") + "/config")
    aliases = {}
    for path in paths:
        for section in ALIAS_SECTION.findall(shell.read_from_disk(path).replace("\\\n", "")):
            for line in section.splitlines():
                name, _, value = line.partition("=")
                aliases[name.strip().lower()] = VALUE_PART.sub(_decode_value_part, value).strip()
    return aliases


def _decode_value_part(match: re.Match[str]) -> str:
    escaped, quoted, plain = match.groups("")
    return escaped + re.sub(r"\\(.)", r"\1", quoted) + plain
