"""The pin, with a real second afleet installed from a git URL."""

import os

import pytest

from afleet import __version__
from tests.end_to_end.install.helpers import CERTIFICATES
from tests.support.machine import require_program


@pytest.fixture
def source(machine, clone):
    (clone / "src/afleet/__init__.py").write_text('__version__ = "9.0"\n')
    (clone / "layers/global/conduct.md").write_text("From version nine.\n")
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Nine"]):
        machine.run_git(*step, cwd=clone)
    return clone


def get_installed_version(machine):
    return machine.run(machine.home / ".local/bin/afleet", "--version").stdout


@pytest.mark.slow
def test_machines_follow_the_pin_and_survive_a_bad_one(machine, second_machine, source, package_caches):
    for home in (machine, second_machine):
        home.env.update(package_caches, **{n: os.environ[n] for n in CERTIFICATES if n in os.environ})
        (home.home / ".local/share/afleet/uv/bin").mkdir(parents=True)
        (home.home / ".local/share/afleet/uv/bin/uv").symlink_to(require_program("uv"))
    assert __version__ != "9.0"
    assert "Pinned and installed afleet 9.0" in machine.run_afleet("upgrade", source.as_uri()).stdout
    assert "From version nine" in machine.run_afleet("deploy", "--diff").stdout
    machine.run_afleet("sync")

    (source / "src/afleet/cli/main.py").write_text("raise SystemExit('broken release')\n")
    machine.run_git("commit", "-qam", "Break it", cwd=source)
    assert "broken release" in machine.run_afleet("upgrade", expected_exit_code=1).stderr
    assert machine.run_git("status", "-sb") == "## main"

    second_machine.run_afleet(
        "sync", "--unattended"
    )  # gets the pinned commit, though the branch has moved on
    assert get_installed_version(second_machine) == get_installed_version(machine) == "afleet 9.0\n"
    assert "From version nine" in (second_machine.claude / "rules/fleet/conduct.md").read_text()

    settings = (machine.repo / "inventory/fleet.yaml").read_text().partition("afleet:")[0]
    machine.write_repo_file("inventory/fleet.yaml", settings + 'afleet: {source: gone.whl, version: "10"}\n')
    assert "The one in use stays" in machine.run_afleet("deploy", expected_exit_code=1).stderr
    assert get_installed_version(machine) == "afleet 9.0\n"


@pytest.mark.slow
@pytest.mark.parametrize("source", [[], ["afleet"], ["git+https://me:hunter22@127.0.0.1/afleet.git"]])
def test_a_missing_or_unfit_source_is_refused(machine, source):
    assert "hunter22" not in machine.run_afleet("upgrade", *source, expected_exit_code=2).output
