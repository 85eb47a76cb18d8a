"""Each kind of edit on eight SSH hosts, beside Ansible's `synchronize`."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from bench import edits, workload
from bench.harness import Contender, Home, measure_once, open_scratch_directory, require_program
from bench.suites.ssh import HOSTS, create_ansible_contender, create_deploy_contender
from bench.table import Cost, Row
from tests.support.sshd import SshHost, start_ssh_hosts


def measure_rows(rounds: int) -> Iterator[Row]:
    require_program("rsync")
    for count in workload.SIZES:
        with open_scratch_directory() as directory:
            home = Home(directory)
            with start_ssh_hosts(HOSTS, home.path) as hosts:
                yield from measure_file_count(count, home, hosts, max(1, rounds // 2))


def measure_file_count(count: int, home: Home, hosts: list[SshHost], rounds: int) -> Iterator[Row]:
    subject = create_deploy_contender(home, hosts, count)
    rendered = {f".claude/{path}": text for path, text in workload.get_expected_files(count).items()}
    peer = create_ansible_contender(home, hosts, rendered)
    homes = [host.home for host in hosts]
    peer_targets = [path / "synchronized" for path in homes]
    editors = {
        "fleet": edits.Editor(subject, home.path / "fleet", lambda edit: edit.fleet, homes, count),
        "rendered": edits.Editor(
            peer, home.path / "rendered", lambda edit: edit.deployed, peer_targets, count
        ),
    }
    for contender in (subject, peer):
        home.run(*contender.command)
    for kind in edits.KINDS:
        if kind == edits.PULLED_COMMIT:
            for name, editor in editors.items():
                editor.add_remote(home.path / f"{name}.git")
                editor.contender = prepend_pull(editor.contender, home.path / name)
        pair = [editor.create_contender(kind) for editor in editors.values()]
        # A run takes seconds, so there is no warm-up, and each run gives both time and memory.
        runs = [[measure_once(contender) for contender in pair] for _ in range(rounds)]
        for editor in editors.values():
            editor.verify_targets()
        cost, peer_cost = (
            Cost(statistics.median(run.seconds for run in costs), max(run.megabytes for run in costs))
            for costs in zip(*runs, strict=True)
        )
        case = f"{HOSTS} SSH hosts, {count:,} files, {kind}"
        yield Row(case, cost, peer.name, peer_cost, edits.get_goal(kind, count))


def prepend_pull(contender: Contender, clone: Path) -> Contender:
    script = 'git -C "$0" pull -q --ff-only && exec "$@"'
    return contender._replace(command=["/bin/sh", "-c", script, clone, *contender.command])
