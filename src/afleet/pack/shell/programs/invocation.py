"""One invocation of a program: its arguments, its working directory and the effects recorded for it."""

from __future__ import annotations

import os

from ...projects import find_work_tree
from .options import parse_options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from ...effects import EffectKind
    from .options import Options


class Invocation:
    """The input and output of a handler or a set of rules. Lists of option names are space-separated."""

    def __init__(self, argv: list[str], cwd: str, env: Mapping[str, str]) -> None:
        self.argv = argv
        self.cwd = cwd
        self.env = env
        self.directory = ""  # set by an option such as -C; absolute or relative to `cwd`
        self.options: Options = {}
        self.operands: list[str] = []
        self.effects: list[tuple[EffectKind, str]] = []
        self.is_described = False  # whether `effects` has everything that it writes

    def parse_arguments(
        self, value_options: str, *, stop_at_operand: bool = False, allow_clusters: bool = True
    ) -> list[str]:
        """Set `options` and `operands` as `parse_options` returns them, and return the operands."""
        self.options, self.operands = parse_options(
            self.argv, value_options, stop_at_operand=stop_at_operand, allow_clusters=allow_clusters
        )
        return self.operands

    def has_option(self, names: str) -> bool:
        """Return whether any of the options `names` was given."""
        return not self.options.keys().isdisjoint(names.split())

    def get_values(self, names: str) -> list[str]:
        """Return the non-empty values of the options `names`."""
        return [value for name in names.split() for value in self.options.get(name, ()) if value]

    def change_directory(self, directories: Iterable[str]) -> None:
        """Enter each of `directories` in turn."""
        self.directory = os.path.join(self.directory, *directories)

    def make_absolute(self, path: str) -> str:
        return os.path.join(self.cwd, self.directory, path)

    def is_directory(self, path: str) -> bool:
        return os.path.isdir(self.make_absolute(path))

    def is_symlink(self, path: str) -> bool:
        return os.path.islink(self.make_absolute(path))

    def exists(self, path: str) -> bool:
        return os.path.lexists(self.make_absolute(path))

    def add_effects(self, kind: EffectKind, paths: Iterable[str]) -> None:
        for path in paths:
            if path == "." and self.directory:
                self.effects.append((kind, self.directory))
            elif path and path != "-":  # a dash is standard input or output
                self.effects.append((kind, os.path.join(self.directory, path)))

    def find_repository_root(self, directory: str) -> str | None:
        """Return the root of the git work tree that contains `directory`, if there is one."""
        absolute_path = self.make_absolute(directory)
        return find_work_tree(os.path.realpath(absolute_path)) if os.path.isdir(absolute_path) else None


def is_remote_path(word: str) -> bool:
    """Return whether `word` has the form `host:path` or is a URL."""
    return ":" in word.partition("/")[0]


def get_base_name(path: str) -> str:
    """Return the last component of `path`, ignoring trailing slashes."""
    return path.rstrip("/").rpartition("/")[2]
