"""Which runs lock and unlock source files, with the handlers in process and real test runners."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from afleet.pack.hook_protocol import HookRequest, HookResponse
from afleet.pack.hooks.handlers import test_runs
from afleet.pack.hooks.handlers.guards import run_guards
from tests.support.machine import require_program

TEST_MODULE = (
    "import os, unittest\nclass T(unittest.TestCase):\n"
    " def test_total(self): assert {}\n def test_other(self): pass\n"
)


class Session:
    def __init__(self, home):
        self.root = home / "shop"
        (self.root / "tests").mkdir(parents=True)
        (self.root / "cart.py").write_text("")
        (self.root / "tests/test_cart.py").write_text(TEST_MODULE.format("os.environ.get('OK')"))
        (self.root / "tests/test_user.py").write_text(TEST_MODULE.format("True"))
        (self.root / "tests/test_new.py").write_text("import not_written_yet\n")
        (self.root / "a.test.js").write_text("require('node:test')('a', () => {})\n")
        self.config = {
            "places": {"home": str(home), "state": str(home / "state")},
            "guards": ["test_first"],
            "programs": {},
            "projects": {"shop": {"path": str(self.root), "test_first": True, "test_command": None}},
        }

    def build_request(self, event, command, **fields):
        payload = {"tool_name": "Bash", "tool_input": {"command": command}, "cwd": str(self.root), **fields}
        return HookRequest(event, payload, self.config)

    def is_allowed(self, command="echo x > cart.py"):
        response = HookResponse()
        run_guards(self.build_request("PreToolUse", command), response)
        assert not response.failures
        return not response.verdicts

    def run_tests(self, command):
        """Run `command`, and return whether source is writable afterwards."""
        directories = [Path(sys.executable).parent, Path(require_program("node")).parent, "/usr/bin", "/bin"]
        env = {"PATH": os.pathsep.join(map(str, directories)), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        result = subprocess.run(
            ["bash", "-c", "exec 2>&1\n" + command], cwd=self.root, env=env, capture_output=True, text=True
        )
        if result.returncode:
            error = f"Exit code {result.returncode}\n{result.stdout}"
            request = self.build_request("PostToolUseFailure", command, error=error)
        else:
            request = self.build_request("PostToolUse", command, tool_response={"stdout": result.stdout})
        test_runs.handle_event(request, HookResponse())
        return self.is_allowed()


@pytest.fixture
def session(tmp_path):
    return Session(tmp_path.resolve())


def test_maintenance_is_exempt_in_any_chain_but_exempts_nothing_else(session):
    denied = [
        "black cart.py && sed -i s/1/2/ cart.py",
        "ruff format - < a.txt > cart.py",
        "git show HEAD~1:cart.py > cart.py",
        "touch a && git rm cart.py",
    ]
    allowed = [
        "python3 -m py_compile cart.py && echo compiles",
        "python3 -m compileall -q cart.py",
        "uv run ruff format cart.py > $TMPDIR/format.log && make lint | sort",
        "chmod +x cart.py && uname -s && sed -i s/1/2/ tests/test_cart.py",
    ]
    assert [line for line in denied + allowed if session.is_allowed(line)] == allowed


@pytest.mark.slow
def test_only_a_run_of_the_failing_test_locks_source(session):
    assert session.run_tests("pytest -q tests/test_cart.py tests/test_user.py")
    assert session.run_tests("pytest -q tests/test_user.py")
    assert session.run_tests("pytest -q tests/test_cart.py -k other")
    assert session.run_tests("python -m unittest tests.test_cart.T.test_other")
    assert session.run_tests("node --test")
    assert not session.run_tests("cd tests && OK=1 pytest -q --tb short test_cart.py")
    assert session.run_tests("python -m unittest tests.test_cart 2>&1 | tail -1")
    assert session.run_tests("python -m unittest tests.test_user")
    assert not session.run_tests("OK=1 python -m unittest tests/test_cart.py")


@pytest.mark.slow
def test_misspelled_test_does_not_unlock_source(session):
    for target in ("tests.test_crat", "tests/test_crat.py", "tset.test_cart", "tests.test_cart.T.test_ttal"):
        assert not session.run_tests(f"python -m unittest {target}"), target
    assert not session.run_tests("python -m unittest tests.test_crat 2>&1 | tail -3")
    assert not session.run_tests("node b.test.js")
    assert not session.run_tests("node --test b.test.js")
    assert session.run_tests("python -m unittest tests.test_new")


@pytest.mark.slow
def test_project_command_covers_every_test(session):
    session.config["projects"]["shop"]["test_command"] = "pytest tests/test_user.py"
    assert session.run_tests("python -m unittest tests.test_cart")
    assert not session.run_tests("pytest tests/test_user.py")
