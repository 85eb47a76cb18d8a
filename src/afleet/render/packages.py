"""The software that one machine should have."""

from typing import NamedTuple

lazy from afleet.pack.converge.held_settings import list_bundle_programs
lazy from afleet.render.builder import BundleBuilder
lazy from afleet.render.facts import Facts
lazy from afleet.repo.packages import BASE_PACKAGES, PACKAGES_FILE

PLATFORM_MANAGERS = {"macos": "brew", "debian": "apt", "arch": "pacman", "fedora": "dnf"}
# These have no ID_LIKE, so their platform is `linux`, and overlays/fedora does not apply to them.
INDEPENDENT_DNF_DISTRIBUTIONS = ("openeuler", "azurelinux", "mariner")
# The newest feature that afleet uses is cross-session messaging, with which mail wakes a session.
MIN_CLAUDE_VERSION = "2.1.224"


class RequiredSoftware(NamedTuple):
    manager: str  # the package manager; empty on an unsupported platform
    basics: list[str]
    packages: list[str]
    claude_minimum: str
    claude_route: str  # the installer: npm, native, or empty to choose automatically
    setting_programs: tuple[str, ...] = ()  # the programs that Claude Code's settings need


def get_required_software(builder: BundleBuilder) -> RequiredSoftware:
    document = builder.stack.documents[PACKAGES_FILE]
    claude = builder.fleet.settings.get("claude_code", {})
    manager = _get_package_manager(builder.facts)
    setting_programs = list_bundle_programs(builder.build_bundle())
    return RequiredSoftware(
        manager=manager,
        basics=[name for name in BASE_PACKAGES if name not in document.get("skip", [])],
        packages=list(dict.fromkeys([*document.get("packages", []), *document.get(manager, [])])),
        claude_minimum=claude.get("minimum") or MIN_CLAUDE_VERSION,
        claude_route=claude.get("route") or "",
        setting_programs=() if builder.facts.platform == "macos" else tuple(setting_programs),
    )


def _get_package_manager(facts: Facts) -> str:
    if facts.distribution.lower() in INDEPENDENT_DNF_DISTRIBUTIONS:
        return "dnf"
    return PLATFORM_MANAGERS.get(facts.platform, "")
