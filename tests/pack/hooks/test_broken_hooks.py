"""A broken hook never blocks a session, and always produces a warning."""

import json
import os
import shlex
import sys
import time

import pytest

from afleet.pack import hook_failures
from tests.support.hooks import get_denial_reason, list_hook_commands, read_registrations, run_hook
from tests.support.machine import CHECKOUT, require_program
from tests.support.waiting import wait_until

HOME_NAME = "Ann O'Neil $HOME"
WRITE = {"tool_name": "Write", "tool_input": {"file_path": "~/shop/a"}}


@pytest.fixture
def deployed(new_machine, setup_cache):
    def deploy_machine():
        machine = new_machine("laptop", HOME_NAME)
        machine.run_afleet("init", machine.repo, "--machine", "laptop")
        machine.write_repo_file("inventory/projects.yaml", "projects: {shop: {path: ~/shop}}")
        machine.run_afleet("deploy", "--files-only")

    setup_cache.run_step(deploy_machine)
    return new_machine("laptop", HOME_NAME)


def list_logged_causes(machine):
    return [cause for _, _, cause in hook_failures.read_log(str(machine.state))]


def has_exited(machine, pid):
    state = machine.run("ps", "-o", "stat=", "-p", pid, expected_exit_code=None).stdout.strip()
    return not state or state.startswith("Z")


def get_notices(result):
    """Return the notice for the user and the notice for the model."""
    reply = json.loads(result.stdout or "{}")
    return reply.get("systemMessage", ""), reply.get("hookSpecificOutput", {}).get("additionalContext", "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("machine.json", "FileNotFoundError"),
        ("pack/hooks/run.py", "No such file"),
        ("pack/hooks/dispatch.py", "ModuleNotFoundError"),
        ("pack/guards/boundary.py", "the boundary guard (ModuleNotFoundError"),
    ],
)
def test_a_broken_pack_is_reported_to_user_and_model_once_per_session(deployed, path, cause):
    (deployed.plugin / path).unlink()
    first, second, other_session = (
        get_notices(run_hook(deployed, "PreToolUse", deployed.home, session_id=session, **WRITE)[0])
        for session in ("one", "one", "two")
    )
    assert cause in first[0]
    assert "guards" in first[1]
    assert "afleet doctor" in first[1]
    assert second == ("", "")
    assert other_session == first
    assert [cause in logged for logged in list_logged_causes(deployed)] == [True] * 3


@pytest.mark.slow
@pytest.mark.parametrize("event", ["SessionStart", "PreToolUse"])
@pytest.mark.parametrize("content", [None, "", "if then"])
def test_a_broken_wrapper_is_reported_to_user_and_model(deployed, event, content):
    wrapper = deployed.plugin / "hooks/safe-run.sh"
    if content is None:
        wrapper.unlink()
    else:
        wrapper.write_text(content)
    notices = get_notices(run_hook(deployed, event, deployed.home, **WRITE)[0])
    assert all("safe-run.sh" in text for text in notices)


def test_an_empty_entry_script_is_reported(deployed):
    deployed.write(deployed.plugin / "pack/hooks/run.py", "")
    assert "run.py is empty" in get_notices(run_hook(deployed, "PreToolUse", deployed.home, **WRITE)[0])[0]


def test_an_exception_with_quotes_and_control_characters_gives_valid_json(deployed):
    deployed.write(
        deployed.plugin / "pack/hooks/dispatch.py", r"""raise ValueError('a "b" \\ \t\x1b \xe9%s')"""
    )
    assert "ValueError: a 'b'" in get_notices(run_hook(deployed, "PreToolUse", deployed.home, **WRITE)[0])[0]


def test_a_failed_stop_hook_does_not_continue_the_turn(deployed):
    (deployed.plugin / "pack/hooks/run.py").unlink()
    [result] = run_hook(deployed, "Stop", deployed.home, session_id="one")
    assert list(json.loads(result.stdout)) == ["systemMessage"]


def test_failed_user_script_is_reported_until_it_succeeds(machine):
    machine.write_repo_file("hooks/sub/check.sh", "#!/bin/sh\ntest -e ready\n")
    machine.write_repo_file("hooks/hooks.yaml", "handlers: {Notification: [{script: sub/check.sh}]}")
    machine.run_afleet("deploy")

    def get_context(session):
        return get_notices(run_hook(machine, "PreToolUse", machine.home, session_id=session, **WRITE)[0])[1]

    assert "exit status 1" in run_hook(machine, "Notification", machine.home, expected_exit_code=1)[0].stderr
    assert "Notification sub/check.sh" in get_context("one")
    assert get_context("one") == ""
    assert machine.run_json("status")[0]["failing_hooks"] == ["Notification sub/check.sh"]

    machine.write("ready", "")
    run_hook(machine, "Notification", machine.home)
    assert get_context("two") == ""
    assert machine.run_json("status")[0]["failing_hooks"] == []


