"""A removed machine can neither read nor publish later events, even through a stale clone."""

import json

import pyrage
import pytest

from afleet.ledger import batches
from afleet.ledger.transports.git import GitTransport
from afleet.ledger.transports.postgresql import PostgresTransport
from afleet.pack.ledger import exchange_trigger
from afleet.pack.ledger.store import Ledger
from tests.ledger.helpers import (
    list_ledger_refs,
    list_sent_texts,
    open_machine_ledger,
    store_message,
    sync_ledgers,
)
from tests.support.machine import BIN
from tests.support.postgres import postgres, stop_live  # noqa: F401
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def lost_machine(machine, second_machine, remote, new_machine):
    """A third member, with `identity`, the fleet key that it keeps after its removal."""
    lost_machine = new_machine("lost")
    lost_machine.run_afleet("join", remote, lost_machine.repo, "--machine", "lost")
    machine.run_afleet("machine", "approve", "lost", "--yes")
    for member in (lost_machine, second_machine):
        member.run_git("pull", "-q", remote, "main")
    [path] = lost_machine.repo.glob("secrets/afleet-ledger-*.age")
    lost_machine.identity = pyrage.x25519.Identity.from_str(
        lost_machine.run_afleet("secret", "get", path.stem).stdout
    )
    return lost_machine


def open_git_transport(machine, remote):
    return GitTransport(str(machine.state), str(machine.repo), str(remote), False)


def decrypt_texts(transport, identity):
    """Return the mail on `transport` that `identity` decrypts, bypassing afleet's membership checks."""
    decrypted_texts = []
    with transport:
        for batch in (batch for stream in transport.fetch({}) for batch in stream.batches):
            try:
                events = batches.decode_batch(pyrage.decrypt(batch.data, [identity])).events
            except pyrage.DecryptError:
                continue
            decrypted_texts += [event.body["text"] for event in events if event.kind == "mail.sent"]
    return sorted(decrypted_texts)


def publish_unchecked(transport, machine, text):
    """Publish a message as an afleet without membership checks would."""
    event = store_message(machine, text)
    event.origin = text.encode().hex()
    event.seq = 1
    [data] = batches.encode_batches([event])
    with transport:
        transport.publish(event.origin, "", [pyrage.encrypt(data, [machine.identity.to_public()])])


def is_published(machine, transport):
    ledger = open_machine_ledger(machine)
    remote_seqs = json.loads(ledger.get(f"carrier {transport.name}", "{}")).get("held", {})
    return remote_seqs.get(ledger.origin) == ledger.get_last_seq(ledger.origin)


def remove_lost_machine(machine, remote):
    machine.run_afleet("machine", "remove", "lost", "--yes")
    machine.run_git("push", "-q", remote, "main")


def test_removal_holds_on_git_for_a_diverged_clone(machine, second_machine, lost_machine, remote):
    store_message(lost_machine, "before")
    sync_ledgers(lost_machine)
    second_machine.write_repo_file("overlays/all/claude/unpushed.md", "")
    second_machine.commit()
    remove_lost_machine(machine, remote)
    publish_unchecked(open_git_transport(lost_machine, remote), lost_machine, "refused")
    assert "removed" in lost_machine.run_afleet("ledger", "sync").stdout
    sync_ledgers(machine)
    store_message(second_machine, "after")
    result = second_machine.run_afleet("ledger", "sync")
    assert 'Refused 1 event from the removed machine "lost"' in result.stdout
    sync_ledgers(machine)
    assert list_sent_texts(machine) == list_sent_texts(second_machine) == ["after", "before"]
    assert decrypt_texts(open_git_transport(lost_machine, remote), lost_machine.identity) == [
        "before",
        "refused",
    ]

    # The removed machine cannot publish its earlier events again, so the members do.
    machine.run_git("push", "-q", remote, *(f":{ref}" for ref in list_ledger_refs(machine, remote)))
    (machine.state / "ledger").rename(machine.state / "old-ledger")
    sync_ledgers(second_machine, machine)
    assert list_sent_texts(machine) == ["after", "before"]


