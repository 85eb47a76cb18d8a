"""Decrypt a secret when it is used, for the one process that needs the value."""

import os
import re
from collections.abc import Mapping
lazy import signal
lazy from typing import NoReturn

from afleet.pack import files
from afleet.pack.errors import AfleetError, UsageError
from afleet.pack.paths import get_local_paths
from afleet.repo import secret_names as names
from afleet.vault import cipher, keys
lazy from afleet.repo.machine_config import find_repo


class Vault:
    """The secrets below `root`, which is a fleet repo or the config directory that they are deployed to."""

    def __init__(self, root: str, config_directory: str) -> None:
        self.root = root
        self.config_directory = config_directory

    def read_secret(self, name: str) -> bytes:
        validate_secret_name(name)
        path = f"{self.root}/{names.get_ciphertext_path(name)}"
        ciphertext = files.read_file(path)
        if ciphertext is None:
            next_step = (
                "Deploy to this machine."
                if self.root == self.config_directory
                else "`afleet secret list` shows them."
            )
            raise AfleetError(f'There is no secret "{name}" in {self.root}. {next_step}')
        key = keys.load_machine_key(self.config_directory)
        if not key:
            raise AfleetError(
                f"{self.config_directory}/{keys.MACHINE_KEY_PATH} is missing. Run `afleet machine key NAME`."
            )
        return cipher.decrypt_value(ciphertext, [key], path)

    def fill_placeholders(self, template: str) -> bytes:
        """Return `template` with each placeholder replaced by the value of its secret."""
        # The pattern has one group, so the parts at odd indexes are secret names.
        parts = names.PLACEHOLDER.split(template)
        return b"".join(
            self.read_secret(part) if index % 2 else os.fsencode(part) for index, part in enumerate(parts)
        )


def open_local_vault(repo: str | None) -> Vault:
    """Return the vault of the fleet repo, or the deployed secrets on a machine that has no fleet repo."""
    config_directory = get_local_paths().config
    try:
        return Vault(find_repo(repo), config_directory)
    except AfleetError:
        if repo or not os.path.isdir(config_directory + "/secrets"):
            raise
        return Vault(config_directory, config_directory)


def validate_secret_name(name: str) -> None:
    if not re.fullmatch(names.NAME_PATTERN, name):  # the error omits `name`, which may be a secret value
        raise UsageError("A secret's name is up to 64 letters, digits, dots, dashes and underscores.")


def parse_variable_binding(binding: str) -> tuple[str, str]:
    """Return the variable and the secret name in `[VARIABLE=]NAME`. The default for api-key is API_KEY."""
    variable, _, name = binding.rpartition("=")
    if variable:
        return variable, name
    if name.isidentifier():
        return name, name
    return re.sub(r"\W", "_", name).upper(), name


def exec_with_secrets(command: list[str], values: Mapping[str, bytes]) -> NoReturn:
    """Replace this process with `command`, with `values` added to its environment."""
    for variable, value in values.items():
        if b"\0" in value:
            raise AfleetError(
                f"{variable} would contain a zero byte, which no variable can. Use a secret file."
            )
        os.environb[os.fsencode(variable)] = value
    # Python ignores these signals, and `command` would inherit that.
    for signal_number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(signal_number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise AfleetError(f'"{command[0]}" could not be started: {cause}. Check the command.') from None


def launch_mcp_server(config_directory: str, command: list[str]) -> NoReturn:
    """Replace this process with a stdio MCP server, whose variable templates are in the environment."""
    vault = Vault(config_directory, config_directory)
    variables = [name for name in os.environ if name.startswith(names.SET_VARIABLE_PREFIX)]
    values = {
        name.removeprefix(names.SET_VARIABLE_PREFIX): vault.fill_placeholders(os.environ.pop(name))
        for name in variables
    }
    exec_with_secrets(command, values)


def build_mcp_headers(config_directory: str, templates: list[str]) -> dict[str, str]:
    """Return an HTTP MCP server's headers. Each of `templates` has the form `Name:template`."""
    vault = Vault(config_directory, config_directory)
    header_values = {}
    for header in templates:
        name, _, template = header.partition(":")
        value = vault.fill_placeholders(expand_environment_variables(template))
        if not re.fullmatch(rb"[\t -~]*", value):
            raise AfleetError(f"The {name} header would not be one line of ASCII. Set its secret again.")
        header_values[name] = value.decode()
    return header_values


def expand_environment_variables(text: str) -> str:
    """Expand `${VAR}` and `${VAR:-default}`, as Claude Code does in its own headers but not in a helper's."""

    def expand_reference(match: re.Match[str]) -> str:
        name, default = match.groups()
        return os.environ.get(name, match[0] if default is None else default)

    return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", expand_reference, text)
