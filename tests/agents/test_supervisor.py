"""The supervisor, and the commands that start and control agents."""

import itertools
import json
import os
import signal
import sys
import tempfile
from unittest import mock

import pytest

from afleet.agents import local_state, terminal
from afleet.overview.pending_actions import get_pending_actions
from afleet.pack.ledger.store import Ledger
from afleet.pack.status import agents
from tests.support import claude
from tests.support.agents import get_supervisor_pid, kill_agent_processes
from tests.support.machine import require_program
from tests.support.mock_api import MockAPI, make_tool_call
from tests.support.waiting import wait_until


@pytest.fixture
def laptop(machine):
    require_program("tmux")
    machine.shop = machine.add_project("shop")
    yield machine
    kill_agent_processes(machine)


def open_ledger(machine):
    return Ledger(str(machine.state), machine.name)


def get_agent(machine, name="a"):
    return agents.get_agent(open_ledger(machine), name)


def find_agent_pid(machine):
    agent_pane = terminal.list_panes(str(machine.state)).get(get_agent(machine)["id"])
    return agent_pane.pid if agent_pane and not agent_pane.exit_status else None


def start_agent(machine, *flags, **options):
    return machine.run_afleet("agent", "start", "a", "--project", "shop", *flags, **options)


def ingest_remote_request(machine, **fields):
    remote_ledger = Ledger(str(machine.home / "elsewhere"), "server")
    defaults = {
        "name": "a",
        "backend": "command",
        "project": "shop",
        "machine": "laptop",
        "interactive": True,
    }
    event = remote_ledger.append(
        agents.SET, {"id": "abc", "desired": "running", "run": "1", **defaults, **fields}
    )
    open_ledger(machine).ingest_events([event])
    machine.run_afleet("agent", "list")


@pytest.mark.slow
def test_mail_survives_the_death_of_the_supervisor_and_of_the_agent(laptop):
    start_agent(laptop, "--command", "sh -c 'cat >> typed'")
    first_pid = wait_until(lambda: find_agent_pid(laptop))
    typed = laptop.shop / "typed"
    os.kill(get_supervisor_pid(laptop), signal.SIGKILL)
    laptop.run_afleet("agent", "nudge", "a", "y; rm -rf $HOME")
    wait_until(lambda: typed.exists() and typed.read_text())
    assert (find_agent_pid(laptop), typed.read_text()) == (first_pid, terminal.MAIL_ANNOUNCEMENT + "\n")

    os.kill(first_pid, signal.SIGKILL)
    wait_until(lambda: typed.read_text() == (terminal.MAIL_ANNOUNCEMENT + "\n") * 2)
    laptop.run_afleet("agent", "rename", "a", "b")
    assert [(agent["name"], agent["waiting"]) for agent in laptop.run_json("agent", "list")] == [("b", 1)]
    assert "is idle" in laptop.run_afleet("agent", "ping", "b").stdout
    assert "is stopped" in laptop.run_afleet("agent", "stop", "b").stdout
    assert terminal.MAIL_ANNOUNCEMENT in laptop.run_afleet("agent", "logs", "b").stdout
    assert not terminal.list_panes(str(laptop.state))
    supervisor_log = (laptop.state / "logs/supervisor.log").read_text()
    assert f"process {first_pid} has exited" in supervisor_log
    assert "sending SIGTERM" in supervisor_log


