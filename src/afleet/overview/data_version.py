"""Detect that the fleet's state has changed."""

import hashlib
from contextlib import closing

from afleet.agents import supervisor_process
from afleet.guards.clearances import list_clearances
from afleet.overview import local_machine, sources
from afleet.overview.remote_fetch import get_fetch_state
from afleet.pack.guards import audit
from afleet.pack.ledger import connection as ledger_connection
from afleet.repo import machine_config


def get_data_version(repo: str | None = None) -> str:
    """Return a hash that changes whenever the data of any page does."""
    root = machine_config.find_repo(repo)
    with closing(ledger_connection.open_ledger()) as ledger:
        query = "SELECT name, value FROM meta WHERE name GLOB 'published *' OR name IN ('clock', 'layout')"
        metadata = [tuple(row) for row in ledger.db.execute(query)]
        last_event_rowid = ledger.db.execute("SELECT max(rowid) FROM events").fetchone()[0]
    audit_log_paths = [ledger.state + name for name in (audit.LOG_FILE, audit.ROTATED_LOG_FILE)]
    fetch = get_fetch_state()
    inputs = (
        metadata,
        last_event_rowid,
        supervisor_process.get_supervisor_pid(ledger.state),  # without it, no event reports an agent's exit
        local_machine.read_fingerprint(root),  # includes the fleet repo's files
        local_machine.get_last_result(),
        (fetch.error, bool(fetch.succeeded_at)),
        sources.read_signatures([*sources.list_ref_paths(root), *audit_log_paths]),
        list_clearances(),
    )
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]
