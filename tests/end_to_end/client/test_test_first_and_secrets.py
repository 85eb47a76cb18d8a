"""The test-first guard and the secret guard in the real Claude Code."""

import json

import pytest

from tests.support.claude import run_session
from tests.support.mock_api import make_tool_call
from tests.support.sample_secrets import TOKEN

pytestmark = pytest.mark.slow

DELEGATE = make_tool_call("Agent", description="Help", prompt="RUN:helper", run_in_background=False)


def match_results(results, words):
    return [words in json.dumps(result) for result in results]


def test_test_first_holds_in_bypass_mode_and_a_subagent_shares_the_session(machine):
    shop = machine.add_project("shop", "--test-first")
    machine.run_afleet("deploy", "--files-only")
    machine.env |= {"PYTHONDONTWRITEBYTECODE": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    run = run_session(
        machine,
        shop,
        make_tool_call("Write", file_path=shop / "cart.py", content="TOTAL = 0\n"),
        make_tool_call(
            "Write", file_path=shop / "test_cart.py", content="def test_a():\n from cart import TOTAL\n"
        ),
        make_tool_call("Bash", command="pytest -q"),
        DELEGATE,
        make_tool_call("Bash", command="pytest -q | tail -1"),
        make_tool_call("Bash", command="echo 'TOTAL = 3' | tee cart.py"),
        helper=[
            make_tool_call("Write", file_path=shop / "cart.py", content="TOTAL = 1\n"),
            make_tool_call("Bash", command="pytest -q"),
            make_tool_call("Write", file_path=shop / "cart.py", content="TOTAL = 2\n"),
        ],
    )
    assert match_results(run.results(), "test-first project") == [True, False, False, False, False, True]
    assert match_results(run.results("helper"), "test-first project") == [False, False, True]
    assert (shop / "cart.py").read_text() == "TOTAL = 1\n"

    # In this mode a command that needs permission is denied.
    run = run_session(
        machine,
        shop,
        make_tool_call("Bash", command='afleet refactor "name the constant"'),
        make_tool_call("Write", file_path=shop / "names.py", content=""),
        mode="acceptEdits",
    )
    assert match_results(run.results(), "Logged.") == [True, False]
    assert (shop / "names.py").exists()


def test_no_secret_reaches_the_model_or_a_commit_in_bypass_mode_or_from_a_subagent(machine):
    shop = machine.add_project("shop")
    machine.run_afleet("deploy", "--files-only")
    env = machine.write(shop / ".env", f"KEY={TOKEN}\n")
    steps = [
        make_tool_call("Read", file_path=env),
        make_tool_call("Bash", command="cat .env"),
        make_tool_call("Bash", command="git add -A && git commit -m Change"),
        make_tool_call("Bash", command='. ./.env && echo "length ${#KEY}"'),
    ]
    run = run_session(machine, shop, *steps, DELEGATE, helper=steps)
    for agent in ("main", "helper"):
        assert match_results(run.results(agent)[:4], "afleet: ") == [True, True, True, False]
        assert "length 40" in json.dumps(run.results(agent)[3])
    assert TOKEN not in json.dumps(run.requests)
    assert machine.run_git("rev-list", "--count", "HEAD", cwd=shop) == "1"
