"""Simulate a syntax tree in execution order. Where a condition is unknown, both branches are simulated."""

from __future__ import annotations

from . import limits, nodes
from .builtins import BUILTINS, DECLARATION_BUILTINS, assign_variable, declare_variables, is_assignment
from .expand import expand_arguments, expand_pattern, expand_string
from .nodes import get_literal_text
from .run import simulate_program
from .state import MAX_ITEMS, UNKNOWN, UNKNOWN_NUMBER, Stream
from .syntax import parse_script

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .nodes import Node, Redirect
    from .state import SavedVariables, Shell, Status

MAX_WALK_DEPTH = 60
MIN_STEP_BUDGET = -1_000_000  # below this, even single commands are no longer analyzed


def walk_script(text: str, shell: Shell) -> Status:
    """Parse and simulate a nested script, such as the argument of `eval` or `sh -c`."""
    context = shell.context
    if not context.spend_on_code(text, 20 + len(text) // 5):
        return None
    return walk_node(parse_script(text, context.effects.limits, context.deadline), shell)


def walk_script_file(path: str, shell: Shell) -> bool:
    """Simulate the script at `path`, and return whether the command line itself supplies its text."""
    context = shell.context
    is_supplied = path.startswith("/dev/") or shell.resolve_path(path) in context.written_files
    earlier_limits = set(context.effects.limits)
    shell.set_variable("BASH_SOURCE", [path], certain=True)
    if (text := shell.open_file(path).get_text()) != UNKNOWN:
        walk_script(text, shell)
    if not is_supplied:
        # A script on disk counts as an unknown program, so its analysis need not be complete.
        context.effects.limits &= earlier_limits
    return is_supplied


def walk_node(node: Node, shell: Shell) -> Status:
    """Simulate `node` in `shell`, and return its exit status."""
    context = shell.context
    if context.depth > MAX_WALK_DEPTH:
        context.report_limit(limits.NESTING_TOO_DEEP)
        return None
    if context.step_budget < MIN_STEP_BUDGET:
        context.report_limit(limits.TOO_MUCH_CODE)
        return None
    context.spend_steps(2)
    context.depth += 1
    try:
        return _WALKERS[type(node)](node, shell)
    except RecursionError:  # words, scripts and outputs each nest within their limit, but the depths add up
        context.report_limit(limits.NESTING_TOO_DEEP)
        return None
    finally:
        context.depth -= 1


def _walk_uncertain_branch(node: Node, shell: Shell) -> Status:
    """Simulate a branch that may not be taken. If it ends in a jump, discard the jump and any `cd`."""
    was_uncertain = shell.in_uncertain_branch
    original_cwd = shell.cwd
    shell.in_uncertain_branch = True
    status = walk_node(node, shell)
    if shell.pending_jump:
        shell.pending_jump = ""
        shell.cwd = original_cwd
    shell.in_uncertain_branch = was_uncertain
    return status


def _walk_command_list(node: nodes.CommandList, shell: Shell) -> Status:
    status: Status = True
    for operator, command in node.items:
        if shell.context.depth == 1:
            shell.context.refill_budget()
        required_status = operator == "&&"
        if operator == ";" or status is required_status:
            status = walk_node(command, shell)
        elif status is None:
            branch_status = _walk_uncertain_branch(command, shell)
            status = None if branch_status is required_status else branch_status
        if shell.pending_jump:
            break
    return status


def _walk_pipeline(node: nodes.Pipeline, shell: Shell) -> None:
    stdin = shell.stdin
    for stage in node.stages[:-1]:
        pipe = Stream()
        walk_node(stage, shell.fork(stdin, pipe))
        stdin = pipe
    walk_node(node.stages[-1], shell.fork(stdin))


def _walk_negation(node: nodes.Negation, shell: Shell) -> Status:
    status = walk_node(node.body, shell)
    return None if status is None else not status


def _walk_subshell(node: nodes.Subshell, shell: Shell) -> Status:
    return walk_node(node.body, shell.fork())


def _walk_if_clause(node: nodes.IfClause, shell: Shell) -> Status:
    status = walk_node(node.condition, shell)
    if status is not None:
        return walk_node(node.then_body if status else node.else_body, shell)
    # `then` is simulated last, so that its assignments and its `cd` take precedence.
    original_cwd = shell.cwd
    _walk_uncertain_branch(node.else_body, shell)
    else_cwd = shell.cwd
    shell.cwd = original_cwd
    _walk_uncertain_branch(node.then_body, shell)
    if shell.cwd == original_cwd:
        shell.cwd = else_cwd
    return None


def _finish_iteration(shell: Shell) -> bool:
    """Clear a pending `break` or `continue`, and return whether the loop continues."""
    jump = shell.pending_jump
    if jump in ("break", "continue"):
        shell.pending_jump = ""
    return jump in ("", "continue")


def _walk_for_loop(node: nodes.ForLoop, shell: Shell) -> None:
    for value in shell.context.iter_within_budget(expand_arguments(node.words, shell)):
        shell.set_variable(node.variable, [value], certain=True)
        walk_node(node.body, shell)
        if not _finish_iteration(shell):
            break


def _walk_while_loop(node: nodes.WhileLoop, shell: Shell) -> None:
    condition = node.condition
    for _ in shell.context.iter_within_budget(range(MAX_ITEMS)):
        status = walk_node(condition, shell)
        if status is None:
            _walk_uncertain_branch(node.body, shell)
        elif status:
            walk_node(node.body, shell)
        if not _finish_iteration(shell) or not status:
            return
    # A `read` loop has input left. Any other unfinished loop, such as a polling loop, only repeats itself.
    if isinstance(condition, nodes.SimpleCommand) and "read" in map(get_literal_text, condition.words):
        shell.context.report_limit(limits.BUDGET_EXHAUSTED)
        shell.context.effects.skipped_words += shell.stdin.get_text().split()


def _walk_case_clause(node: nodes.CaseClause, shell: Shell) -> None:
    from .patterns import matches_glob

    assumption_count = shell.context.assumption_count
    subject = expand_string(node.subject, shell)
    is_certain = UNKNOWN not in subject and assumption_count == shell.context.assumption_count
    for pattern_words, body in node.arms:
        patterns = [expand_pattern(word, shell) for word in pattern_words]
        is_certain = is_certain and UNKNOWN not in "".join(patterns)
        if not is_certain:
            _walk_uncertain_branch(body, shell)
        elif any(matches_glob(pattern, subject, shell.context) for pattern in patterns):
            walk_node(body, shell)
            break


def _walk_function_definition(node: nodes.FunctionDefinition, shell: Shell) -> Status:
    if len(shell.functions) < MAX_ITEMS:
        shell.functions[node.name] = node.body
    else:
        shell.context.report_limit(limits.TOO_MUCH_CODE)
    return True


def _walk_conditional_command(node: nodes.ConditionalCommand, shell: Shell) -> Status:
    from .conditions import evaluate_condition

    assumption_count = shell.context.assumption_count
    words: list[str] = []
    for word in node.words:
        if words and words[-1] in ("=", "==", "!="):
            words.append(expand_pattern(word, shell))
        else:
            words.append(expand_string(word, shell))
    if assumption_count != shell.context.assumption_count:
        return None
    return evaluate_condition(words, shell, match_globs=True)


def _walk_arithmetic_command(node: nodes.ArithmeticCommand, shell: Shell) -> None:
    """Assume that the expression assigns every variable whose name occurs in it."""
    expression = expand_string(node.expression, shell)
    for name in list(shell.variables):
        if name in expression:
            shell.set_variable(name, [UNKNOWN_NUMBER])


def _walk_redirected_command(node: nodes.RedirectedCommand, shell: Shell) -> Status:
    saved_streams = (shell.stdin, shell.stdout, shell.stderr)
    for redirect in node.redirects:
        _apply_redirect(redirect, shell)
    status = walk_node(node.body, shell)
    shell.stdin, shell.stdout, shell.stderr = saved_streams
    return status


def _walk_simple_command(node: nodes.SimpleCommand, shell: Shell) -> Status:
    assignment_count = 0
    while assignment_count < len(node.words) and is_assignment(node.words[assignment_count]):
        assignment_count += 1
    assignments = node.words[:assignment_count]
    words = node.words[assignment_count:]
    assumption_count = shell.context.assumption_count
    shell.expansion_sources = []
    command_name = get_literal_text(words[0]) if words else ""
    if command_name in DECLARATION_BUILTINS:
        declare_variables(command_name, words[1:], shell)
        return None

    argv = expand_arguments(words, shell)
    argv_sources = shell.expansion_sources
    saved_exports = shell.exported_names
    saved_variables: SavedVariables = {}
    for assignment in assignments:
        name = assign_variable(assignment, shell, saved_variables)
        if argv:
            shell.export_variable(name)
    saved_streams = (shell.stdin, shell.stdout, shell.stderr)
    for redirect in node.redirects:
        _apply_redirect(redirect, shell)
    shell.expansion_sources = argv_sources

    status = _dispatch_command(argv, shell) if argv else None

    if argv != ["exec"]:  # a bare `exec` makes its redirections permanent
        shell.stdin, shell.stdout, shell.stderr = saved_streams
    if argv and assignments:
        shell.restore_variables(saved_variables)
        shell.exported_names = saved_exports
    return status if assumption_count == shell.context.assumption_count else None


def _apply_redirect(redirect: Redirect, shell: Shell) -> None:
    operator = redirect.operator
    shell.expansion_sources = []
    if operator.startswith("<<"):
        text = expand_string(redirect.target, shell)
        shell.stdin = Stream(text + "\n" if operator == "<<<" else text, shell.expansion_sources)
        return
    target = (expand_arguments([redirect.target], shell) or [""])[0]
    if operator in ("<", "<&"):
        shell.stdin = shell.open_file(target) if operator == "<" else Stream(UNKNOWN)
        return
    if operator == ">&" and (target.isdigit() or target == "-"):
        stream = shell.stdout if target == "1" else shell.stderr
    elif target in ("/dev/stdout", "/dev/stderr", "/dev/tty") or target.startswith("/dev/fd/"):
        stream = shell.stdout if target == "/dev/stdout" else shell.stderr
    else:
        stream = shell.create_file(target, append=operator.endswith(">>"))
    if redirect.descriptor in ("", "1") and operator != "<>":
        shell.stdout = stream
    if redirect.descriptor == "2" or operator[0] == "&":
        shell.stderr = stream


def _dispatch_command(argv: list[str], shell: Shell) -> Status:
    """Simulate `argv` as a function, a builtin or an external program, in that order of precedence."""
    if argv[0] in shell.functions:
        _call_function(argv, shell)
        return None
    if argv[0] in ("builtin", "command") and argv[1:] and argv[1] in BUILTINS:
        argv = argv[1:]
    if argv[0] in BUILTINS:
        return BUILTINS[argv[0]](argv, shell)
    simulate_program(argv, shell)
    return None


def _call_function(argv: list[str], shell: Shell) -> None:
    if not shell.context.spend_on_code("", 10):
        return
    caller_arguments = shell.arguments
    caller_shadowed_variables = shell.shadowed_variables
    shell.arguments = [caller_arguments[0], *argv[1:]]
    shell.shadowed_variables = {}
    walk_node(shell.functions[argv[0]], shell)
    shell.restore_variables(shell.shadowed_variables)
    shell.arguments = caller_arguments
    shell.shadowed_variables = caller_shadowed_variables
    if shell.pending_jump == "return":
        shell.pending_jump = ""


_WALKERS: dict[type[Node], Callable[..., Status]] = {
    nodes.SimpleCommand: _walk_simple_command,
    nodes.CommandList: _walk_command_list,
    nodes.Pipeline: _walk_pipeline,
    nodes.Negation: _walk_negation,
    nodes.Subshell: _walk_subshell,
    nodes.RedirectedCommand: _walk_redirected_command,
    nodes.IfClause: _walk_if_clause,
    nodes.ForLoop: _walk_for_loop,
    nodes.WhileLoop: _walk_while_loop,
    nodes.CaseClause: _walk_case_clause,
    nodes.FunctionDefinition: _walk_function_definition,
    nodes.ConditionalCommand: _walk_conditional_command,
    nodes.ArithmeticCommand: _walk_arithmetic_command,
}
