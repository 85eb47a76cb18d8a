"""Recognize the commands that run tests."""

from __future__ import annotations

# These print a summary that output.py recognizes.
TEST_RUNNERS = ("pytest", "py.test", "unittest", "nose2", "jest", "vitest", "mocha")
TEST_SUBCOMMANDS = {"go": ("test",), "cargo": ("test", "t", "nextest")}
# These can run anything, so their exit status counts too.
SUITE_PROGRAMS = (
    "tox",
    "nox",
    "rspec",
    "phpunit",
    "pest",
    "ctest",
    "bats",
    "ava",
    "tap",
    "gotestsum",
    "prove",
)
TASK_RUNNERS = frozenset(
    "npm yarn pnpm bun deno make gmake just task rake rails mix mvn mvnw gradle gradlew sbt dotnet swift "  # noqa: SIM905
    "dart flutter zig bazel hatch pdm poe composer stack cabal meson turbo nx ng playwright manage.py "
    "django-admin artisan react-scripts".split()
)
INTERPRETERS = ("sh", "bash", "zsh", "node", "tsx", "ruby", "php")
NON_RUNNING_OPTIONS = frozenset(
    "--help -h --version --collect-only --co --fixtures --markers --list -list --listTests --no-run "  # noqa: SIM905
    "--showConfig --dry-run --init --notest".split()
)
NON_TASK_SUBCOMMANDS = (
    "install",
    "i",
    "add",
    "remove",
    "uninstall",
    "view",
    "info",
    "help",
    "init",
    "new",
    "create",
)
TEST_KEYWORDS = ("test", "spec", "check", "cargo", "npm", "verify", *TEST_RUNNERS, *SUITE_PROGRAMS)


def may_run_tests(command_line: str, test_commands: str) -> bool:
    """Return whether `command_line` has a test keyword or a word of the projects' `test_commands`.

    This cheap filter avoids parsing most command lines.
    """
    configured_words = [word.rpartition("/")[2] for word in test_commands.split()]
    return any(keyword in command_line for keyword in (*TEST_KEYWORDS, *configured_words))


def normalize_command(argv: list[str]) -> list[str]:
    """Return `argv` in a form that is the same for `./check.sh`, `sh check.sh` and `/path/to/check.sh`."""
    name = argv[0].rpartition("/")[2]
    if name in INTERPRETERS or name.startswith("python"):
        for index, word in enumerate(argv[1:], 1):
            if word == "--test":
                return ["node", "--test"]
            if not word.startswith("-"):
                return [word.rpartition("/")[2], *argv[index + 1 :]]
    return [name, *argv[1:]]


def classify_test_command(argv: list[str], project_command: list[str]) -> str:
    """Return "runner" for a known test runner, "suite" for another test command, and "" for any other.

    `project_command` is the project's configured test command, normalized.
    """
    words = normalize_command(argv)
    name, *arguments = words
    if NON_RUNNING_OPTIONS.intersection(arguments) or (name == "make" and "-n" in arguments):
        return ""
    operands = [word for word in arguments if word[:1] not in "-+"]
    has_test_subcommand = any(word in TEST_SUBCOMMANDS.get(name, ()) for word in operands[:2])
    if name in TEST_RUNNERS or words == ["node", "--test"] or has_test_subcommand:
        return "runner"
    is_project_command = project_command and words[: len(project_command)] == project_command
    if name in SUITE_PROGRAMS or is_project_command or _is_test_script(name):
        return "suite"
    if name in TASK_RUNNERS and operands and operands[0] not in NON_TASK_SUBCOMMANDS:
        if any(word in TEST_RUNNERS for word in operands[:2]):
            return "runner"
        if any(_is_test_task(word) for word in operands):
            return "suite"
    return ""


def _is_test_task(task: str) -> bool:
    words = task.replace(":", "-").replace("_", "-").split("-")
    return task in ("t", "check", "verify", "spec") or "test" in words or "tests" in words


def _is_test_script(name: str) -> bool:
    stem, dot, _ = name.rpartition(".")
    if not dot or stem == "check":
        return False
    return stem.endswith((".test", ".spec", "runtests")) or _is_test_task(stem)
