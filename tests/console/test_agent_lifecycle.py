"""The pages, the CLI and doctor show an agent's and a squad's true state, on a fleet of two machines."""

import json
import os
import signal

import pytest
from playwright.sync_api import expect

from afleet.agents import local_state, terminal
from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import queries as mail_queries
from afleet.pack.status import agents
from tests.support import claude, codex
from tests.support.agents import get_supervisor_pid, kill_agent_processes
from tests.support.browser import click_text, find_card
from tests.support.machine import require_program
from tests.support.mock_api import MockAPI
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

TOKEN = "ghp_" + "a1B2c3D4e5" * 4


@pytest.fixture(autouse=True)
def end_agents(machine, desk):
    require_program("tmux")
    yield
    kill_agent_processes(machine)
    kill_agent_processes(desk)


def open_ledger(machine):
    return Ledger(str(machine.state), machine.name)


def get_report(machine, name):
    return agents.get_agent(open_ledger(machine), name)


def exchange_events(*machines):
    for machine in machines:
        machine.run_afleet("ledger", "sync")


def configure_commands(machine, **scripts):
    """List each of `scripts` as a command in the fleet repo."""
    commands = {
        name: str(machine.write(f"bin/{name}", f"#!/bin/sh\n{text}\n", 0o755)).replace(" ", "\\ ")
        for name, text in scripts.items()
    }
    path = machine.repo / "inventory/fleet.yaml"
    path.write_text(f"{path.read_text()}\nagents: {json.dumps({'commands': commands})}\n")


def start_squad(page, console, name, project, task=""):
    page.goto(console.url + "/squads")
    squad = page.locator(f"#squad-{name}")
    click_text(squad, "Start")
    if project:
        squad.get_by_label("Project").select_option(project)
    squad.get_by_label("Task for its first role").fill(task)
    click_text(squad, "Start squad")
    return squad


def start_agent(page, console, name, backend, *, headless, labels="", text=""):
    page.goto(console.url + "/agents")
    click_text(page, "Start an agent")
    form = page.locator("#new")
    form.get_by_label("Name").fill(name)
    form.get_by_label("Project").select_option("shop")
    form.get_by_label("Backend").select_option(backend)
    form.get_by_label("Labels").fill(labels)
    form.get_by_label("First message").fill(text)
    form.get_by_label("Headless").set_checked(headless)
    click_text(form, "Start")
    return page.locator("#state")


def test_squad_in_a_new_project_never_runs_the_old_task(machine, console, page):
    log = machine.home / "turns"
    script = f'echo "$(basename "$PWD") $(grep -o "TASK-[a-z]*")" >> "{log}"; touch draft; exec sleep 600'
    configure_commands(machine, work=script)
    machine.write_repo_file(
        "inventory/squads/duo.yaml",
        "roles:\n  writer: {charter: Write., command: work}\n"
        "  checker: {charter: Check., command: work, worktree: true}\n"
        "handoffs: [{from: writer, to: checker, approve: true}, {from: checker, to: writer}]\n",
    )
    squad = start_squad(page, console, "duo", "shop", "TASK-old")
    wait_until(lambda: log.exists() and log.read_text() == "shop TASK-old\n")
    expect(squad.locator("h2")).to_have_text("duo up")
    writer = get_report(machine, "duo-writer-1")
    machine.run_afleet("squad", "handoff", "TASK-draft", env={"AFLEET_AGENT": writer["id"]})
    (worktree,) = machine.home.glob(".local/share/afleet/worktrees/*")
    (worktree / "unsaved").write_text("mine")

    click_text(squad, "Take down")
    click_text(squad, "Retire the members")
    expect(page.locator("body")).to_contain_text("dismissed 2 unfinished messages")
    expect(squad.locator("h2")).to_have_text("duo down")
    expect(squad).to_contain_text(f"Kept {worktree}: it has uncommitted files.")
    assert machine.run_json("squad", "pending") == []

    start_squad(page, console, "duo", "blog", "TASK-new")
    wait_until(lambda: "TASK-new" in log.read_text())
    assert log.read_text() == "shop TASK-old\nblog TASK-new\n"

    assert page.goto(f"{console.url}/agents/{writer['id']}").status == 200
    expect(page.locator("#state .tag")).to_have_text("retired")
    expect(page.get_by_text("Whom it can message")).to_have_count(0)


def test_agents_killed_with_their_supervisor_are_down_until_restarted(machine, console, page):
    configure_commands(machine, work="exec sleep 600")
    options = ("--project", "shop", "--command", "work")
    machine.run_afleet("agent", "start", "runner", *options, "--headless", "--prompt", "Go.")
    machine.run_afleet("agent", "start", "screen", *options)
    page.goto(console.url + "/agents")
    states = page.locator("[data-label=State]")
    expect(states).to_have_text(["working", "idle"])

    kill_agent_processes(machine)
    expect(states).to_have_text(["down", "down"])
    page.goto(console.url + "/projects/shop")
    expect(states).to_have_text(["down", "down"])
    doctor = machine.run_afleet("doctor", expected_exit_code=1)
    assert 'Agent "runner" is down on laptop' in doctor.stdout
    page.goto(console.url)
    click_text(find_card(page, "runner"), "Start again")
    expect(page.locator("#agents article")).to_have_count(0)
    page.goto(console.url + "/agents")
    expect(states).to_have_text(["working", "idle"])
    assert [agent["state"] for agent in machine.run_json("agent", "list")] == ["working", "idle"]


