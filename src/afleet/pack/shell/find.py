"""Simulate `find` and `fd`: search the disk as they would, and apply their actions to the matches."""

from __future__ import annotations

import os

from . import limits
from .expand import parse_integer
from .patterns import matches_glob
from .programs.options import parse_options
from .run import simulate_program
from .state import NO_MATCH, UNKNOWN, Stream
from .xargs import replace_placeholder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Union

    from .state import Shell, Status

    Expression = Union["_Primary", "_Negation", "_Alternatives"]

EXEC_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")
MODIFYING_ACTIONS = (*EXEC_ACTIONS, "-delete")
PRINT_ACTIONS = ("-print", "-print0", "-printf")
FILE_OUTPUT_ACTIONS = ("-fprint", "-fprint0", "-fprintf", "-fls")
PRIMARIES_WITHOUT_ARGUMENT = frozenset(
    "-print -print0 -delete -prune -empty -depth -xdev -mount -ls -quit -true -false -follow -readable "  # noqa: SIM905
    "-writable -executable -nouser -nogroup -daystart -noleaf".split()
)
PRINTF_DIRECTIVES: dict[str, Callable[[str], str]] = {
    "%p": str,
    "%h": os.path.dirname,
    "%f": os.path.basename,
}
FD_EXEC_OPTIONS = ("-x", "-X", "--exec", "--exec-batch")
FD_VALUE_OPTIONS = "-e -t -E -d -S -j --extension --type --exclude --max-depth"
MAX_ENTRIES = 3000
MAX_MATCHES = 200
MAX_ARGUMENTS = 4000
MAX_EXPRESSION_DEPTH = 20


class _Primary:
    """A test or an action of `find`, such as `-name x` or `-delete`."""

    def __init__(self, name: str, arguments: list[str]) -> None:
        self.name = name
        self.arguments = arguments or [""]
        self.paths: list[str] = []  # for an action, the paths that it is applied to


class _Negation:
    def __init__(self, operand: Expression) -> None:
        self.operand = operand


class _Alternatives:
    """Branches joined by `-or`. The expressions of each branch are joined by `-and`."""

    def __init__(self, branches: list[list[Expression]]) -> None:
        self.branches = branches


def simulate_find(argv: list[str], shell: Shell) -> None:
    if len(argv) > MAX_ARGUMENTS:
        shell.context.report_limit(limits.TOO_MUCH_CODE)
    words = argv[1:MAX_ARGUMENTS]
    while words and _is_leading_option(words[0]):
        del words[0]
    root_count = next((index for index, word in enumerate(words) if word[:1] in "-(!"), len(words))
    roots = words[:root_count] or ["."]
    primaries: list[_Primary] = []
    expression = _parse_expression(words[root_count:][::-1], primaries)
    modifies_files = any(primary.name in MODIFYING_ACTIONS for primary in primaries)
    if not modifies_files and not any(primary.name in PRINT_ACTIONS for primary in primaries):
        default_action = _Primary("-print", [])
        primaries.append(default_action)
        expression = _Alternatives([[expression, default_action]])
    shell = shell.fork(stdin=Stream())
    for primary in primaries:
        if primary.name in FILE_OUTPUT_ACTIONS:
            shell.record_effect("write", primary.arguments[0])

    def search_and_format() -> str:
        _collect_matches(roots, expression, primaries, shell)
        return _format_output(primaries)

    if not modifies_files:
        shell.stdout.append(search_and_format)  # the disk is searched only if the output is needed
        return
    output = search_and_format()
    for primary in primaries:
        for path in shell.context.iter_within_budget(primary.paths):
            _apply_action(primary, path, shell)
    shell.stdout.append(output)


