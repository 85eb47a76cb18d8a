"""The validator for hooks/hooks.yaml."""

from afleet.pack.guards import GUARDS
from afleet.repo.command_rules import COMMAND_RULES
from afleet.repo.hook_events import EVENTS
from afleet.repo.programs import PROGRAMS
from afleet.repo.schema import (
    BOOLEAN,
    STRING,
    Validator,
    make_list_validator,
    make_pattern_validator,
    make_range_validator,
    make_record_validator,
)

HANDLER = make_record_validator(
    {
        "script": STRING,
        "args": make_list_validator(STRING),
        "matcher": STRING,
        "timeout": make_range_validator(1, 600),
    },
    required=["script"],
)
PATH_PATTERNS = make_list_validator(
    make_pattern_validator(r"[^?\[{]+|\$\{HOME\}[^?\[{]+", "a path, with * and ** as its only wildcards")
)
# The options of each guard, besides `enabled`.
GUARD_OPTIONS: dict[str, dict[str, Validator]] = {
    "boundary": {"strict": BOOLEAN},
    "clearance": {"paths": PATH_PATTERNS},
    "secrets": {"paths": PATH_PATTERNS, "allow": PATH_PATTERNS},
}
HOOKS: Validator = make_record_validator(
    {
        "guards": make_record_validator(
            {
                name: make_record_validator({"enabled": BOOLEAN, **GUARD_OPTIONS.get(name, {})})
                for name in GUARDS
            }
        ),
        "recall": make_record_validator({"enabled": BOOLEAN}),
        "commands": COMMAND_RULES,
        "programs": PROGRAMS,
        "handlers": make_record_validator(dict.fromkeys(EVENTS, make_list_validator(HANDLER))),
    }
)
