"""Simulate one external program: remove its wrappers, analyze any code that it runs, record its effects."""

from __future__ import annotations

import os

from ..effects import Command
from . import limits
from .programs import describe_effects, describe_invocation
from .state import MAX_ITEMS, UNKNOWN, Stream
from .wrappers import remove_wrappers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .state import Shell

SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "ash")
INLINE_INTERPRETERS = ("python", "pypy", "node", "nodejs", "bun", "tsx")
SCRIPTING_LANGUAGES = {"perl": "perl", "ruby": "ruby", "awk": "awk", "gawk": "awk", "mawk": "awk"}
READ_ONLY_PROGRAMS = "ls cat grep pwd dirname basename realpath readlink find wc head".split()  # noqa: SIM905
SEARCH_PROGRAMS = ("find", "gfind", "fd", "fdfind")  # the commands that they run are analyzed separately
STDIN_FILTERS = ("tee", "tr", "envsubst")  # these print their input, but take no input file
VALUE_FILTERS = ("grep", "egrep", "fgrep", "ggrep", "rg", "sed", "gsed", "awk", "gawk", "cut", "head")
# Program -> text that occurs in each use of it as a names-only filter. Other uses avoid importing `re`.
NAMES_ONLY_MARKERS = {"cut": "=", "awk": "print $1", "sed": "s/=.", "grep": "^["}
# The programs that provenance/ describes, apart from git and the interpreters.
TRACKED_PROGRAMS = frozenset(
    "printenv dotenv dotenv-cli dotenvx env-cmd godotenv cp mv install rsync ditto dd ln curl wget http "  # noqa: SIM905
    "https xh nc ncat netcat socat telnet ssh scp mail sendmail rclone gsutil gh glab security secret-tool "
    "keyring aws gcloud az kubectl oc op bw pass gopass vault heroku fly flyctl doppler sops gpg".split()
)
MAX_PROGRAM_DEPTH = 100


def simulate_program(argv: list[str], shell: Shell) -> None:
    """Record the effects of running the external command `argv` in `shell`."""
    context = shell.context
    if context.depth > MAX_PROGRAM_DEPTH:
        context.report_limit(limits.NESTING_TOO_DEEP)
        return
    argv, shell = remove_wrappers(argv, shell)
    if not argv:
        return
    context.spend_steps(4 + len(argv))
    context.depth += 1
    try:
        _dispatch_program(argv, shell)
    finally:
        context.depth -= 1


def _dispatch_program(argv: list[str], shell: Shell) -> None:
    context = shell.context
    name = os.path.basename(argv[0])
    if name in ("xargs", "gxargs", "parallel"):
        from .xargs import simulate_xargs

        simulate_xargs(argv, shell)
        return
    if name == "git" and _simulate_git_alias(argv, shell):
        return
    command = Command(argv, shell.cwd, shell.stdin.get_text)
    command.is_described = name in READ_ONLY_PROGRAMS or name in SEARCH_PROGRAMS
    command.has_unknown_target = shell.syncs_environment
    context.effects.commands.append(command)
    if name in TRACKED_PROGRAMS or _may_print_credential(name, argv):
        from .provenance import track_program

        track_program([name, *argv[1:]], shell)
    if name in ("find", "gfind"):
        from .find import simulate_find

        simulate_find(argv, shell)
        return
    if name in ("fd", "fdfind"):
        from .find import simulate_fd

        simulate_fd(argv, shell)
        return
    if name.rstrip("0123456789.") in SHELLS + INLINE_INTERPRETERS or "/" in argv[0]:
        from .interpreters import simulate_interpreter

        if simulate_interpreter(command, shell):
            return
    normalized_argv = [name, *argv[1:]]
    if name in ("echo", "printf"):  # by path, or behind a wrapper
        shell.stdout.append("", shell.expansion_sources)
    if any(source[0] != "/" for source in shell.stdin.sources) and name in VALUE_FILTERS:
        from .provenance.filters import filter_sources

        sources = filter_sources(normalized_argv, list(shell.stdin.sources))
        shell = shell.fork(stdin=Stream(shell.stdin.get_text, sources))
    searches_env_file = name == "grep" and any(map(_is_env_file, argv))
    if searches_env_file or (name in NAMES_ONLY_MARKERS and NAMES_ONLY_MARKERS[name] in " ".join(argv)):
        _record_filter_effects(command, shell)
    else:
        _record_effects(command, shell)
    if name in SCRIPTING_LANGUAGES and (not name.endswith("awk") or "system" in " ".join(argv)):
        from .interpreters import simulate_one_liner

        simulate_one_liner(command, SCRIPTING_LANGUAGES[name], shell)
    if name not in READ_ONLY_PROGRAMS:
        context.may_have_written = True
    _track_results(normalized_argv, shell.fork())


