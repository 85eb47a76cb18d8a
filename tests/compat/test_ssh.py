"""The current controller deploys to an SSH machine that still has the released afleet."""

import json
import shlex
import shutil
import subprocess

import pytest

from tests.compat.fleet import ORIGINAL_FILES
from tests.support.sshd import start_ssh_hosts

REMOTE_AFLEET = ".local/bin/afleet"


def install_on_host(host, bin_directory):
    """Copy the release and its Python, since the host's user may be unable to enter the checkout."""
    directories = {"python": (bin_directory / "python").resolve().parents[1], "venv": bin_directory.parent}
    for name, source in directories.items():
        # Hard links are faster, but fail across file systems.
        if subprocess.run(["cp", "-al", source, host.directory / name], capture_output=True).returncode:
            shutil.rmtree(host.directory / name, ignore_errors=True)
            subprocess.run(["cp", "-a", source, host.directory / name], check=True)
    venv = host.directory / "venv"
    # Unlinking first keeps the cached installation's hard-linked files unchanged.
    for name in ("pyvenv.cfg", "bin/python", "bin/afleet"):
        (venv / name).unlink()
    (venv / "pyvenv.cfg").write_text(f"home = {host.directory}/python/bin\n")
    (venv / "bin/python").symlink_to(host.directory / "python/bin/python3.11")
    script = f"#!{venv}/bin/python\nimport sys\nfrom afleet.cli.main import main\nsys.exit(main())\n"
    (venv / "bin/afleet").write_text(script)
    (venv / "bin/afleet").chmod(0o755)
    host.write(REMOTE_AFLEET, script).chmod(0o755)


def run_remote_afleet(host, *arguments):
    try:
        return json.loads(host.run(shlex.join([f"{host.home}/{REMOTE_AFLEET}", *arguments, "--json"])))
    except subprocess.CalledProcessError as error:
        pytest.fail(f"afleet {arguments} exited {error.returncode} on {host.name}: {error.stderr}")


def deploy_version(controller, version):
    controller.run_afleet("secret", "set", "NPM_TOKEN", input=version)
    controller.write_repo_file("overlays/all/claude/commands/review.md", version)
    controller.commit()
    controller.run_afleet("deploy", "server")


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_current_controller_deploys_to_released_machine(create_machine, released_bin):
    controller = create_machine("laptop")
    controller.run_afleet("init", controller.repo, "--machine", "laptop")
    with start_ssh_hosts(1, controller.home) as [host]:
        install_on_host(host, released_bin)
        for path, content in ORIGINAL_FILES.items():
            host.write(path, content)
        controller.run_afleet("machine", "add", "server", "--ssh", host.name)
        controller.write_repo_file(
            "overlays/server/secrets.yaml", {"files": {"~/.npmrc": "${secret:NPM_TOKEN}"}}
        )
        deployed = (host.home / ".npmrc", host.home / ".claude/commands/review.md")
        deploy_version(controller, "first")
        assert [path.read_text() for path in deployed] == ["first", "first"]

        # Only the host's own afleet can decrypt .npmrc, and it relays the events.
        controller.upgrade()
        message_id = controller.run_json("send", "machine:server", "From the controller")["id"]
        deploy_version(controller, "second")
        assert [path.read_text() for path in deployed] == ["second", "second"]
        assert [message["text"] for message in run_remote_afleet(host, "inbox", message_id)] == [
            "From the controller"
        ]
        reply_id = run_remote_afleet(host, "reply", message_id, "From the server")["id"]
        controller.run_afleet("deploy", "server")
        assert controller.get_message(reply_id)["text"] == "From the server"

        controller.run_afleet("rollback", "server", "--yes")
        assert [path.read_text() for path in deployed] == ["first", "first"]
        controller.run_afleet("uninstall", "server", "--yes")
        assert {path: (host.home / path).read_text() for path in ORIGINAL_FILES} == ORIGINAL_FILES
        assert not (host.home / ".npmrc").exists()
