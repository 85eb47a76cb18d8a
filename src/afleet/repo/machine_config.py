"""This machine's name and fleet repo, as stored when it was enrolled."""

import json
import os
from typing import NamedTuple

from afleet.pack import files, machine_config
from afleet.pack.errors import AfleetError
from afleet.pack.paths import get_local_paths, is_fleet_repo
from afleet.repo import interrupted

FORMAT = 1

get_config_path = machine_config.get_config_path
get_machine_name = machine_config.get_machine_name


class MachineConfig(NamedTuple):
    machine: str
    repo: str


def load_machine_config() -> MachineConfig | None:
    stored = machine_config.read_config()
    return MachineConfig(*stored) if stored else None


def encode_machine_config(config: MachineConfig, **extra_fields: str) -> str:
    return json.dumps({"format": FORMAT, **config._asdict(), **extra_fields})


def encode_with_local_home(config: MachineConfig) -> bytes:
    return encode_machine_config(config, home=get_local_paths().home).encode()


def save_machine_config(config: MachineConfig) -> None:
    os.makedirs(os.path.dirname(get_config_path()), 0o700, exist_ok=True)
    # With a fixed tag, the next call replaces the temporary file that a killed one left.
    files.write_file(get_config_path(), encode_with_local_home(config), durable=True, tag="enrolment")


def find_repo(selected_repo: str | None = None) -> str:
    """Return the fleet repo for a command, after recovering any interrupted transaction in it.

    In order of precedence: `selected_repo`, $AFLEET_REPO, the enrolled repo, the repo that contains the cwd.
    """
    selected_repo = selected_repo or os.environ.get("AFLEET_REPO")
    if not selected_repo and (config := load_machine_config()):
        selected_repo = config.repo
    if selected_repo:
        interrupted.recover_if_needed(selected_repo)
        if not is_fleet_repo(selected_repo):
            raise AfleetError(
                f"{selected_repo} is not a fleet repo. "
                "Run `afleet init DIR` to make one, or to name where it is."
            )
        return os.path.abspath(selected_repo)
    directory = os.getcwd()
    while not is_fleet_repo(directory):
        if directory == "/":
            example = "DIR" if get_local_paths().profile_directory else "~/fleet"  # may be another profile's
            raise AfleetError(f"This machine has no fleet repo yet. Run `afleet init {example}` to make one.")
        directory = os.path.dirname(directory)
    interrupted.recover_if_needed(directory)
    return directory
