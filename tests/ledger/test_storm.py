"""Eight machines exchange concurrently, while syncs are killed and the remote is intermittent."""

import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from afleet.repo.edit import open_edit
from tests.ledger.helpers import dump_state_tables, list_ledger_refs, list_sent_texts, open_machine_ledger
from tests.support.machine import BIN

MACHINE_COUNT = 8
ROUND_COUNT = 5
MESSAGES_PER_ROUND = 40
SEND_MESSAGES = Path(__file__).with_name("send_messages.py")
# Kills the sync that called it, before or after running the real git.
KILLING_GIT_SCRIPT = """#!/bin/sh
case " $* " in *" $KILL_AT "*)
    [ "$KILL_WHEN" = before ] || /usr/bin/git "$@"
    kill -9 "$PPID"; exit 1 ;;
esac
exec /usr/bin/git "$@"
"""


def enroll_members(machine, remote, members):
    def create_key(member):
        code = "from afleet.vault import keys; print(keys.ensure_machine_key())"
        return member.run(sys.executable, "-c", code).stdout.strip()

    public_keys = list(map(create_key, members))
    with open_edit(str(machine.repo), "Admit the homes") as edit:
        for member, public_key in zip(members, public_keys, strict=True):
            edit.set_key("inventory/machines.yaml", ["machines", member.name], {"key": public_key})
    machine.run_afleet("secret", "rekey")
    machine.run_git("push", remote, "main")
    for member in members:
        member.run_git("clone", "-qb", "main", remote, member.repo, cwd=member.home)
        member.write(".config/afleet/machine.json", {"machine": member.name, "repo": str(member.repo)})


@pytest.mark.slow
def test_messages_arrive_exactly_once_through_an_encrypted_remote(machine, remote, new_machine):
    members = [new_machine(f"homestead{number}") for number in range(MACHINE_COUNT)]
    enroll_members(machine, remote, members)
    branches = machine.run_git("for-each-ref", "refs/heads", cwd=remote)
    stub_directory = machine.write("killer/git", KILLING_GIT_SCRIPT, 0o755).parent
    real_remote = remote.rename(remote.with_name("real.git"))
    stop_toggling = threading.Event()
    exit_codes = []

    def toggle_remote():
        while True:
            remote.symlink_to(real_remote)
            if stop_toggling.wait(1):
                return
            remote.unlink()
            stop_toggling.wait(0.3)

    def list_messages(member, round_number):
        return [f"confidential {member.name} {round_number} {number}" for number in range(MESSAGES_PER_ROUND)]

    def send_while_syncing(member):
        rng = random.Random(member.name)
        for round_number in range(ROUND_COUNT):
            step = rng.choice(["fetch", "fast-import", "push", "push", "none"])
            env = {"PATH": f"{stub_directory}:{member.env['PATH']}", "KILL_AT": step}
            env["KILL_WHEN"] = rng.choice(["before", "after"])
            streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
            with subprocess.Popen(
                [BIN / "afleet", "ledger", "sync"], env=member.env | env, **streams
            ) as sync:
                timer = threading.Timer(rng.uniform(0.3, 5), sync.kill)
                timer.start()
                member.run(sys.executable, SEND_MESSAGES, *list_messages(member, round_number))
                assert b"bug" not in sync.communicate()[1]
                timer.cancel()
            exit_codes.append(sync.returncode)

    toggle_thread = threading.Thread(target=toggle_remote)
    toggle_thread.start()
    with ThreadPoolExecutor(MACHINE_COUNT) as pool:
        try:
            list(pool.map(send_while_syncing, members))
        finally:
            stop_toggling.set()
            toggle_thread.join()
        for _ in range(2):
            list(pool.map(lambda member: member.run_afleet("ledger", "sync"), members))

    assert -signal.SIGKILL in exit_codes
    sent = sorted(
        text
        for member in members
        for round_number in range(ROUND_COUNT)
        for text in list_messages(member, round_number)
    )
    assert len(sent) == 1600
    assert all(list_sent_texts(member) == sent for member in members)
    assert all(
        dump_state_tables(open_machine_ledger(member)) == dump_state_tables(open_machine_ledger(members[0]))
        for member in members
    )
    assert all(member.run_git("status", "--porcelain") == "" for member in members)
    assert machine.run_git("for-each-ref", "refs/heads", cwd=real_remote) == branches

    ledger_refs = list_ledger_refs(machine, real_remote)
    names = machine.run_git("rev-list", "--objects", "--no-object-names", *ledger_refs, cwd=real_remote)
    dump = subprocess.run(
        ["git", "-C", real_remote, "cat-file", "--batch"], input=names.encode(), capture_output=True
    )
    remote_data = dump.stdout + " ".join(ledger_refs).encode()
    assert remote_data.count(b" blob ") == remote_data.count(b"age-encryption.org/v1") >= MACHINE_COUNT
    for word in ("confidential", "homestead", "laptop", "operator", "mail.sent", "example.invalid"):
        assert word.encode() not in remote_data
    assert set(
        machine.run_git("log", "--format=%an %cn %at %ct %s", *ledger_refs, cwd=real_remote).splitlines()
    ) <= {
        "afleet afleet 0 0",
        "afleet afleet 0 0 ",
    }
