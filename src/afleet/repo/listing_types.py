"""The rows of `machine list` and `project list`. Their keys are also those of `--json`.

Import them lazily, for annotations. model.py describes the fields that are not described here.
"""

from typing import TypedDict


class MachineRow(TypedDict):
    name: str
    ssh: str | None
    overlays: list[str]
    vars: dict[str, object]
    claude_dir: str | None
    key: str | None
    apps: list[str] | None
    codex_dir: str | None
    windows_home: str | None
    labels: tuple[str, ...]
    this: bool  # whether it is the local machine


class ProjectRow(TypedDict):
    name: str
    path: str
    paths: dict[str, str]
    priority: int
    domains: list[str]
    test_first: bool
    test_command: str | None
    repo: str | None
    share: bool
    template: str | None
    folder: str  # its absolute directory on the local machine
    present: bool  # whether that directory exists