def test_half_started_squad_shows_the_exit_status_and_output_of_its_crash(machine, console, page):
    configure_commands(machine, work=f"read line; echo 'login {TOKEN} expired'; sleep 0.3; exit 3")
    machine.write_repo_file(
        "inventory/squads/duo.yaml",
        "project: shop\nroles:\n"
        "  writer: {charter: Write., command: work, interactive: true, worktree: true}\n"
        "  checker: {charter: Check., backend: agy}\n",
    )
    squad = start_squad(page, console, "duo", "")
    expect(page.get_by_role("alert")).to_contain_text("only partly started")
    expect(squad.locator("h2")).to_have_text("duo degraded")

    # With five restarts on record, the next exit is the last, and the test need not wait for the backoff.
    state, agent_id = str(machine.state), get_report(machine, "duo-writer-1")["id"]
    wait_until(lambda: local_state.load_supervision_state(state, agent_id).get("started"))
    supervision = local_state.load_supervision_state(state, agent_id)
    supervision["restarts"] = [supervision["start time"]] * 5
    os.kill(get_supervisor_pid(machine), signal.SIGKILL)
    local_state.save_supervision_state(state, agent_id, supervision)
    machine.run_afleet("agent", "nudge", "duo-writer-1")

    page.goto(console.url + "/squads")
    expect(squad.locator(f"#member-{agent_id} .tag")).to_have_text("crashed")
    status = machine.run_json("squad", "status", "duo")
    note = status["roles"][0]["members"][0]["note"]
    assert status["state"] == "degraded"
    assert "exited with status 3" in note
    assert note.endswith("login [masked] expired")
    assert f"Its work is kept in {machine.home}/.local/share/afleet/worktrees/{agent_id}." in note
    expect(squad).to_contain_text(note)
    page.goto(console.url)
    expect(page.locator(f"#agent-{agent_id}")).to_contain_text(note)


def test_any_machine_that_fits_runs_the_agent_and_its_stop_is_pending(machine, desk, console, page):
    desk.write("bin/agy", "#!/bin/sh\n", 0o755)
    desk.env["PATH"] += f":{desk.home}/bin"
    state = start_agent(page, console, "far", "agy", headless=True, labels="Builder builder")
    expect(page.locator("main")).to_contain_text("on desk")
    exchange_events(machine, desk)
    desk.run_afleet("agent", "list")
    wait_until(lambda: get_report(desk, "far")["state"] == "idle")
    exchange_events(desk, machine)
    expect(state.locator(".tag")).to_have_text("idle")
    page.goto(console.url + "/agents")
    expect(page.locator("[data-label=State]")).to_contain_text("reported just now")
    expect(page.locator("[data-label=Labels] a")).to_have_text(["builder"])

    os.kill(get_supervisor_pid(desk), signal.SIGSTOP)
    click_text(page, "far")
    click_text(state, "Stop")
    expect(state.locator(".tag")).to_have_text("stopping")
    assert machine.run_json("agent", "list")[0]["state"] == "stopping"
    os.kill(get_supervisor_pid(desk), signal.SIGCONT)
    exchange_events(machine, desk)
    wait_until(lambda: get_report(desk, "far")["state"] == "stopped")
    exchange_events(desk, machine)
    expect(state.locator(".tag")).to_have_text("stopped")


def test_claude_at_the_trust_prompt_needs_the_operator(machine, page, tmp_path, request):
    claude.get_client_command()
    onboarding = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}}
    machine.write(".claude.json", onboarding)
    with MockAPI({}) as api:
        machine.env |= claude.get_client_environment(api, tmp_path)
        machine.env["PATH"] = f"{claude.CLAUDE.parent}:{machine.env['PATH']}"
        console = request.getfixturevalue("console")  # its agents inherit `machine.env`
        start_agent(page, console, "new", "claude", headless=False).wait_for()
        page.goto(console.url)
        card = page.locator("#blocked article")
        expect(card).to_contain_text("claude asks whether you trust its directory")
        expect(card).to_contain_text("afleet agent attach new")

        agent_id = get_report(machine, "new")["id"]
        terminal.send_key(str(machine.state), agent_id, "Down")
        wait_until(lambda: "❯ Yes" in terminal.read_visible_screen(str(machine.state), agent_id))  # noqa: RUF001
        terminal.send_key(str(machine.state), agent_id, "Enter")
        expect(card).to_have_count(0)
        wait_until(lambda: get_report(machine, "new")["state"] == "idle")

        # The built-in blueprint names no project, so the form's default must be a real one.
        expect(start_squad(page, console, "refine", "").locator("h2")).to_have_text("refine up")


def test_codex_agent_takes_turns_for_the_console(machine, page, request):
    with codex.serve_model(machine, first=["First answer."], second=["Second answer."]) as api:
        console = request.getfixturevalue("console")  # its agents inherit the PATH that has codex
        state = start_agent(page, console, "coder", "codex", headless=True, text="RUN:first")
        expect(find_card(page, "First answer.")).to_be_visible()
        click_text(state, "Nudge")
        state.get_by_label("Message").fill("RUN:second")
        click_text(state, "Send nudge")
        expect(find_card(page, "Second answer.")).to_be_visible()
    assert "First answer." in json.dumps(api.requests[-1]["input"])
    address = "agent:" + get_report(machine, "coder")["id"]
    assert not mail_queries.list_inbox(open_ledger(machine), [address])
