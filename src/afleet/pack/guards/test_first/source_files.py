"""Identify the source files that a call modifies, as opposed to tests, docs, config and build output."""

from __future__ import annotations

import os

from ...hook_protocol import HookRequest
from ...projects import iter_ancestors
from ..tools import compute_effects

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ...effects import Effects


def _make_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Files with any other extension are always writable: no test could require a change to an image or a style.
SOURCE_EXTENSIONS = _make_word_set(
    "py pyx js jsx mjs cjs ts tsx mts cts vue svelte go rs java kt scala groovy clj cljs c h cc cpp cxx hpp "
    "cs fs m mm swift rb php pl pm lua r jl ex exs erl hs ml elm dart zig nim sh bash zsh ps1 sol"
)
TEST_DIRECTORIES = _make_word_set(
    "test tests testing spec specs __tests__ __mocks__ __snapshots__ __fixtures__ e2e cypress testdata "
    "fixtures testutil testutils test_utils test-utils integration_tests benches androidtest"
)
GENERATED_DIRECTORIES = _make_word_set("node_modules __pycache__ site-packages")
# Exempt only in the project root. At a deeper level, such a directory may be a package.
EXEMPT_ROOT_DIRECTORIES = _make_word_set("doc docs examples build dist target venv vendor coverage")
CONFIG_FILES = _make_word_set(
    "setup.py conf.py noxfile.py conftest.py settings.py mix.exs package.swift gulpfile.js gruntfile.js"
)
TEST_NAME_SUFFIXES = _make_word_set("test tests spec unittest cy")
# These rewrite source without changing its behavior, or revert a change.
EXEMPT_PROGRAMS = _make_word_set(
    "black ruff isort autopep8 yapf prettier eslint biome gofmt goimports rustfmt clang-format shfmt rubocop "
    "cargo go deno dprint pre-commit chmod chown chgrp touch mkdir git py_compile compileall blue pyink "
    "autoflake docformatter oxlint standard gofumpt golines standardrb stylua swiftformat swift-format "
    "ktlint ktfmt scalafmt google-java-format php-cs-fixer pint dos2unix"
)
NON_EXEMPT_GIT_SUBCOMMANDS = _make_word_set("apply rm mv")
MAX_SCANNED_ENTRIES = 2000
MAX_PATCH_LENGTH = 5_000_000
MAX_PATCH_COMMAND_WORDS = 100
GIT_TIMEOUT_SECONDS = 2


def find_modified_sources(effects: Effects, request: HookRequest) -> Iterator[tuple[str, str]]:
    """Yield (project name, path) for each source file of a test-first project that the call modifies."""
    arguments = request.payload["tool_input"]
    command_line = str(arguments.get("command") or "")
    effects = _remove_exempt_effects(effects, request)
    trees = set(effects.trees) if _trees_may_include_source(effects) else set()
    for path in dict.fromkeys([*effects.writes, *sorted(trees), *_iter_patched_paths(effects, command_line)]):
        if path not in trees and path.rpartition(".")[2].lower() not in SOURCE_EXTENSIONS:
            continue
        checkout = request.projects.find(path)
        if not checkout or not _is_guarded_project(checkout.name, request):
            continue
        relative_path = path[len(checkout.root) + 1 :]
        if os.path.isdir(path):
            relative_path = _find_source_file(checkout.root, relative_path) if path in trees else ""
        if not is_source_file(relative_path):
            continue
        if path.endswith(".rs"):
            from .rust import changes_only_tests

            if changes_only_tests(path, arguments):
                continue
        yield checkout.name, f"{checkout.root}/{relative_path}"


def is_source_file(relative_path: str) -> bool:
    """Return whether the file at `relative_path` below a project's root is source code."""
    *directories, name = relative_path.split("/")
    stem, _, extension = name.rpartition(".")
    if extension.lower() not in SOURCE_EXTENSIONS or not stem or name.startswith("."):
        return False
    if _is_exempt_directory(directories):
        return False
    words = stem.lower().replace("-", ".").replace("_", ".").split(".")
    is_test = (
        words[0] in ("test", "tests")
        or words[-1] in TEST_NAME_SUFFIXES
        or stem.endswith(("Test", "Tests", "Spec"))
        or stem.startswith("setupTests")
    )
    is_config = name.lower() in CONFIG_FILES or stem.endswith((".config", ".conf", ".setup", ".d"))
    return not is_test and not is_config


