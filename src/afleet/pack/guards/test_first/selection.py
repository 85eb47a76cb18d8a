"""Determine which tests a command selects, and so which earlier failures its result supersedes."""

from __future__ import annotations

import os
import re

from ...shell.programs.options import parse_options
from .runners import TEST_RUNNERS, normalize_command

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..records import FailingTest

FILTER_OPTIONS = "-k -t -g -run --run --grep --filter --testNamePattern --test-name-pattern"
OTHER_VALUE_OPTIONS = (
    "-n -p -o -c -C -j -r -W --tb --maxfail --timeout -timeout -count --reporter --config --cov --color "
    "--durations --ignore --deselect --rootdir --features --test-reporter --prefix"
)
# Operands that do not narrow a run.
GENERIC_OPERANDS = ("test", "t", "run", "exec", "check", "verify", "discover", "nextest", *TEST_RUNNERS)
# A run of one language's runner says nothing about another's tests. Any other command may run all tests.
LANGUAGES = {
    **dict.fromkeys(("pytest", "py.test", "unittest", "nose2", "tox", "nox", "manage.py"), "python"),
    **dict.fromkeys(("jest", "vitest", "mocha", "node", "npm", "yarn", "pnpm", "bun"), "javascript"),
    "go": "go",
    "cargo": "rust",
}
# A line that names the file or module of a failing test, for pytest, unittest, jest and go, cargo and node.
FAILING_TEST_NAME = (
    r"^(?:FAILED|ERROR) (\S+\.py\S*)|^(?:FAIL|ERROR): (\S+ \(\S+\))|^ *FAIL[ \t]+(\S+.*)"
    r"|^test (\S+) \.\.\. FAILED|^test at (\S+)"
)
NOT_FOUND_NAME = (
    r"(?:No module named|has no attribute|Cannot find module|Could not find|cannot load such file --"
    r"|No such file or directory:?|\bstat) '?([^\s']+?)(?:'|: directory not found|$)"
)
MAX_FAILING_TESTS = 50


class Selection:
    """The tests that one command runs: those in any of `targets` whose name matches any of `filters`."""

    def __init__(self, argv: list[str], is_project_command: bool = False) -> None:
        name, *arguments = normalize_command(argv)
        if [name, *arguments] == ["node", "--test"]:
            arguments = argv[1:]
        arguments = [word for word in arguments if word != "--" and word[:1] != "+"]
        options, operands = parse_options([name, *arguments], f"{FILTER_OPTIONS} {OTHER_VALUE_OPTIONS}")
        self.program = name
        self.language = "" if is_project_command else LANGUAGES.get(name, "")
        self.targets = [word for word in operands if word not in GENERIC_OPERANDS and "=" not in word]
        self.filters = [value for option in FILTER_OPTIONS.split() for value in options.get(option, ())]
        if is_project_command:  # its arguments define the whole suite
            self.targets = []
            self.filters = []
        elif re.search(r"^test_.*\.(?!sh)|[._](?:test|spec)\.", name):
            self.targets = [name]  # a test file that is run as a script

    def covers(self, failing_test: FailingTest) -> bool:
        """Return whether this selection includes `failing_test`."""
        if self.language and failing_test["language"] not in ("", self.language):
            return False
        name = failing_test["name"]
        words = set(_split_words(name))
        has_target = any(
            words.issuperset(_split_words(_get_last_component(target))) for target in self.targets
        )
        has_filter = any(word in name for text in self.filters for word in _split_words(text))
        return (has_target or not self.targets) and (has_filter or not self.filters)

    def list_failing_tests(self, output: str) -> list[FailingTest]:
        """Return the tests that `output` reports as failing, or else the selection as a whole."""
        names = ["".join(groups) for groups in re.findall(FAILING_TEST_NAME, output, re.MULTILINE)]
        # A runner omits these from the names that it prints.
        qualifiers = self.filters + (self.targets if len(self.targets) == 1 else [])
        names = [" ".join([name, *qualifiers]) for name in dict.fromkeys(names)][:MAX_FAILING_TESTS]
        names = names or [" ".join(self.targets + self.filters)]
        return [{"language": self.language, "name": name} for name in names]

    def is_misspelled(self, output: str, cwd: str) -> bool:
        """Return whether the run failed because a target does not exist, rather than an import."""
        missing_names = re.findall(NOT_FOUND_NAME, output, re.MULTILINE)
        targets = [*self.targets, self.program]
        for target in targets:
            if os.path.exists(os.path.join(cwd, target)):
                continue
            target_path = "/" + target.removeprefix("./").removesuffix(".py").replace(".", "/") + "/"
            for name in missing_names:
                name_path = "/" + name.removeprefix(cwd).strip("/").replace(".", "/") + "/"
                # Only unittest's loader reports a part of a target: its package, class or method.
                is_partial = "unittest.loader" in output or "Failed to import test module" in output
                if name_path == target_path or (is_partial and name_path in target_path):
                    return True
        # `tail` may have removed unittest's message.
        is_truncated = self.program == "unittest" and "Error" not in output and "FAILED (errors=" in output
        return is_truncated and bool(self.targets) and not any(_is_module(name, cwd) for name in self.targets)


def _is_module(target: str, cwd: str) -> bool:
    """Return whether the dotted name or path `target` is in a file or is a package below `cwd`."""
    parts = target.removesuffix(".py").split(".")
    paths = [os.path.join(cwd, *parts[:count]) for count in range(1, len(parts) + 1)]
    return os.path.isdir(paths[-1]) or any(os.path.isfile(path + ".py") for path in paths)


def _get_last_component(target: str) -> str:
    """Return `target` without its directories, which depend on the working directory."""
    return target.removesuffix("...").rstrip("/").rpartition("/")[2]


def _split_words(text: str) -> list[str]:
    return [word for word in re.findall(r"\w+", text) if word not in ("py", "test")]
