"""The types of inventory/fleet.yaml, which `inventory.py` validates. Import them lazily, for annotations.

YAML parses a key without a value as None. The loader drops such keys at the top level only.
"""

from typing import Required, TypedDict


class VersionPin(TypedDict, total=False):
    """The `afleet` section: the version that every machine runs."""

    source: Required[str]
    version: Required[str]
    digest: str | None
    commit: str | None


class EndpointSettings(TypedDict, total=False):
    """An OpenAI-compatible API under `agents.endpoints`."""

    url: Required[str]
    secret: str | None  # the name of the vault secret that holds the API key
    model: str | None


class AgentsSection(TypedDict, total=False):
    endpoints: dict[str, EndpointSettings] | None
    max_turns: int | None
    commands: dict[str, str] | None
    bypass: bool | None
    max_agents: int | None
    max_depth: int | None


class TickSection(TypedDict, total=False):
    machine: str | None
    day: str | None
    hour: int | None
    triage: bool | None
    api_url: str | None
    model: str | None


class NotifySection(TypedDict, total=False):
    machine: Required[str]
    url: Required[str]  # a secret reference
    format: Required[str]
    include_text: bool | None


class ClaudeCodeSection(TypedDict, total=False):
    minimum: str | None
    route: str | None


class FleetSettings(TypedDict, total=False):
    format: int
    remote: str
    recovery_key: str
    adopted_from: str
    afleet: VersionPin
    agents: AgentsSection
    tick: TickSection
    notify: NotifySection
    apps: list[str]
    mcp: bool
    claude_code: ClaudeCodeSection
    vars: dict[str, object]
