"""Fixtures for a fleet whose machines run afleet in forked processes."""

import shutil
from types import SimpleNamespace

import pytest

from tests.repo.transactions.forked import ForkedMachine


@pytest.fixture(scope="session")
def fleet_template(tmp_path_factory):
    """Build the fleet once. Homes contain absolute paths, so each test copies it to the same path."""
    directory = tmp_path_factory.mktemp("fleet").resolve() / "live"
    laptop, desktop, server = (
        ForkedMachine(name, directory / name) for name in ("laptop", "desktop", "server")
    )
    remote = directory / "remote.git"
    laptop.run_git("init", "-q", "--bare", remote, cwd=directory)
    laptop.run_afleet("init", laptop.repo, "--machine", "laptop", "--remote", remote)
    laptop.run_afleet("secret", "set", "OLD", input="old value")
    laptop.sync()
    for machine in (desktop, server):
        machine.run_afleet("join", remote, machine.repo, "--machine", machine.name)
        laptop.run_afleet("machine", "approve", machine.name, "--yes")
    desktop.sync()
    for machine in (laptop, desktop, server):
        shutil.rmtree(machine.repo / ".git/hooks")  # afleet's hook would start an interpreter for each commit
        machine.run_git("repack", "-adq")
    template = directory.rename(directory.with_name("template"))
    return template, SimpleNamespace(
        directory=directory, remote=remote, laptop=laptop, desktop=desktop, server=server
    )


@pytest.fixture
def fleet(fleet_template):
    """Three machines with a remote and the secret OLD. `laptop` and `desktop` are up to date."""
    template, fleet = fleet_template
    shutil.copytree(template, fleet.directory, symlinks=True)
    yield fleet
    shutil.rmtree(fleet.directory)


@pytest.fixture
def clean_machine(tmp_path):
    """A machine on which afleet has never run."""
    return ForkedMachine("fresh", tmp_path.resolve() / "live/fresh")
