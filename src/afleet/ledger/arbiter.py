"""Choose and query the arbiter, which assigns a message for a role or label to exactly one agent."""

from contextlib import closing

from afleet.ledger import postgresql_config
from afleet.pack.errors import AfleetError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.ledger.store import Ledger
from afleet.repo import settings
lazy from afleet.ledger.membership import load_offline_keyring
lazy from afleet.ledger.transfer import Transfer
lazy from afleet.ledger.transports.git import GitTransport
lazy from afleet.ledger.transports.postgresql import PostgresTransport


def select_arbiter(root: str) -> str:
    """Return the arbiter for a message that is sent now. Every machine must be able to query it."""
    if not settings.read_remote_url(root):
        return "local"
    return "postgresql" if postgresql_config.is_shared_with_all_machines(root) else "git"


def request_claim(root: str, arbiter: str, key: str, claimant: str) -> str:
    """Claim `key` for `claimant`, and return the first claimant. Raise if `arbiter` is unreachable."""
    with closing(ledger_connection.open_ledger()) as ledger:
        if arbiter == "local":
            return _claim_locally(ledger, key, claimant)
        transport = _create_transport(ledger, root, arbiter)
        keyring = load_offline_keyring(ledger, root)
        with transport:
            return Transfer(ledger, transport, lambda: keyring).claim(key, claimant)


def _claim_locally(ledger: Ledger, key: str, claimant: str) -> str:
    with ledger:
        winner = str(ledger.get(f"claim {key}", claimant))
        ledger.set(f"claim {key}", winner)
    return winner


def _create_transport(ledger: Ledger, root: str, arbiter: str) -> GitTransport | PostgresTransport:
    if arbiter == "postgresql":
        return postgresql_config.create_transport(root)
    if arbiter == "git" and (url := settings.read_remote_url(root)):
        return GitTransport(ledger.state, root, url, interactive=False)
    raise AfleetError(f'The message\'s arbiter is "{arbiter}", which this machine lacks. Run `afleet sync`.')
