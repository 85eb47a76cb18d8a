"""The `agents:` section of inventory/fleet.yaml, with its defaults."""

from typing import NamedTuple

from afleet.repo.settings_types import AgentsSection, EndpointSettings

DEFAULT_MAX_AGENTS = 50
DEFAULT_MAX_DEPTH = 3
DEFAULT_MAX_TURNS = 200


class AgentSettings(NamedTuple):
    commands: dict[str, str]  # command lines by name
    endpoints: dict[str, EndpointSettings]
    bypass: bool  # agents run without their client's permission checks
    max_agents: int
    max_depth: int  # of parent agents
    max_turns: int  # consecutive turns on other agents' messages


def resolve_settings(section: AgentsSection | None) -> AgentSettings:
    section = section or {}
    return AgentSettings(
        commands=section.get("commands") or {},
        endpoints=section.get("endpoints") or {},
        bypass=section.get("bypass") is True,
        max_agents=section.get("max_agents") or DEFAULT_MAX_AGENTS,
        max_depth=section.get("max_depth") or DEFAULT_MAX_DEPTH,
        max_turns=section.get("max_turns") or DEFAULT_MAX_TURNS,
    )
