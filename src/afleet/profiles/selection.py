"""Select a command's profile before any path is computed. Every command runs this, so it imports little."""

import os
lazy import re

from afleet.pack import files
from afleet.pack.errors import UsageError
from afleet.pack.paths import (
    APP_DIRECTORIES,
    DEFAULT_PROFILE,
    PROFILE_VARIABLE,
    SELECTED_PROFILE_FILE,
    get_local_paths,
    list_profile_names,
)
lazy from afleet.pack.session import is_in_agent_session
lazy from afleet.profiles import service

# Apps, timers and other machines run these, so `afleet profile use` must not affect them.
PROGRAM_COMMANDS = {
    "mcp",
    "finish",
    "converge",
    "seal",
    "digest",
    "ledger relay",
    "secret launch",
    "secret headers",
    "secret bridge",
}

_option_profile = ""  # the value of --profile, which a later command does not inherit


def activate_profile(argv: list[str]) -> list[str]:
    """Export the selected profile to this process and its children. Return `argv` without --profile."""
    global _option_profile
    name, options, command = _split_arguments(argv)
    _option_profile = name
    paths = get_local_paths()
    if not (name or os.environ.get(PROFILE_VARIABLE) or paths.profile_directory):
        saved_name = (
            (files.read_file(paths.home + SELECTED_PROFILE_FILE) or b"").decode(errors="replace").strip()
        )
        name = saved_name if saved_name and _uses_saved_profile(command) else ""
    profile = name or paths.profile
    if profile != DEFAULT_PROFILE and profile not in list_profile_names(paths.home):
        if command[:2] in (["profile", "use"], ["profile", "add"], ["profile", "list"]):
            profile = DEFAULT_PROFILE  # these commands repair a selection of a deleted profile
        else:
            service.require_profile(profile)
    if profile != paths.profile:
        os.environ.pop("AFLEET_REPO", None)  # it names the other profile's fleet
    for variable in APP_DIRECTORIES:
        if paths.find_profile(os.environ.get(variable, "")):
            del os.environ[variable]
    os.environ[PROFILE_VARIABLE] = profile
    os.environ.update(get_local_paths().get_profile_variables())
    return options + command


def add_profile_option(advice: str) -> str:
    """Add this command's --profile option, if any, to each command in `advice` that is for this machine."""
    if not _option_profile:
        return advice
    local_command = r"(`|Next: )afleet (?!profile |--)(?![^`\n]*` (?:there|on ))"
    return re.sub(local_command, lambda match: f"{match[1]}afleet --profile {_option_profile} ", advice)


def _split_arguments(argv: list[str]) -> tuple[str, list[str], list[str]]:
    """Return the profile name, the other options before the command, and the command."""
    name = ""
    options = []
    remaining = list(argv)
    while remaining and remaining[0].startswith("-"):
        argument = remaining.pop(0)
        option, has_value, value = argument.partition("=")
        if len(option) > 2 and "--profile".startswith(option):
            name = value if has_value or not remaining else remaining.pop(0)
            if not name:
                raise UsageError("--profile needs a name. See `afleet profile list`.")
        else:
            options.append(argument)
            if len(argument) > 2 and "--repo".startswith(argument) and remaining:
                options.append(remaining.pop(0))
    return name, options, remaining


def _uses_saved_profile(command: list[str]) -> bool:
    is_program_command = bool({" ".join(command[:1]), " ".join(command[:2])} & PROGRAM_COMMANDS)
    return not (is_program_command or "--unattended" in command or is_in_agent_session())
