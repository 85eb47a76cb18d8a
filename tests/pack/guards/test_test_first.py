"""The test-first guard, through the deployed hooks and with real test runners."""

import json
import os
import re
from pathlib import Path

import pytest

from afleet.pack.guards import audit
from afleet.pack.guards.test_first.output import parse_test_outcome
from afleet.pack.guards.test_first.runners import classify_test_command
from afleet.pack.guards.test_first.source_files import is_source_file
from afleet.pack.guards.test_first.state import MAX_SESSIONS, get_last_test_run, record_test_run
from tests.support.hooks import run_hook
from tests.support.machine import require_program


class Agent:
    """Makes tool calls in the project `shop`, with the events that Claude Code sends around them."""

    def __init__(self, machine, session="one"):
        self.machine = machine
        self.session = session
        self.shop = machine.home / "code/shop"

    def get_denial_reason(self, tool, **arguments):
        payload = {"tool_name": tool, "tool_input": arguments, "session_id": self.session}
        [result] = run_hook(self.machine, "PreToolUse", self.shop, **payload)
        assert "systemMessage" not in result.stdout, result.stdout
        reply = json.loads(result.stdout)["hookSpecificOutput"] if result.output else {}
        return reply.get("permissionDecisionReason", "")

    def may_change_source(self):
        return not self.get_denial_reason("Write", file_path=self.shop / "cart.py", content="")

    def run_command(self, command, **env):
        assert not self.get_denial_reason("Bash", command=command)
        env["CLAUDE_CODE_SESSION_ID"] = self.session
        result = self.machine.run(
            "bash", "-c", "exec 2>&1\n" + command, cwd=self.shop, expected_exit_code=None, env=env
        )
        payload = {"tool_name": "Bash", "tool_input": {"command": command}, "session_id": self.session}
        if result.returncode:
            event = "PostToolUseFailure"
            payload["error"] = f"Exit code {result.returncode}\n{result.stdout}"
        else:
            event = "PostToolUse"
            payload["tool_response"] = {"stdout": result.stdout}
        [hook_result] = run_hook(self.machine, event, self.shop, **payload)
        assert not hook_result.output
        return result

    def get_recorded_outcome(self, command, **env):
        """Run `command` in a new session, and return the test outcome that the hook recorded."""
        self.session += "x"
        self.run_command(command, **env)
        return (get_last_test_run(str(self.machine.state), self.session) or {}).get("outcome")