def test_removal_holds_on_postgresql_for_a_stale_clone(
    machine,
    second_machine,
    lost_machine,
    remote,
    postgres,  # noqa: F811
):
    def open_server():
        return PostgresTransport(postgres.url.encode())

    postgres.use(machine)
    second_machine.run_git("pull", "-q", remote, "main")
    sync_ledgers(second_machine)
    second_machine.run_afleet("send", "operator", "before")
    wait_until(lambda: decrypt_texts(open_server(), lost_machine.identity) == ["before"])
    (
        machine.state / exchange_trigger.HAS_SERVER_FLAG[1:]
    ).unlink()  # so that only the remote shows the removal
    remove_lost_machine(machine, remote)
    store_message(second_machine, "after")
    publish_unchecked(open_server(), lost_machine, "refused")
    wait_until(lambda: is_published(second_machine, open_server()))
    sync_ledgers(machine)
    machine.run_afleet("send", "operator", "from the laptop")
    wait_until(
        lambda: (
            list_sent_texts(machine)
            == list_sent_texts(second_machine)
            == ["after", "before", "from the laptop"]
        )
    )
    assert decrypt_texts(open_server(), lost_machine.identity) == ["before", "refused"]
    for member in (machine, second_machine):
        stop_live(member)


def test_live_loop_waits_while_an_unknown_key_cannot_be_verified(
    machine,
    second_machine,
    lost_machine,
    remote,
    postgres,  # noqa: F811
):
    postgres.use(machine)
    second_machine.run_git("pull", "-q", remote, "main")
    sync_ledgers(second_machine)
    remove_lost_machine(machine, remote)
    wait_until(lambda: postgres.sql("SELECT to_regclass('afleet1_batches')") != [(None,)])
    wait_until(lambda: postgres.sql("SELECT 1 FROM afleet1_batches"))
    remote.rename(remote.with_name("unreachable"))
    second_machine.run_afleet("send", "operator", "after")
    wait_until(lambda: "may have been removed" in open_machine_ledger(second_machine).get("live trouble", ""))
    remote.with_name("unreachable").rename(remote)
    wait_until(lambda: list_sent_texts(machine) == ["after"])
    assert decrypt_texts(PostgresTransport(postgres.url.encode()), lost_machine.identity) == []
    for member in (machine, second_machine):
        stop_live(member)


def test_stale_clone_relays_no_events_to_a_removed_ssh_machine(machine, second_machine, remote, serve):
    [host] = serve(1)
    machine.run_afleet("machine", "add", "server", "--ssh", "host1")
    host.run(f"mkdir -p .local/bin && ln -s {BIN}/afleet .local/bin/afleet")
    machine.run_git("push", "-q", remote, "main")
    second_machine.run_git("pull", "-q", remote, "main")
    second_machine.run_afleet("machine", "remove", "server", "--yes")
    second_machine.run_git("push", "-q", remote, "main")
    store_message(machine, "after")
    assert "removed" in machine.run_afleet("deploy", "server", "--files-only", expected_exit_code=None).output
    assert not list(Ledger(f"{host.home}/.local/state/afleet", "server").select_events("kind = 'mail.sent'"))


def test_name_can_be_reused_after_concurrent_removals(
    machine, second_machine, lost_machine, remote, new_machine
):
    second_machine.run_afleet("machine", "remove", "laptop", "--yes")  # its new key is known to `lost`
    machine.run_afleet("machine", "remove", "lost", "--yes")
    second_machine.run_git("push", "-q", remote, "main:proposal")  # an unmerged branch removes nobody
    machine.run_git("push", "-q", remote, "main")
    store_message(second_machine, "held")
    assert "Events wait" in second_machine.run_afleet("ledger", "sync").stdout
    sync_ledgers(machine)

    second_machine.run_git("fetch", "-q", remote, "main")
    second_machine.run_git("reset", "-q", "--hard", "FETCH_HEAD")
    replacement = new_machine("lost", "replacement")
    replacement.run_afleet("join", remote, replacement.repo, "--machine", "lost")
    machine.run_afleet("machine", "approve", "lost", "--yes")
    replacement.run_git("pull", "-q", remote, "main")
    store_message(replacement, "accepted")
    publish_unchecked(open_git_transport(lost_machine, remote), lost_machine, "refused")
    sync_ledgers(replacement, second_machine, machine)
    assert list_sent_texts(machine) == list_sent_texts(second_machine) == ["accepted", "held"]
