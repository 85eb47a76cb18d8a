"""The console's hold on the live loop."""

import os
import select
from unittest import mock

from afleet.ledger import live_delivery
from afleet.pack.ledger import exchange_trigger


def test_loop_is_woken_repeatedly_so_that_it_is_never_idle(machine, monkeypatch):
    monkeypatch.setattr(live_delivery, "IDLE_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(live_delivery, "TAKEOVER_INTERVAL_SECONDS", 0.01)
    machine.write(f"{machine.state}{exchange_trigger.HAS_SERVER_FLAG}", "")
    fifo_path = f"{machine.state}{exchange_trigger.WAKEUP_FIFO}"
    os.mkfifo(fifo_path)
    with (
        open(fifo_path, "r+b", buffering=0) as fifo,
        mock.patch.dict(os.environ, machine.env, clear=True),
        live_delivery.keep_loop_running(),
    ):
        for _ in range(3):
            assert select.select([fifo], [], [], 30)[0]
            assert fifo.read(1) == b"."
