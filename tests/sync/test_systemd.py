"""The timers and the supervisor under a real `systemd --user`."""

import pytest

from afleet.agents.daemons import get_lock_holder
from tests.support.agents import get_supervisor_pid
from tests.support.machine import require_program
from tests.support.service_host import UserManager, enter_namespaces
from tests.support.waiting import wait_until
from tests.support.webhook import configure_notifications

pytestmark = [pytest.mark.slow, pytest.mark.privileged]

TIMER = "afleet-sync.timer"
SYNC = "afleet-sync.service"
SUPERVISOR = "afleet-supervisor.service"
NVM_BIN = "node versions/v26.1.0/bin"  # as under a custom NVM_DIR, which only the shell's PATH reveals
# It runs only on the `node` beside it, and answers with the name of that node.
CLAUDE = """#!/usr/bin/env node
cat >/dev/null
printf '{"type": "result", "result": "answered on %s"}\\n' "$NODE_NAME"
"""
NODE = '#!/bin/sh\nNODE_NAME="the nvm node" exec /bin/sh "$@"\n'
FAST_TIMER = "[Timer]\nOnActiveSec=0\nOnUnitInactiveSec=3\nRandomizedDelaySec=0\nAccuracySec=100ms\n"
IDLE_TIMER = "[Timer]\nOnActiveSec=\nOnActiveSec=1d\n"
LOGINCTL = """#!/bin/sh
case $* in
*enable-linger*) echo yes >"$HOME/linger" ;;
show-user*) echo "Linger=$(cat "$HOME/linger")" ;;
esac
"""


@pytest.fixture
def host(machine):
    with enter_namespaces(machine) as host:
        yield host


@pytest.fixture
def desk(second_machine):
    with enter_namespaces(second_machine) as host:
        yield host


@pytest.fixture
def start_manager():
    """Request this fixture after the host's, so that the manager is killed while the namespaces exist."""
    managers = []

    def start(host):
        managers.append(UserManager(host))
        managers[-1].start()
        return managers[-1]

    yield start
    for manager in managers:
        manager.kill()


def set_timer(host, settings):
    host.write(f".config/systemd/user/{TIMER}.d/test.conf", settings)


def run_timer_until(host, manager, condition):
    """Let the timer fire every few seconds until `condition` is true, and its sync has exited."""
    for settings, stop_condition in ((FAST_TIMER, condition), (IDLE_TIMER, lambda: True)):
        set_timer(host, settings)
        manager.run_systemctl("daemon-reload")
        manager.run_systemctl("try-restart", TIMER)
        wait_until(stop_condition)
    wait_until(lambda: manager.show(SYNC) in ("inactive", "failed"))


def count_answers(machine):
    machine.run_afleet("ledger", "sync")
    return sum(message["text"] == "answered on the nvm node" for message in machine.run_json("inbox"))


def test_commits_and_agent_requests_arrive_by_the_timer_and_survive_a_restart(machine, desk, start_manager):
    manager = start_manager(desk)
    set_timer(desk, IDLE_TIMER)
    desk.write(f"{NVM_BIN}/claude", CLAUDE, 0o755)
    desk.write(f"{NVM_BIN}/node", NODE, 0o755)
    desk.write("code/shop/README.md", "")
    shell = {"PATH": f"{desk.home}/{NVM_BIN}:{desk.env['PATH']}"}
    desk.run_afleet("deploy", env=shell)
    # A deploy from a shell without nvm, as over SSH, changes no unit and forgets no program.
    assert "desk: up to date" in desk.run_afleet("deploy", "--force").stdout

    machine.add_project("shop")
    machine.write_repo_file("layers/global/news.md", "From the laptop.\n")
    machine.commit()
    machine.run_afleet("sync")
    machine.run_afleet("agent", "start", "a", "--project", "shop", "--machine", "desk", "--headless")
    machine.run_afleet("agent", "nudge", "a", "First request.")
    machine.run_afleet("ledger", "sync")
    run_timer_until(desk, manager, (desk.claude / "rules/fleet/news.md").exists)
    wait_until(lambda: count_answers(machine) == 1)
    # The answer can precede the end of the sync, so check that its descendants have outlived it.
    assert get_supervisor_pid(desk)
    [runner_lock] = desk.state.glob("agents/*/process.lock")
    assert get_lock_holder(str(runner_lock))
    assert manager.show(SYNC, "Result") == "success"

    # A new service also arrives by the timer, and replaces the supervisor that was started on demand.
    settings = (machine.repo / "inventory/fleet.yaml").read_text()
    machine.write_repo_file("inventory/fleet.yaml", settings + "agents: {max_agents: 5}\n")
    configure_notifications(machine, "http://127.0.0.1:9/closed", "desk")
    machine.run_afleet("sync")
    run_timer_until(desk, manager, (desk.state / "services/supervisor").exists)
    supervisor_lock = desk.state / "agents/supervisor.lock"
    wait_until(lambda: supervisor_lock.read_text().strip() == manager.show(SUPERVISOR, "MainPID"))
    wait_until((desk.state / "services/notify").exists)

    manager.kill()
    machine.run_afleet("agent", "nudge", "a", "Second request.")
    machine.run_afleet("ledger", "sync")
    manager.start()
    assert [manager.show(unit) for unit in (TIMER, SUPERVISOR)] == ["active", "active"]
    wait_until(lambda: count_answers(machine) == 2)
    findings = desk.read_doctor_output(env=shell)
    assert "The sync service is enabled and active in systemd." in findings
    assert "The supervisor service is enabled and active in systemd." in findings
    assert "The notify service is enabled and active in systemd." in findings
    assert "The services' PATH has claude, node, " in findings


