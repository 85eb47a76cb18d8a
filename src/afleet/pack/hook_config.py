"""The schema of the plugin's machine.json, which render/hooks.py writes and every hook reads.

Hooks import this module only under TYPE_CHECKING, because `typing` is slow to import.
"""

from __future__ import annotations

from typing import TypedDict


class ProjectConfig(TypedDict):
    id: str  # the key of its stored data; read it with `get_project_id`
    path: str
    layer: bool  # whether the project has a layer for the project_layer handler to supply
    test_first: bool
    test_command: str | None
    share: bool  # whether its handovers, notes and decisions are sent to other machines
    may_write: list[str]  # the other projects that its sessions may write


class CommandRule(TypedDict):
    """One entry of `commands` in hooks/hooks.yaml."""

    decision: str  # ask or deny
    pattern: str
    unless: list[str]
    sql: list[str]
    reason: str


class GuardPolicy(TypedDict, total=False):
    """One entry of `guards` in hooks/hooks.yaml."""

    enabled: bool
    strict: bool  # boundary only
    paths: list[str]  # clearance and secrets: path patterns to protect
    allow: list[str]  # secrets only: path patterns to exempt
    rules: list[CommandRule]  # commands only; from the top-level `commands`


class HookConfig(TypedDict):
    machine: str
    probe: int  # see PROBE_VERSION in verify/checks.py
    platform: str
    places: dict[str, str]  # attribute of MachinePaths -> directory
    apps: dict[str, str]  # app other than Claude Code -> its settings directory
    afleet: str  # the path of the afleet command; empty if the machine has none
    environment: dict[str, str]  # the variables that a background afleet process needs
    syncs: bool  # whether the fleet repo has a remote
    recall: bool  # whether the prompt hook adds earlier entries
    guards: list[str]  # the enabled guards
    policy: dict[str, GuardPolicy]  # by guard name
    programs: dict[str, list[str]]  # program name -> the user's rules for it
    projects: dict[str, ProjectConfig]  # by project name
