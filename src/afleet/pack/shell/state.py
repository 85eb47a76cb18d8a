"""The state of the simulated shell: variables, streams, working directory and the step budget."""

from __future__ import annotations

import os
import time

from ..effects import VARIABLE_VALUE, Change, Effects, format_variable_source
from ..projects import restore_case
from . import limits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping
    from typing import Optional, TypeVar, Union

    from ..effects import Command, EffectKind
    from .nodes import Node
    from .programs import UserRules

    Item = TypeVar("Item")
    Status = Optional[bool]  # whether a command succeeds; None if that cannot be determined
    SavedVariables = dict[str, Optional[list[str]]]  # None for a variable that was not set
    Chunk = Union[str, Callable[[], str]]  # a function defers output that is costly and seldom needed

UNKNOWN = "\0"  # placeholder for text that is known only at run time
UNKNOWN_NUMBER = "0" + UNKNOWN  # starts with a digit, so as a path it is in the working directory
NO_MATCH = UNKNOWN + "\1"  # the name of a file that a search does not find now, but may find at run time
WILDCARD = "*"  # replaces UNKNOWN in a resolved path
UNKNOWN_DIRECTORY = "/" + WILDCARD  # the working directory after a `cd` to an unknown path
DEFAULT_IFS = " \t\n"
MAX_TEXT_LENGTH = 262_144  # more than a model writes in one call
MAX_FILE_SIZE = 65_536  # a larger file is not read
MAX_PATH_LENGTH = 4096
MAX_ARRAY_LENGTH = 4096
MAX_ITEMS = 300  # variables, functions, links, source files or loop iterations
STEP_BUDGET = 40_000  # a step costs about as much as reading one directory entry
REFILL_STEPS = 1000
MAX_REFILLS = 30
RESERVE_STEPS = 60_000  # for the scripts and functions that are reached when the budget is exhausted
RESERVE_STEPS_PER_CALL = 200


class DeadlineError(Exception):
    """Ends the analysis when its deadline has passed."""


class Stream:
    """The text of a pipe, a file or the transcript. `sources` are the files whose content it includes."""

    def __init__(self, text: Chunk = "", sources: Iterable[str] = ()) -> None:
        self.chunks = [text]
        self.sources = dict.fromkeys(sources)

    def append(self, text: Chunk, sources: Iterable[str] = ()) -> None:
        self.chunks.append(text)
        self.sources.update(dict.fromkeys(sources))

    def get_text(self) -> str:
        """Evaluate the deferred chunks, and return the text truncated to MAX_TEXT_LENGTH."""
        chunks = self.chunks
        self.chunks = [UNKNOWN]  # ends the recursion when a file is appended to itself
        text = ""
        for chunk in chunks:
            text += chunk if isinstance(chunk, str) else chunk()
            if len(text) > MAX_TEXT_LENGTH:
                text = text[:MAX_TEXT_LENGTH] + UNKNOWN
                break
        self.chunks = [text]
        return text