def test_a_changed_unit_is_restarted_and_verified_and_doctor_reports_its_state(host, start_manager):
    require_program("tmux")
    manager = start_manager(host)
    host.add_project("shop")
    host.write_repo_file("inventory/fleet.yaml", "format: 1\nagents: {commands: {wait: sleep 600}}\n")
    assert "Linger is off" in host.run_afleet("deploy").stdout
    host.run_afleet("agent", "start", "a", "--project", "shop", "--command", "wait")

    def find_agent_pid():
        return host.run("pgrep", "-xf", "sleep 600", expected_exit_code=None).stdout

    agent_pid = wait_until(find_agent_pid)
    first_pid = manager.show(SUPERVISOR, "MainPID")
    assert "Linger" not in host.run_afleet("deploy", "--force").stdout
    assert manager.show(SUPERVISOR, "MainPID") == first_pid

    host.env["XDG_CACHE_HOME"] = str(host.home / "other cache")  # this variable is in the unit
    host.run_afleet("deploy")
    second_pid = manager.show(SUPERVISOR, "MainPID")
    assert host.env["XDG_CACHE_HOME"] in host.run("cat", f"/proc/{second_pid}/environ").stdout
    assert find_agent_pid() == agent_pid  # its tmux server outlived the first supervisor

    manager.run_systemctl("disable", "--now", SUPERVISOR)
    host.write("new tools/codex", "#!/bin/sh\n", 0o755)
    findings = host.read_doctor_output(env={"PATH": f"{host.home}/new tools:{host.env['PATH']}"})
    assert "The supervisor service is not enabled in systemd." in findings
    assert "The services' PATH lacks codex." in findings
    assert "Linger is off" in findings

    host.write(
        f".config/systemd/user/{SUPERVISOR}.d/test.conf", "[Service]\nEnvironment=AFLEET_PROFILE=gone\n"
    )
    assert (
        "it did not start (exit status" in host.run_afleet("deploy", "--force", expected_exit_code=1).stdout
    )

    assert "afleet agent stop a" in host.run_afleet("uninstall", "--yes").stdout
    assert manager.show(SUPERVISOR) == "inactive"
    assert not list(host.home.glob(".config/systemd/user/*.wants/*"))


def test_missing_manager_is_reported_once_and_linger_is_enabled_once(remote, host, start_manager):
    (host.state / "services/no-manager").unlink()  # the fixture's sync has reported it
    assert "Sync runs when a session starts" in host.run_afleet("deploy", "--force").stdout
    assert "services" not in host.run_afleet("deploy", "--force").stdout
    assert "Neither systemd nor launchd serves this home directory. Sync runs" in host.read_doctor_output()

    manager = start_manager(host)
    set_timer(host, IDLE_TIMER)
    host.write("bin/loginctl", LOGINCTL, 0o755)
    host.env["PATH"] = f"{host.home}/bin:{host.env['PATH']}"
    assert "Enabled linger" in host.run_afleet("deploy").stdout
    linger = host.write("linger", "no\n")
    host.run_afleet("deploy", "--force")
    assert linger.read_text() == "no\n"

    remote.rename(remote.with_name("moved"))
    manager.run_systemctl("start", SYNC, expected_exit_code=1)
    assert "The sync service failed on its last run: exit status 1." in host.read_doctor_output()

    manager.kill()
    assert "No systemd user manager runs" in host.run_afleet("deploy", "--force").stdout
