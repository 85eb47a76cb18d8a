"""Match a rule's pattern, such as `kubectl delete|drain --context=prod*`, against a parsed command."""

from __future__ import annotations

from ..path_patterns import matches_component

UNKNOWN = "\0"  # as in shell/state.py, which a Write call must not import
GIT_MESSAGE_OPTIONS = ("-m", "-am", "--message")


class Match:
    """How a command matches a pattern, in ascending order. Importing `enum` would slow down every call."""

    NONE = 0
    POSSIBLE = 1  # it depends on a value that is known only at run time
    CERTAIN = 2


class CommandPattern:
    """A program, then words that the arguments must all match. `|` separates a word's alternatives."""

    def __init__(self, text: str) -> None:
        program, *self.words = text.split()
        self.programs = program.split("|")

    def matches_program(self, program: str) -> bool:
        # A case-insensitive disk runs the program under any spelling.
        return any(matches_component(program.lower(), pattern.lower()) for pattern in self.programs)

    def match_arguments(self, argv: list[str], exceptions: list[str]) -> int:
        """Return the Match of `argv`. It is NONE if any word in `exceptions` certainly matches."""
        arguments = _remove_commit_messages(argv)
        if any(_match_word(word, arguments, is_first=False) == Match.CERTAIN for word in exceptions):
            return Match.NONE
        matches = (_match_word(word, arguments, index == 0) for index, word in enumerate(self.words))
        return min(matches, default=Match.CERTAIN)


def _match_word(word: str, arguments: list[str], is_first: bool) -> int:
    """Return the best Match among the alternatives of `word`. The first word can be a subcommand."""
    matches = []
    for pattern in word.split("|"):
        if pattern.startswith("-"):
            matches.append(_match_option(pattern, arguments))
        elif is_first and pattern[0].isalpha() and "=" not in pattern:
            matches.append(_match_values(pattern, _list_subcommand_candidates(arguments)))
        else:
            # Unknown operands are too common to count: any `$(...)` would match any rule.
            values = [
                argument.partition("=")[2] if argument[:1] == "-" else argument for argument in arguments
            ]
            if pattern == "*" or any(matches_component(value, pattern) for value in values):
                return Match.CERTAIN
    return max(matches, default=Match.NONE)


def _list_subcommand_candidates(arguments: list[str]) -> list[str]:
    """Return the operands up to the first one that cannot be an option's value."""
    candidates = []
    may_be_value = False
    for argument in arguments:
        if argument.startswith(("-", "+")) or "=" in argument:  # also `cargo +nightly` and `make A=1`
            may_be_value = "=" not in argument and argument[0] == "-"
            continue
        if may_be_value and UNKNOWN in argument:
            may_be_value = False
            continue
        candidates.append(argument)
        if not may_be_value:
            break
        may_be_value = False
    return candidates


def _match_option(pattern: str, arguments: list[str]) -> int:
    """Match `-f`, `--force` or `--name=value` against each way to write that option."""
    name, equals, value_pattern = pattern.partition("=")
    is_short = len(name) == 2 and name != "--"
    values = []
    for argument, next_argument in zip(arguments, [*arguments[1:], ""]):
        if not argument.startswith("-"):
            continue
        argument_name, has_value, value = argument.partition("=")
        # Go programs accept a long option with one dash or two.
        if matches_component(argument_name.lstrip("-"), name.lstrip("-")):
            values.append(value if has_value else next_argument)
        elif is_short and equals and argument.startswith(name):  # -nprod
            values.append(argument[2:])
        elif is_short and argument[1:].isalnum() and name[1] in argument:  # -rf
            values.append(next_argument)
    if equals:
        return _match_values(value_pattern, values)
    return Match.CERTAIN if values else Match.NONE


def _match_values(pattern: str, values: list[str]) -> int:
    if any(matches_component(value, pattern) for value in values):
        return Match.CERTAIN
    literal_prefix = pattern.partition("*")[0]
    for value in values:
        known_prefix, placeholder, _ = value.partition(UNKNOWN)
        if placeholder and (
            literal_prefix.startswith(known_prefix) or known_prefix.startswith(literal_prefix)
        ):
            return Match.POSSIBLE
    return Match.NONE


def _remove_commit_messages(argv: list[str]) -> list[str]:
    """Return the arguments of `argv`, without any git message, which could be a word such as "push"."""
    if argv[0].rpartition("/")[2] != "git" or not {"commit", "tag", "stash", "merge"}.intersection(argv):
        return argv[1:]
    return [word for previous, word in zip(argv, argv[1:]) if previous not in GIT_MESSAGE_OPTIONS]
