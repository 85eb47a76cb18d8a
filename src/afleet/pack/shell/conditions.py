"""Evaluate the simple cases of `test` and `[[ ]]`, so that a branch that is not taken causes no denial."""

from __future__ import annotations

import os

from .patterns import matches_glob
from .state import UNKNOWN, WILDCARD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .state import Shell, Status

FILE_TESTS = {"-e": os.path.exists, "-f": os.path.isfile, "-d": os.path.isdir, "-L": os.path.islink}
MAX_CONDITION_WORDS = 30


def evaluate_condition(words: list[str], shell: Shell, match_globs: bool = False) -> Status:
    """Return the value of the condition `words`. With `match_globs`, `==` compares to a pattern."""
    if len(words) > MAX_CONDITION_WORDS:
        return None
    for operator, short_circuit_value in (("||", True), ("&&", False)):
        if operator in words and "(" not in words:
            index = words.index(operator)
            left_status = evaluate_condition(words[:index], shell, match_globs)
            right_status = evaluate_condition(words[index + 1 :], shell, match_globs)
            if short_circuit_value in (left_status, right_status):
                return short_circuit_value
            return None if None in (left_status, right_status) else not short_circuit_value
    if any(UNKNOWN in word for word in words):
        return None
    if len(words) > 1 and words[0] == "!":
        status = evaluate_condition(words[1:], shell, match_globs)
        return None if status is None else not status
    if len(words) == 3 and words[1] in ("=", "==", "!="):
        subject, operator, expected = words
        is_equal = matches_glob(expected, subject, shell.context) if match_globs else subject == expected
        return not is_equal if operator == "!=" else is_equal
    if len(words) == 2:
        return _evaluate_unary_test(words[0], words[1], shell)
    return None


def _evaluate_unary_test(operator: str, operand: str, shell: Shell) -> Status:
    if operator == "-n":
        return bool(operand)
    if operator == "-z":
        return not operand
    if operator in FILE_TESTS and not shell.context.may_have_written:
        path = shell.make_absolute(operand)
        if path and WILDCARD not in path:
            return FILE_TESTS[operator](path)
    return None