class AnalysisContext:
    """The state that all shells and subshells of one command line share."""

    def __init__(self, user_rules: UserRules, deadline: float = limits.NO_DEADLINE) -> None:
        self.user_rules = user_rules
        self.deadline = deadline  # a `time.monotonic()` value
        self.effects = Effects()
        self.written_files: dict[str, Stream] = {}  # by real path
        self.copied_sources: dict[str, list[str]] = {}  # real path of a copy -> sources of its original
        self.created_symlinks: dict[str, str] = {}  # link -> target
        self.may_have_written = False  # if true, the disk may differ from what the command will find
        # Incremented on each use of a value that may be wrong. A result is certain if it did not change.
        self.assumption_count = 0
        self.depth = 0
        self.step_budget = STEP_BUDGET
        self._remaining_refills = MAX_REFILLS
        self._reserve_steps = RESERVE_STEPS
        self._real_paths: dict[str, str] = {}

    def spend_steps(self, step_count: int) -> bool:
        """Deduct `step_count` from the budget, and return whether any budget remains.

        Loops and globs stop on False. Every command is still analyzed once.
        """
        if time.monotonic() > self.deadline:
            raise DeadlineError
        self.step_budget -= step_count
        if self.step_budget <= 0:
            self.report_limit(limits.BUDGET_EXHAUSTED)
        return self.step_budget > 0

    def spend_on_code(self, code: str, step_count: int) -> bool:
        """Return whether to analyze the nested `code`, which costs `step_count`. If not, report a limit."""
        self.report_if_truncated(code)
        if self.spend_steps(step_count):
            return True
        self._reserve_steps -= step_count + RESERVE_STEPS_PER_CALL
        if self._reserve_steps < 0:
            self.report_limit(limits.TOO_MUCH_CODE)
        return self._reserve_steps >= 0

    def refill_budget(self) -> None:
        """Grant the next command REFILL_STEPS, so that a costly command before it cannot hide it."""
        if self.step_budget < REFILL_STEPS and self._remaining_refills:
            self.step_budget = REFILL_STEPS
            self._remaining_refills -= 1

    def iter_within_budget(self, items: Iterable[Item]) -> Iterator[Item]:
        """Yield the first of `items`, and further ones while budget remains."""
        iterator = iter(items)
        for item in iterator:
            yield item
            if not self.spend_steps(2):
                self.record_skipped_items(iterator)
                return

    def record_skipped_items(self, items: Iterable[object]) -> None:
        """Add the strings in `items`, and in the lists among them, to the skipped words."""
        for item in items:
            words = item if isinstance(item, list) else [item]
            self.effects.skipped_words += [word for word in words if isinstance(word, str)]

    def report_limit(self, limit: str) -> None:
        self.effects.limits.add(limit)
        self.effects.is_sampled |= limit in limits.REPETITION_LIMITS

    def report_if_truncated(self, text: str) -> None:
        """Report a limit if `text`, which determines what runs, was cut off at MAX_TEXT_LENGTH."""
        if len(text) >= MAX_TEXT_LENGTH:
            self.report_limit(limits.TEXT_TOO_LONG)

    def record_disk_access(self) -> None:
        """Count a value read from disk as an assumption if an earlier command may have changed it."""
        if self.may_have_written:
            self.assumption_count += 1

    def get_real_path(self, path: str) -> str:
        """Resolve the symlinks in `path`, including those that the command line itself creates."""
        if path not in self._real_paths:
            self.spend_steps(4 + path.count("/"))
            try:
                self._real_paths[path] = os.path.realpath(path)
            except (OSError, ValueError):
                self._real_paths[path] = os.path.normpath(path)
        real_path = self._real_paths[path]
        for link, target in self.created_symlinks.items():
            if (real_path + "/").startswith(link + "/"):
                return target + real_path[len(link) :]
        return real_path


