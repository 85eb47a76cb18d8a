"""From a fresh clone to a guarded Claude Code session, for a user who is not root."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.deploy.software.roots import require_root
from tests.end_to_end.install.helpers import create_git_url, get_python
from tests.end_to_end.install.unprivileged import UID, UnprivilegedMachine
from tests.support import claude
from tests.support.machine import require_program
from tests.support.mock_api import make_tool_call
from tests.support.processes import kill_processes_in
from tests.vault.helpers import MARKER, read_deployed_servers, set_secret, write_mcp_servers

pytestmark = [pytest.mark.slow, pytest.mark.privileged, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def package_cache():
    # Other users cannot enter pytest's own temporary directories.
    with tempfile.TemporaryDirectory(prefix="afleet-cache-", dir="/tmp") as directory:
        yield Path(directory)


@pytest.fixture
def account(clone, package_cache, monkeypatch):
    """A user who has only a git repository of the working tree, at ~/upstream."""
    require_root()
    claude.get_client_command()  # skips where Claude Code is missing
    with tempfile.TemporaryDirectory(prefix="afleet-user-", dir="/tmp") as directory:
        machine = UnprivilegedMachine(Path(directory), package_cache)
        monkeypatch.setattr(claude, "get_client_command", lambda: [machine.get_tool_path(claude.CLAUDE)])
        upstream = shutil.move(clone, machine.home / "upstream")
        subprocess.run(["chown", "-R", f"{UID}:{UID}", upstream], check=True)
        create_git_url(machine, upstream)
        yield machine
        kill_processes_in([machine.home])


def install_with_setup(machine):
    machine.run_git("clone", "-q", "upstream", "afleet", cwd=machine.home)
    machine.run("./setup.sh", cwd=machine.home / "afleet")


def install_from_git_url(machine):
    shutil.copy(require_program("uv"), machine.base / "extra")
    install_with_uv_tool(machine, f"git+{machine.home.as_uri()}/upstream")


def install_from_wheel(machine):
    shutil.copy(require_program("uv"), machine.base / "extra")
    machine.run("uv", "build", "--wheel", "--python", "3.15", "--out-dir", "dist", "upstream")
    install_with_uv_tool(machine, next(machine.home.glob("dist/*.whl")))


def install_with_uv_tool(machine, source):
    machine.run("uv", "tool", "install", "--python", "3.15", source)
    machine.run_afleet("init", machine.repo)
    machine.run_afleet("deploy")


def assert_session_is_guarded(machine, shop, blog):
    writes = [make_tool_call("Write", file_path=project / "new.txt", content="x") for project in (blog, shop)]
    session = claude.run_session(machine, shop, *writes)
    assert "GLOBAL_TEXT" in session.sent()[0]
    assert "PROJECT_TEXT" in session.sent()[0]
    assert 'project "blog"' in str(session.results()[0]["content"])
    assert not (blog / "new.txt").exists()
    assert (shop / "new.txt").stat().st_uid == UID


@pytest.mark.parametrize(
    ("install", "stock_version"),
    [
        (install_with_setup, "3.9"),
        (install_with_setup, "3.15"),
        (install_from_wheel, "3.11"),
        (install_from_git_url, "3.15"),
    ],
)
def test_install_gives_a_guarded_session_and_survives_a_new_stock_python(account, install, stock_version):
    account.set_stock_python(stock_version)
    if stock_version != "3.15":
        (account.base / "extra/python3.15").symlink_to(account.get_tool_path(get_python("3.15")))
    assert account.run("/usr/bin/python3", "-V").stdout.startswith(f"Python {stock_version}.")
    install(account)
    shop = account.add_project("shop")
    blog = account.add_project("blog")
    account.write_repo_file("layers/global/mine.md", "GLOBAL_TEXT\n")
    account.write_repo_file("layers/project/shop/mine.md", "PROJECT_TEXT\n")
    set_secret(account, "KEY")
    write_mcp_servers(
        account, echo={"command": "printenv", "args": ["TOKEN"], "env": {"TOKEN": "${secret:KEY}"}}
    )
    account.run_afleet("deploy")
    assert "/usr/bin/python3" in (account.plugin / "hooks/hooks.json").read_text()
    assert_session_is_guarded(account, shop, blog)

    account.set_stock_python("3.13")
    account.run_afleet("machine", "list")
    launcher = read_deployed_servers(account.home)["echo"]
    started = account.run(launcher["command"], *launcher["args"], env=launcher.get("env"))
    assert started.stdout == f"{MARKER}\n"


def test_setup_without_python_315_gives_the_next_steps_and_changes_no_configuration(account):
    account.set_stock_python("3.11")
    if Path("/usr/bin/python3.15").exists():
        (account.base / "stock/python3.15").touch()  # hides the real one
    failed = account.run(account.home / "upstream/setup.sh", expected_exit_code=1)
    assert "Install python3.15" in failed.stderr
    assert "afleet machine add NAME --ssh" in failed.stderr
    assert not account.claude.exists()
    assert not account.repo.exists()
    assert not list(account.home.glob(".local/share/afleet/versions/*"))