def simulate_fd(argv: list[str], shell: Shell) -> None:
    """Simulate `fd`. It obeys ignore files, so one unknown name in each root represents its matches."""
    exec_index = next((index for index, word in enumerate(argv) if word in FD_EXEC_OPTIONS), len(argv))
    options, operands = parse_options(argv[:exec_index], FD_VALUE_OPTIONS)
    command = argv[exec_index + 1 :]
    if command and not any("{}" in word for word in command):
        command.append("{}")
    extension = (options.get("-e") or options.get("--extension") or [UNKNOWN])[0]
    for root in shell.context.iter_within_budget(operands[1:] or ["."]):
        path = f"{root}/{UNKNOWN}.{extension}"
        if command:
            simulate_program(replace_placeholder(command, "{}", path), shell.fork(stdin=Stream()))
        else:
            shell.stdout.append(path + "\n")


def walk_directory(
    root: str, shell: Shell, should_prune: Callable[[str, int], bool] | None = None
) -> Iterator[tuple[str, str, int]]:
    """Yield (path, file type, depth) breadth-first from `root`. File types are those of `find -type`.

    A directory is not entered if `should_prune(path, depth)` is true. Beyond MAX_ENTRIES, one unknown name
    represents the content of each directory.
    """
    queue = [(root, _get_path_type(shell.make_absolute(root) or ""), 0)]
    for path, file_type, depth in queue:  # the loop also visits the entries that it appends
        yield path, file_type, depth
        if file_type != "d" or (should_prune and should_prune(path, depth)):
            continue
        if depth and path.endswith("/.git"):
            continue
        if len(queue) > MAX_ENTRIES:
            shell.context.report_limit(limits.TOO_MANY_ENTRIES)
            yield os.path.join(path, UNKNOWN), "f", depth + 1
            continue
        for entry in shell.list_directory(path):
            queue.append((os.path.join(path, entry.name), _get_entry_type(entry), depth + 1))


def sample_paths(paths: list[str], shell: Shell) -> list[str]:
    """Return `paths`, reduced to one per directory if there are more than MAX_MATCHES."""
    if len(paths) <= MAX_MATCHES:
        return paths
    shell.context.effects.is_sampled = True
    return list({os.path.dirname(path): path for path in paths}.values())


def _is_leading_option(word: str) -> bool:
    """Return whether `word` is an option that precedes the roots, in GNU's or BSD's `find`."""
    return len(word) > 1 and word[0] == "-" and not word[1:].strip("-EHLPXdfsxO0123")


def _get_path_type(path: str) -> str:
    if os.path.islink(path):
        return "l"
    return "d" if os.path.isdir(path) else "f"


def _get_entry_type(entry: os.DirEntry[str]) -> str:
    if entry.is_symlink():
        return "l"
    return "d" if entry.is_dir() else "f"


def _parse_expression(stack: list[str], primaries: list[_Primary], depth: int = 0) -> Expression:
    """Pop an expression from `stack`, the arguments in reverse order. Add its primaries to `primaries`."""
    branches: list[list[Expression]] = [[]]
    negated = False
    while stack:
        word = stack.pop()
        if word == ")":
            break
        if word in ("-o", "-or", ","):
            branches.append([])
        elif word in ("!", "-not"):
            negated = not negated
        elif word not in ("-a", "-and"):
            if word == "(" and depth < MAX_EXPRESSION_DEPTH:
                expression = _parse_expression(stack, primaries, depth + 1)
            else:
                expression = _Primary(word, _pop_arguments(word, stack))
                primaries.append(expression)
            branches[-1].append(_Negation(expression) if negated else expression)
            negated = False
    return _Alternatives(branches)


def _pop_arguments(name: str, stack: list[str]) -> list[str]:
    """Pop the arguments of the primary `name`. Those of `-exec` include the final `;` or `+`."""
    arguments: list[str] = []
    if name in EXEC_ACTIONS:
        while stack and stack[-1] != ";" and not (stack[-1] == "+" and arguments[-1:] == ["{}"]):
            arguments.append(stack.pop())
    if stack and name not in PRIMARIES_WITHOUT_ARGUMENT:
        arguments.append(stack.pop())
    return arguments


