"""Expand `${NAME}` in a stdio server's entry through `/bin/sh`, for an app that does not expand it."""

import re
import shlex

lazy from afleet.pack.json_types import JsonObject

VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


def wrap_in_shell(entry: JsonObject, lists_inherited: bool) -> JsonObject:
    """Return `entry` with its variables expanded at start.

    With `lists_inherited`, `env` has `"NAME": "${NAME}"` for each variable that the server must inherit.
    """
    command = [entry["command"], *entry["args"]]
    environment: dict[str, str] = entry.get("env", {})
    names = {match[1] for text in (*command, *environment.values()) for match in VARIABLE.finditer(text)}
    if not names:
        return entry
    inherited = {name: f"${{{name}}}" for name in sorted(names)}
    environment = {key: value for key, value in environment.items() if value != inherited.get(key)}
    computed = [key for key, value in environment.items() if key.isidentifier() and VARIABLE.search(value)]
    if computed or any(map(VARIABLE.search, command)):
        assignments = [f"{key}={_quote_template(environment.pop(key))}" for key in computed]
        script = " ".join([*assignments, "exec", *map(_quote_template, command)])
        entry = entry | {"command": "/bin/sh", "args": ["-c", script]}
    return entry | {"env": (inherited | environment) if lists_inherited else environment}


def _quote_template(template: str) -> str:
    """Return one shell word. An unset variable is an error, because `${ROOT}/` would become `/`."""
    quoted = ""
    offset = 0
    for match in VARIABLE.finditer(template):
        fallback = "?" if match[2] is None else ":-" + re.sub(r'[\\$`"]', r"\\\g<0>", match[2])
        quoted += _quote_literal(template[offset : match.start()])
        quoted += f'"${{{match[1]}{fallback}}}"'
        offset = match.end()
    quoted += _quote_literal(template[offset:])
    return quoted or "''"


def _quote_literal(text: str) -> str:
    return shlex.quote(text) if text else ""
