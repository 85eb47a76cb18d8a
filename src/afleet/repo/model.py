"""The validated inventory of a fleet repo."""

from typing import TYPE_CHECKING, Any, NamedTuple

# NamedTuple evaluates its annotations, which would trigger a lazy import.
if TYPE_CHECKING:
    from afleet.repo.settings_types import FleetSettings

PLATFORMS = ("macos", "debian", "arch", "fedora", "wsl")
APPS = (
    "antigravity",
    "claude-code",  # always configured, listed or not
    "claude-desktop",
    "codex",
    "cursor",
    "gemini",
    "hermes",
    "lm-studio",
    "vscode",
    "windsurf",
)


class Machine(NamedTuple):
    name: str
    ssh: str | None  # `user@host`, `user@host:port`, `ssh://user@host:port` or an alias from ~/.ssh/config
    overlays: list[str]
    vars: dict[str, object]
    claude_dir: str | None
    key: str | None = None  # its age public key
    apps: list[str] | None = None  # the subset of the fleet's apps to configure; None for all
    codex_dir: str | None = None
    windows_home: str | None = None  # under WSL, the Windows profile directory
    labels: tuple[str, ...] = ()  # capabilities that agents can require, such as "gpu"


class Project(NamedTuple):
    name: str
    path: str
    paths: dict[str, str]  # overrides of `path`, by machine name
    priority: int
    domains: list[str]
    test_first: bool
    test_command: str | None  # set when the project's test runner is not a well-known one
    repo: str | None
    share: bool = True  # whether its handovers, notes and decisions are sent to other machines
    template: str | None = None  # the kit that `enroll` writes
    may_write: tuple[str, ...] = ()  # the other projects that its sessions may write
    recorded_id: str | None = None  # `id` in projects.yaml, which a rename or a reused name needs

    @property
    def id(self) -> str:
        """The key of the project's stored data, which a rename does not change."""
        return self.recorded_id or self.name

    def get_path(self, machine_name: str) -> str:
        return self.paths.get(machine_name, self.path)


class Fleet(NamedTuple):
    machines: dict[str, Machine]
    projects: dict[str, Project]
    settings: FleetSettings  # inventory/fleet.yaml

    def find_project_by_id(self, project_id: str) -> Project | None:
        return next((project for project in self.projects.values() if project.id == project_id), None)


# A Fleet in the built-in types that the cache accepts.
type SerializedFleet = tuple[list[tuple[Any, ...]], list[tuple[Any, ...]], FleetSettings]


def serialize_fleet(fleet: Fleet) -> SerializedFleet:
    machine_tuples = [tuple(machine) for machine in fleet.machines.values()]
    project_tuples = [tuple(project) for project in fleet.projects.values()]
    return machine_tuples, project_tuples, fleet.settings


def deserialize_fleet(serialized: SerializedFleet) -> Fleet:
    machine_tuples, project_tuples, settings = serialized
    return Fleet(
        machines={machine.name: machine for machine in map(Machine._make, machine_tuples)},
        projects={project.name: project for project in map(Project._make, project_tuples)},
        settings=settings,
    )
