"""The `afleet-pyinfra` command: pyinfra, which also accepts a fleet repo's `inventory` and `deploy/`."""

import os
from typing import Any

lazy from pyinfra_cli.cli import cli
lazy from pyinfra_cli.main import main as run_pyinfra


def main() -> None:
    # Importing pyinfra_cli monkey-patches the process, so importing this module must not.
    callback = cli.callback
    assert callback is not None
    # Rewriting the parsed parameters leaves it to pyinfra's parser to tell operands from option values.
    cli.callback = lambda **parameters: callback(**resolve_directories(parameters))
    run_pyinfra()


def resolve_directories(parameters: dict[str, Any]) -> dict[str, Any]:
    """Return pyinfra's parsed `parameters` with each fleet directory replaced by its entry file."""
    resolved = dict(parameters)
    working_directory = parameters["chdir"] or os.curdir

    operations = tuple(
        find_entry_file(operand, working_directory, "deploy", "site.py") or operand
        for operand in parameters["operations"]
    )
    # In any other form, such as `exec -- ls deploy`, the operands are not deploy files.
    if all(operand.endswith(".py") for operand in operations):
        resolved["operations"] = operations

    if hosts_file := find_entry_file(parameters["inventory"], working_directory, "inventory", "hosts.py"):
        resolved["inventory"] = hosts_file
        hosts_path = os.path.abspath(os.path.join(working_directory, hosts_file))
        root = os.path.dirname(os.path.dirname(hosts_path))
        # pyinfra searches the working directory for these, while `afleet deploy` searches the fleet repo.
        if not os.path.samefile(root, working_directory):
            # A later directory overrides an earlier one, and pyinfra ranks inventory/group_data higher.
            directories = (f"{root}/group_data", f"{root}/inventory/group_data")
            resolved["group_data"] = (*directories, *parameters["group_data"])
            has_local_config = os.path.exists(os.path.join(working_directory, "config.py"))
            if parameters["config_filename"] == "config.py" and not has_local_config:
                resolved["config_filename"] = f"{root}/config.py"
    return resolved


def find_entry_file(operand: str, working_directory: str, directory_name: str, file_name: str) -> str | None:
    """Return the path of `file_name` in `operand`, if that is a directory named `directory_name`."""
    path = os.path.join(working_directory, operand)
    if not operand or not os.path.isfile(os.path.join(path, file_name)):
        return None
    if os.path.basename(os.path.normpath(operand)) == directory_name:
        return os.path.join(operand, file_name)
    # The fleet repo is derived from the entry file's path, so `.` or a symlink needs the real name.
    real_path = os.path.realpath(path)
    return os.path.join(real_path, file_name) if os.path.basename(real_path) == directory_name else None
