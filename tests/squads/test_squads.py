"""Squad blueprints, and the commands that read and change them."""

import pytest

from afleet.agents.backends import NAMES
from afleet.repo import squads

BLUEPRINT = """\
project: shop
roles:
  writer: {charter: Write the café's plan., machine: laptop}  # first
  checker: {charter: Check the plan., machine: server}
handoffs:
  - {from: writer, to: checker, approve: true}
  - {from: checker, to: operator}
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "expected_error"),
    [
        ("to: checker", "to: chekcer", 'duo.yaml:6: "chekcer" is not a role. Did you mean "checker"?'),
        ("approve", "aprove", 'Did you mean "approve"?'),
        ("machine: server", "count: 500", "from 0 to 20"),
        ("charter: Check the plan., ", "", 'has no "charter"'),
        ("machine: server", "machine: server, label: gpu", "not both"),
    ],
)
def test_invalid_blueprint_is_reported_and_starts_no_agent(machine, old, new, expected_error):
    machine.write_repo_file("inventory/squads/duo.yaml", BLUEPRINT.replace(old, new))
    assert expected_error in machine.run_afleet("squad", "up", "duo", expected_exit_code=1).stderr
    assert {squad["members"] for squad in machine.run_json("squad", "list")} == {0}


def test_blueprint_with_bom_and_crlf_loads_identically(machine):
    machine.write_repo_file("inventory/squads/a.yaml", BLUEPRINT)
    machine.write_repo_file("inventory/squads/b.yaml", "\ufeff" + BLUEPRINT.replace("\n", "\r\n"))
    unix_blueprint, windows_blueprint = (
        squads.load_blueprint(str(machine.repo), name, NAMES) for name in "ab"
    )
    assert (windows_blueprint.roles, windows_blueprint.handoffs) == (
        unix_blueprint.roles,
        unix_blueprint.handoffs,
    )


def test_scale_commits_a_builtin_blueprint_with_the_new_count(machine):
    machine.run_afleet("squad", "scale", "refine", "planner", "3")
    assert [role["count"] for role in machine.run_json("squad", "status", "refine")["roles"]] == [3, 1]
    assert machine.run_git("status", "--porcelain") == ""
    assert squads.load_blueprint(str(machine.repo), "refine", NAMES).handoffs["planner"] == {"filer": True}
