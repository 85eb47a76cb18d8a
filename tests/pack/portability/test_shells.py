"""The shell scripts and commands, under each shell that serves as /bin/sh on some platform."""

import json
import shlex
import time

import pytest

from afleet.deploy import probe
from tests.support.hooks import list_hook_commands, read_registrations
from tests.support.machine import CHECKOUT, Machine, require_program


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    machine = Machine("laptop", tmp_path_factory.mktemp("shells").resolve() / "Ann O'Neil $HOME")
    machine.run_afleet("init", machine.repo, "--machine", "laptop")
    machine.write_repo_file("inventory/projects.yaml", "projects: {shop: {path: ~/shop}}")
    machine.run_afleet("deploy", "--files-only")
    return machine


@pytest.fixture(params=["dash", "bash", "zsh", "busybox"])
def bin_directory(request, tmp_path):
    """A directory with the shell under the name sh, which puts bash and zsh in POSIX mode."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/sh").symlink_to(require_program(request.param))
    return tmp_path / "bin"


@pytest.fixture
def sh(deployed, bin_directory):
    """A function that runs that shell. With busybox, PATH has only busybox's own utilities."""
    shell = (bin_directory / "sh").readlink()
    path = f"{bin_directory}:/usr/bin:/bin"
    if shell.name == "busybox":
        path = str(bin_directory)
        for name in set(deployed.run(shell, "--list").stdout.split()) - {"sh"}:
            (bin_directory / name).symlink_to(shell)
    return lambda *arguments, **options: deployed.run(
        bin_directory / "sh", *arguments, env={"PATH": path, "CLAUDE_PROJECT_DIR": "/"}, **options
    )


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state directory"


@pytest.fixture
def safe_run(sh, state):
    wrapper = [CHECKOUT / "hooks/safe-run.sh", state, "Stop"]
    return lambda *command, seconds=60, **options: sh(*wrapper, seconds, *command, **options)


def test_every_script_parses(deployed, sh):
    scripts = deployed.run_git("ls-files", "-z", "*.sh", ".ci/run", cwd=CHECKOUT).strip("\0").split("\0")
    assert "setup.sh" in scripts
    for script in scripts:
        assert not sh("-n", CHECKOUT / script).output


def test_setup_reads_its_options(sh):
    assert sh(CHECKOUT / "setup.sh", "--repo", "a b", "--files-only", "--help").stdout.startswith("usage:")
    assert "--machine needs a value" in sh(CHECKOUT / "setup.sh", "--machine", expected_exit_code=2).stderr


def test_the_probe_reports_the_same_facts(deployed, sh):
    expected = probe.parse_probe_output(deployed.run("/bin/sh", probe.PROBE_SCRIPT_PATH).stdout)
    for result in (sh(probe.PROBE_SCRIPT_PATH), sh("-s", input=probe.read_script())):
        facts = probe.parse_probe_output(result.stdout)
        assert (facts["HOME"], facts.keys(), result.stderr) == (str(deployed.home), expected.keys(), "")
        for name in ("USER", "UNAME", "ID", "PYTHON"):
            assert facts[name] == expected[name]


@pytest.mark.slow
def test_the_registered_commands_reply(deployed, sh, bin_directory):
    payload = {"cwd": "/", "tool_name": "Write", "tool_input": {"file_path": "~/shop/a"}, "prompt": "Hello"}
    output = {}
    for event in read_registrations(deployed):
        if event == "UserPromptSubmit":
            deployed.run_afleet("send", "machine:laptop", "Mind the gap")
        for command in list_hook_commands(deployed, event):
            assert "/bin/sh " in command
            command = command.replace("/bin/sh", shlex.quote(str(bin_directory / "sh")), 1)
            result = sh(
                "-c", command, input=json.dumps({"hook_event_name": event, "session_id": "s", **payload})
            )
            assert not result.stderr
            assert "afleet doctor" not in result.stdout
            output[event] = output.get(event, "") + result.stdout
    assert "machine laptop" in output["SessionStart"]
    assert "> Mind the gap" in output["UserPromptSubmit"]
    assert json.loads(output["PreToolUse"])["hookSpecificOutput"]["permissionDecision"] == "deny"


def test_wrapper_records_a_heartbeat_for_a_successful_run(safe_run, state):
    result = safe_run("cat", input="event\n" * 50_000)
    assert (result.stdout, result.stderr) == ("event\n" * 50_000, "")
    assert (state / "heartbeats/Stop").exists()


def test_failing_hook_is_reported_in_a_bounded_log(deployed, safe_run, state):
    log = deployed.write(state / "hook-failures.log", "then\tStop\told\n" * 199)
    assert "could not start /gone/python3" in safe_run("/gone/python3", expected_exit_code=1).stderr
    assert "ended with exit status 2" in safe_run("sh", "-c", "exit 2", expected_exit_code=1).stderr
    lines = log.read_text().splitlines()
    assert len(lines) == 100
    time.strptime(lines[-1], "%Y-%m-%dT%H:%M:%SZ\tStop\tended with exit status 2")


def test_a_hung_hook_is_killed_with_its_children(safe_run):
    # The output pipe stays open, and this call with it, for as long as the child lives.
    result = safe_run("sh", "-c", "(sleep 20; echo survived) & wait", seconds=1, expected_exit_code=1)
    assert "was stopped after 1 s" in result.stderr
    assert not result.stdout
