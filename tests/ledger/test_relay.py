"""Event relay to an SSH machine that has no access to the git remote."""

import shutil

import pytest

from afleet.ledger import relay
from afleet.pack.ledger.connection import is_published
from afleet.pack.ledger.store import Ledger
from tests.deploy.remote.helpers import write_machine_inventory
from tests.ledger.helpers import list_sent_texts
from tests.support.machine import BIN


@pytest.mark.slow
def test_deploy_exchanges_events(machine, serve):
    [host] = serve(1)
    write_machine_inventory(machine, server="host1")
    machine.commit()
    host.run(f"mkdir -p .local/bin && ln -s {BIN}/afleet .local/bin/afleet")
    machine.run_afleet("deploy", "server")
    host.run(".local/bin/afleet send laptop 'from the server'")
    machine.run_afleet("send", "server", "from the laptop")
    machine.run_afleet("deploy", "server", "--dry-run")
    assert list_sent_texts(machine) == ["from the laptop"]
    machine.run_afleet("deploy", "server")
    assert list_sent_texts(machine) == ["from the laptop", "from the server"]
    assert "from the laptop" in host.run(".local/bin/afleet inbox")
    assert "published" in host.run(".local/bin/afleet inbox --sent")
    for flags in ([], ["--files-only"]):
        initial_count = host.commands()
        machine.run_afleet("deploy", "server", *flags)
        assert host.commands() - initial_count <= 4


def test_relay_recovers_from_a_lost_ledger_on_either_side(tmp_path):
    def list_kinds(ledger):
        return sorted(event.kind for event in ledger.select_events("1"))

    def relay_events():
        laptop = Ledger(f"{tmp_path}/laptop", "laptop")
        server = Ledger(f"{tmp_path}/server", "server")
        relay.exchange_with_machine(laptop, "server", lambda offer: relay.answer_offer(server, offer))
        return laptop, server

    laptop, server = relay_events()
    laptop.append("x.a", {})
    event = server.append("x.b", {})
    assert not is_published(server, event.origin, event.seq)
    relay_events()
    assert is_published(server, event.origin, event.seq)
    assert [event.machine for event in laptop.select_events_after(laptop.origin, 0)] == ["laptop", "server"]
    shutil.rmtree(tmp_path / "server")
    laptop, server = relay_events()
    assert list_kinds(server) == ["x.a", "x.b"]
    server.append("x.c", {})
    relay_events()
    shutil.rmtree(tmp_path / "laptop")
    laptop, server = relay_events()
    assert "x.c" in list_kinds(laptop)