class Shell:
    """One simulated shell process. Every variable is an array; an empty one is unset."""

    def __init__(self, context: AnalysisContext, cwd: str, env: Mapping[str, str]) -> None:
        self.context = context
        self.cwd = cwd
        self.env = env
        self.variables: dict[str, list[str]] = {"IFS": [DEFAULT_IFS], "OLDPWD": [UNKNOWN]}
        self.exported_names: frozenset[str] = frozenset()
        self.uncertain_names: frozenset[str] = frozenset()  # variables whose value may be wrong
        self.variable_sources: dict[str, list[str]] = {}  # variable -> files whose content it includes
        self.expansion_sources: list[str] = []  # files whose content is in the words being expanded
        self.functions: dict[str, Node] = {}
        self.arguments = ["bash"]  # $0, $1, ...
        self.shadowed_variables: SavedVariables = {}  # hidden by `local` until the function returns
        self.directory_stack: list[str] = []
        self.shopt_options: frozenset[str] = frozenset()
        self.stdin = Stream(UNKNOWN)
        self.stdout = Stream()
        self.stderr = self.stdout
        self.syncs_environment = False  # as `uv run` does before it starts a program
        self.imports: list[str] = []  # the modules that inline code has loaded
        self.in_uncertain_branch = False
        self.pending_jump = ""  # "break", "continue", "return" or "exit"

    def fork(self, stdin: Stream | None = None, stdout: Stream | None = None) -> Shell:
        """Return a subshell, which inherits each stream that is not given."""
        child = Shell.__new__(Shell)
        child.__dict__.update(self.__dict__)
        child.variables = dict(self.variables)
        child.variable_sources = dict(self.variable_sources)
        child.expansion_sources = list(self.expansion_sources)
        child.functions = dict(self.functions)
        child.shadowed_variables = {}
        child.stdin = stdin or self.stdin
        child.stdout = stdout or self.stdout
        return child

    def get_variable(self, name: str) -> list[str] | None:
        """Return the elements of `name`, or None if it is not known. The user's shell may still define it."""
        if name in self.uncertain_names:
            self.context.assumption_count += 1
        if name in self.variables:
            self.add_expansion_sources(self.variable_sources.get(name, ()))
            return self.variables[name]
        if name == "PWD":
            return [UNKNOWN if self.cwd == UNKNOWN_DIRECTORY else self.cwd]
        if name != "HOME" and (name in self.env or name.isupper()):
            value = self.env.get(name, UNKNOWN)
            self.add_expansion_sources([format_variable_source(VARIABLE_VALUE, name, value)])
        return [self.env[name]] if name in self.env else None

    def get_scalar(self, name: str) -> str:
        """Return the first element of the variable `name`, or UNKNOWN. It does not become a source."""
        previous_sources = self.expansion_sources
        values = self.get_variable(name)
        self.expansion_sources = previous_sources
        return (values or [UNKNOWN])[0]

    def set_variable(self, name: str, values: list[str], certain: bool = False) -> None:
        """Assign `values` to `name`. In an uncertain branch, mark it as uncertain unless `certain`."""
        if len(self.variables) >= MAX_ITEMS and name not in self.variables:
            self.context.report_limit(limits.TOO_MUCH_CODE)
            return
        self.variables[name] = [value[:MAX_TEXT_LENGTH] for value in values[:MAX_ARRAY_LENGTH]]
        self.variable_sources[name] = list(self.expansion_sources)
        if self.in_uncertain_branch and not certain:
            self.uncertain_names |= {name}
        else:
            self.uncertain_names -= {name}

    def restore_variables(self, saved_variables: SavedVariables) -> None:
        for name, values in saved_variables.items():
            if values is None:
                self.variables.pop(name, None)
            else:
                self.variables[name] = values

    def export_variable(self, name: str) -> None:
        if len(self.exported_names) < MAX_ITEMS:
            self.exported_names |= {name}

    def add_expansion_sources(self, sources: Iterable[str]) -> None:
        if sources:
            self.expansion_sources = list(dict.fromkeys([*self.expansion_sources, *sources]))[:MAX_ITEMS]

    def get_environment(self) -> Mapping[str, str]:
        """Return the environment that a child process would inherit."""
        overrides = {
            name: values[0]
            for name, values in self.variables.items()
            if values and (name in self.exported_names or name in self.env)
        }
        return {**self.env, **overrides} if overrides else self.env

    def make_absolute(self, path: str) -> str | None:
        """Join `path` to the working directory. Return None if its start is unknown or it is too long."""
        if not path or path[0] == UNKNOWN or (path[0] != "/" and self.cwd == UNKNOWN_DIRECTORY):
            return None
        prefix, placeholder, suffix = path.replace(NO_MATCH, UNKNOWN).partition(UNKNOWN)
        if placeholder:
            path = prefix + WILDCARD + ("" if ".." in suffix else suffix.replace(UNKNOWN, WILDCARD))
        path = os.path.join(self.cwd, path)
        return path if len(path) < MAX_PATH_LENGTH else None

    def resolve_path(self, path: str, follow_final_symlink: bool = True) -> str | None:
        """Return the real path of `path`, or None where `make_absolute` does."""
        absolute_path = self.make_absolute(path)
        if absolute_path is None:
            return None
        directory, name = os.path.split(absolute_path)
        if follow_final_symlink or name in ("", ".", ".."):
            return self.context.get_real_path(absolute_path)
        return os.path.join(self.context.get_real_path(directory), name)

    def change_directory(self, path: str, physical: bool = True) -> None:
        """Change `cwd`. With `physical`, resolve symlinks before `..`, as chdir(2) and `cd -P` do."""
        directory = self.resolve_path(path) if physical else self.make_absolute(path)
        self.cwd = os.path.normpath(directory) if directory else UNKNOWN_DIRECTORY

    def record_effect(
        self, kind: EffectKind, path: str, command: Command | None = None, is_append: bool = False
    ) -> None:
        """Add a modification of `path` to the effects. A read makes `path` a source of stdout instead."""
        context = self.context
        if path.startswith("/dev/") and not path.startswith("/dev/shm/"):
            # The only device paths that matter are the /dev/fd/N of process substitutions.
            real_path = path if kind == "read" and path in context.written_files else None
        else:
            real_path = self.resolve_path(path, follow_final_symlink=kind not in ("entry", "tree"))
            if real_path and kind != "read":
                real_path = restore_case(real_path)
        if kind not in ("read", "build") and not is_append and path not in ("", "/dev/null"):
            self._record_change(kind, path, real_path, command)
        if real_path is None:
            return
        if kind == "read":
            self.stdout.append("", self.open_file(path).sources)
            return
        context.may_have_written = True
        if kind == "tree":
            context.effects.trees.append(real_path)
        elif kind == "build":
            context.effects.builds.append(real_path)
        else:
            context.effects.writes.append(real_path)

    def _record_change(
        self, kind: EffectKind, path: str, real_path: str | None, command: Command | None
    ) -> None:
        if NO_MATCH in path:
            return
        prefix, placeholder, _ = path.partition(UNKNOWN)
        if placeholder:
            directory = self.resolve_path(os.path.dirname(prefix) or ".") if prefix else None
            change = Change(kind, directory or "", False, command)
            change.name_prefix = os.path.basename(prefix) if directory else ""
        elif real_path or path.startswith("/dev/"):
            change = Change(kind, real_path or path, True, command)
        else:
            change = Change(kind, "", False, command)
        self.context.effects.changes.append(change)

    def create_file(self, path: str, append: bool = False) -> Stream:
        """Record a write to `path`, and return its stream, which later commands may run or print."""
        real_path = self.resolve_path(path)
        stream = Stream()
        if append:
            stream = self.context.written_files.get(real_path or "", Stream(UNKNOWN + "\n"))
        self.record_effect("write", path, is_append=append)
        if real_path and not real_path.startswith("/dev/"):
            self.context.written_files[real_path] = stream
        return stream

    def open_file(self, path: str) -> Stream:
        """Return the content of `path`: what the command line wrote to it, or else what is on disk."""
        if path in ("-", "/dev/stdin"):
            return self.stdin
        real_path = path if path.startswith("/dev/") else self.resolve_path(path)
        if real_path is None:
            return Stream(UNKNOWN)
        sources = [] if real_path.startswith("/dev/") else [real_path]
        sources += self.context.copied_sources.get(real_path, ())
        if written_file := self.context.written_files.get(real_path):
            return Stream(written_file.get_text, sources + list(written_file.sources)[:MAX_ITEMS])
        return Stream(lambda: self.read_from_disk(real_path), sources)

    def read_from_disk(self, path: str) -> str:
        """Return the text of a small regular file, and UNKNOWN for anything else."""
        try:
            # Opening a FIFO or a device could block indefinitely.
            is_readable = os.path.isfile(path) and os.path.getsize(path) <= MAX_FILE_SIZE
            if is_readable and self.context.spend_steps(10):
                self.context.record_disk_access()
                with open(path, encoding="utf-8", errors="replace") as file:
                    return file.read(MAX_FILE_SIZE)
        except (OSError, ValueError):
            pass
        return UNKNOWN

    def list_directory(self, directory: str) -> list[os.DirEntry[str]]:
        """Return as many entries of `directory` as the budget allows, sorted by name."""
        entries = []
        try:
            with os.scandir(self.make_absolute(directory or ".") or "") as iterator:
                for entry in iterator:
                    if not self.context.spend_steps(1):
                        break
                    entries.append(entry)
        except (OSError, ValueError):
            pass
        return sorted(entries, key=lambda entry: entry.name)
