"""Track credentials that reach a stream by another way than reading a file.

A source of a stream is normally a path. This package adds the other kinds, whose prefixes are defined in
effects.py. Its modules are imported on demand.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..state import Shell

COPY_PROGRAMS = ("cp", "mv", "install", "rsync", "ditto", "dd", "ln")
ENVIRONMENT_PROGRAMS = ("printenv", "dotenv", "dotenv-cli", "dotenvx", "env-cmd", "godotenv")
GIT_PRINTING_SUBCOMMANDS = ("show", "cat-file", "diff", "log", "blame", "annotate")


def track_program(argv: list[str], shell: Shell) -> None:
    """Add the sources that `argv` prints, copies or uploads. `argv[0]` is a base name."""
    name = argv[0]
    if name in ENVIRONMENT_PROGRAMS:
        from .environment import track_environment_program

        track_environment_program(argv, shell)
    elif name.startswith(("python", "node", "bun", "tsx")):
        from .environment import track_inline_code

        track_inline_code(argv, shell)
    elif name == "git" and any(word in GIT_PRINTING_SUBCOMMANDS for word in argv):
        from .git import track_git_output

        track_git_output(argv, shell)
    else:
        from .transfers import track_copies, track_uploads

        if name in COPY_PROGRAMS:
            track_copies(argv, shell)
        else:
            from .token_commands import track_token_command

            track_token_command(argv, shell)
        track_uploads(argv, shell)
