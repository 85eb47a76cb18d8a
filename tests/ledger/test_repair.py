"""Detection and repair of a damaged ledger.db."""

import gc
import shutil

import pytest

from tests.ledger.helpers import list_sent_texts, open_machine_ledger, store_message, sync_ledgers


def corrupt_page(machine, table):
    """Overwrite the first page of `table`, or if that is empty, the first page of the file."""
    db = open_machine_ledger(machine).db
    page = 1
    if table:
        [[page]] = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,))
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    db.close()
    gc.collect()  # closes this process's connections
    with (machine.state / "ledger/ledger.db").open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)


@pytest.mark.slow
@pytest.mark.parametrize("table", ["mail", "meta", ""])
def test_repair_recovers_readable_or_published_events(machine, second_machine, table):
    store_message(second_machine, "published")
    sync_ledgers(second_machine)
    store_message(second_machine, "waiting")
    note = {"project": "diary", "time": 1, "text": "private"}
    open_machine_ledger(second_machine).write_checkpoint("memory.note", "key", note, share=False)
    assert "not damaged" in second_machine.run_afleet("ledger", "repair").stdout
    corrupt_page(second_machine, table)
    failing_commands = [["inbox"], ["send", "laptop", "hello"]]
    if table != "mail":
        failing_commands.append(["sync"])
    for command in failing_commands:
        assert "afleet ledger repair" in second_machine.run_afleet(*command, expected_exit_code=1).output

    output = second_machine.run_afleet("ledger", "repair").stdout
    [damaged_copy] = second_machine.state.glob("ledger/damaged-*/ledger.db")
    assert str(damaged_copy.parent) in output
    assert ("could not be read" in output) == (not table)
    second_machine.run_afleet("sync")
    sync_ledgers(machine)
    expected_texts = ["published", "waiting"] if table else ["published"]
    expected_notes = ["private"] if table else []
    assert list_sent_texts(machine) == list_sent_texts(second_machine) == expected_texts
    assert [entry["text"] for entry in second_machine.run_json("history", "--all")] == expected_notes
    assert machine.run_json("history", "--all") == []


def truncate_file(path, size):
    with path.open("r+b") as file:
        file.truncate(size)


LOSS_SCENARIOS = {
    "empty": lambda path, backup: truncate_file(path, 0),
    "half": lambda path, backup: truncate_file(path, path.stat().st_size // 2),
    "last byte": lambda path, backup: truncate_file(path, path.stat().st_size - 1),
    "deleted": lambda path, backup: path.unlink(),
    "directory deleted": lambda path, backup: shutil.rmtree(path.parent),
    "older copy": lambda path, backup: path.write_bytes(backup),
}


def read_database(machine):
    gc.collect()  # closes this process's connections, which checkpoints the write-ahead log
    return (machine.state / "ledger/ledger.db").read_bytes()


@pytest.mark.slow
def test_lost_events_are_detected_then_refetched(machine, remote, subtests):
    expected = []
    for name, lose_events in LOSS_SCENARIOS.items():
        with subtests.test(name):
            backup = read_database(machine)
            expected = sorted([*expected, store_message(machine, name).body["text"]])
            sync_ledgers(machine)
            read_database(machine)
            lose_events(machine.state / "ledger/ledger.db", backup)
            # Opening the ledger must not hide the loss by creating a new database.
            machine.run_afleet("inbox", expected_exit_code=None)
            assert "afleet ledger repair" in machine.run_afleet("doctor", expected_exit_code=1).output
            assert "not damaged" not in machine.run_afleet("ledger", "repair").stdout
            assert list_sent_texts(machine) == expected
            assert "not damaged" in machine.run_afleet("ledger", "repair").stdout
