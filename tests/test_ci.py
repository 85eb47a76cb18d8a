"""CI installs each program that a test uses, and the markers match what a test needs."""

import ast
import sys

import pytest

from tests.pack.portability.versions import PYTHON_VERSIONS
from tests.support.machine import CHECKOUT, require_program
from tests.support.programs import list_declared_programs


def find_required_programs(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        match node:
            case ast.Call(
                func=ast.Name(id="require_program") | ast.Attribute(attr="which"),
                args=[ast.Constant(value=str(name)), *_],
            ):
                yield name


def test_ci_installs_every_program_that_the_tests_name():
    paths = [path for top_level in ("tests", "soak") for path in (CHECKOUT / top_level).rglob("*.py")]
    required = {name for path in paths for name in find_required_programs(path)}
    required |= {f"python{version}" for version in PYTHON_VERSIONS}
    assert {"socat", "sshd"} <= required
    assert required - list_declared_programs() == set()


def test_a_computed_program_name_must_be_declared_too():
    name = "true"  # installed everywhere, and declared nowhere
    with pytest.raises(AssertionError, match=r"add true to \.ci/run"):
        require_program(name)


def test_a_test_that_needs_root_fails_without_its_marker(new_machine):
    machine = new_machine("laptop")
    test = "def test_root():\n    from tests.deploy.software.roots import require_root\n    require_root()\n"
    machine.write("test_unmarked.py", test)
    machine.write("test_marked.py", "import pytest\n@pytest.mark.privileged\n" + test)
    env = {"PYTHONPATH": str(CHECKOUT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    # With the default basetemp, pytest would spend its time deleting the directories of earlier runs.
    options = ["-q", "-p", "tests.conftest", "-o", "markers=privileged", "--basetemp", machine.home / "tmp"]
    output = machine.run(sys.executable, "-m", "pytest", *options, env=env, expected_exit_code=1).stdout
    assert "test_unmarked.py::test_root needs @pytest.mark.privileged" in output
    assert "1 failed, 1 " in output