@pytest.mark.slow
def test_crashing_agent_is_reported_after_five_restarts(laptop):
    fast_backoff_code = (
        "from afleet.agents import supervisor; supervisor.INITIAL_BACKOFF_SECONDS = 0.01; "
        "import afleet.__main__"
    )
    # Under load, tmux can close the pty of a program that exits at once before it has read the output.
    start_agent(laptop, "--command", "sh -c 'echo run >> runs; echo broken; sleep 0.3; exit 3'")
    os.kill(wait_until(lambda: get_supervisor_pid(laptop)), signal.SIGKILL)
    laptop.run(sys.executable, "-c", fast_backoff_code, "agent", "supervise", "--on-demand")
    assert get_agent(laptop)["state"] == "crashed"
    assert (laptop.shop / "runs").read_text().split() == ["run"] * 6
    assert 'Agent "a" is crashed' in laptop.run_json("inbox", "--to", "operator")[0]["text"]
    assert "broken" in laptop.run_afleet("agent", "logs", "a").stdout
    with mock.patch.dict(os.environ, laptop.env, clear=True):
        assert get_pending_actions()["count"] == 1
    laptop.run_afleet("agent", "stop", "a")
    wait_until(lambda: not laptop.run_json("inbox", "--to", "operator"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"command": "touch ./ran"}, "named the command"),
        ({"command": "mark", "project": "other"}, "not a registered project"),
        ({"command": "mark", "workdir": "../.."}, "outside the project"),
        ({"backend": "claude", "resume": "--dangerously-skip-permissions"}, "read as an option"),
    ],
)
def test_record_from_another_machine_is_validated_locally(laptop, fields, reason):
    laptop.write_repo_file("inventory/fleet.yaml", "agents: {commands: {mark: touch ran}}")
    ingest_remote_request(laptop, **fields)
    wait_until(lambda: get_agent(laptop)["state"] == "unplaced")
    assert reason in get_agent(laptop)["note"]
    assert not list(laptop.home.rglob("ran"))


def test_another_machine_may_request_a_command_from_the_fleet_repo(laptop):
    laptop.write_repo_file("inventory/fleet.yaml", "agents: {commands: {mark: touch ran}}")
    ingest_remote_request(laptop, command="mark")
    wait_until(lambda: get_agent(laptop)["state"] == "stopped")
    assert (laptop.shop / "ran").exists()
    assert "restarts" not in local_state.load_supervision_state(str(laptop.state), "abc")


@pytest.mark.parametrize(("script", "expected_status"), [("exit 0", "0"), ("kill -9 $$", "signal")])
def test_exit_status_that_tmux_collects_during_a_listing_is_reported(
    tmp_path, monkeypatch, script, expected_status
):
    require_program("tmux")
    state = str(tmp_path)
    run_tmux = terminal._run_tmux

    def find_exited_pane():
        pane = terminal.list_panes(state)["abc"]
        terminal.request_reap(pane.server_pid)
        return pane if pane.exit_status else None

    def list_before_collection(*arguments):
        monkeypatch.setattr(terminal, "_run_tmux", run_tmux)
        result = run_tmux(*arguments)
        result.stdout = result.stdout.replace(" 1 0\n", " 1 \n")
        return result

    terminal.start_session(state, "abc", ["/bin/sh", "-c", script], state)
    try:
        wait_until(find_exited_pane)
        monkeypatch.setattr(terminal, "_run_tmux", list_before_collection)
        assert terminal.list_panes(state)["abc"].exit_status == expected_status
    finally:
        run_tmux(state, "kill-server")


def test_session_cannot_start_an_unlisted_command(laptop):
    result = start_agent(laptop, "--command", "cat", env={"CLAUDECODE": "1"}, expected_exit_code=1)
    assert "named the command" in result.stderr


def test_start_without_options_restarts_the_existing_agent(laptop):
    laptop.write_repo_file("inventory/machines.yaml", "machines: {laptop: {}, server: {}}")
    agents.set_fields(open_ledger(laptop), "abc", name="a", project="shop", machine="server")
    assert "already named" in start_agent(laptop, expected_exit_code=1).stderr
    agent = laptop.run_json("agent", "start", "a")
    assert (agent["id"], agent["desired"]) == ("abc", "running")


def test_agent_is_placed_only_on_a_labelled_machine_that_can_run_it(laptop):
    laptop.write_repo_file(
        "inventory/machines.yaml", "machines: {laptop: {labels: [gpu]}, server: {labels: [gpu]}}"
    )
    assert 'none has the label "arm"' in start_agent(laptop, "--label", "arm", expected_exit_code=1).stderr
    assert "laptop: There is no `agy`" in start_agent(laptop, "--backend", "agy", expected_exit_code=1).stderr
    start_agent(laptop, "--backend", "agy", "--label", "gpu")
    assert get_agent(laptop)["machine"] == "server"


