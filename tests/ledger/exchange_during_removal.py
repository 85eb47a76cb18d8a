"""A script: exchange events for the fleet repo argv[1], and remove "desk" while the push is delayed."""

import subprocess
import sys
import time
import types

from afleet.ledger import exchange
from afleet.pack.ledger.connection import open_ledger


def remove_machine_instead_of_sleeping(seconds):
    subprocess.run(["afleet", "machine", "remove", "desk"], check=True)
    open_ledger().set(exchange.LAST_PUSH_TIME_KEY, 0)


if __name__ == "__main__":
    # time.sleep itself is not patched, because subprocess calls it while it waits for git.
    exchange.time = types.SimpleNamespace(time=time.time, sleep=remove_machine_instead_of_sleeping)
    exchange.MIN_PUSH_INTERVAL_SECONDS = 3600
    exchange.sync_events(sys.argv[1], print, interactive=False)
