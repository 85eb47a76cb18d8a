"""Compare a fleet repo's deploy/site.py with the built-in one, without importing pyinfra."""

lazy import ast

from afleet.pack import files
from afleet.pack.errors import AfleetError
from afleet.repo import tree

SITE_FILE = "deploy/site.py"


def has_own_operations(root: str) -> bool:
    """Return whether the file in `root` differs from the built-in one in more than comments and layout."""
    builtin_source = files.read_file(f"{tree.BUILTIN_DIRECTORY}/{SITE_FILE}") or b""
    source = files.read_file(f"{root}/{SITE_FILE}")
    if source is None or source == builtin_source:
        return False
    try:
        return _dump_statements(source) != _dump_statements(builtin_source)
    except SyntaxError as error:
        raise AfleetError(f"{SITE_FILE}:{error.lineno}: {error.msg}. Nothing was changed.") from None


def _dump_statements(source: bytes) -> list[str]:
    """Return the syntax tree of each statement in `source` except the docstring."""
    module = ast.parse(source)
    statements = module.body[1:] if ast.get_docstring(module) else module.body
    return [ast.dump(statement) for statement in statements]
