"""Helpers that inspect and exchange the ledgers of test machines."""

from afleet.pack.ledger import TOPICS
from afleet.pack.ledger.store import Ledger


def open_machine_ledger(machine):
    return Ledger(str(machine.state), machine.name)


def list_sent_texts(machine):
    """Return the texts of the `mail.sent` events, in which a message that was stored twice appears twice."""
    return sorted(
        event.body["text"] for event in open_machine_ledger(machine).select_events("kind = 'mail.sent'")
    )


def store_message(machine, text):
    """Append a message without starting an exchange, unlike `afleet send`."""
    body = {"id": text, "from": f"machine:{machine.name}", "to": "operator", "text": text, "priority": 2}
    return open_machine_ledger(machine).append("mail.sent", body)


def sync_ledgers(*machines):
    for machine in machines:
        machine.run_afleet("ledger", "sync")


def list_ledger_refs(machine, remote):
    return machine.run_git("for-each-ref", "--format=%(refname)", "refs/afleet/ledger", cwd=remote).split()


def dump_state_tables(ledger):
    """Return the sorted rows of each topic's tables."""
    tables = [row[0] for row in ledger.db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    return {
        table: sorted(map(tuple, ledger.db.execute(f"SELECT * FROM {table}")), key=repr)
        for table in tables
        if table.startswith(tuple(TOPICS))
    }


def create_ledgers(directory, *names):
    return [Ledger(f"{directory}/{name}", name) for name in names]


def exchange_events(*ledgers):
    """Copy events between `ledgers`, in this process, until none is new."""
    for ledger in ledgers:
        ledger.flush_checkpoints()
    while sum(
        target.ingest_events(list(source.select_events("1"))) for source in ledgers for target in ledgers
    ):
        pass
