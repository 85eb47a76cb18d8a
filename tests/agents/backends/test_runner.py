"""The runner, as the supervisor starts it, with each backend."""

import json
import os
import signal
import sqlite3
import subprocess
import sys

import pytest

from afleet.agents import transcripts
from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import commands as mail_commands
from afleet.pack.mail import queries as mail_queries
from afleet.pack.status import agents
from tests.support import claude, codex, mock_api
from tests.support.waiting import wait_until

TOKEN = "ghp_" + "a1B2c3D4e5" * 4


class Fleet:
    """A machine on which a test starts runners without a supervisor."""

    def __init__(self, machine):
        self.machine = machine
        self.processes = []
        self.shop = machine.add_project("shop")
        self.ledger = Ledger(str(machine.state), "laptop")

    def configure(self, **settings):
        path = self.machine.repo / "inventory/fleet.yaml"
        path.write_text(f"{path.read_text()}\nagents: {json.dumps(settings)}\n")

    def start_runner(self, agent_id, backend, **fields):
        record = {"name": agent_id, "backend": backend, "machine": "laptop", "project": "shop", **fields}
        agents.set_fields(self.ledger, agent_id, desired="running", workdir=str(self.shop), **record)
        command = [sys.executable, "-m", "afleet.agents.runner_main", agent_id]
        env = {**self.machine.env, "AFLEET_AGENT": agent_id}
        self.processes.append(subprocess.Popen(command, env=env, cwd=self.shop))
        return self.processes[-1]

    def write_script(self, text, name="program"):
        return str(self.machine.write(f"bin/{name}", f"#!/bin/sh\n{text}\n", 0o755))

    def send_message(self, agent_id, text, sender="operator"):
        return mail_commands.send_message(self.ledger, sender, f"agent:{agent_id}", text)[0]

    def wait_for_answer(self, message_id):
        return wait_until(lambda: mail_queries.list_thread(self.ledger, message_id)[1:])[0]["text"]

    def ask_agent(self, agent_id, text):
        return self.wait_for_answer(self.send_message(agent_id, text))

    def evaluate(self, expression):
        """Evaluate `expression` with the functions of `conversations`, in the machine's environment."""
        code = f"import json; from afleet.agents.conversations import *; print(json.dumps({expression}))"
        return json.loads(self.machine.run(sys.executable, "-c", code).stdout)


@pytest.fixture
def fleet(machine):
    fleet = Fleet(machine)
    yield fleet
    for process in fleet.processes:
        process.terminate()
        process.wait()


def install_claude(fleet, api):
    machine = fleet.machine
    claude.get_client_command()
    (machine.home / "bin").mkdir()
    (machine.home / "bin/claude").symlink_to(claude.CLAUDE)
    machine.env.update(
        claude.get_client_environment(api, machine.home), PATH=f"{machine.home}/bin:{machine.env['PATH']}"
    )


def run_conversation(fleet, app, api):
    """Run two turns with a kill between them, then take the conversation over. Return the first request."""
    runner = fleet.start_runner("one", app, rank="manager", charter="Keep the otters fed.")
    assert fleet.ask_agent("one", "RUN:first walrus") == "First answer."
    first_request = next(json.dumps(request) for request in api.requests if request.get("tools"))
    assert first_request.count("walrus") == 1
    assert "> RUN:first walrus" in first_request
    assert "from operator" in first_request
    assert first_request.count("Keep the otters fed.") == 1
    runner.kill()
    runner.wait()
    fleet.start_runner("one", app)
    assert fleet.ask_agent("one", "RUN:second") == "Second answer."
    assert "First answer." in json.dumps(api.requests[-1])
    [summary] = fleet.evaluate(f"list_conversations('{app}')")
    assert summary["cwd"] == str(fleet.shop)
    resumable = fleet.evaluate(f"get_resumable_conversation('{app}', '{summary['id'][:8]}')")
    fleet.start_runner("two", app, resume=resumable["id"])
    assert fleet.ask_agent("two", "RUN:first again") == "First answer."
    assert "Second answer." in json.dumps(api.requests[-1])
    messages = fleet.evaluate(f"read_messages('{app}', '{summary['id']}')")
    assert [message["text"] for message in messages if message["role"] == "assistant"] == [
        "First answer.",
        "Second answer.",
    ]
    return first_request


@pytest.mark.slow
def test_claude_conversation_survives_a_kill_and_a_takeover(fleet):
    fleet.machine.run_afleet("deploy")
    steps = [mock_api.make_tool_call("Bash", command="python3 -c \"open('ran', 'w')\""), "First answer."]
    with mock_api.MockAPI({"first": steps, "second": ["Second answer."]}) as api:
        install_claude(fleet, api)
        assert "mcp__afleet__" in run_conversation(fleet, "claude", api)
    assert not (fleet.shop / "ran").exists()


