"""Eight SSH hosts with nothing to do, beside Ansible's `synchronize`."""

import json
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from bench import workload
from bench.delay_proxy import start_delay_proxy
from bench.harness import (
    BenchmarkError,
    Contender,
    Home,
    compare_contenders,
    open_scratch_directory,
    require_program,
)
from bench.table import Row
from tests.support.sshd import SshHost, start_ssh_hosts

HOSTS = 8
MAX_COMMANDS = 4
ROUND_TRIP_MILLISECONDS = 30
NEW_CONNECTION_GOAL = 0.4
REUSED_CONNECTION_GOAL = 0.5
DELAY_GOAL = 1.0


def measure_rows(rounds: int) -> Iterator[Row]:
    require_program("rsync")
    for count in workload.SIZES:
        with open_scratch_directory() as directory:
            home = Home(directory)
            with start_ssh_hosts(HOSTS, home.path) as hosts:
                yield from measure_file_count(count, home, hosts, rounds)


def create_deploy_contender(home: Home, hosts: list[SshHost], count: int) -> Contender:
    """Create a fleet of `hosts` with `count` files, and return the deploy to all of them."""
    workload.create_fleet(home, count, {"laptop": {}} | {host.name: {"ssh": host.name} for host in hosts})
    names = [host.name for host in hosts]
    return Contender("afleet", home, [require_program("afleet"), "deploy", "--files-only", *names])


def measure_file_count(count: int, home: Home, hosts: list[SshHost], rounds: int) -> Iterator[Row]:
    subject = create_deploy_contender(home, hosts, count)
    expected = workload.get_expected_files(count)
    peer = create_ansible_contender(home, hosts, expected)
    for contender, target in ((subject, ".claude"), (peer, "synchronized")):
        home.run(*contender.command)
        for host in hosts:
            workload.verify_files(contender.name, host.home / target, expected)

    before = [host.commands() for host in hosts]
    home.run(*subject.command)
    commands = max(host.commands() - earlier for host, earlier in zip(hosts, before, strict=True))
    if commands > MAX_COMMANDS:
        raise BenchmarkError(f"afleet ran {commands} commands on one host, and {MAX_COMMANDS} is the limit.")
    if home.run(*peer.command).count("changed=0") != HOSTS:
        raise BenchmarkError("Ansible still finds something to do.")
    case = f"{HOSTS} SSH hosts, {count:,} files, nothing to do"

    def compare_case(details: str, goal: float, reuses_connections: bool) -> Row:
        peer = create_ansible_contender(home, hosts, {}, reuses_connections)
        with share_connections(hosts) if reuses_connections else ExitStack():
            if reuses_connections:
                home.run(*subject.command)
            login_count = count_logins(hosts)
            row = compare_contenders(f"{case}{details}", subject, peer, goal=goal, rounds=rounds)
            # Both sides run once for the warm-up, and once in each round.
            expected_count = 0 if reuses_connections else 2 * HOSTS * (rounds + 1)
            if (actual_count := count_logins(hosts) - login_count) != expected_count:
                raise BenchmarkError(f"{row.case}: {actual_count} logins instead of {expected_count}.")
        return row

    yield compare_case(f" (commands per host: {commands})", NEW_CONNECTION_GOAL, reuses_connections=False)
    yield compare_case(", connections reused", REUSED_CONNECTION_GOAL, reuses_connections=True)
    with delay_connections(hosts):
        delay = f", {ROUND_TRIP_MILLISECONDS} ms round trip"
        yield compare_case(delay, DELAY_GOAL, reuses_connections=False)
        yield compare_case(f"{delay}, connections reused", DELAY_GOAL, reuses_connections=True)


def count_logins(hosts: list[SshHost]) -> int:
    return sum((host.directory / "log").read_text().count("Accepted publickey") for host in hosts)


@contextmanager
def share_connections(hosts: list[SshHost]) -> Iterator[None]:
    """Enable a persistent ControlMaster in the SSH config that both sides read."""
    config = hosts[0].config
    original = config.read_text()
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        config.write_text(f"ControlMaster auto\nControlPath {directory}/%h\nControlPersist 600\n{original}")
        try:
            yield
        finally:
            for host in hosts:
                subprocess.run(["ssh", "-F", config, "-O", "exit", host.name], capture_output=True)
            config.write_text(original)


@contextmanager
def delay_connections(hosts: list[SshHost]) -> Iterator[None]:
    """Route both sides through a delaying proxy, by changing each host's port."""
    with ExitStack() as stack:
        for host in hosts:
            target = (host.address, host.port)
            host.port = stack.enter_context(start_delay_proxy(target, ROUND_TRIP_MILLISECONDS / 1000))
            pattern = rf"(HostName {re.escape(host.address)}\n  Port )\d+"
            host.config.write_text(re.sub(pattern, rf"\g<1>{host.port}", host.config.read_text()))
        (hosts[0].client / "known_hosts").write_text("".join(host.known_hosts_line for host in hosts))
        yield


def create_ansible_contender(
    home: Home, hosts: list[SshHost], rendered: dict[str, str], reuses_connections: bool = False
) -> Contender:
    for path, text in rendered.items():
        home.write(f"rendered/{path}", text)
    inventory = {
        host.name: {
            "ansible_host": host.address,
            "ansible_port": host.port,
            "ansible_user": host.user,
            "ansible_ssh_common_args": f"-F {host.config}",
            # Empty, because the default names a control socket of Ansible's own and adds compression.
            "ansible_ssh_args": "",
            "ansible_python_interpreter": "/usr/bin/python3",
            "ansible_remote_tmp": f"{host.home}/.ansible",
            "target": f"{host.home}/synchronized/",
        }
        for host in hosts
    }
    # `delete`, because afleet also removes what left the repo.
    copy = {"src": f"{home.path}/rendered/", "dest": "{{ target }}", "delete": True, "use_ssh_args": True}
    copy["ssh_connection_multiplexing"] = reuses_connections  # otherwise it passes `-S none`
    copy["rsync_opts"] = ["--exclude=/.git"]
    play = {"hosts": "all", "gather_facts": False, "tasks": [{"ansible.posix.synchronize": copy}]}
    home.write("hosts.json", json.dumps({"all": {"hosts": inventory}}))
    home.write("play.yaml", json.dumps([play]))
    command = [require_program("ansible-playbook"), "--forks", str(HOSTS), "-i", "hosts.json", "play.yaml"]
    return Contender(f"Ansible {home.version('ansible-playbook')} `synchronize`", home, command)
