"""Regenerate src/afleet/repo/claude_settings.json from the pinned Claude Code. It takes about two minutes.

    .venv/bin/python -m scripts.settings_schema

The client's `update-config` skill lists the keys and their types. What it does with an invalid value is not
listed, so this script gives every key values of every type and records which ones void the file.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

from afleet.repo.claude_settings import GUARD_EVENTS, SCHEMA_PATH
from afleet.repo.json_schema import Schema, find_violations
from tests.support import claude, settings_probes
from tests.support.machine import Machine
from tests.support.mock_api import get_content_blocks, make_tool_call
from tests.support.settings_probes import MISSING, Case

KEYWORDS = {
    *("type", "enum", "required", "pattern", "format"),
    *("minimum", "maximum", "exclusiveMinimum", "minLength", "maxLength", "minItems"),
}
PROBE_VALUES: list[Any] = [None, True, -1.5, "", "x y", "true", [], {}]


def fetch_schema(machine: Machine) -> Schema:
    session = claude.run_session(
        machine, machine.home, make_tool_call("Skill", skill="update-config"), "done"
    )
    texts = [
        block.get("text", "")
        for message in session.requests[-1]["messages"]
        for block in get_content_blocks(message)
    ]
    text = max(texts, key=len)
    schema: Schema = json.JSONDecoder().raw_decode(text, text.rfind("{", 0, text.index("json-schema.org")))[0]
    return schema


def simplify_schema(schema: Schema) -> Schema:
    """Return a copy of `schema` with only the keywords that json_schema.py reads."""
    result = {keyword: value for keyword, value in schema.items() if keyword in KEYWORDS}
    if "const" in schema:
        result["enum"] = [schema["const"]]
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        result["anyOf"] = [simplify_schema(branch) for branch in branches if "not" not in branch]
    if "properties" in schema:
        result["properties"] = {name: simplify_schema(child) for name, child in schema["properties"].items()}
    for keyword in ("items", "additionalProperties"):
        if schema.get(keyword) is False:
            result[keyword] = False
        elif schema.get(keyword):
            result[keyword] = simplify_schema(schema[keyword])
    return result


def correct_schema(schema: Schema, listed: Schema) -> None:
    """Add what the client accepts or requires although `listed`, its own schema, does not say so."""
    keys = schema["properties"]
    keys["attribution"] = {"anyOf": [keys["attribution"], {"type": "boolean"}]}
    scalars = [{"type": name} for name in ("string", "number", "boolean", "null")]
    keys["env"]["additionalProperties"] = {"anyOf": scalars}
    keys["permissions"]["properties"]["defaultMode"]["enum"].append("manual")
    for name in ("enabledMcpjsonServers", "disabledMcpjsonServers"):
        keys[name] = {"anyOf": [keys[name], {"type": "string", "pattern": r"^[\w-]+$"}]}
    for name in ("strictKnownMarketplaces", "blockedMarketplaces"):
        sources = {
            node["properties"]["source"]["enum"][0]: node["properties"]
            for node in keys[name]["items"]["anyOf"]
        }
        sources["npm"]["package"] = {"type": "string", "pattern": r"^(@[^\s/]+/)?[^\s/]+$"}
        sources["settings"]["name"] = {"type": "string", "pattern": r"^[^\s/\\]+$"}
        sources["settings"]["plugins"]["items"]["properties"]["name"] = {
            "type": "string",
            "pattern": r"^\S+$",
        }
        # A relative path, the first branch, and the placeholder "unsupported", the last, are refused here.
        plugin_source = sources["settings"]["plugins"]["items"]["properties"]["source"]
        plugin_source["anyOf"] = plugin_source["anyOf"][1:-1]
    keys["allowedMarketplaces"] = keys["strictKnownMarketplaces"]
    keys["additionalMarketplaces"] = keys["extraKnownMarketplaces"]
    # An invalid hook voids the file only under these events, so each has a node of its own.
    groups = listed["properties"]["hooks"]["additionalProperties"]
    keys["hooks"]["properties"] = {event: simplify_schema(groups) for event in GUARD_EVENTS}


def list_cases(schema: Schema) -> list[Case]:
    cases = []
    for steps, node in settings_probes.list_locations(schema):
        example = settings_probes.make_example(node)
        values = [example, *PROBE_VALUES]
        if steps[-1][0] in steps[-1][1].get("required", ()):
            values.append(MISSING)
        if any(branch.get("additionalProperties") is False for branch in node.get("anyOf", [node])):
            values.append(settings_probes.make_example(node.get("anyOf", [node])[-1]) | {"unknown": 1})
        cases += [Case(steps, node, value) for value in values]
    return cases


def record_tolerance(schema: Schema, machine: Machine) -> None:
    results = []
    for batch in settings_probes.split_into_batches(list_cases(schema)):
        rejected = settings_probes.find_rejected(machine, batch)
        accepted = [case for index, case in enumerate(batch) if index not in rejected]
        is_loaded, errors = settings_probes.ask_client(machine, settings_probes.build_document(accepted)[0])
        if not is_loaded:
            print(f"The client ignores a file with none of the rejected values: {errors[:3]}")
        for index, case in enumerate(batch):
            violations = list(find_violations(settings_probes.build_document([case])[0], schema))
            results.append((case, violations, rejected.get(index)))
    fatal = {(id(found[0].schema), found[0].kind) for _, found, error in results if error and len(found) == 1}
    for _, violations, error in results:
        for violation in violations:
            if not error and (id(violation.schema), violation.kind) not in fatal:
                violation.schema["tolerated"] = sorted(
                    {*violation.schema.get("tolerated", ()), violation.kind}
                )
    for case, violations, error in results:
        if bool(error) == all(violation.is_tolerated for violation in violations):
            print(f"Still differs: {case}: {error or 'the client accepts it'}")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        machine = Machine("probe", Path(directory, "home"))
        listed = fetch_schema(machine)
        schema = simplify_schema(listed)
        correct_schema(schema, listed)
        record_tolerance(schema, machine)
    # One line for each key keeps the diff of an update readable.
    keys = sorted(schema["properties"].items())
    lines = [f"{json.dumps(name)}:{json.dumps(node, separators=(',', ':'))}" for name, node in keys]
    Path(SCHEMA_PATH).write_text('{"type":"object","properties":{\n' + ",\n".join(lines) + "\n}}\n")


if __name__ == "__main__":
    main()
