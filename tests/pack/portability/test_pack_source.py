"""Static checks of the imports and syntax in the pack's source."""

import ast
import sys

from tests.pack.portability.pack_modules import MODULES, PACK
from tests.support.machine import BIN, CHECKOUT


def find_imports(path):
    """Yield the relative level and module name of every import in `path`, including those in functions."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.level, node.module or ""


def test_the_pack_imports_only_the_standard_library_and_itself():
    external_imports = [
        f"{path}: {'.' * level}{name}"
        for path in MODULES
        for level, name in find_imports(path)
        if level > len(path.relative_to(PACK).parts)
        or (not level and name.partition(".")[0] not in sys.stdlib_module_names)
    ]
    assert MODULES
    assert not external_imports


def test_source_is_compatible_with_python_3_9(new_machine):
    receiver = CHECKOUT / "src/afleet/deploy/remote/receiver.py"
    options = ["--target=3.9-", "--violations", "--no-tips", "--processes=1"]
    new_machine("laptop").run(BIN / "vermin", *options, *MODULES, receiver)