@pytest.mark.slow
def test_codex_conversation_survives_a_kill_and_a_takeover(fleet):
    with codex.serve_model(fleet.machine, first=["First answer."], second=["Second answer."]) as api:
        fleet.machine.run_afleet("deploy")
        fleet.machine.run_afleet("trust", "codex", expected_exit_code=None)
        assert "workspace-write" in run_conversation(fleet, "codex", api)


@pytest.mark.slow
def test_codex_agent_gets_mcp_tools_only_as_a_manager(fleet):
    status = {**codex.make_function_call("status"), "namespace": "mcp__afleet"}
    with codex.serve_model(fleet.machine, look=[status, "Seen."]) as api:
        for rank in ("manager", "child"):
            fleet.start_runner(rank, "codex", rank=rank)
            fleet.ask_agent(rank, "RUN:look")
            output = json.dumps(api.requests[-1]["input"][-1])
            assert ("heartbeat" in output) == (rank == "manager"), output


@pytest.mark.slow
def test_codex_sandbox_allows_only_the_exchange_directory_and_configured_roots(fleet):
    home = fleet.machine.home
    directories = [home / ".local/share/afleet-exchange", home / "cache", home / "other"]
    for directory in directories[1:]:
        directory.mkdir()
    # The scratch home is in the temporary directory, which is writable by default.
    roots = f'writable_roots = ["{home}/cache"]\nexclude_slash_tmp = true\nexclude_tmpdir_env_var = true'
    fleet.machine.write(".codex/config.toml", f"[sandbox_workspace_write]\n{roots}\n")
    steps = [codex.make_shell_call(f"touch {directory}/made") for directory in directories]
    with codex.serve_model(fleet.machine, write=[*steps, "Tried."]):
        fleet.start_runner("one", "codex")
        assert fleet.ask_agent("one", "RUN:write") == "Tried."
    assert [(directory / "made").exists() for directory in directories] == [True, True, False]


@pytest.mark.slow
def test_missing_session_is_replaced_by_a_new_one(fleet):
    scripts = {"first": ["First answer."]}
    with mock_api.MockAPI(scripts) as api, codex.serve_model(fleet.machine, **scripts):
        install_claude(fleet, api)
        for app in ("claude", "codex"):
            agents.report_status(fleet.ledger, app, "idle", session="0199aaaa-bbbb-7ccc-8ddd-eeeeeeeeeeee")
            fleet.start_runner(app, app)
            assert fleet.ask_agent(app, "RUN:first") == "First answer."


@pytest.mark.slow
def test_sigint_ends_only_the_current_codex_turn(fleet):
    fleet.configure(bypass=True)
    with codex.serve_model(
        fleet.machine, slow=[codex.make_shell_call("touch began; sleep 25")], next=["Next."]
    ):
        runner = fleet.start_runner("one", "codex")
        message_id = fleet.send_message("one", "RUN:slow")
        wait_until((fleet.shop / "began").exists)
        runner.send_signal(signal.SIGINT)
        assert "interrupted" in fleet.wait_for_answer(message_id)
        assert fleet.ask_agent("one", "RUN:next") == "Next."


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
def test_killed_runner_terminates_its_program_and_keeps_the_message(fleet, signal_number):
    program = fleet.write_script("[ -e pipe ] && exec echo finished; mkfifo pipe; exec sleep 600 > pipe")
    fleet.configure(commands={"work": program})
    runner = fleet.start_runner("one", "command", command=program)
    message_id = fleet.send_message("one", "Work.")
    wait_until((fleet.shop / "pipe").exists)
    with open(fleet.shop / "pipe") as pipe:
        runner.send_signal(signal_number)
        assert pipe.read() == ""  # the writer has ended
    runner.wait()
    fleet.start_runner("one", "command")
    assert fleet.wait_for_answer(message_id) == "finished"
    assert mail_queries.get_message(fleet.ledger, message_id)["state"] == "done"


def test_agents_do_not_reply_to_replies_and_stop_at_the_turn_limit(fleet):
    program = fleet.write_script("echo noted")
    fleet.configure(commands={"note": program}, max_turns=2)
    for agent_id in ("one", "two"):
        fleet.start_runner(agent_id, "command", command=program)
    first = fleet.send_message("one", "Hello.", "agent:two")
    wait_until(
        lambda: (
            [message["state"] for message in mail_queries.list_thread(fleet.ledger, first)]
            == ["done", "done"]
        )
    )
    *_, last_message_id = (fleet.send_message("one", "More.", "agent:two") for _ in range(2))
    wait_until(lambda: agents.get_agent(fleet.ledger, "one")["state"] == "blocked")
    assert len(mail_queries.list_thread(fleet.ledger, last_message_id)) == 1
    assert "nudge" in wait_until(lambda: mail_queries.list_inbox(fleet.ledger, ["operator"]))[0]["text"]
    fleet.ask_agent("one", "Go on.")
    assert fleet.wait_for_answer(last_message_id) == "noted"


