"""Load and validate squad blueprints: inventory/squads/NAME.yaml."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple, NotRequired, TypedDict, cast

from afleet.pack.errors import AfleetError
from afleet.repo import tree
from afleet.repo.schema import (
    BOOLEAN,
    NAME,
    STRING,
    Validator,
    format_suggestion,
    make_enum_validator,
    make_list_validator,
    make_map_validator,
    make_pattern_validator,
    make_range_validator,
    make_record_validator,
    make_validator,
)
from afleet.repo.validation import ValidationErrors
lazy from afleet.pack.json_types import JsonObject

DIRECTORY = "inventory/squads"
FORMAT = 1
OPERATOR = "operator"
MAX_MEMBERS_PER_ROLE = 20
MAX_CHARTER_LENGTH = 4000
MAX_FILE_BYTES = 2**20
NAME_PATTERN = r"[a-z][a-z0-9_-]{0,23}"  # short, because a member's name is SQUAD-ROLE-NUMBER
ROLE = make_pattern_validator(NAME_PATTERN, "a name of up to 24 lower-case letters, digits, - and _")
CHARTER = make_validator(
    f"text of 1 to {MAX_CHARTER_LENGTH} characters",
    lambda value: isinstance(value, str) and 0 < len(value.strip()) <= MAX_CHARTER_LENGTH,
)


class RoleSpec(TypedDict):
    charter: str
    count: int
    backend: NotRequired[str]
    model: NotRequired[str]
    command: NotRequired[str]
    machine: NotRequired[str]
    label: NotRequired[str]
    worktree: NotRequired[bool]
    interactive: NotRequired[bool]


class Blueprint(NamedTuple):
    name: str
    source: tree.SourceFile
    description: str
    project: str
    roles: dict[str, RoleSpec]  # the first role receives the squad's task
    handoffs: dict[str, dict[str, bool]]  # whether approval is required, by source role and target


def get_blueprint_path(name: str) -> str:
    return f"{DIRECTORY}/{name}.yaml"


def read_blueprint_sources(root: str) -> dict[str, tree.SourceFile]:
    """Return the built-in and the repo's blueprint files by squad name. The repo's take precedence."""
    by_path = tree.read_directories(tree.BUILTIN_DIRECTORY, (DIRECTORY,), tree.BUILTIN_PREFIX)
    by_path |= tree.read_directories(root, (DIRECTORY,))
    by_name = {os.path.basename(file).removesuffix(".yaml"): source for file, source in by_path.items()}
    return {name: source for name, source in by_name.items() if get_blueprint_path(name) in by_path}


def load_blueprint(root: str, name: str, backends: Sequence[str]) -> Blueprint:
    blueprint_sources = read_blueprint_sources(root)
    if name not in blueprint_sources:
        hint = format_suggestion(name, blueprint_sources)
        raise AfleetError(f"There is no {get_blueprint_path(name)}.{hint} See `afleet squad list`.")
    source = blueprint_sources[name]
    if not re.fullmatch(NAME_PATTERN, name):
        raise AfleetError(f"{source.origin}: rename it, with up to 24 lower-case letters, digits, - and _.")
    if len(source.data) > MAX_FILE_BYTES:
        raise AfleetError(f"{source.origin} is over 1 MB. Move long text to a file that a charter names.")
    problems = ValidationErrors()
    document = problems.load_document(source, make_blueprint_validator(backends))
    problems.raise_if_errors()
    roles = _parse_roles(document["roles"], source.origin, problems)
    handoffs = _parse_handoffs(document.get("handoffs") or [], list(roles), source.origin, problems)
    problems.raise_if_errors()
    return Blueprint(
        name=name,
        source=source,
        description=document.get("description") or "",
        project=document.get("project") or "",
        roles=roles,
        handoffs=handoffs,
    )


def _parse_roles(
    entries: dict[str, JsonObject], origin: str, problems: ValidationErrors
) -> dict[str, RoleSpec]:
    if not entries or OPERATOR in entries:
        problems.add(origin, f'list at least one role, and name none "{OPERATOR}".', ("roles",))
    roles = {}
    for role, entry in entries.items():
        fields = {key: value for key, value in entry.items() if value is not None}
        if "machine" in fields and "label" in fields:
            problems.add(origin, f'give "{role}" a machine or a label, not both.', ("roles", role))
        roles[role] = cast(RoleSpec, {"count": 1, **fields})
    return roles


def _parse_handoffs(
    entries: list[JsonObject], role_names: list[str], origin: str, problems: ValidationErrors
) -> dict[str, dict[str, bool]]:
    handoffs: dict[str, dict[str, bool]] = {role: {} for role in role_names}
    for index, entry in enumerate(entries):
        for key, choices in (("from", role_names), ("to", [*role_names, OPERATOR])):
            if entry[key] not in choices:
                hint = format_suggestion(entry[key], choices) or f" Choose from {', '.join(choices)}."
                problems.add(origin, f'"{entry[key]}" is not a role.{hint}', ("handoffs", index, key))
        targets = handoffs.get(entry["from"], {})
        if entry["to"] in targets:
            problems.add(origin, "this hand-off is listed twice. Remove one.", ("handoffs", index))
        targets[entry["to"]] = bool(entry.get("approve"))
    return handoffs


def make_blueprint_validator(backends: Sequence[str]) -> Validator:
    role = {
        "charter": CHARTER,
        "count": make_range_validator(0, MAX_MEMBERS_PER_ROLE),
        "backend": make_enum_validator(*backends),
        "model": STRING,
        "command": STRING,
        "machine": NAME,
        "label": NAME,
        "worktree": BOOLEAN,
        "interactive": BOOLEAN,
    }
    handoff = make_record_validator(
        {"from": STRING, "to": STRING, "approve": BOOLEAN}, required=["from", "to"]
    )
    fields = {
        "format": make_validator(
            f"{FORMAT}, the format that this afleet reads", lambda value: value == FORMAT
        ),
        "description": STRING,
        "project": NAME,
        "roles": make_map_validator(make_record_validator(role, required=["charter"]), ROLE),
        "handoffs": make_list_validator(handoff),
    }
    return make_record_validator(fields, required=["roles"])
