"""`afleet enroll` writes a kit, and keeps the user's files."""

import json
import shutil

import pytest
import yaml

from tests.support.machine import require_program

CI_WORKFLOW = ".github/workflows/ci.yml"
MANIFEST = ".release-please-manifest.json"


@pytest.fixture
def shop(machine):
    return machine.add_project("shop", "--template", "python-uv")


def run_enroll(machine, *options):
    return {file["path"]: file["action"] for file in machine.run_json("enroll", "shop", *options)}


@pytest.mark.parametrize(("kit", "version"), [("python-uv", "1.2.0-rc1"), ("typescript-bun", "3.4.5")])
def test_enroll_writes_a_valid_kit_idempotently(machine, shop, kit, version):
    machine.write(shop / "pyproject.toml", '\ufeff[project]\r\nname = "My_Shop"\r\nversion = "1.2rc1"\r\n')
    machine.write(shop / "package.json", {"version": "3.4.5"})
    before = machine.snapshot()
    plan = run_enroll(machine, "--template", kit, "--dry-run")
    assert machine.snapshot() == before
    assert run_enroll(machine, "--template", kit) == plan
    assert list(plan.values()) == ["create"] * 6
    machine.run(require_program("actionlint"), cwd=shop)
    assert json.loads((shop / MANIFEST).read_text()) == {".": version}
    assert "${{ secrets.ANTHROPIC_API_KEY }}" in (shop / ".github/workflows/claude-review.yml").read_text()
    before = machine.snapshot(times=True)
    assert set(run_enroll(machine, "--template", kit).values()) == {"unchanged"}
    assert machine.snapshot(times=True) == before


def test_the_users_files_are_kept_with_or_without_a_receipt(machine, shop):
    machine.write(shop / "renovate.json", "{}")
    assert run_enroll(machine)["renovate.json"] == "kept"
    machine.write(shop / CI_WORKFLOW, "mine")
    machine.write(shop / MANIFEST, {".": "9.0.0"})
    before = machine.snapshot(".local")
    for _ in range(2):
        assert {path for path, action in run_enroll(machine).items() if action == "kept"} == {
            CI_WORKFLOW,
            "renovate.json",
        }
        assert machine.snapshot(".local") == before
        shutil.rmtree(machine.state / "enroll")


def test_symlinked_or_alternative_files_are_kept(machine, shop):
    (machine.home / "elsewhere").mkdir()
    (shop / ".github").symlink_to(machine.home / "elsewhere")
    machine.write(shop / ".renovaterc", "{}")
    actions = run_enroll(machine)
    assert actions[CI_WORKFLOW] == actions["renovate.json"] == "kept"
    assert not list((machine.home / "elsewhere").iterdir())
    assert not (shop / "renovate.json").exists()


def test_default_branch_is_independent_of_the_checkout(machine, shop):
    def enroll_and_read_branches():
        run_enroll(machine)
        workflow = yaml.safe_load((shop / CI_WORKFLOW).read_text())
        return workflow[True]["push"]["branches"]  # YAML 1.1 parses the key `on` as True

    machine.run_git("switch", "-c", "feature", cwd=shop)
    assert enroll_and_read_branches() == ["main"]
    machine.run_git("branch", "master", cwd=shop)
    assert "--branch" in machine.run_afleet("enroll", "shop", expected_exit_code=1).stderr
    machine.run_git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/stable/2", cwd=shop)
    assert enroll_and_read_branches() == ["stable/2"]


def test_custom_kit_is_recorded_as_the_projects_template(machine):
    shop = machine.add_project("shop")
    machine.write_repo_file("kits/go/.github/x.yml", "@@branch@@ ${{ github.sha }}")
    assert "go, python-uv" in machine.run_afleet("enroll", "shop", expected_exit_code=1).stderr
    machine.run_afleet("enroll", "shop", "--template", "go")
    assert (shop / ".github/x.yml").read_text() == "main ${{ github.sha }}"
    assert run_enroll(machine) == {".github/x.yml": "unchanged"}
