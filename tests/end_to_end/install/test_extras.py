"""The base installation omits the optional libraries, and afleet adds them when a command needs them."""

import pytest

from tests.end_to_end.install.helpers import VENV, add_uv
from tests.support.github import MockGitHub


def has_library(machine, name):
    return any((machine.home / VENV).glob(f"lib/*/site-packages/{name}"))


@pytest.mark.slow
def test_extras_are_installed_on_demand(clean_machine, clone):
    machine = clean_machine
    add_uv(machine)
    machine.run(clone / "setup.sh", "--install-only", "--no-modify-path")
    afleet = machine.home / ".local/bin/afleet"
    machine.run(afleet, "init", machine.repo, "--machine", "laptop")
    machine.write_repo_file("inventory/projects.yaml", "projects: {shop: {path: ~/shop, repo: me/shop}}")
    assert not any(has_library(machine, name) for name in ("anthropic", "githubkit", "psycopg"))

    with MockGitHub() as github:
        github.repo("me/shop").pull("Faster cart", days=9)
        offline = {"UV_OFFLINE": "1", "UV_CACHE_DIR": str(machine.home / "empty-cache")}
        failed = machine.run(afleet, "tick", env=github.env | offline, expected_exit_code=1)
        assert "Could not install afleet[health]" in failed.stderr

        first = machine.run(afleet, "tick", env=github.env)
        assert "Installing afleet[health]" in first.stderr
        assert "Faster cart" in first.stdout
        assert "Installing" not in machine.run(afleet, "tick", env=github.env).stderr

    machine.run(afleet, "ledger", "install-driver")
    machine.run(clone / "setup.sh", "--install-only", "--no-modify-path")
    assert has_library(machine, "psycopg")
