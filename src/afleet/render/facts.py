"""The facts about a machine, parsed from the output of deploy/probe.sh."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from afleet.pack.paths import MachinePaths
from afleet.repo.model import Machine

if TYPE_CHECKING:
    from afleet.pack.project_layouts import ProjectLayout

PROJECT_LAYOUTS_KEY = "PROJECT_LAYOUTS"  # the fact that deploy/project_layouts.py adds to a probe
REAL_PATHS_KEY = "REAL_PATHS"  # the fact that deploy/real_paths.py adds to a probe
# The platform overlay for each os-release ID or ID_LIKE value.
DISTRIBUTION_FAMILIES = {
    "debian": "debian",
    "ubuntu": "debian",
    "arch": "arch",
    "steamos": "arch",
    "fedora": "fedora",
    "rhel": "fedora",
    "centos": "fedora",
}


class WindowsFacts(NamedTuple):
    """The Windows side of a WSL machine. Its directories are given as Linux paths."""

    distribution: str  # the name that wsl.exe uses for this distribution
    home: str
    roaming: str
    local: str
    lm_studio: str


class Facts(NamedTuple):
    paths: MachinePaths
    user: str
    platform: str  # macos, debian, arch, fedora, or linux for any other
    distribution: str
    wsl: bool
    python: str  # the interpreter that runs the pack; empty when the machine has none
    afleet: str = ""  # the path of the afleet command, even before a deploy has installed it
    has_afleet: bool = False  # changes during a deploy, so a bundle must not depend on it
    init: str = ""  # the user service manager: systemd, launchd, or empty
    codex: str = ""  # Codex's home directory
    lm_studio: str = ""  # LM Studio's home directory, if its pointer file names one
    windows: WindowsFacts | None = None
    real_paths: Mapping[str, str] = {}  # of `~` and each project's registered path, with symlinks resolved
    # By name, for the probed projects. None means that the machine does not have the project's directory.
    project_layouts: Mapping[str, "ProjectLayout | None"] = {}  # noqa: UP037


def parse_facts(probe_output: Mapping[str, str], machine: Machine) -> Facts:
    """Combine the output of deploy/probe.sh with the inventory's overrides for `machine`."""
    env = {**probe_output, "CLAUDE_CONFIG_DIR": machine.claude_dir} if machine.claude_dir else probe_output
    distribution_ids = [probe_output.get("ID", ""), *probe_output.get("ID_LIKE", "").split()]
    system, _, release = probe_output["UNAME"].partition(" ")
    family = next(
        (DISTRIBUTION_FAMILIES[name] for name in distribution_ids if name in DISTRIBUTION_FAMILIES), "linux"
    )
    paths = MachinePaths(env)
    codex = (
        paths.get_profile_variables().get("CODEX_HOME") or machine.codex_dir or probe_output.get("CODEX_HOME")
    )
    return Facts(
        paths=paths,
        user=probe_output["USER"],
        platform="macos" if system == "Darwin" else family,
        distribution="macos" if system == "Darwin" else distribution_ids[0],
        wsl="microsoft" in release.lower() and not probe_output.get("WSL_CONTAINER"),
        python=probe_output.get("PYTHON", ""),
        afleet=probe_output.get("AFLEET", ""),
        has_afleet=bool(probe_output.get("NOW_HAS_AFLEET")),
        init=probe_output.get("INIT", ""),
        codex=paths.expand_path(codex or "~/.codex"),
        lm_studio=probe_output.get("LM_STUDIO", ""),
        windows=_parse_windows_facts(
            probe_output, machine.windows_home and paths.expand_path(machine.windows_home)
        ),
        real_paths=json.loads(probe_output.get(REAL_PATHS_KEY, "{}")),
        project_layouts=json.loads(probe_output.get(PROJECT_LAYOUTS_KEY, "{}")),
    )


def _parse_windows_facts(probe_output: Mapping[str, str], configured_home: str | None) -> WindowsFacts | None:
    home = configured_home or probe_output.get("WINDOWS_HOME")
    if not home:
        return None
    # The probed directories apply only to the probed home.
    probed_paths = probe_output if home == probe_output.get("WINDOWS_HOME") else {}
    return WindowsFacts(
        distribution=probe_output.get("WSL_NAME", ""),
        home=home,
        roaming=probed_paths.get("WINDOWS_ROAMING") or home + "/AppData/Roaming",
        local=probed_paths.get("WINDOWS_LOCAL") or home + "/AppData/Local",
        lm_studio=probed_paths.get("WINDOWS_LM_STUDIO", ""),
    )
