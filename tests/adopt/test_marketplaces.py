"""A second machine installs the plugins that the first one had before its adoption."""

import pytest

from tests.support.claude import CLAUDE, get_client_command
from tests.support.marketplaces import create_marketplace, enable_installation, list_loaded_skills


@pytest.mark.slow
def test_second_machine_loads_adopted_plugins(machine, create_second_machine):
    get_client_command()
    outside = create_marketplace(machine, "code/market", "outside", ["lint"])
    machine.write(outside / "unrelated.txt", "not part of a plugin\n")
    inside = create_marketplace(machine, ".claude/market", "inside", ["docs"])
    for directory, plugin_id in ((outside, "lint@outside"), (inside, "docs@inside")):
        machine.run(CLAUDE, "plugin", "marketplace", "add", directory)
        machine.run(CLAUDE, "plugin", "install", plugin_id)
    machine.edit_settings(lambda settings: settings["extraKnownMarketplaces"].pop("inside"))
    machine.run_afleet("adopt", "--yes")
    assert "unrelated" not in machine.run_git("ls-files")
    assert "pending" not in machine.run_afleet("deploy").output
    assert machine.settings["extraKnownMarketplaces"]["outside"]["source"]["path"] == str(outside)
    assert machine.run_json("adopt", "--dry-run")["taken"] == []

    desk = create_second_machine()
    outside.rename(machine.home / "unreachable")
    inside.rename(machine.home / "also unreachable")
    enable_installation(desk)
    desk.run_afleet("deploy", "desk")
    assert list_loaded_skills(desk) == {"lint-first", "docs-first"}
