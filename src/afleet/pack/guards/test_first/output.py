"""Determine the outcome of a test run from its output and exit status."""

from __future__ import annotations

import re

MAX_OUTPUT_LENGTH = 100_000  # from the end, where the summary is
MAX_LINE_LENGTH = 300
ANSI_ESCAPE = r"\x1b\[[0-9;]*[A-Za-z]"
# A test that does not compile or import counts as failing, because work on a new function starts that way.
FAILURE_SUMMARY = (
    r"^=* ?(?:\d+ \w+, )*[1-9]\d* (?:failed|errors?)\b.* in \d"  # pytest
    r"|^FAILED \((?:failures|errors|unexpected)"  # unittest
    r"|^ *(?:Tests?|Test Suites|Test Files):? +[1-9]\d* failed"  # jest, vitest
    r"|^test result: FAILED|^error: (?:test (?:run )?failed|could not compile)"  # cargo
    r"|^(?:#|\u2139|\t<!--) (?:fail|cancelled) [1-9]"  # node, which counts a timeout as cancelled
    r"|^ [1-9]\d* fail$|^ +[1-9]\d* failing"  # bun, mocha
    r"|^\d+ (?:examples?|tests?), [1-9]\d* failures?"  # rspec, mix, bats
)
# Specific enough to override a count of passed tests whose count of failures was truncated.
FAILED_TEST_LINE = r"^(?:--- )?FAIL\b|^ *\u2716 .* \([\d.]+m?s\)$|^not ok \d+ - (?!.*# TODO)"
# Signs of a failure that remain when `head` or `grep` has removed the summary.
FAILURE_DETAILS = (
    r"^(?:FAILED|ERROR) \S+(?:::|\.py)|^\S+::\S+ (?:FAILED|ERROR)|^=+ (?:FAILURES|ERRORS) =|^E {3}"
    r"|^(?:\S+ )?[.sxX]*[FE][.FEsxX]* +\[ *\d+%\]|^ImportError while loading conftest"
    r"|^(?:FAIL|ERROR): test|^ *(?:--- )?FAIL\b|^test \S+ \.\.\. FAILED|^ *not ok \d(?!.*# TODO)"
    r"|^ *\u276f \S+ \(\d+ tests? \| [1-9]\d* failed|^\u23af+\[\d+/\d+\]\u23af"  # vitest
    rf"|{FAILED_TEST_LINE}"
)
# Node and mocha print each error after the summary, so `tail` leaves only a stack trace or its properties.
ERROR_DETAILS = (
    r"^ +at .*\(node:internal/test_runner/|^ +at Context\.\S+ \("
    r"|^ +(?:code: 'ERR_ASSERTION'|operator: '\S+'),?$|^\t+<failure type="
)
# Node prints the same details for a test marked as todo, whose error does not fail the run.
TODO_TEST = r"^ *\u26a0 .* # |^\t+<skipped type=\"todo\""
SUCCESS_SUMMARY = (
    r"^=* ?[1-9]\d* passed\b.* in \d|^Ran [1-9]\d* tests? in .*\n\nOK|\AOK$"
    r"|^ *Tests:? +(?:\d+ \w+, )*[1-9]\d* passed|^test result: ok\. [1-9]|^ok +\t\S+\t(?!.*no tests to run)"
    r"|^(?:#|\u2139|) (?:pass [1-9]|[1-9]\d* pass$)|^ +[1-9]\d* passing"
    r"|^[1-9]\d* (?:examples?|tests?), 0 failures"
    r"|^\t<!-- pass [1-9]\d* -->\n\t<!-- fail 0 -->\n\t<!-- cancelled 0 "
)
STARTUP_ERROR = (
    r"command not found|: not found$|No module named '?(?:pytest|tox|nox)\b|[Mm]issing script"
    r"|no test specified"
    r"|No rule to make target|no makefile found|could not determine executable|Failed to spawn|ENOENT"
    r"|Command \S+ not found|no such command|could not find `Cargo|can't open file|cd: |: Permission denied"
    r"|no tests ran|No tests? (?:files )?found|^Ran 0 tests|Error 12[67]$|unrecognized arguments"
)
# How a task runner reports the exit status that a pipe hides.
TASK_RUNNER_FAILURE = (
    r"^g?make(?:\[\d+\])?: \*\*\* .*Error \d|^npm (?:ERR!|error) (?:Test failed|Lifecycle|code \d)|ELIFECYCLE"
    r"|[Ff]ailed with exit code [1-9]|evaluation failed|BUILD FAIL|^FAILED\b|\b[1-9]\d* (?:tests? )?failed\b"
    r"|^\w*AssertionError"
)
ECHOED_STATUS = r"(?i)^(?:exit|status|rc|code)[a-z _]{0,12}[=: ] ?(\d{1,3})\s*\Z"


def parse_test_outcome(
    output: str, status: int | None, kind: str, echoes_status: bool
) -> tuple[str, str] | None:
    """Return the outcome, "failed" or "passed", and the line that shows it. Return None if no test ran.

    `status` is None if the command line's exit status is not that of the tests. `kind` is the result of
    `classify_test_command`. `echoes_status` is true if the command line may print `$?`.
    """
    text = normalize_output(output)
    status_match = re.search(ECHOED_STATUS, text, re.MULTILINE) if echoes_status else None
    if status_match:
        status = int(status_match[1])
    if failure_line := _find_last_line(FAILURE_SUMMARY, text):
        return "failed", failure_line
    success_line = _find_last_line(SUCCESS_SUMMARY, text)
    # Passing tests may print anything, so weaker signs of failure are ignored if the status is 0.
    if status != 0:
        failure_line = _find_failure_details(text, has_success_summary=bool(success_line))
        if failure_line:
            return "failed", failure_line
    is_suite = kind == "suite"
    if success_line and not (status and is_suite):
        return "passed", success_line
    if (status or 0) >= 126 or _find_last_line(STARTUP_ERROR, text):  # from 126: not executable, or killed
        return None
    # A runner that printed unrecognized output stopped before any test. No output means it was redirected.
    if status is not None and (is_suite or (status < 3 and (echoes_status or not text.strip()))):
        outcome = "failed" if status else "passed"
        return outcome, f"exit status {status}"
    failure_line = _find_last_line(TASK_RUNNER_FAILURE, text) if is_suite else ""
    return ("failed", failure_line) if failure_line else None


def normalize_output(output: str) -> str:
    """Return the end of `output`, without colours and with long lines truncated."""
    text = re.sub(ANSI_ESCAPE, "", output[-MAX_OUTPUT_LENGTH:]).replace("\r\n", "\n")
    return "\n".join(line[:MAX_LINE_LENGTH] for line in text.split("\n"))


def _find_failure_details(text: str, has_success_summary: bool) -> str:
    """Return a line of `text` that shows a failure although there is no failure summary, or ""."""
    if has_success_summary:
        return _find_last_line(FAILED_TEST_LINE, text)
    if line := _find_last_line(FAILURE_DETAILS, text):
        return line
    return "" if _find_last_line(TODO_TEST, text) else _find_last_line(ERROR_DETAILS, text)


def _find_last_line(pattern: str, text: str) -> str:
    """Return the line of `text` on which the last match of `pattern` starts, or ""."""
    offsets = [match.start() for match in re.finditer(pattern, text, re.MULTILINE)]
    if not offsets:
        return ""
    line_start = text.rfind("\n", 0, offsets[-1]) + 1
    return text[line_start:].partition("\n")[0].strip("= ")
