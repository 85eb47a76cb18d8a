"""The effects of a tool call on the file system, computed once and shared by all guards."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Literal

    # "write" follows a final symlink and "entry" does not; both end up in `Effects.writes`.
    # "tree" is like "entry", but includes everything below the path.
    EffectKind = Literal["write", "entry", "tree", "build", "read"]

# These usually name the directory that a program works in.
DIRECTORY_OPTIONS = frozenset(
    "-C --cd --chdir -chdir --cwd --dir --directory --prefix --project --project-dir --project-directory "  # noqa: SIM905
    "--root --working-dir --working-directory --workdir --manifest-path".split()
)

# The first character of a source that is not a file; see shell/provenance.
VARIABLE_VALUE = "$"  # `$NAME=value`: the value of a variable that the command line did not define
LISTED_VARIABLE = "="  # `=NAME=value`: one line of a listing, such as that of `env`
COMMAND_OUTPUT = "!"  # `!gh auth token`: the output of a command that prints a credential
MAX_HARMLESS_LENGTH = 12  # a prefix of this many characters identifies a token without disclosing it


def format_variable_source(kind: str, name: str, value: str) -> str:
    return f"{kind}{name}={value[:4096]}"


class Command:
    """One program that a command line runs, after expansion and without wrappers such as `sudo`."""

    def __init__(self, argv: list[str], cwd: str, read_stdin: Callable[[], str] = str) -> None:
        self.argv = argv
        self.cwd = cwd
        self.read_stdin = read_stdin  # predicts what a pipe, a heredoc or `<` gives it
        self.directory = ""  # what an option such as -C names, according to the program's rules
        self.is_described = False  # whether the effects include everything that it writes
        self.has_unknown_target = False  # whether it writes a path that is known only at run time
        self.imports: list[str] = []  # the modules that its inline code loads

    @property
    def program(self) -> str:
        """The base name of `argv[0]`."""
        return self.argv[0].rpartition("/")[2]

    def may_write_outside(self, directory: str) -> bool:
        """Return False if it is described, or runs in `directory` and names no other. Needs no I/O."""
        if self.is_described and not (self.has_unknown_target or self.imports or "/" in self.argv[0]):
            return False
        return (
            self.cwd != directory
            or bool(self.directory)
            or any(
                "/" in word or word == ".." or word.partition("=")[0] in DIRECTORY_OPTIONS
                for word in self.argv
            )
        )


class Change:
    """One modification of a path, with what the data-loss guard needs to know about its cause."""

    def __init__(self, kind: EffectKind, path: str, is_exact: bool, command: Command | None) -> None:
        self.kind = kind
        self.path = path  # if not `is_exact`, the directory that contains the path, or "" if that is unknown
        self.is_exact = is_exact
        self.name_prefix = ""  # if not `is_exact`, the known start of the name in the directory `path`
        self.command = command  # None for a redirection, `find -delete` and inline code


class Effects:
    """The paths that a tool call would read or modify, and the commands that it would run.

    Paths are absolute. Symlinks are resolved as far as the call itself would follow them.
    """

    def __init__(self) -> None:
        self.writes: list[str] = []  # created, changed or removed; for a directory, one of its entries
        self.trees: list[str] = []  # removed, moved or rewritten recursively, as by `rm -r`
        self.builds: list[str] = []  # directories that git, a package manager or a build tool writes below
        self.reads: list[str] = []  # files or directories whose content would reach the transcript
        # These two hold the values of variables, so they must never be logged or shown.
        self.printed_values: list[str] = []  # the sources other than files that would reach the transcript
        self.uploads: list[str] = []  # the sources of any kind that would be sent to another machine
        self.commands: list[Command] = []
        self.changes: list[Change] = []  # the writes and trees in order, with devices and without appends
        self.is_sampled = False  # whether one path stands for other matches in its directory
        self.limits: set[str] = set()  # the analysis limits reached; if any, the lists may be incomplete
        self.skipped_words: list[str] = []  # the items of loops that a limit truncated

    @property
    def modifies_files(self) -> bool:
        return bool(self.writes or self.trees or self.builds)


class AnalysisError(Exception):
    """The analysis raised `cause`, after it had found `effects`."""

    def __init__(self, effects: Effects, cause: Exception) -> None:
        super().__init__()
        self.cause = cause
        self.effects = effects
