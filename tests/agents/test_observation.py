"""The state that is shown for an agent, and concurrent or late requests."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from afleet.agents import daemons, diagnosis, local_state, observation, squad_mail
from afleet.notifications.items import iter_items
from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import commands as mail_commands
from afleet.pack.mail import queries as mail_queries
from afleet.pack.status import agents, machines
from afleet.squads import status
from tests.support.agents import kill_agent_processes
from tests.support.waiting import wait_until

REMOTE_BLUEPRINT = "roles: {writer: {charter: Write., machine: server}}"


@pytest.fixture
def ledger(tmp_path):
    return Ledger(str(tmp_path / "state"), "laptop")


@pytest.fixture
def laptop(machine):
    machine.shop = machine.add_project("shop")
    machine.write_repo_file("inventory/machines.yaml", "machines: {laptop: {}, server: {}, spare: {}}")
    machine.ledger = Ledger(str(machine.state), machine.name)
    yield machine
    kill_agent_processes(machine)


def add_agent(ledger, agent_id="a", **fields):
    defaults = {"name": agent_id, "machine": "server", "desired": "running", "created": time.time()}
    agents.set_fields(ledger, agent_id, **defaults | fields)
    return agents.get_agent(ledger, agent_id)


def test_agent_of_a_removed_machine_is_unknown_and_retires_without_confirmation(ledger):
    def list_states(**options):
        return [agent["state"] for agent in observation.list_agents(ledger, **options)]

    add_agent(ledger)
    agents.report_status(ledger, "a", "idle")
    machines.record_contact(ledger, "server", 0, health={"version": "1"})
    ledger.flush_checkpoints()
    ledger.append(
        machines.REMOVED_KIND, {"name": "server", "key": "k", "clock": ledger.get_last_clock("laptop")}
    )
    assert list_states() == ["unknown"]
    agents.set_fields(ledger, "a", desired="retired")
    assert (list_states(), list_states(include_retired=True)) == ([], ["retired"])
    machines.record_contact(ledger, "server", 0, health={"version": "2"})  # it has rejoined
    assert list_states() == ["retiring"]


@pytest.mark.parametrize(
    ("reported", "desired", "age", "expected"),
    [
        ("working", "running", 600, "working"),
        ("working", "running", 7200, "unknown"),
        ("working", "running", -7200, "unknown"),
        ("crashed", "running", 7200, "crashed"),
        ("idle", "stopped", 0, "stopping"),
        ("idle", "retired", 0, "retiring"),
        (None, "running", 0, "starting"),
        (None, "running", 7200, "unknown"),
    ],
)
def test_state_of_an_agent_on_another_machine(ledger, reported, desired, age, expected):
    add_agent(ledger, desired=desired)
    if reported:
        agents.report_status(ledger, "a", reported)
    with mock.patch("time.time", return_value=time.time() + age):
        [agent] = observation.list_agents(ledger)
    assert (agent["state"], agent["measured"]) == (expected, False)


def test_squad_is_stopping_until_its_last_member_confirms(ledger):
    add_agent(ledger, squad="duo", role="writer", desired="retired")
    assert [squad["state"] for squad in status.list_squad_statuses(ledger, {"duo": None})] == ["stopping"]
    agents.report_status(ledger, "a", "retired")
    assert [squad["state"] for squad in status.list_squad_statuses(ledger, {"duo": None})] == ["down"]


def test_notification_key_does_not_depend_on_the_output_of_a_crash(ledger):
    add_agent(ledger)
    keys = set()
    for note in ("Last output: pid 1", "Last output: pid 2"):
        agents.report_status(ledger, "a", "crashed", note)
        pending = mock.MagicMock()
        pending.__getitem__ = lambda _, kind: observation.list_agents(ledger) if kind == "agents" else []
        keys |= {item.key for item in iter_items(pending)}
    assert len(keys) == 1


def test_late_hand_off_from_the_former_project_is_dismissed(ledger):
    add_agent(ledger, "old", squad="duo", role="checker", project="shop", desired="retired")
    add_agent(ledger, "peer", squad="duo", role="checker", project="blog")
    member = add_agent(ledger, "new", squad="duo", role="writer", project="blog")
    for sender in ("agent:old", "agent:peer", "operator"):
        mail_commands.send_message(ledger, sender, "label:duo.writer", sender)
    squad_mail.dismiss_foreign_messages(ledger, member)
    open_messages = mail_queries.list_inbox(ledger, ["label:duo.writer"])
    assert [message["text"] for message in open_messages] == ["agent:peer", "operator"]


def test_exit_of_a_runner_is_described_without_the_output_of_an_earlier_one(ledger, tmp_path):
    agent = add_agent(ledger, machine="laptop")
    lock_path, output_path = (
        local_state.get_agent_path(ledger.state, "a", name)
        for name in (local_state.RUNNER_LOCK, local_state.RUNNER_OUTPUT)
    )
    for module in ("missing_first", "missing_second"):
        offset = diagnosis.get_runner_output_size(ledger.state, "a")
        daemons.start_lock_holder(lock_path, [module], output_path, str(tmp_path), "a")
        wait_until(lambda: daemons.get_lock_holder(lock_path) is None)
        assert diagnosis.describe_exit(ledger.state, agent, None) == "exited with status 1"
    output = diagnosis.read_last_output(ledger.state, agent, offset)
    assert output.endswith("No module named missing_second")
    assert "missing_first" not in output


def test_start_up_without_a_hook_report_is_blocked_after_the_timeout(ledger):
    agent = add_agent(ledger, backend="claude", machine="laptop")
    with mock.patch("afleet.agents.terminal.read_visible_screen", return_value=""):
        for elapsed_seconds, expected in ((5, "starting"), (61, "blocked")):
            diagnosis.report_startup_prompt(ledger, agent, elapsed_seconds)
            assert agents.get_agent(ledger, "a")["state"] == expected
        agents.report_status(ledger, "a", "idle")
        diagnosis.report_startup_prompt(ledger, agent, 62)
    assert agents.get_agent(ledger, "a")["state"] == "idle"


@pytest.mark.slow
def test_runner_dismisses_a_late_task_for_another_project(laptop):
    laptop.write_repo_file("inventory/fleet.yaml", "agents: {commands: {log: tee -a turns}}")
    laptop.write_repo_file("inventory/squads/duo.yaml", "roles: {writer: {charter: Write., command: log}}")
    with laptop.ledger:
        old_id, _ = mail_commands.send_message(laptop.ledger, "operator", "label:duo.writer", "Old task")
        agents.record_task_project(laptop.ledger, old_id, "blog")
    laptop.run_afleet("squad", "up", "duo", "--task", "New task")
    turns = laptop.shop / "turns"
    wait_until(lambda: turns.exists() and "New task" in turns.read_text())
    assert "Old task" not in turns.read_text()
    assert mail_queries.get_message(laptop.ledger, old_id)["state"] == "dismissed"


@pytest.mark.slow
def test_machine_that_refuses_forwards_the_agent_to_one_that_has_not(laptop):
    fields = {"backend": "agy", "project": "shop", "any_machine": True, "refusals": ["server: No agy."]}
    add_agent(laptop.ledger, machine="laptop", **fields)
    laptop.run_afleet("agent", "list")
    wait_until(lambda: agents.get_agent(laptop.ledger, "a")["machine"] == "spare")


@pytest.mark.slow
def test_concurrent_starts_create_one_agent_and_one_squad(laptop):
    laptop.write_repo_file("inventory/squads/duo.yaml", REMOTE_BLUEPRINT)
    commands = [("squad", "up", "duo"), ("agent", "start", "a", "--project", "shop", "--machine", "server")]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda command: laptop.run_afleet(*command, expected_exit_code=None), commands * 2)
    assert sorted(result.returncode for result in results) == [0, 0, 0, 1]
    assert sorted(agent["name"] for agent in agents.list_agents(laptop.ledger)) == ["a", "duo-writer-1"]


@pytest.mark.slow
def test_squad_without_a_project_uses_the_current_one_and_drops_the_work_of_another(laptop):
    laptop.write_repo_file("inventory/squads/duo.yaml", REMOTE_BLUEPRINT)
    blog = laptop.add_project("blog")
    assert "Add --project" in laptop.run_afleet("squad", "up", "duo", expected_exit_code=2).stderr
    add_agent(laptop.ledger, squad="duo", role="writer", project="shop", desired="retired")
    mail_commands.send_message(laptop.ledger, "operator", "label:duo.writer", "Old task")
    assert "dismissed 1 unfinished message" in laptop.run_afleet("squad", "up", "duo", cwd=blog).stdout
    assert agents.get_agent(laptop.ledger, "duo-writer-1")["project"] == "blog"


def test_start_cancels_a_pending_stop_and_keeps_the_last_report(laptop):
    add_agent(laptop.ledger, desired="stopped")
    agents.report_status(laptop.ledger, "a", "idle")
    agent = laptop.run_json("agent", "start", "a")
    assert (agent["desired"], agent["state"]) == ("running", "idle")


def test_killed_manual_session_is_down(laptop):
    with subprocess.Popen(["sleep", "600"]) as client:
        env = {"CLAUDE_CODE_SESSION_ID": "one", "CLAUDE_PID": str(client.pid)}
        try:
            laptop.run_afleet("agent", "take", "a", cwd=laptop.shop, env=env)
            assert observation.list_agents(laptop.ledger)[0]["state"] == "working"
        finally:
            client.kill()
    assert laptop.run_json("agent", "list")[0]["state"] == "down"
