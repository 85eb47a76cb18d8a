"""Asks the real Claude Code about thousands of settings values, with hundreds in each settings.json."""

import copy
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tests.support import claude

ITEM, ENTRY = "[]", "*"  # steps of a path: a new list item, and a new entry of a map
MISSING = "<missing>"  # the value of a case that omits a required key
# `claude doctor` prints the update channel, which shows whether it loaded the file.
CANARY = {"autoUpdatesChannel": "stable"}
TOLERATED = re.compile(r"ignored|was (removed|skipped|dropped)|can't be read")
# Under these paths the client's report does not identify the item, so a batch has one case for each.
ISOLATED_PATHS = (("forceLoginOrgUUID",), ("sandbox", "filesystem", "deny"))
# An alias hides the key that it stands for. The items of awsPairs must differ from each other.
UNPROBED_KEYS = {"allowedMarketplaces", "additionalMarketplaces", "awsPairs"}
# In sandbox.filesystem, an invalid entry that closes paths makes the client drop the lists that open them.
FILESYSTEM_GROUPS = dict.fromkeys(("ask", "deny"), "close") | dict.fromkeys(
    ("allow", "allowRead", "allowWrite"), "open"
)
STRING_EXAMPLES = ("/a", "a", "./a", "a" * 40, "a" * 64, "custom:a", "@a/*")

_HOOK_GROUPS = [{"hooks": [{"type": "command", "command": "a"}]}]
VOIDING_SETTINGS = [
    {"cleanupPeriodDays": 0},
    {"permissions": {"defaultMode": "bypass"}},
    {"permissions": {"disableBypassPermissionsMode": True}},
    {"statusLine": {"command": "a"}},
    {"autoUpdatesChannel": "beta"},
    {"feedbackSurveyRate": 5},
    {"enabledPlugins": {"a@b": "yes"}},
    {"sandbox": {"network": {"allowedDomains": "x"}}},
    {"spinnerVerbs": {"verbs": ["a"]}},
    {"hooks": {"PreToolUse": [{"hooks": [{"type": "command"}]}]}},
    {"hooks": [{"PreToolUse": _HOOK_GROUPS}]},
    {"Hooks": {"PreToolUse": _HOOK_GROUPS}},
]
ACCEPTED_SETTINGS = {
    "attribution": False,
    "env": {"A": None, "B": 1, "C": True},
    "permissions": {"defaultMode": "manual", "deny": ["Bash(rm:*)", "mcp__a__*", "WebFetch(domain:a.b)"]},
    "aKeyOfANewerClient": {"a": 1},
}


class Case(NamedTuple):
    steps: tuple[tuple[str, dict], ...]  # each step, with the schema of the container that it enters
    schema: dict  # of the value
    value: Any

    def __repr__(self):
        return f"{'.'.join(step for step, _ in self.steps)} = {self.value!r}"


def make_example(schema):
    """Return the smallest value that is valid under `schema`."""
    if "anyOf" in schema:
        return make_example(schema["anyOf"][0])
    if "enum" in schema:
        return schema["enum"][0]
    match schema.get("type"):
        case "object":
            return {name: make_example(schema["properties"][name]) for name in schema.get("required", ())}
        case "array":
            return [make_example(schema.get("items", {}))] * schema.get("minItems", 0)
        case "integer" | "number":
            return schema.get("minimum", 1)
        case "boolean":
            return True
    if schema.get("format") == "uri":
        return "https://example.invalid/a"
    if "pattern" in schema:
        return next(text for text in STRING_EXAMPLES if re.search(schema["pattern"], text))
    return "a"


def list_locations(schema, steps=()):
    """Yield (steps, schema) for every value below `schema`."""
    for branch in schema.get("anyOf", [schema]):
        children = {
            name: child for name, child in branch.get("properties", {}).items() if name not in UNPROBED_KEYS
        }
        for step, keyword in ((ITEM, "items"), (ENTRY, "additionalProperties")):
            if branch.get(keyword):
                children[step] = branch[keyword]
        for step, child in children.items():
            yield (*steps, (step, branch)), child
            yield from list_locations(child, (*steps, (step, branch)))