def _may_print_credential(name: str, argv: list[str]) -> bool:
    """A cheap test that keeps everyday uses of git, npm and the interpreters from importing provenance/."""
    text = " ".join(argv)
    if name == "git":
        prints_files = any(word in argv for word in ("show", "cat-file", "diff", "log", "blame", "annotate"))
        return " credential" in text or (prints_files and any(char in text for char in ".:/_"))
    if name == "npm":
        return "token" in text.lower()
    is_interpreter = name.startswith(INLINE_INTERPRETERS)
    return is_interpreter and ("os.environ" in text or "os.getenv" in text or "process.env" in text)


def _simulate_git_alias(argv: list[str], shell: Shell) -> bool:
    """If the subcommand of `argv` is an alias, simulate what it stands for and return True."""
    from .programs.git import may_be_alias

    if not may_be_alias(argv):
        return False
    from .git_aliases import expand_alias

    expansion = expand_alias(argv, shell)
    if expansion:
        simulate_program(*expansion)
    return bool(expansion)


def _record_effects(command: Command, shell: Shell) -> None:
    argv = command.argv
    user_rules = shell.context.user_rules
    env = shell.get_environment()
    if invocation := describe_invocation(argv, user_rules, shell.cwd, env):
        command.directory = invocation.directory
        command.is_described |= invocation.is_described
        for kind, path in invocation.effects:
            shell.record_effect(kind, path, command)
            command.has_unknown_target |= kind != "read" and path[0] == UNKNOWN
    if not shell.stdin.sources:
        return
    # A program prints its piped input if it would print an additional file operand.
    if command.program in STDIN_FILTERS or ("read", "/dev/stdin") in describe_effects(
        [*argv, "/dev/stdin"], user_rules, shell.cwd, env
    ):
        shell.stdout.append("", shell.stdin.sources)


def _is_env_file(path: str) -> bool:
    return path.endswith(".env") or path.rpartition("/")[2].startswith(".env.")


def _record_filter_effects(command: Command, shell: Shell) -> None:
    """Record the effects of a filter, without the reads of files from which it prints no secret."""
    from .names_only import has_only_assignments, is_names_only_filter

    output = Stream()
    _record_effects(command, shell.fork(stdout=output))
    sources = list(output.sources)
    argv = [command.program, *command.argv[1:]]
    if is_names_only_filter(argv):
        sources = [path for path in sources if not has_only_assignments(shell.read_from_disk(path))]
    elif not shell.stdin.sources:  # piped text may differ from the file that it came from
        from .provenance.settings import prints_only_settings

        sources = [
            path
            for path in sources
            if not (_is_env_file(path) and prints_only_settings(argv, shell.read_from_disk(path)))
        ]
    shell.stdout.append("", sources)


def _track_results(argv: list[str], shell: Shell) -> None:
    """Track what later commands may depend on: the output, and the files and symlinks just created."""

    def get_output() -> str:
        from .outputs import predict_output

        return predict_output(argv, shell)

    shell.stdout.append(get_output)
    operands = [word for word in argv[1:] if word[:1] != "-"]
    if argv[0] == "tee":
        for path in operands:
            stream = shell.create_file(path, append="-a" in argv or "--append" in argv)
            stream.append(shell.stdin.get_text, shell.stdin.sources)
    elif argv[0] == "ln" and len(operands) == 2 and any(word[:1] == "-" and "s" in word for word in argv):
        _track_symlink(operands[0], operands[1], shell)


def _track_symlink(target: str, link: str, shell: Shell) -> None:
    link_path = shell.resolve_path(link, follow_final_symlink=False)
    if not link_path or os.path.isdir(link_path) or UNKNOWN in target:
        return
    target_path = shell.resolve_path(os.path.join(os.path.dirname(link_path), target))
    if target_path and len(shell.context.created_symlinks) < MAX_ITEMS:
        shell.context.created_symlinks[link_path] = target_path
