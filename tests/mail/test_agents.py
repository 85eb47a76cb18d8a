"""Mail for agents, roles and labels, and the rules."""

import contextlib
import random
import subprocess
import sys
from pathlib import Path

import pytest

from afleet.pack.errors import AfleetError
from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import agent_inbox
from afleet.pack.mail import commands as mail_commands
from afleet.pack.mail import queries as mail_queries
from afleet.pack.status import agents
from tests.mail.fake_client import FakeClient
from tests.support.postgres import Postgres, stop_live

CLAIM_MESSAGES = Path(__file__).with_name("claim_messages.py")


def create_agent(ledger, name, **fields):
    record = {"name": name, "machine": ledger.machine, "desired": "running", **fields}
    agents.set_fields(ledger, f"id{name}", **record)
    return agents.get_agent(ledger, name)


@pytest.fixture
def ledger(machine_with_projects):
    return Ledger(str(machine_with_projects.state), "laptop")


@pytest.fixture
def claim():
    winners = {}
    return lambda arbiter, key, claimant: winners.setdefault(key, claimant)


def get_texts(messages):
    return [message["text"] for message in messages]


@pytest.mark.slow
def test_agent_mail_is_redelivered_to_each_session_until_done(machine_with_projects, ledger):
    machine = machine_with_projects
    machine.run_afleet("deploy")
    create_agent(ledger, "ada", interactive=True)
    message_id = machine.run_json("send", "Ada", "MK_TASK")["id"]
    with contextlib.ExitStack() as stack:

        def get_start_context(session_id):
            return FakeClient(machine, machine.shop, session_id, stack).start_context

        assert "MK_TASK" not in get_start_context("other")
        machine.env["AFLEET_AGENT"] = "idada"
        for number in range(6):
            assert "to agent ada" in get_start_context(f"s{number}")
        assert machine.run_json("reply", message_id, "On it")["from"] == "ada"
        assert "MK_TASK" in get_start_context("after-the-reply")
        machine.run_afleet("done", message_id)
        assert "MK_TASK" not in get_start_context("last")


def test_agent_holds_one_claim_until_it_is_stopped(machine_with_projects, ledger, claim):
    machine = machine_with_projects
    ada, bob, eve = (create_agent(ledger, name, role="coder") for name in ("ada", "bob", "eve"))
    first_id = machine.run_json("send", "role:Coder", "one")["id"]
    machine.run_json("send", "role:Coder", "two")
    assert get_texts(agent_inbox.receive_messages(ledger, ada, claim)) == ["one"]
    assert get_texts(agent_inbox.receive_messages(ledger, ada, claim)) == ["one"]
    assert get_texts(agent_inbox.receive_messages(ledger, bob, claim)) == ["two"]
    assert not agent_inbox.wait_for_mail(ledger, eve, 0)
    result = machine.run_afleet("done", first_id, env={"AFLEET_AGENT": "idbob"}, expected_exit_code=1)
    assert "not for this session" in result.stderr
    machine.run_afleet("ack", first_id, env={"AFLEET_AGENT": "idada"})

    agents.set_fields(ledger, "idada", desired="stopped")
    assert agent_inbox.receive_messages(ledger, ada, claim) == []
    assert agent_inbox.wait_for_mail(ledger, eve, 0)
    [message] = agent_inbox.receive_messages(ledger, eve, claim)
    assert (message["id"], message["taker"], message["state"]) == (first_id, "eve", "stored")


def test_misspelled_role_gets_a_suggestion(machine_with_projects, ledger):
    create_agent(ledger, "ada", role="coder")
    result = machine_with_projects.run_afleet("send", "role:codr", "x", expected_exit_code=1)
    assert 'Did you mean "role:coder"' in result.stderr


def test_supervisor_claims_only_for_idle_interactive_agents(machine_with_projects, ledger, claim):
    for name, state in (("busy", "working"), ("free", "idle")):
        agents.report_status(
            ledger, create_agent(ledger, name, labels=["gpu"], interactive=True)["id"], state
        )
    for text in ("one", "two"):
        machine_with_projects.run_afleet("send", "label:gpu", text)
    for _ in range(2):
        agent_inbox.claim_for_idle_agents(ledger, claim)
    assert [message["taker"] for message in machine_with_projects.run_json("inbox")] == ["free", None]


def test_message_stays_unclaimed_while_its_arbiter_is_unreachable(ledger, claim, monkeypatch):
    def fail_claim(*arguments):
        raise AfleetError("down")

    ada = create_agent(ledger, "ada", role="coder")
    mail_commands.send_message(ledger, "operator", "role:coder", "one", arbiter="git")
    assert agent_inbox.receive_messages(ledger, ada, fail_claim) == []
    assert not agent_inbox.wait_for_mail(ledger, ada, 0)
    monkeypatch.setattr(agent_inbox, "ARBITER_RETRY_SECONDS", 1e-6)
    assert get_texts(agent_inbox.receive_messages(ledger, ada, claim)) == ["one"]