def _collect_matches(
    roots: list[str], expression: Expression, primaries: list[_Primary], shell: Shell
) -> None:
    """Evaluate `expression` for every path below `roots`, which fills the `paths` of its `primaries`."""
    context = shell.context
    integer_arguments = {primary.name: parse_integer(primary.arguments[0]) for primary in primaries}
    min_depth = integer_arguments.get("-mindepth") or 0
    max_depth = integer_arguments.get("-maxdepth")
    prune_actions = [primary for primary in primaries if primary.name == "-prune"]

    def should_prune(path: str, depth: int) -> bool:
        return depth == max_depth or any(action.paths[-1:] == [path] for action in prune_actions)

    for root in context.iter_within_budget(roots):
        for path, file_type, depth in walk_directory(root, shell, should_prune):
            if depth >= min_depth and (context.spend_steps(len(primaries) // 2) or depth == 0):
                _evaluate_expression(expression, path, file_type, shell)
    for primary in primaries:
        # Even if nothing matches now, something below a root may match when the command runs.
        primary.paths = sample_paths(primary.paths, shell) or [os.path.join(root, NO_MATCH) for root in roots]
    context.assumption_count += 1


def _evaluate_expression(expression: Expression, path: str, file_type: str, shell: Shell) -> Status:
    if isinstance(expression, _Primary):
        return _evaluate_primary(expression, path, file_type, shell)
    if isinstance(expression, _Negation):
        operand_status = _evaluate_expression(expression.operand, path, file_type, shell)
        return None if operand_status is None else not operand_status
    status: Status = False
    for branch in expression.branches:
        branch_status: Status = True
        for operand in branch:
            operand_status = _evaluate_expression(operand, path, file_type, shell)
            if operand_status is not True:
                branch_status = operand_status
            if operand_status is False:
                break
        if branch_status:
            return True
        if branch_status is None:
            status = None
    return status


def _evaluate_primary(primary: _Primary, path: str, file_type: str, shell: Shell) -> Status:
    name = primary.name
    argument = primary.arguments[0]
    if name in MODIFYING_ACTIONS or name in PRINT_ACTIONS or name == "-prune":
        primary.paths.append(path)
        return None if name in EXEC_ACTIONS else True
    if UNKNOWN in path or UNKNOWN in argument:
        return None
    if name in ("-name", "-iname", "-path", "-ipath", "-wholename"):
        subject = os.path.basename(path.rstrip("/")) if name in ("-name", "-iname") else path
        if name in ("-iname", "-ipath"):
            return matches_glob(argument.lower(), subject.lower(), shell.context)
        return matches_glob(argument, subject, shell.context)
    if name == "-empty":
        if file_type == "d":
            return not shell.list_directory(path)
        absolute_path = shell.make_absolute(path) or ""
        return os.path.isfile(absolute_path) and not os.path.getsize(absolute_path)
    if name == "-type":
        return file_type in argument
    return True if name in ("-maxdepth", "-mindepth") else None


def _apply_action(primary: _Primary, path: str, shell: Shell) -> None:
    if primary.name == "-delete":
        shell.record_effect("entry", path)
    elif primary.name in EXEC_ACTIONS:
        child = shell.fork()
        if primary.name in ("-execdir", "-okdir"):
            child.change_directory(os.path.dirname(path) or ".")
            path = "./" + os.path.basename(path)
        simulate_program(replace_placeholder(primary.arguments[:-1], "{}", path), child)


def _format_output(primaries: list[_Primary]) -> str:
    lines = []
    for primary in primaries:
        if primary.name in PRINT_ACTIONS:
            directive = primary.arguments[0].removesuffix("\\n").removesuffix("\\0") or "%p"
            format_path = PRINTF_DIRECTIVES.get(directive)
            lines += [format_path(path) if format_path else UNKNOWN for path in primary.paths]
    return "".join(line + "\n" for line in lines)
