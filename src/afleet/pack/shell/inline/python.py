"""Track paths through a short Python program. The program is parsed and never run."""

from __future__ import annotations

import ast
import os
import warnings

from .. import limits
from ..expand import parse_integer
from ..state import MAX_ITEMS, UNKNOWN
from .library import get_item, simulate_call, to_list, to_string

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..state import Shell
    from .library import Value

UNKNOWN_IN_SOURCE = "\1"  # Python source cannot contain NUL
ASSUMED_IMPORTS = ("os", "sys", "shutil", "subprocess", "pathlib")
RETURN_VARIABLE = "return"  # a keyword, so no variable of the program has this name


def analyze_python(code: str, argv: list[str], shell: Shell) -> None:
    """Record the effects of running `code` with `argv` as `sys.argv`."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(code.replace(UNKNOWN, UNKNOWN_IN_SOURCE))
        _Evaluator(argv, shell).evaluate(tree)
    except (SyntaxError, ValueError):
        # The command's Python can be newer than this one.
        from .scripting import analyze_script

        analyze_script(code, "python", argv, shell)
    except (MemoryError, RecursionError):
        shell.context.report_limit(limits.NESTING_TOO_DEEP)


class _Evaluator:
    """Evaluates the node types in `_HANDLERS`. Any other node is UNKNOWN, but its children are evaluated."""

    def __init__(self, argv: list[str], shell: Shell) -> None:
        self.argv = argv
        self.shell = shell
        self.variables: dict[str, Value] = {}
        self.variable_sources: dict[str, list[str]] = {}  # variable -> files whose content it includes
        self.imports = {name: name for name in ASSUMED_IMPORTS}  # local name -> qualified name
        self.functions: dict[str, ast.FunctionDef] = {}

    def evaluate(self, node: ast.AST | None) -> Value:
        """Record the effects of `node`, and return its value."""
        if node is None:
            return UNKNOWN
        self.shell.context.spend_steps(1)
        if isinstance(node, ast.stmt):
            self.shell.expansion_sources = []
        if handler := _HANDLERS.get(type(node)):
            value = handler(self, node)
            return UNKNOWN if value is None else value
        for child in ast.iter_child_nodes(node):
            self.evaluate(child)
        return UNKNOWN

    def _bind_target(self, target: ast.expr | None, value: Value) -> None:
        if isinstance(target, ast.Name):
            self.variables[target.id] = value
            self.variable_sources[target.id] = self.shell.expansion_sources
        elif isinstance(target, (ast.Tuple, ast.List)):
            items = iter(to_list(value))
            for element in target.elts:
                self._bind_target(element, next(items, UNKNOWN))

    def _get_qualified_name(self, node: ast.expr) -> str:
        """Return the qualified name of the imported object that `node` refers to, or ""."""
        if isinstance(node, ast.Attribute):
            qualifier = self._get_qualified_name(node.value)
            return f"{qualifier}.{node.attr}" if qualifier else ""
        if isinstance(node, ast.Call) and _get_identifier(node.func) == "__import__" and node.args:
            return to_string(self.evaluate(node.args[0]))
        if isinstance(node, ast.Name) and node.id not in self.variables:
            return self.imports.get(node.id, "")
        return ""

    def visit_import(self, node: ast.Import) -> None:
        for alias in node.names:
            package = alias.name.partition(".")[0]
            self.shell.imports.append(package)
            self.imports[alias.asname or package] = alias.name if alias.asname else package

    def visit_import_from(self, node: ast.ImportFrom) -> None:
        self.shell.imports.append((node.module or "").partition(".")[0])
        for alias in node.names:
            self.imports[alias.asname or alias.name] = f"{node.module}.{alias.name}"

    def visit_function_definition(self, node: ast.FunctionDef) -> None:
        self.functions[node.name] = node

    def visit_return(self, node: ast.Return) -> None:
        self.variables[RETURN_VARIABLE] = self.evaluate(node.value)

    def visit_assignment(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self._bind_target(target, value)

    def visit_annotated_assignment(self, node: ast.AnnAssign) -> None:
        self._bind_target(node.target, self.evaluate(node.value))

    def visit_with_item(self, node: ast.withitem) -> None:
        self._bind_target(node.optional_vars, self.evaluate(node.context_expr))

    def visit_for_loop(self, node: ast.For) -> None:
        for item in self.shell.context.iter_within_budget(to_list(self.evaluate(node.iter))):
            self._bind_target(node.target, item)
            for statement in node.body:
                self.evaluate(statement)

    def visit_comprehension(self, node: ast.ListComp | ast.GeneratorExp) -> Value:
        generator = node.generators[0]
        elements = []
        for item in self.shell.context.iter_within_budget(to_list(self.evaluate(generator.iter))):
            self._bind_target(generator.target, item)
            elements.append(self.evaluate(node.elt))
        return elements

    def visit_constant(self, node: ast.Constant) -> Value:
        return node.value.replace(UNKNOWN_IN_SOURCE, UNKNOWN) if isinstance(node.value, str) else UNKNOWN

    def visit_name(self, node: ast.Name) -> Value:
        self.shell.add_expansion_sources(self.variable_sources.get(node.id, ()))
        return self.variables.get(node.id, UNKNOWN)

    def visit_collection(self, node: ast.List | ast.Tuple | ast.Set) -> Value:
        return [self.evaluate(element) for element in node.elts]

    def visit_dict(self, node: ast.Dict) -> Value:
        pairs = zip(node.keys, node.values)
        return {to_string(self.evaluate(key)): self.evaluate(value) for key, value in pairs}

    def visit_f_string(self, node: ast.JoinedStr) -> Value:
        return to_string("".join(to_string(self.evaluate(part)) for part in node.values))

    def visit_formatted_value(self, node: ast.FormattedValue) -> Value:
        return self.evaluate(node.value)

    def visit_binary_operation(self, node: ast.BinOp) -> Value:
        left_value = self.evaluate(node.left)
        right_value = self.evaluate(node.right)
        if isinstance(node.op, ast.Add):
            if isinstance(left_value, list):
                return (left_value + to_list(right_value))[:MAX_ITEMS]
            return to_string(left_value) + to_string(right_value)
        if isinstance(node.op, ast.Mod):
            arguments = right_value if isinstance(right_value, list) else [right_value]
            for argument in arguments:
                left_value = to_string(left_value).replace("%s", to_string(argument), 1)
            return left_value
        if isinstance(node.op, ast.Div):
            return os.path.join(to_string(left_value), to_string(right_value))
        return UNKNOWN

    def visit_subscript(self, node: ast.Subscript) -> Value:
        if self._get_qualified_name(node.value) == "os.environ":
            return self.shell.get_scalar(to_string(self.evaluate(node.slice)))
        container = self.evaluate(node.value)
        if isinstance(container, dict):
            item: Value = container.get(to_string(self.evaluate(node.slice)), UNKNOWN)
            return item
        index_node = node.slice.lower if isinstance(node.slice, ast.Slice) else node.slice
        index = parse_integer(str(index_node.value)) if isinstance(index_node, ast.Constant) else None
        if index is None:
            return UNKNOWN
        if isinstance(node.slice, ast.Slice):
            return container[index:] if isinstance(container, list) else UNKNOWN
        return get_item(container, index)

    def visit_attribute(self, node: ast.Attribute) -> Value:
        if self._get_qualified_name(node) == "sys.argv":
            return self.argv
        path = to_string(self.evaluate(node.value))
        if node.attr == "parent" and path != UNKNOWN:
            return os.path.dirname(path) or "."
        return os.path.basename(path) if node.attr == "name" else UNKNOWN

    def visit_call(self, node: ast.Call) -> Value:
        name = self._get_qualified_name(node.func) or _get_identifier(node.func)
        arguments = []
        if not name and isinstance(node.func, ast.Attribute):
            name = "." + node.func.attr
            arguments.append(self.evaluate(node.func.value))
        arguments += [self.evaluate(argument) for argument in node.args]
        keywords = {keyword.arg or "**": self.evaluate(keyword.value) for keyword in node.keywords}
        if name in self.functions:
            return self._call_function(name, arguments, keywords)
        return simulate_call(name, arguments, keywords, self.shell)

    def _call_function(self, name: str, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        """Evaluate the body of a function that the program defines."""
        function = self.functions.pop(name)  # undefined during the call, which ends any recursion
        caller_variables = self.variables
        if self.shell.context.spend_steps(5 + len(caller_variables) // 20):
            parameters = [parameter.arg for parameter in function.args.args]
            self.variables = {**caller_variables, **dict(zip(parameters, arguments)), **keywords}
            for statement in function.body:
                self.evaluate(statement)
        result = self.variables.pop(RETURN_VARIABLE, UNKNOWN)
        self.functions[name] = function
        self.variables = caller_variables
        return result


def _get_identifier(node: ast.expr) -> str:
    return node.id if isinstance(node, ast.Name) else ""


_HANDLERS: dict[type[ast.AST], Callable[..., Value | None]] = {
    ast.Import: _Evaluator.visit_import,
    ast.ImportFrom: _Evaluator.visit_import_from,
    ast.FunctionDef: _Evaluator.visit_function_definition,
    ast.Return: _Evaluator.visit_return,
    ast.Assign: _Evaluator.visit_assignment,
    ast.AnnAssign: _Evaluator.visit_annotated_assignment,
    ast.withitem: _Evaluator.visit_with_item,
    ast.For: _Evaluator.visit_for_loop,
    ast.ListComp: _Evaluator.visit_comprehension,
    ast.GeneratorExp: _Evaluator.visit_comprehension,
    ast.Constant: _Evaluator.visit_constant,
    ast.Name: _Evaluator.visit_name,
    ast.List: _Evaluator.visit_collection,
    ast.Tuple: _Evaluator.visit_collection,
    ast.Set: _Evaluator.visit_collection,
    ast.Dict: _Evaluator.visit_dict,
    ast.JoinedStr: _Evaluator.visit_f_string,
    ast.FormattedValue: _Evaluator.visit_formatted_value,
    ast.BinOp: _Evaluator.visit_binary_operation,
    ast.Subscript: _Evaluator.visit_subscript,
    ast.Attribute: _Evaluator.visit_attribute,
    ast.Call: _Evaluator.visit_call,
}