@pytest.fixture
def agent(machine, setup_cache):
    def deploy():
        shop = machine.add_project("shop")
        project = {"path": str(shop), "test_first": True, "test_command": "./gate.sh"}
        machine.write_repo_file("inventory/projects.yaml", {"projects": {"shop": project}})
        machine.run_afleet("deploy", "--files-only")

    setup_cache.run_step(deploy, machine)
    shop = machine.home / "code/shop"
    machine.env |= {"PYTHONDONTWRITEBYTECODE": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    machine.write(shop / "cart.py", "TOTAL = 1\n")
    test = (
        "import os, unittest\nclass T(unittest.TestCase):\n def test_a(self): assert os.environ.get('OK')\n"
    )
    machine.write(shop / "test_cart.py", test)
    machine.write(shop / "gate.sh", '#!/bin/sh\nuname\n[ -n "$OK" ]\n', 0o755)
    return Agent(machine)


@pytest.mark.slow
def test_source_is_writable_from_a_failing_run_until_the_tests_pass(agent):
    assert not agent.may_change_source()
    agent.run_command("pytest -q")
    assert agent.may_change_source()
    assert not Agent(agent.machine, "another").may_change_source()
    agent.run_command("OK=1 pytest -q")
    assert "tests last passed" in agent.get_denial_reason("Edit", file_path=agent.shop / "cart.py")
    assert get_last_test_run(str(agent.machine.state), "one")["summary"].startswith("1 passed")


@pytest.mark.slow
def test_only_shell_commands_that_edit_source_are_denied(agent):
    for name in ("pkg/a.py", "pkg/__pycache__/a.pyc", "gen/a.py"):
        agent.machine.write(agent.shop / name, "")
    agent.machine.write(agent.shop / ".gitignore", "gen/\n")
    denied = ["echo x | tee cart.py", "sed -i s/1/2/ cart.py", "rm -r pkg", "echo x >cart.py; black cart.py"]
    patch = agent.machine.write(
        "fix.patch", "--- a/cart.py\n+++ b/cart.py\n@@ -1 +1 @@\n-TOTAL = 1\n+A = 2\n"
    )
    denied += [f"git apply {patch}", f"patch -p1 <<'END'\n{patch.read_text()}END"]
    allowed = [
        "echo x > test_cart.py; echo x > README.md; echo x > pyproject.toml; echo x > /tmp/a.py",
        "ruff format cart.py && git add -A && git commit -m 'Change cart.py'",
        "git restore cart.py",
        "find . -name '*.pyc' -delete",
        "rm -rf pkg/__pycache__ gen",
    ]
    assert [line for line in denied + allowed if agent.get_denial_reason("Bash", command=line)] == denied


@pytest.mark.slow
def test_refactor_command_from_the_denial_is_accepted_and_logged(agent):
    suggested_command = re.search(
        r"`(afleet refactor .*?)`", agent.get_denial_reason("Write", file_path=agent.shop / "cart.py")
    )[1]
    assert agent.run_command(suggested_command).returncode == 0
    agent.run_command("OK=1 ./gate.sh")  # the baseline
    assert agent.may_change_source()
    agent.run_command("OK=1 ./gate.sh")
    assert not agent.may_change_source()
    entries = [
        entry for entry in audit.read_entries(str(agent.machine.state)) if entry["verdict"] == "refactor"
    ]
    assert [(entry["subject"], entry["session"]) for entry in entries] == [("your reason", "one")]
    assert agent.run_command('afleet refactor ""').returncode == 2
    assert not agent.may_change_source()
    agent.run_command("afleet refactor rename && sed -i s/TOTAL/SUM/ cart.py")


@pytest.mark.slow
def test_refactor_command_works_without_the_hook(agent):
    result = agent.machine.run_afleet("refactor", "why", expected_exit_code=1)
    assert "not a Claude Code session" in result.output
    agent.machine.run_afleet("refactor", "why", cwd=agent.shop, env={"CLAUDE_CODE_SESSION_ID": "one"})
    assert agent.may_change_source()


@pytest.mark.slow
def test_echo_declares_a_refactoring_when_afleet_is_not_installed(agent):
    agent.machine.env["PATH"] = "/usr/bin:/bin"
    suggested_command = re.search(
        r"`(echo afleet .*?)`", agent.get_denial_reason("Write", file_path=agent.shop / "cart.py")
    )[1]
    assert agent.run_command(suggested_command).returncode == 0
    assert agent.may_change_source()


@pytest.mark.slow
def test_outcomes_of_real_python_test_runs_are_recorded(agent):
    require_program("make")
    agent.machine.write(agent.shop / "Makefile", "test:\n\t./gate.sh\ntest-gone:\n\tno-such-runner\n")
    expected = {
        "pytest 2>&1 | tail -1": "failed",
        "python -m pytest -q | head -1": "failed",
        "pytest > out.log 2>&1": "failed",
        "python -m unittest 2>&1 | tail -3": "failed",
        "OK=1 python -m unittest && false": "passed",
        "sh gate.sh": "failed",
        './gate.sh; echo "exit: $?"': "failed",
        "./gate.sh | tail": None,
        "./gate.sh; echo done": None,
        "./gate.sh || true": None,
        "make test 2>&1 | tail": "failed",
        "OK=1 make test": "passed",
        "make test-gone": None,
        "echo 'pytest: 1 failed in 1s'; grep pytest README.md": None,
        "false && make test": None,
        "cd nowhere && pytest": None,
        "pytest no_such_file.py": None,
        "./vitest run": None,
    }
    assert {command: agent.get_recorded_outcome(command) for command in expected} == expected


@pytest.mark.slow
def test_outcomes_of_real_node_test_runs_are_recorded(agent):
    path = f"{Path(require_program('node')).parent}:{Path(require_program('npm')).parent}:/usr/bin:/bin"
    test = "require('node:test')('a', () => require('assert').ok(process.env.OK))"
    agent.machine.write(agent.shop / "a.test.js", test)
    agent.machine.write(agent.shop / "package.json", {"scripts": {"test": "node --test"}})
    agent.machine.write(".npmrc", "update-notifier=false\n")
    expected = {"npm test | tail -9": "failed", "OK=1 node --test | cat": "passed", "npm run test:gone": None}
    assert {command: agent.get_recorded_outcome(command, PATH=path) for command in expected} == expected


NODE_FAILURES = {
    "assertion": "test('a', () => require('assert').equal(1, 2))",
    "exception": "test('a', () => { throw new TypeError('no total') })",
    "import": "require('./not-written-yet')",
    "timeout": "test('a', {timeout: 1}, () => new Promise(resolve => setTimeout(resolve, 200)))",
}


def run_node_tests(machine, reporter, body, exit_status):
    machine.write("a.test.js", f"const test = require('node:test'); test('passes', () => {{}}); {body}")
    command = [require_program("node"), "--test", f"--test-reporter={reporter}", "a.test.js"]
    return machine.run(*command, expected_exit_code=exit_status).stdout.splitlines(keepends=True)


def get_outcome(lines):
    return (parse_test_outcome("".join(lines), None, "suite", False) or [None])[0]


@pytest.mark.parametrize("reporter", ["spec", "dot", "tap", "junit"])
@pytest.mark.parametrize("failure", NODE_FAILURES)
def test_truncated_output_of_a_failing_node_run_is_a_failure(new_machine, reporter, failure):
    lines = run_node_tests(new_machine("laptop"), reporter, NODE_FAILURES[failure], exit_status=1)
    # The TAP and JUnit summaries end with lines that are the same for a passing run.
    shortest_tail = 3 if reporter in ("spec", "dot") else 6
    for count in range(shortest_tail, max(len(lines), shortest_tail) + 1):
        assert get_outcome(lines[-count:]) == "failed", lines[-count:]
    for count in range(1, len(lines) + 1):
        assert "passed" not in (get_outcome(lines[:count]), get_outcome(lines[-count:])), lines[:count]
    if failure != "import":  # the loader's stack trace precedes the reporter's output
        assert get_outcome(lines[:10]) == "failed", lines[:10]


@pytest.mark.parametrize("reporter", ["spec", "dot", "tap", "junit"])
def test_truncated_output_of_a_passing_node_run_is_never_a_failure(new_machine, reporter):
    lines = run_node_tests(new_machine("laptop"), reporter, "test.skip('b'); test.todo('c')", exit_status=0)
    assert get_outcome(lines) == (None if reporter == "dot" else "passed")
    for count in range(1, len(lines) + 1):
        assert "failed" not in (get_outcome(lines[:count]), get_outcome(lines[-count:]))


def test_failing_todo_test_of_node_is_not_a_failure(new_machine):
    lines = run_node_tests(new_machine("laptop"), "spec", "test.todo('b', () => missing())", exit_status=0)
    assert get_outcome(lines) == "passed"
    assert get_outcome(lines[lines.index("\u2716 failing tests:\n") :]) is None


@pytest.mark.slow
def test_rust_tests_can_be_written_in_the_source_file(agent):
    code = "pub fn total() -> u8 { 1 }\n"
    tests = '#[cfg(test)]\nmod tests {\n #[test]\n fn a() { assert_eq!(super::total(), 2, "}}"); }\n}\n'
    lib = agent.machine.write(agent.shop / "src/lib.rs", code)
    assert not agent.get_denial_reason("Write", file_path=lib, content=code + tests)
    assert not agent.get_denial_reason("Bash", command=f"cat >> src/lib.rs <<'END'\n{tests}END")
    assert agent.get_denial_reason("Write", file_path=lib, content=code + tests + "fn more() {}")
    lib.write_text(code + tests)
    assert not agent.get_denial_reason("Edit", file_path=lib, old_string="(), 2", new_string="(), 3")
    assert agent.get_denial_reason("Edit", file_path=lib, old_string="{ 1 }", new_string="{ 2 }")


@pytest.mark.slow
def test_outcomes_of_real_cargo_test_runs_are_recorded(agent):
    cargo = require_program("cargo")
    rustup = os.environ.get("RUSTUP_HOME") or str(Path(cargo).parents[2] / ".rustup")
    env = {"PATH": f"{Path(cargo).parent}:/usr/bin:/bin", "RUSTUP_HOME": rustup}
    agent.machine.write(agent.shop / "Cargo.toml", '[package]\nname = "shop"\nversion = "0.1.0"\n')
    agent.machine.write(agent.shop / "src/lib.rs", "#[test]\nfn a() { not_written_yet(); }\n")
    assert agent.get_recorded_outcome("cargo test --offline 2>&1 | tail -3", **env) == "failed"
    agent.machine.write(agent.shop / "src/lib.rs", '#[test]\nfn a() { std::env::var("OK").unwrap(); }\n')
    assert agent.get_recorded_outcome("cargo test --offline --lib | tail -3", **env) == "failed"
    assert agent.get_recorded_outcome("OK=1 cargo test --offline --lib | tail -3", **env) == "passed"


@pytest.mark.parametrize(
    ("output", "outcome"),
    [
        ("Test Suites: 1 failed, 1 total\nTests:       1 failed, 2 passed, 3 total\n", "failed"),
        ("Test Suites: 1 failed, 1 total\nTests:       0 total\n", "failed"),
        ("Tests:       1 skipped, 2 passed, 3 total\n", "passed"),
        ("\x1b[2m      Tests \x1b[22m \x1b[31m1 failed\x1b[39m | 2 passed (3)\n", "failed"),
        (" Test Files  1 passed (1)\n      Tests  3 passed (3)\n", "passed"),
        ("--- FAIL: TestA (0.00s)\nFAIL\nFAIL\tshop/a\t0.002s\nok  \tshop/b\t0.001s\n", "failed"),
        ("FAIL\tshop/a [build failed]\n", "failed"),
        ("ok  \tshop/b\t(cached)\n?   \tshop/c\t[no test files]\n", "passed"),
        ("==== 2 passed, 1 xfailed in 0.10s ====\r\n", "passed"),
        (
            "      at Context.<anonymous> (test/a.js:1:67)\n"
            "      at process.processImmediate (node:internal/timers:574:21)\n\n\n\n",
            "failed",
        ),
        ("    2|\n\n\u23af\u23af\u23af\u23af[1/1]\u23af\n\n", "failed"),
        (" \u276f v.test.mjs (1 test | 1 failed) 45ms\n   \u00d7 a 37ms\n", "failed"),
        ("\u2716 3 problems (3 errors, 0 warnings)\n", None),
        ("/usr/bin/python3: No module named pytest\n", None),
    ],
)
def test_summaries_are_read_without_an_exit_status(output, outcome):
    assert (parse_test_outcome(output, None, "runner", False) or [None])[0] == outcome


def test_only_test_commands_are_classified_as_test_runs():
    test_commands = [
        "yarn test",
        "pnpm -r run test:unit",
        "bun test",
        "tox -e py",
        "go test ./...",
        "cargo +nightly test",
        "./gradlew test",
    ]
    other_commands = [
        "npm i jest",
        "pytest --version",
        "go build",
        "cargo test --no-run",
        "make build",
        "cat test_a.py",
        "test -f a",
    ]
    assert [
        line for line in test_commands + other_commands if classify_test_command(line.split(), [])
    ] == test_commands


def test_tests_docs_and_config_are_not_source_files():
    source_files = [
        "src/latest.py",
        "src/docs/render.ts",
        "a/contest.go",
        "src/config.py",
        "lib/Request.java",
    ]
    other_files = [
        "tests/util.py",
        "a/b_test.go",
        "a.spec.ts",
        "vite.config.ts",
        "docs/conf.py",
        "a.css",
        "setup.py",
    ]
    assert list(filter(is_source_file, source_files + other_files)) == source_files


def test_state_of_the_oldest_sessions_is_removed(tmp_path):
    for number in range(MAX_SESSIONS + 5):
        record_test_run(str(tmp_path), f"../{number}", "shop", "passed", "pytest", "ok")
    assert len(list(tmp_path.rglob("*.json"))) == MAX_SESSIONS
    assert get_last_test_run(str(tmp_path), f"../{number}")["project"] == "shop"