@pytest.mark.parametrize("seed", range(5))
def test_claims_fold_to_the_same_state_in_any_order(tmp_path, seed):
    rng = random.Random(seed)
    source = Ledger(str(tmp_path / "a"), "a")
    with source:
        for _ in range(10):
            message_id, _ = mail_commands.send_message(source, "operator", "role:coder", "work")
            steps = [
                (claim_round, verb)
                for claim_round in range(3)
                for verb in ("claimed", "acknowledged", "freed")
            ]
            for claim_round, verb in steps[: rng.randrange(10)]:
                source.append(
                    f"mail.{verb}", {"id": message_id, "round": claim_round, "by": f"agent:a{claim_round}"}
                )
    events = list(source.select_events_after(source.origin, 0))
    replica = Ledger(str(tmp_path / "b"), "b")
    replica.ingest_events(rng.sample(events * 2, len(events) * 2))
    for table in ("mail", "mail_waiting"):
        query = f"SELECT * FROM {table} ORDER BY 1"
        assert list(map(tuple, source.db.execute(query))) == list(map(tuple, replica.db.execute(query)))


@pytest.mark.slow
def test_rules_allow_only_what_they_list(machine_with_projects, ledger):
    machine = machine_with_projects
    create_agent(ledger, "ada", labels=["planner"])
    create_agent(ledger, "bob", labels=["builder"], role="coder")
    create_agent(ledger, "eve", role="coder")
    ada_env = {"AFLEET_AGENT": "idada"}
    bob_env = {"AFLEET_AGENT": "idbob"}
    machine.run_afleet("send", "ada", "before any rule", env=bob_env)
    machine.write_repo_file("inventory/rules.yaml", "allow:\n  - {from: planner, to: [Builder]}\n")
    changes = machine.run_json("rules", "--preview")
    assert {"from": "agent:bob", "to": "agent:ada", "becomes": "refused", "open_messages": 1} in changes
    reachable = [row["to"] for row in machine.run_json("rules", "--reach", "ada")]
    assert reachable == ["agent:bob", "label:builder", "operator"]

    request = machine.run_json("send", "bob", "build", env=ada_env)
    machine.run_afleet("reply", request["id"], "built", env=bob_env)
    result = machine.run_afleet("send", "ada", "x", env=bob_env, expected_exit_code=1)
    assert "no rule lets agent:bob message agent:ada" in result.stderr
    machine.run_afleet("send", "role:coder", "eve could take this", env=ada_env, expected_exit_code=1)
    assert [row["to"] for row in machine.run_json("rules", "--refusals")] == ["role:coder", "agent:ada"]
    assert len(machine.run_json("inbox", "--all")) == 3

    machine.write_repo_file("inventory/rules.yaml", "allow:\n  - {from: planner}\n")
    result = machine.run_afleet("send", "bob", "x", env=ada_env, expected_exit_code=1)
    assert "inventory/rules.yaml:2" in result.stderr


def test_token_timeline_includes_replies_in_pages(machine_with_projects, ledger):
    script = "from afleet.mail.mailbox import Mailbox; Mailbox(None, 'token:ci').send('operator', 'asked')"
    machine_with_projects.run(sys.executable, "-c", script)
    [question] = mail_queries.list_inbox(ledger, ["operator"])
    machine_with_projects.run_afleet("reply", question["id"], "answered")
    machine_with_projects.run_afleet("send", "token:ci", "more")
    page = mail_queries.list_timeline(ledger, "token:ci", 2)
    assert get_texts(page) == ["more", "answered"]
    assert get_texts(mail_queries.list_timeline(ledger, "token:ci", 2, page[-1]["cursor"])) == ["asked"]


def run_claim_race(machine, tmp_path, arbiter, count):
    """Have eight agents claim `count` messages concurrently, and assert that each is claimed once."""
    sender = Ledger(str(tmp_path / "sender"), "sender")
    workers = []
    with sender:
        names = [create_agent(sender, f"taker{number}", role="coder")["name"] for number in range(8)]
        sent = [
            mail_commands.send_message(sender, "operator", "role:coder", "x", arbiter=arbiter)[0]
            for _ in range(count)
        ]
    for name in names:
        Ledger(str(tmp_path / name), name).ingest_events(sender.select_events_after(sender.origin, 0))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, CLAIM_MESSAGES, tmp_path / name, name, machine.repo]
        workers.append(subprocess.Popen(command, env=machine.env, **pipes))
    assert all(worker.stdout.readline() == "ready\n" for worker in workers)
    for worker in workers:
        worker.stdin.close()
    outputs = []
    for worker in workers:
        with worker:
            outputs.append(worker.stdout.read().split())
    assert sorted(
        message_id for output in outputs for message_id in output if message_id != "lost"
    ) == sorted(sent)
    assert sum("lost" in output for output in outputs) >= 7, "the agents did not run concurrently"


@pytest.mark.slow
def test_git_arbiter_assigns_each_message_to_one_agent(machine, remote, tmp_path):
    run_claim_race(machine, tmp_path, "git", 25)


@pytest.mark.slow
def test_postgresql_arbiter_assigns_each_message_to_one_agent(machine, remote, tmp_path):
    with Postgres() as server:
        server.use(machine)
        try:
            run_claim_race(machine, tmp_path, "postgresql", 500)
        finally:
            stop_live(machine)
