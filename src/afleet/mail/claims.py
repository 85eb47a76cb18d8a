"""Claim messages to a role or label for an agent, from the arbiter that each message names."""

import logging
import math
import sys
from contextlib import ExitStack, closing
from functools import partial
from threading import Event

from afleet.pack.errors import AfleetError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.mail import agent_inbox
lazy from afleet.ledger import postgresql_config
lazy from afleet.ledger.arbiter import request_claim
lazy from afleet.ledger.membership import load_offline_keyring
lazy from afleet.ledger.transfer import Transfer

POLL_INTERVAL_SECONDS = 0.25  # keeps an idle supervisor's CPU use negligible

logger = logging.getLogger(__name__)
# By fleet repo root. Connecting to the PostgreSQL server takes many times as long as a claim.
_open_connections: dict[str, tuple[Transfer, ExitStack]] = {}


def run_claim_loop(root: str, stop: Event) -> None:
    """Claim mail for interactive agents until `stop` is set. It needs a thread: an arbiter can be slow."""
    with closing(ledger_connection.open_ledger()) as ledger:
        for _ in agent_inbox.watch_ledger(ledger, math.inf, stop, POLL_INTERVAL_SECONDS):
            try:
                agent_inbox.claim_for_idle_agents(ledger, partial(claim_message, root))
            except AfleetError as error:  # for example, the ledger is locked
                logger.info("Could not claim mail: %s", error)
                print(error, file=sys.stderr, flush=True)


def claim_message(root: str, arbiter: str, key: str, claimant: str) -> str:
    """Claim `key` for `claimant` at `arbiter`, and return the first claimant."""
    if arbiter != "postgresql":
        return request_claim(root, arbiter, key, claimant)
    if root in _open_connections:
        transfer, cleanup = _open_connections[root]
        try:
            return transfer.claim(key, claimant)
        except AfleetError as error:  # the server may have restarted, or the fleet key may have changed
            logger.info("Reconnecting to the PostgreSQL server, after: %s", error)
            del _open_connections[root]
            cleanup.close()
    transfer, cleanup = _connect_to_server(root)
    _open_connections[root] = (transfer, cleanup)
    return transfer.claim(key, claimant)


def _connect_to_server(root: str) -> tuple[Transfer, ExitStack]:
    """Return a transfer over a new connection, and the stack that closes it."""
    with ExitStack() as cleanup:
        ledger = cleanup.enter_context(closing(ledger_connection.open_ledger()))
        keyring = load_offline_keyring(ledger, root)
        transport = cleanup.enter_context(postgresql_config.create_transport(root))
        return Transfer(ledger, transport, lambda: keyring), cleanup.pop_all()
