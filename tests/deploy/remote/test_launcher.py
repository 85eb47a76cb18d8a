"""`afleet-pyinfra` accepts the two directories, and is otherwise stock pyinfra."""

import pytest

from tests.deploy.remote.helpers import NOTE_PATH, add_operations, write_machine_inventory
from tests.support.machine import BIN

LAUNCHER = BIN / "afleet-pyinfra"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("directory", "arguments"),
    [
        ("fleet", "inventory deploy/ -y"),
        ("fleet", "-y ./inventory/ --limit laptop deploy"),
        ("fleet", "inventory/hosts.py deploy -y"),
        ("fleet", "inventory/hosts.py deploy/site.py -y"),
        ("fleet/inventory", ". ../deploy// -y"),
        (".", "{repo}/inventory/ {repo}/deploy -y"),
        (".", "-y inventory deploy/ --chdir fleet"),
        (".", "--chdir={repo} -y -- inventory deploy/site.py"),
    ],
)
def test_directory_operands_deploy(machine, directory, arguments):
    write_machine_inventory(machine)
    machine.run(LAUNCHER, *arguments.format(repo=machine.repo).split(), cwd=machine.home / directory)
    assert (machine.home / NOTE_PATH).read_text() == "first\n"


@pytest.mark.slow
def test_option_values_and_command_arguments_are_not_resolved(machine):
    arguments = ["--ssh-user", "deploy", "inventory", "debug-inventory", "--json"]
    assert '"ssh_user": "deploy"' in machine.run(LAUNCHER, *arguments, cwd=machine.repo).stdout

    command = ["echo", "deploy", "deploy/", "inventory", ">", machine.home / "echoed"]
    machine.run(LAUNCHER, "inventory", "exec", "--", *command, cwd=machine.repo)
    assert (machine.home / "echoed").read_text() == "deploy deploy/ inventory\n"


def test_group_data_and_config_are_found_from_another_directory(machine):
    machine.write_repo_file("group_data/all.py", "first = 'root'\nsecond = 'root'\n")
    machine.write_repo_file("inventory/group_data/all.py", "second = 'inventory'\n")
    machine.write_repo_file("config.py", "from pyinfra import config\nconfig.INHERIT_ENV = ['THIRD']\n")
    add_operations(machine, "server.shell(f'echo {host.data.first} {host.data.second} $THIRD > ~/values')")
    machine.run(LAUNCHER, "fleet/inventory", "fleet/deploy", "-y", env={"THIRD": "config"})
    assert (machine.home / "values").read_text() == "root inventory config\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "exit_code"),
    [
        ("--version", 0),
        ("@local fact server.Home", 0),
        ("other.py debug-inventory", 0),
        ("@local other/", 1),
        ("@local missing.py", 1),
    ],
)
def test_other_command_lines_match_stock_pyinfra(machine, arguments, exit_code):
    machine.write_repo_file("other.py", "web = ['@local']\n")
    machine.write_repo_file("other/site.py", "")
    expected, actual = (
        machine.run(program, *arguments.split(), cwd=machine.repo, expected_exit_code=exit_code)
        for program in (BIN / "pyinfra", LAUNCHER)
    )
    assert (actual.stdout, actual.stderr) == (expected.stdout, expected.stderr)