def test_openai_agent_needs_an_endpoint_and_a_model_on_any_machine(laptop):
    laptop.write_repo_file("inventory/machines.yaml", "machines: {laptop: {}, server: {}}")
    for name in ("laptop", "server"):
        result = start_agent(laptop, "--backend", "openai", "--machine", name, expected_exit_code=1)
        assert "names no endpoint" in result.stderr
    laptop.write_repo_file(
        "inventory/fleet.yaml", "agents: {endpoints: {local: {url: 'http://127.0.0.1:9/v1'}}}"
    )
    flags = ("--backend", "openai", "--machine", "server")
    assert "No model is named" in start_agent(laptop, *flags, expected_exit_code=1).stderr
    start_agent(laptop, *flags, "--model", "small")
    assert (get_agent(laptop)["model"], get_agent(laptop)["interactive"]) == ("small", False)


def test_message_rules_apply_to_a_nudge_but_not_to_the_first_prompt(laptop):
    laptop.write_repo_file("inventory/machines.yaml", "machines: {laptop: {}, server: {}}")
    laptop.write_repo_file("inventory/rules.yaml", "allow: []")
    start_agent(laptop, "--machine", "server", "--rank", "manager")
    parent = {"AFLEET_AGENT": get_agent(laptop)["id"]}
    laptop.run_afleet("agent", "start", "b", "--machine", "server", "--prompt", "Begin.", env=parent)
    assert "no rule lets" in laptop.run_afleet("agent", "nudge", "b", env=parent, expected_exit_code=1).stderr
    laptop.run_afleet(
        "agent", "start", "b", "--machine", "server", "--prompt", "Again.", env=parent, expected_exit_code=1
    )
    assert [message["text"] for message in laptop.run_json("inbox", "--to", "b")] == ["Begin."]


@pytest.mark.slow
@pytest.mark.parametrize("unsaved_work", ["nothing", "uncommitted files", "unpushed commits"])
def test_retire_removes_only_a_worktree_without_unsaved_work(laptop, unsaved_work):
    start_agent(laptop, "--command", "cat", "--worktree")
    wait_until(lambda: find_agent_pid(laptop))
    (directory,) = laptop.home.glob(".local/share/afleet/worktrees/*")
    if unsaved_work == "uncommitted files":
        (directory / "draft").write_text("mine")
    elif unsaved_work == "unpushed commits":
        laptop.run_git("commit", "--allow-empty", "-m", "Mine", cwd=directory)
    output = laptop.run_afleet("agent", "retire", "a").stdout
    should_be_kept = unsaved_work != "nothing"
    assert directory.exists() == should_be_kept
    assert (unsaved_work in output) == should_be_kept


def test_manager_is_limited_to_its_children_and_to_max_depth(laptop):
    laptop.write_repo_file("inventory/machines.yaml", "machines: {laptop: {}, server: {}}")
    laptop.write_repo_file("inventory/fleet.yaml", "agents: {max_depth: 2}")

    def run_as_agent(caller_name, *arguments, expected_exit_code=0):
        env = {"AFLEET_AGENT": get_agent(laptop, caller_name)["id"]}
        return laptop.run_afleet("agent", *arguments, env=env, expected_exit_code=expected_exit_code).stderr

    start_agent(laptop, "--machine", "server", "--rank", "manager")
    run_as_agent("a", "start", "b", "--machine", "server", "--rank", "manager")
    run_as_agent("a", "start", "c", "--machine", "server")
    assert "nested 2 deep" in run_as_agent("b", "start", "d", "--machine", "server", expected_exit_code=1)
    assert "only its own children" in run_as_agent("b", "stop", "c", expected_exit_code=1)
    assert "is a child" in run_as_agent("c", "stop", "a", expected_exit_code=1)
    run_as_agent("a", "stop", "c")
    assert get_agent(laptop, "c")["desired"] == "stopped"


