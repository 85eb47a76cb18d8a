"""An unfinished check asks, unless what it left out cannot matter."""

import json
import time

import pytest

from afleet.pack.guards import boundary
from afleet.pack.hook_protocol import HookRequest, HookResponse
from afleet.pack.hooks.handlers.guards import run_guards
from afleet.pack.shell import find, run, state
from tests.support.machine import Machine

pytestmark = pytest.mark.slow

LARGE_CODE = "x = 1  # " + "." * 1000 + "\n"


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    machine = Machine("laptop", tmp_path_factory.mktemp("limits") / "home")
    machine.home.mkdir(exist_ok=True)
    machine.run_afleet("init", machine.repo, "--machine", "laptop")
    for path in ["code/blog/a", *(f"code/shop/many/{number}/a.o" for number in range(100))]:
        machine.write(path, "")
    projects = {name: {"path": f"~/code/{name}"} for name in ("shop", "blog")}
    machine.write_repo_file("inventory/projects.yaml", {"projects": projects})
    machine.run_afleet("deploy", "--files-only")
    return machine


@pytest.fixture
def check_command(deployed, monkeypatch):
    """Return a function that gives the decision and the reasons for a command in the project shop."""
    shop = str(deployed.home / "code/shop")
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", shop)
    # Lower limits make the cases fast.
    monkeypatch.setattr(find, "MAX_ENTRIES", 20)
    monkeypatch.setattr(state, "STEP_BUDGET", 2000)
    config = json.loads((deployed.plugin / "machine.json").read_text())
    config["guards"] = ["boundary"]

    def get_verdict(command, seconds=600):
        payload = {"tool_name": "Bash", "tool_input": {"command": command}, "cwd": shop}
        request = HookRequest("PreToolUse", payload, config)
        request.deadline = time.monotonic() + seconds
        response = HookResponse()
        run_guards(request, response)
        output = response.build_output("PreToolUse").get("hookSpecificOutput", {})
        return output.get("permissionDecision", "allow"), output.get("permissionDecisionReason", "")

    return get_verdict


@pytest.mark.parametrize(
    ("cause", "command"),
    [
        ("100,000 words", "true " + "'a'" * 100_000),
        ("nests too deeply", "{ " * 40 + "touch a" + "; }" * 40),
        ("nests too deeply", "nice " * 30 + "touch a"),
        ("256 KB", f"python3 - <<'E'\n{LARGE_CODE * 300}E"),
        ("too many commands", "".join(f"v{number}=a; " for number in range(400))),
        ("directory entries", "find ~/.claude/skills/fleet/pack ~/fleet/.git -name x -delete"),
        ("too many steps", "for f in a{1..250} b{1..250} ../blog/a; do touch $f; done"),
        ("too many steps", "for f in a{1..250} b{1..250} blog; do rm -r ../$f; done"),
    ],
    ids=lambda value: value[:20],
)
def test_limit_asks_and_keeps_an_earlier_denial(check_command, cause, command):
    decision, reason = check_command(command)
    assert decision == "ask"
    assert cause in reason
    assert check_command("rm -r ../blog\n" + command)[0] == "deny"


@pytest.mark.parametrize(
    "command",
    [
        "find many -name '*.o' -delete",
        "find . -type f -exec sh -c 'touch \"$1.done\"' sh {} ';' > ~/log",
        "find ~/code -name '*.py' | xargs wc -l",
        "for a in {1..200}; do for b in {1..200}; do touch $a$b; done; done",
        f"cat > a <<'E'\n{LARGE_CODE * 1000}E",
        f"python3 - <<'E'\n{LARGE_CODE * 200}E",
        "while true; do sleep 1; done",
    ],
    ids=lambda value: value[:30],
)
def test_large_command_in_the_own_project_passes(check_command, command):
    assert check_command(command) == ("allow", "")


def test_deadline_in_the_analysis_asks_and_keeps_an_earlier_denial(check_command, monkeypatch):
    get_time = time.monotonic
    simulate_program = run._dispatch_program

    def simulate_slow_program(argv, shell):
        if argv == ["slow"]:
            monkeypatch.setattr(time, "monotonic", lambda: get_time() + 1000)
        simulate_program(argv, shell)

    monkeypatch.setattr(run, "_dispatch_program", simulate_slow_program)
    assert check_command("rm -r ../blog; slow; ls")[0] == "deny"
    monkeypatch.setattr(time, "monotonic", get_time)
    decision, reason = check_command("slow; rm -r ../blog")
    assert decision == "ask"
    assert "ran out of time" in reason


def test_guard_that_is_still_running_at_the_deadline_is_interrupted(check_command, monkeypatch):
    monkeypatch.setattr("afleet.pack.hooks.handlers.guards.MANY_EFFECTS", 0)
    monkeypatch.setattr(boundary, "check_tool_call", lambda *_: time.sleep(30) or ("deny", "too late"))
    decision, reason = check_command("touch a", seconds=0)
    assert decision == "ask"
    assert "ran out of time" in reason


def test_exception_asks_and_keeps_an_earlier_denial(check_command, monkeypatch):
    monkeypatch.setattr(find, "simulate_find", lambda *_: 1 / 0)
    assert check_command("rm -r ../blog; find .")[0] == "deny"
    decision, reason = check_command("find .")
    assert decision == "ask"
    assert "the shell analysis failed" in reason

    monkeypatch.setattr(boundary, "check_tool_call", lambda *_: 1 / 0)
    decision, reason = check_command("touch a")
    assert decision == "ask"
    assert "the boundary guard failed" in reason