def insert_case(document, case):
    """Add `case` to `document`. Return the path under which the client reports it."""
    container = document
    path = []
    report_path = None
    for index, (step, schema) in enumerate(case.steps):
        if step == ITEM:
            key = len(container)
            container.append(None)
        elif step == ENTRY:
            key = f"name{len(container)}" if _is_new_member(step, schema) else "Stop"
        else:
            key = step
        path.append(str(key))
        if report_path is None and _is_new_member(step, schema):
            report_path = tuple(path)
        if index == len(case.steps) - 1:
            container[key] = copy.deepcopy(case.value)
            if case.value == MISSING:
                del container[key]
        else:
            if step == ITEM or key not in container or report_path:
                child_schema = case.steps[index + 1][1]
                container[key] = [] if child_schema["type"] == "array" else make_example(child_schema)
            container = container[key]
    return _find_isolated_path(case) or report_path or tuple(path)


def _find_isolated_path(case):
    path = tuple(step for step, _ in case.steps)
    return next((prefix for prefix in ISOLATED_PATHS if path[: len(prefix)] == prefix), None)


def _is_new_member(step, schema):
    # The keys of `hooks` are a fixed set, and "Stop" stands for those with no node of their own.
    return step == ITEM or (step == ENTRY and "PreToolUse" not in schema.get("properties", ()))


@dataclass
class Batch:
    cases: list[Case] = field(default_factory=list)
    values: set[tuple] = field(default_factory=set)  # the paths that a case sets
    containers: set[tuple] = field(default_factory=set)  # the paths above those
    groups: set[str] = field(default_factory=set)


def split_into_batches(cases):
    """Group `cases` so that no value in a batch replaces, contains or disables another."""
    batches = []
    for case in cases:
        path = tuple(step for step, _ in case.steps)
        groups = (
            {FILESYSTEM_GROUPS.get(path[2])} - {None} if path[1:2] == ("filesystem",) and path[2:] else set()
        )
        end = next((index for index, step in enumerate(case.steps) if _is_new_member(*step)), None)
        if isolated_path := _find_isolated_path(case):
            path = isolated_path
            end = None
        prefixes = {path[:length] for length in range(1, len(path) if end is None else end + 1)}
        values = {path} if end is None else set()
        for batch in batches:
            is_free = prefixes.isdisjoint(batch.values) and values.isdisjoint(batch.values | batch.containers)
            if is_free and len(batch.groups | groups) < 2:
                break
        else:
            batches.append(batch := Batch())
        batch.cases.append(case)
        batch.values |= values
        batch.containers |= prefixes
        batch.groups |= groups
    return [batch.cases for batch in batches]


def build_document(cases):
    document = {}
    return document, [insert_case(document, case) for case in cases]


def ask_client(machine, document):
    """Return whether the client loads `document`, and the (path, message) of each error that voids it."""
    machine.write(".claude/settings.json", CANARY | document)
    output = claude.run_doctor(machine)
    issues = re.findall(r"(?m)^- \S+/settings\.json \u203a (\S+): (.*)", output)
    errors = [(tuple(re.findall(r"[^.\[\]]+", path)), text) for path, text in issues]
    channel = (CANARY | document)["autoUpdatesChannel"]
    return f"channel: {channel}" in output, [error for error in errors if not TOLERATED.search(error[1])]


def find_rejected(machine, cases):
    """Return the client's message for each index of `cases`, one batch, that voids a settings.json."""
    document, paths = build_document(cases)
    _, errors = ask_client(machine, document)
    return {
        index: text
        for index, path in enumerate(paths)
        for error_path, text in errors
        if error_path[: len(path)] == path[: len(error_path)]
    }