def test_changes_fold_to_the_same_agent_in_any_order(tmp_path):
    source = Ledger(str(tmp_path / "source"), "server")
    bodies = [{"name": "a", "desired": "running"}, {"name": "b"}, {"desired": "stopped", "model": 7}]
    events = [source.append(agents.SET, {"id": "abc", **body}) for body in bodies]
    for index, order in enumerate(itertools.permutations(events)):
        replica = Ledger(str(tmp_path / str(index)), "laptop")
        replica.ingest_events(order)
        assert [
            (agent["name"], agent["desired"], agent["model"]) for agent in agents.list_agents(replica)
        ] == [("b", "stopped", "")]


def test_manual_session_remains_the_agent_after_clear(laptop):
    laptop.run_afleet("deploy")

    def run_agent_hook(event, session, **payload):
        command = [sys.executable, laptop.plugin / "pack/hooks/run.py", event, "agent"]
        payload_json = json.dumps({"session_id": session, **payload})
        return laptop.run(*command, input=payload_json, cwd=laptop.shop, env={"CLAUDE_PID": "1"}).stdout

    laptop.run_afleet("agent", "take", "a", cwd=laptop.shop, env={"CLAUDE_CODE_SESSION_ID": "one"})
    run_agent_hook("SessionEnd", "one", reason="clear")
    assert "you are the agent" in run_agent_hook("SessionStart", "two", source="clear")
    assert (get_agent(laptop)["state"], get_agent(laptop)["hand"]) == ("idle", "two")
    run_agent_hook("SessionEnd", "two", reason="other")
    assert get_agent(laptop)["state"] == "stopped"


def test_compaction_repeats_the_charter_without_changing_the_state(laptop):
    laptop.run_afleet("deploy")
    fields = {"name": "a", "machine": "laptop", "interactive": True, "charter": "Guard the tills."}
    agents.set_fields(open_ledger(laptop), "abc", desired="running", **fields)
    agents.report_status(open_ledger(laptop), "abc", "working", session="one")
    command = [sys.executable, laptop.plugin / "pack/hooks/run.py", "SessionStart", "agent"]
    payload_json = json.dumps({"session_id": "one", "source": "compact"})
    output = laptop.run(*command, input=payload_json, cwd=laptop.shop, env={"AFLEET_AGENT": "abc"}).stdout
    assert "Guard the tills." in json.loads(output)["hookSpecificOutput"]["additionalContext"]
    assert get_agent(laptop)["state"] == "working"


@pytest.mark.slow
def test_interactive_claude_agent_resumes_its_session_after_a_kill(laptop):
    claude.get_client_command()
    laptop.run_afleet("deploy")
    laptop.edit_settings(lambda settings: settings["permissions"].update(defaultMode="default"))
    seed = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": ["dummy"], "rejected": []},
        "projects": {str(laptop.shop): {"hasTrustDialogAccepted": True}},
    }
    laptop.write(".claude.json", seed)
    scripts = {"main": ["Ready."], "ask": [make_tool_call("Bash", command="touch made"), "Done."]}
    with MockAPI(scripts) as api, tempfile.TemporaryDirectory(dir="/tmp") as temporary:
        laptop.env |= claude.get_client_environment(api, temporary)
        laptop.env["PATH"] = f"{claude.CLAUDE.parent}:{laptop.env['PATH']}"

        def was_sent_to_model(text):
            return any(text in json.dumps(request) for request in list(api.requests))

        start_agent(laptop, "--charter", "Guard the tills.", "--prompt", "First job. RUN:main")
        wait_until(lambda: was_sent_to_model("First job") and get_agent(laptop)["state"] == "idle")
        assert was_sent_to_model("Guard the tills.")
        conversation = get_agent(laptop)["session"]

        os.kill(find_agent_pid(laptop), signal.SIGKILL)
        laptop.run_afleet("agent", "nudge", "a", "Second job.")
        wait_until(lambda: was_sent_to_model("Second job") and get_agent(laptop)["state"] == "idle")
        assert get_agent(laptop)["session"] == conversation

        laptop.run_afleet("agent", "nudge", "a", "RUN:ask")
        wait_until(lambda: get_agent(laptop)["state"] == "blocked")
        assert get_agent(laptop)["note"] == "asks to use Bash"
        laptop.run_afleet("agent", "stop", "a")
        assert not (laptop.shop / "made").exists()
