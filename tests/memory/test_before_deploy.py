"""The memory commands on a machine that has no deploy."""

from tests.ledger.helpers import open_machine_ledger


def test_memory_commands_use_the_inventory_before_the_first_deploy(machine):
    machine.write_repo_file("inventory/projects.yaml", "projects: {diary: {path: ~/diary, share: false}}")
    directory = machine.write("diary/README.md", "").parent
    assert machine.run_json("history", "--all") == []
    machine.run_afleet("decide", "Write daily", cwd=directory)
    assert [entry["text"] for entry in machine.run_json("history", "--project", "diary")] == ["Write daily"]
    assert list(open_machine_ledger(machine).select_events("1")) == []
