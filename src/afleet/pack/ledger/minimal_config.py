"""Build a HookConfig for a process that no hook started, and that may run before any deploy."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..hook_config import HookConfig, ProjectConfig


def create_minimal_config(paths: dict[str, str]) -> HookConfig:
    """Return a config that has `paths` as its `places`, and in which every other value is empty."""
    return {
        "places": paths,
        "machine": "",
        "probe": 0,
        "platform": "",
        "apps": {},
        "afleet": "",
        "environment": {},
        "syncs": False,
        "recall": False,
        "guards": [],
        "policy": {},
        "programs": {},
        "projects": {},
    }


def create_project_config(project_id: str, directory: str, share: bool = False) -> ProjectConfig:
    return {
        "id": project_id,
        "path": directory,
        "share": share,
        "may_write": [],
        "layer": False,
        "test_first": False,
        "test_command": None,
    }
