"""Validators for Claude Code's configuration files."""

from afleet.repo import claude_settings
from afleet.repo.schema import (
    ANY_VALUE,
    STRING,
    Validator,
    make_list_validator,
    make_map_validator,
    make_record_validator,
)

ANY_MAP = make_map_validator(ANY_VALUE)
LIVE_SETTINGS: Validator = claude_settings.check_settings
SETTINGS: Validator = claude_settings.check_overlay_settings
SERVER = make_record_validator(
    {
        "args": make_list_validator(STRING),
        **dict.fromkeys(("type", "command", "url", "headersHelper"), STRING),
        **dict.fromkeys(("env", "headers"), make_map_validator(STRING)),
    },
    third_party=True,
)
MCP = make_record_validator({"mcpServers": make_map_validator(SERVER), "$schema": STRING})
