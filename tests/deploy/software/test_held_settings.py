"""Settings that need bubblewrap and socat, on machines where those are missing or do not work."""

import json
import os
import tempfile
from pathlib import Path

import pytest

from tests.deploy.remote.helpers import write_machine_inventory
from tests.deploy.software.roots import start_isolated_host
from tests.deploy.stat_cache_helpers import builds_full_plan
from tests.support import claude
from tests.support.machine import BIN, Machine, require_program, skip_unless_ci
from tests.support.mock_api import make_tool_call

pytestmark = pytest.mark.slow

STRICT = "guards: {boundary: {strict: true}}\n"
SCRUB = "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB"
HELD_SANDBOX = "sandbox.enabled: held back, so shell commands run without a sandbox"
# A stub whose result depends on a file, so that it can fail with no change to its own stat signature.
SWITCHABLE_BWRAP = """#!/bin/sh
[ ! -e "$HOME/no-namespaces" ] || { echo 'bwrap: No permissions to create new namespace' >&2; exit 1; }
"""


@pytest.fixture
def laptop():
    """A machine with neither bwrap nor socat on PATH. Its home is short enough for the sandbox's sockets."""
    with tempfile.TemporaryDirectory() as directory:
        machine = Machine("laptop", Path(directory).resolve() / "home")
        bin_directory = machine.home / "bin"
        bin_directory.mkdir()
        for name in set(os.listdir("/usr/bin")) - {"bwrap", "socat", "claude"}:
            (bin_directory / name).symlink_to(f"/usr/bin/{name}")
        machine.env["PATH"] = f"{BIN}:{bin_directory}"
        machine.run_afleet("init", machine.repo, "--machine", "laptop")
        yield machine


def test_real_client_starts_while_strict_mode_is_held_back_and_is_sandboxed_once_it_arrives(laptop):
    bwrap = require_program("bwrap")
    if laptop.run(bwrap, "--unshare-all", "--ro-bind", "/", "/", "true", expected_exit_code=None).returncode:
        skip_unless_ci("bubblewrap cannot make a sandbox here")
    project = laptop.write("code/shop/README.md", "").parent
    print_sandbox = make_tool_call("Bash", command="echo sandbox=$(printenv SANDBOX_RUNTIME).")
    laptop.write_repo_file("hooks/hooks.yaml", STRICT)
    laptop.write_repo_file("overlays/all/settings.json", {"env": {SCRUB: "1"}})

    output = laptop.run_afleet("deploy", "--files-only").stdout
    assert f"{HELD_SANDBOX}. Install bubblewrap and socat" in output
    assert f"env.{SCRUB}: held back" in output
    session = claude.run_session(laptop, project, print_sandbox)
    assert "sandbox=." in str(session.results())
    assert "the setting sandbox.enabled is held back" in str(session.hooks)

    # The commit also covers the dirty deploy above, which a held-back setting must not keep dirty.
    laptop.commit()
    assert HELD_SANDBOX in laptop.run_afleet("sync", "--unattended").stdout
    assert HELD_SANDBOX in laptop.run_afleet("status", expected_exit_code=1).stdout
    assert "sandbox.enabled is held back" in laptop.run_afleet("doctor", expected_exit_code=1).stdout

    laptop.write_repo_file("overlays/all/settings.json", {})
    laptop.commit()
    (laptop.home / "bin/bwrap").symlink_to(bwrap)
    (laptop.home / "bin/socat").symlink_to(require_program("socat"))
    assert "pending" not in laptop.run_afleet("sync", "--unattended").stdout
    session = claude.run_session(laptop, project, print_sandbox)
    assert "sandbox=1." in str(session.results())
    assert "held back" not in str(session.hooks)


def test_only_an_attended_deploy_turns_off_a_sandbox_that_stops_working(laptop):
    laptop.write("bin/bwrap", SWITCHABLE_BWRAP, 0o755)
    socat = laptop.write("bin/socat", "#!/bin/sh\n", 0o755)
    sandbox = {"enabled": True, "excludedCommands": ["docker"]}
    laptop.write_repo_file("overlays/all/settings.json", {"sandbox": sandbox})
    laptop.commit()
    laptop.run_afleet("deploy")
    assert not builds_full_plan(laptop, "deploy")

    switch = laptop.write("no-namespaces", "")
    assert "No permissions to create" in laptop.run_afleet("status", expected_exit_code=1).stdout
    assert "left on, but it cannot work" in laptop.run_afleet("sync", "--unattended").stdout
    assert laptop.settings["sandbox"] == sandbox
    doctor_output = laptop.run_afleet("doctor", expected_exit_code=1).stdout
    assert "settings.json sets sandbox.enabled, which cannot work" in doctor_output

    switch.unlink()
    laptop.run_afleet("deploy")
    socat.unlink()
    assert f"{HELD_SANDBOX}. Install socat" in laptop.run_afleet("deploy").stdout
    assert laptop.settings["sandbox"] == {"excludedCommands": ["docker"]}
    laptop.run_afleet("uninstall", "--yes")
    assert not (laptop.state / "held-settings.json").exists()


def test_project_sandbox_is_held_back_until_its_programs_work(laptop):
    shop = laptop.add_project("shop")
    settings_path = shop / ".claude/settings.local.json"
    sandbox = {"enabled": True, "failIfUnavailable": True}
    laptop.write_repo_file("layers/project/shop/settings.json", {"sandbox": sandbox})
    laptop.commit()
    output = laptop.run_afleet("deploy", "--files-only").stdout
    assert f"shop/.claude/settings.local.json {HELD_SANDBOX}" in output
    assert not settings_path.exists()

    laptop.write("bin/bwrap", SWITCHABLE_BWRAP, 0o755)
    laptop.write("bin/socat", "#!/bin/sh\n", 0o755)
    laptop.run_afleet("deploy", "--files-only")
    assert json.loads(settings_path.read_text()) == {"sandbox": sandbox}
    laptop.run_afleet("deploy", "--files-only")
    assert not builds_full_plan(laptop, "status")
    laptop.write("no-namespaces", "")
    assert HELD_SANDBOX in laptop.run_afleet("status", expected_exit_code=1).stdout


@pytest.mark.privileged
def test_ssh_machine_whose_kernel_refuses_namespaces_is_reported_as_drifted(machine):
    require_program("bwrap")
    require_program("socat")
    write_machine_inventory(machine, box="box")
    machine.write_repo_file("overlays/box/hooks/hooks.yaml", STRICT)
    # The host is a chroot, in which Linux refuses to create a user namespace.
    with start_isolated_host(machine, "/", user="dev") as box:
        output = machine.run_afleet("deploy", "box", "--files-only").stdout
        assert f"{HELD_SANDBOX}. bubblewrap cannot create a sandbox (bwrap: " in output
        sandbox = json.loads(box.run("cat .claude/settings.json"))["sandbox"]
        assert not sandbox.keys() & {"enabled", "failIfUnavailable"}
    rows = machine.run_json("status", expected_exit_code=1)  # from the ledger, as the host is down
    assert next(row["drift"] for row in rows if row["machine"] == "box") == 1
