"""Importing the fleet.yaml of the agent-fleet package."""

import pytest
import yaml

ENTRY = "  - name: shop\n    repo: me/shop\n    path: ../code/shop\n    template: python-uv\n"
VALID_FILE = "fleet:\n" + ENTRY


def read_projects(machine):
    return (yaml.safe_load((machine.repo / "inventory/projects.yaml").read_text()) or {}).get("projects")


@pytest.mark.parametrize("text", [VALID_FILE, "\ufeff" + VALID_FILE.replace("\n", " \r\n\r\n")])
def test_projects_are_registered_once(machine, text):
    file = machine.write("old/fleet.yaml", text)
    assert machine.run_json("import", file, "--dry-run")["added"] == {"projects": ["shop"]}
    assert not read_projects(machine)
    machine.run_afleet("import", file)
    assert read_projects(machine) == {
        "shop": {"path": "~/code/shop", "repo": "me/shop", "template": "python-uv"}
    }
    assert "Nothing new" in machine.run_afleet("import", file).stdout


def test_existing_project_gains_only_unset_fields(machine):
    machine.add_project("shop", "--repo", "me/other")
    assert (
        "keeps its repo" in machine.run_afleet("import", machine.write("old/fleet.yaml", VALID_FILE)).stdout
    )
    assert read_projects(machine)["shop"] == {
        "path": "~/code/shop",
        "repo": "me/other",
        "template": "python-uv",
    }


def test_invalid_file_imports_nothing(machine):
    errors_by_content = {
        "fleet: []": "fleet is empty",
        "": 'has no "fleet"',
        VALID_FILE + ENTRY: 'fleet.yaml:6: name "shop" is also',
        VALID_FILE + "    extra: 1\n": 'unknown key "extra"',
        VALID_FILE.replace("    repo: me/shop\n", ""): 'has no "repo"',
        VALID_FILE.replace("name: shop", "name: ../x"): "must be a name",
        VALID_FILE.replace("me/shop", "me/.."): "owner/name",
        VALID_FILE.replace("python-uv", "cobol"): "one of python-uv",
    }
    for text, cause in errors_by_content.items():
        assert (
            cause
            in machine.run_afleet("import", machine.write("fleet.yaml", text), expected_exit_code=1).stderr
        )
    assert not read_projects(machine)