@pytest.mark.slow
def test_hooks_fall_back_to_afleets_python_when_the_stock_one_stops_working(deployed):
    # macOS's python3 fails like this after an update, until the developer tools are reinstalled.
    stub = deployed.write(
        "stock/python3", "#!/bin/sh\necho 'invalid active developer path' >&2\nexit 1\n", 0o755
    )
    path = deployed.plugin / "hooks/hooks.json"
    words = shlex.split(list_hook_commands(deployed, "PreToolUse")[0])
    python = words[words.index("-I") - 1]
    path.write_text(path.read_text().replace(python, json.dumps(shlex.quote(str(stub)))[1:-1]))
    for _ in ("broken", "removed"):
        assert get_denial_reason(deployed, deployed.home, "~/shop/a")
        assert all(
            f"{stub} no longer starts" in text
            for text in get_notices(run_hook(deployed, "SessionStart", "/")[0])
        )
        assert "falls back" in deployed.run_afleet("doctor", expected_exit_code=1).stdout
        stub.unlink(missing_ok=True)


def test_invalid_input_warns_without_blocking(deployed):
    invalid_inputs = [
        "",
        "not json",
        '{"cwd": "',
        "[]",
        "{}",
        "{} {}",
        '{"tool_name": "Write", "tool_input": 3}',
    ]
    for text in invalid_inputs:
        reply = json.loads(
            deployed.run("/bin/sh", "-c", list_hook_commands(deployed, "PreToolUse")[0], input=text).stdout
        )
        assert "afleet doctor" in reply["systemMessage"]
        assert "permissionDecision" not in reply["hookSpecificOutput"]
    assert len(list_logged_causes(deployed)) == len(invalid_inputs)


def test_crashing_guard_does_not_disable_the_others(deployed):
    deployed.write(deployed.plugin / "pack/guards/broken.py", "def check(:\n")
    config = json.loads((deployed.plugin / "machine.json").read_text())
    deployed.write(deployed.plugin / "machine.json", {**config, "guards": ["broken", *config["guards"]]})
    [result] = run_hook(deployed, "PreToolUse", deployed.home, **WRITE)
    assert "the broken guard (SyntaxError" in json.loads(result.stdout)["systemMessage"]
    assert get_denial_reason(deployed, deployed.home, "~/shop/a")


@pytest.mark.slow
def test_a_hung_hook_is_killed_with_its_children(deployed):
    require_program("ps")
    deployed.write_repo_file("hooks/hang.sh", "#!/bin/sh\nsleep 60 &\necho $$ $! >pids\nwait\n")
    deployed.write_repo_file("hooks/hooks.yaml", "handlers: {Notification: [{script: hang.sh, timeout: 1}]}")
    deployed.run_afleet("deploy", "--files-only")
    started = time.monotonic()
    [result] = run_hook(deployed, "Notification", deployed.home, expected_exit_code=1)
    assert time.monotonic() - started < read_registrations(deployed)["Notification"][0]["hooks"][0]["timeout"]
    assert "Notification hang.sh hook was stopped after 1 s" in result.stderr
    pids = (deployed.home / "pids").read_text().split()
    wait_until(lambda: all(has_exited(deployed, pid) for pid in pids), timeout=5)


def test_the_failure_log_stays_bounded(deployed):
    for path in ("pack/guards/boundary.py", "pack/hooks/run.py"):
        deployed.write(deployed.state / "hook-failures.log", "then\tStop\told\n" * 200)
        deployed.write(deployed.plugin / path, "raise ValueError\n")
        run_hook(deployed, "PreToolUse", deployed.home, expected_exit_code=None, **WRITE)
        assert len(list_logged_causes(deployed)) == 100
        assert list_logged_causes(deployed)[-1] != "old"


@pytest.mark.parametrize("shell", [["sh"], ["bash", "--posix"]])
def test_wrapper_leaves_no_process_after_a_successful_run(new_machine, shell):
    machine = new_machine("laptop")
    in_own_group = (
        "import os, sys; os.setsid(); print(os.getpid(), flush=True); os.execvp(sys.argv[1], sys.argv[1:])"
    )
    wrapper = [
        require_program(shell[0]),
        *shell[1:],
        CHECKOUT / "hooks/safe-run.sh",
        machine.state,
        "Stop",
        60,
    ]
    result = machine.run(sys.executable, "-c", in_own_group, *wrapper, "cat", input="event")
    group, output = result.stdout.split()
    assert (output, result.stderr) == ("event", "")
    with pytest.raises(ProcessLookupError):
        os.killpg(int(group), 0)


def test_the_users_scripts_get_their_event_and_arguments(machine):
    machine.write_repo_file(
        "hooks/tell.py", "import json, sys\nprint(json.load(sys.stdin)['prompt'], sys.argv[1:])\n"
    )
    machine.write_repo_file(
        "hooks/hooks.yaml", "handlers: {UserPromptSubmit: [{script: tell.py, args: [a $b]}]}"
    )
    machine.run_afleet("deploy", "--files-only")
    assert run_hook(machine, "UserPromptSubmit", machine.home, prompt="hi")[-1].output == "hi ['a $b']\n"


def test_a_handler_without_its_script_is_reported_with_its_line(machine):
    machine.write_repo_file("hooks/notify.sh", "true\n")
    machine.write_repo_file("hooks/hooks.yaml", "handlers:\n  Stop:\n    - script: notfy.sh\n")
    output = machine.run_afleet("deploy", "--files-only", expected_exit_code=1).output
    assert "hooks/hooks.yaml:3" in output
    assert 'Did you mean "notify.sh"?' in output
