"""The locations of afleet's and the apps' directories on a machine."""

from __future__ import annotations

import os

TYPE_CHECKING = False  # importing typing would slow every hook
if TYPE_CHECKING:
    from collections.abc import Mapping

DEFAULT_PROFILE = "default"
PROFILE_VARIABLE = "AFLEET_PROFILE"
PROFILES_DIRECTORY = (
    "/.afleet-profiles"  # below the home directory; has a subdirectory for each non-default profile
)
SELECTED_PROFILE_FILE = PROFILES_DIRECTORY + "/.chosen"  # written by `afleet profile use`
APP_DIRECTORIES = {"CLAUDE_CONFIG_DIR": "claude", "CODEX_HOME": "codex"}  # below a profile's directory
XDG_DEFAULTS = {"config": ".config", "data": ".local/share", "state": ".local/state", "cache": ".cache"}


class MachinePaths:
    """The directories of one machine, derived from its environment variables."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.home = os.path.normpath(env.get("HOME") or os.path.expanduser("~"))
        app_profiles = {name: self.find_profile(env.get(name, "")) for name in APP_DIRECTORIES}
        # In a manually started session, only the app's directory identifies the profile.
        self.profile = env.get(PROFILE_VARIABLE) or next(filter(None, app_profiles.values()), DEFAULT_PROFILE)
        self.profile_directory = (
            "" if self.profile == DEFAULT_PROFILE else f"{self.home}{PROFILES_DIRECTORY}/{self.profile}"
        )

        custom_claude_directory = env.get("CLAUDE_CONFIG_DIR", "")
        if self.profile_directory:
            custom_claude_directory = self.profile_directory + "/claude"
        elif app_profiles["CLAUDE_CONFIG_DIR"]:
            custom_claude_directory = ""  # it belongs to another profile
        self.claude = self.expand_path(custom_claude_directory or "~/.claude")
        self.claude_json = os.path.join(self.claude if custom_claude_directory else self.home, ".claude.json")
        self.plugin = self.claude + "/skills/fleet"

        self.xdg = {
            kind: self._get_xdg_directory(env, kind) for kind in XDG_DEFAULTS
        }  # the same for every profile
        self.config = self._get_afleet_directory("config")
        self.data = self._get_afleet_directory("data")
        self.state = self._get_afleet_directory("state")
        self.cache = self._get_afleet_directory("cache")

    def _get_xdg_directory(self, env: Mapping[str, str], kind: str) -> str:
        base = env.get(f"XDG_{kind.upper()}_HOME", "")
        # The XDG specification says to ignore a relative value.
        return os.path.normpath(os.path.join(self.home, base if base.startswith("/") else XDG_DEFAULTS[kind]))

    def _get_afleet_directory(self, kind: str) -> str:
        base = f"{self.profile_directory}/{kind}" if self.profile_directory else self.xdg[kind]
        return os.path.join(base, "afleet")

    def find_profile(self, app_directory: str) -> str:
        """Return the name of the profile that contains `app_directory`, or an empty string."""
        parent, name = os.path.split(os.path.dirname(self.expand_path(app_directory)))
        return name if app_directory and parent == self.home + PROFILES_DIRECTORY else ""

    def get_profile_variables(self) -> dict[str, str]:
        """Return the environment variables that select this profile for afleet and for the apps."""
        variables = {PROFILE_VARIABLE: self.profile}
        if self.profile_directory:
            for name, directory in APP_DIRECTORIES.items():
                variables[name] = f"{self.profile_directory}/{directory}"
        return variables

    @property
    def exchange(self) -> str:
        """The directory for files that agents share. It is outside `data`, which sessions may not access."""
        return self.data + "-exchange"

    def expand_path(self, path: str) -> str:
        """Return `path` as an absolute path on this machine. It may start with `~` or `$HOME`."""
        first_component, _, suffix = path.partition("/")
        if first_component in ("~", "$HOME", "${HOME}"):
            path = suffix
        return os.path.normpath(os.path.join(self.home, path))

    def shorten_path(self, path: str) -> str:
        """Return `path` with the home directory replaced by `~`."""
        return "~" + path[len(self.home) :] if (path + "/").startswith(self.home + "/") else path


def is_fleet_repo(directory: str) -> bool:
    return any(os.path.isfile(f"{directory}/inventory/{name}") for name in ("hosts.py", "machines.yaml"))


def get_local_paths() -> MachinePaths:
    return MachinePaths(os.environ)


def list_profile_names(home: str) -> list[str]:
    directory = home + PROFILES_DIRECTORY
    names = os.listdir(directory) if os.path.isdir(directory) else []
    return [DEFAULT_PROFILE, *sorted(name for name in names if os.path.isdir(f"{directory}/{name}/claude"))]