def is_git_ignored(path: str) -> bool:
    """Return whether git ignores `path`. This starts a process, so call it only just before a denial."""
    import subprocess

    directory = next(ancestor for ancestor in iter_ancestors(path) if os.path.isdir(ancestor))
    command = ["git", "-C", directory, "-c", "core.fsmonitor=false", "check-ignore", "--quiet", "--", path]
    try:
        return subprocess.run(command, capture_output=True, timeout=GIT_TIMEOUT_SECONDS).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


def _is_guarded_project(name: str, request: HookRequest) -> bool:
    """Return whether this guard applies to the project `name`.

    It does not if the boundary guard denies the write anyway, because a failing test would not help then.
    """
    if not request.config["projects"][name]["test_first"]:
        return False
    if "boundary" not in request.config["guards"]:
        return True
    return request.project is not None and request.project.name == name


def _remove_exempt_effects(effects: Effects, request: HookRequest) -> Effects:
    """Return the effects of the call without those of exempt programs. Their redirections remain."""
    programs = {command.program for command in effects.commands} & EXEMPT_PROGRAMS
    for command in effects.commands:
        if command.program == "git" and NON_EXEMPT_GIT_SUBCOMMANDS.intersection(command.argv[1:4]):
            programs -= {"git"}
    if not programs or not (effects.writes or effects.trees):
        return effects
    config = request.config.copy()
    config["programs"] = {**config["programs"], **{program: [] for program in programs}}
    exempting_request = HookRequest(request.event, request.payload, config, request.app)
    exempting_request.deadline = request.deadline
    return compute_effects(exempting_request)


def _iter_patched_paths(effects: Effects, command_line: str) -> Iterator[str]:
    """Yield the files that a patch modifies, whether it is part of `command_line` or a file named in it."""
    if not effects.builds:
        return
    for command in effects.commands:
        if command.argv[0] != "patch" and command.argv[:2] != ["git", "apply"]:
            continue
        patches = [command_line]
        for word in command_line.replace("<", " ").split()[:MAX_PATCH_COMMAND_WORDS]:
            path = os.path.join(command.cwd, word.strip("\"';"))
            if path.endswith((".patch", ".diff")) and os.path.isfile(path):
                with open(path, errors="replace") as file:
                    patches.append(file.read(MAX_PATCH_LENGTH))
        for patch in patches:
            for section in patch.split("\n+++ ")[1:]:
                name = section.partition("\n")[0].partition("\t")[0].removeprefix("b/")
                yield os.path.realpath(os.path.join(command.cwd, name))


def _trees_may_include_source(effects: Effects) -> bool:
    """Return False if `find` limits the call to other files, as in `find . -name '*.pyc' -delete`."""
    name_patterns = [
        argument
        for command in effects.commands
        if command.argv[0] == "find"
        for option, argument in zip(command.argv, command.argv[1:])
        if option in ("-name", "-iname")
    ]
    return not name_patterns or any(is_source_file(pattern.replace("*", "x")) for pattern in name_patterns)


def _is_exempt_directory(components: list[str]) -> bool:
    """Return whether the directory with these path `components` below a project's root holds no source."""
    return any(
        name.lower() in TEST_DIRECTORIES
        or name in GENERATED_DIRECTORIES
        or name.startswith(".")
        or name.endswith(("Tests", "_test", "_tests", "-tests"))
        or (depth == 0 and name.lower() in EXEMPT_ROOT_DIRECTORIES)
        for depth, name in enumerate(components)
    )


def _find_source_file(root: str, relative_directory: str) -> str:
    """Return any source file below `relative_directory`, relative to `root`. Return "" if none is found."""
    stack = [relative_directory]
    entry_count = 0
    while stack and entry_count < MAX_SCANNED_ENTRIES:
        directory = stack.pop()
        if _is_exempt_directory(directory.split("/")):
            continue
        try:
            entries = list(os.scandir(os.path.join(root, directory)))
        except OSError:
            continue
        entry_count += len(entries)
        for entry in entries:
            path = os.path.join(directory, entry.name)
            if entry.is_dir(follow_symlinks=False):
                stack.append(path)
            elif is_source_file(path):
                return path
    return ""