def test_failed_turn_blocks_the_agent_and_keeps_the_message_open(fleet):
    program = fleet.write_script("echo 'not logged in' >&2; exit 3")
    fleet.configure(commands={"fail": program})
    fleet.start_runner("one", "command", command=program)
    message_id = fleet.send_message("one", "Work.")
    wait_until(lambda: "not logged in" in agents.get_agent(fleet.ledger, "one")["note"])
    assert mail_queries.get_message(fleet.ledger, message_id)["state"] != "done"


def test_runner_logs_its_turns_without_their_text(fleet):
    fleet.start_runner("one", "command", command=fleet.write_script("echo otter"))
    message_id = fleet.send_message("one", "walrus")
    log_path = fleet.machine.state / "logs/runner.log"
    wait_until(lambda: log_path.exists() and f"message {message_id} is done" in log_path.read_text())
    assert "walrus" not in log_path.read_text()
    assert "otter" not in log_path.read_text()


class CompletionsHandler(mock_api.Handler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({**body, "path": self.path, "key": self.headers["Authorization"]})
        self.send_response(200)
        self.end_headers()
        text = f"{len(body['messages'])} messages"
        self.wfile.write(json.dumps({"choices": [{"message": {"content": text}}]}).encode())


@pytest.mark.slow
def test_openai_backend_sends_the_vault_key_and_the_stored_history(fleet):
    fleet.machine.run_afleet("secret", "set", "model-key", input="open-sesame")
    with mock_api.MockAPI({}) as api:
        api.RequestHandlerClass = CompletionsHandler
        fleet.configure(endpoints={"local": {"url": api.url + "/v1/", "secret": "model-key"}})
        for expected in ("2 messages", "4 messages"):
            runner = fleet.start_runner("one", "openai", model="local/org/small")
            assert fleet.ask_agent("one", "Hello.") == expected
            runner.terminate()
            runner.wait()
    sent = [(request["path"], request["key"], request["model"]) for request in api.requests]
    assert sent == [("/v1/chat/completions", "Bearer open-sesame", "org/small")] * 2


def test_agy_gets_the_prompt_in_a_file_instead_of_its_arguments(fleet):
    events = [
        {"event": "init", "conversation_id": "c1"},
        {"event": "result", "result": {"status": "SUCCESS", "response": "Fine."}},
    ]
    echo_commands = "\n".join(f"echo '{json.dumps(event)}'" for event in events)
    program = fleet.write_script(
        f'echo "$@" > arguments; cat "$4/request.md" > request\n{echo_commands}', "agy"
    )
    fleet.machine.env["PATH"] = f"{os.path.dirname(program)}:{fleet.machine.env['PATH']}"
    fleet.start_runner("one", "agy")
    assert [fleet.ask_agent("one", "walrus") for _ in range(2)] == ["Fine."] * 2
    arguments = (fleet.shop / "arguments").read_text()
    assert "--conversation=c1" in arguments
    assert "--sandbox" in arguments
    assert "walrus" not in arguments
    assert "> walrus" in (fleet.shop / "request").read_text()


def test_antigravity_listing_skips_a_corrupt_database(fleet):
    directory = fleet.machine.write(".gemini/antigravity/conversations/bad.db", "not a database").parent
    with sqlite3.connect(directory / "good.db") as db:
        db.execute("CREATE TABLE steps (payload BLOB)")
        db.execute("INSERT INTO steps VALUES (?)", [f"\x08\x01\x12Fix the cart with {TOKEN}\x00".encode()])
    assert [(summary["id"], summary["title"]) for summary in fleet.evaluate("list_conversations()")] == [
        ("good", "Fix the cart with [masked]")
    ]


def test_transcript_is_masked_bounded_and_readable_after_an_incomplete_line(tmp_path):
    state = str(tmp_path)
    for _ in range(30):
        transcripts.append_entry(state, "one", "assistant", "\N{OTTER}" * 40_000)
    with open(transcripts.get_transcript_path(state, "one"), "a") as file:
        file.write('\n{"torn')
    transcripts.append_entry(state, "one", "tool", f"push with {TOKEN}")
    assert transcripts.read_entries(state, "one", 1)[0]["text"] == "push with [masked]"
    assert sum(path.stat().st_size for path in tmp_path.rglob("*.jsonl*")) < 5_000_000
