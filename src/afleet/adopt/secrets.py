"""Find literal tokens in a setup, and move those that a launcher can deliver into the vault."""

import contextlib
import json
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from afleet.adopt.proposal import PlaintextSecret, Proposal
from afleet.pack import credentials
from afleet.pack.credentials.variables import extract_credential, has_random_word
from afleet.pack.errors import AfleetError
from afleet.pack.json_types import JsonObject
from afleet.repo import secret_names as names
from afleet.repo.model import PLATFORMS
from afleet.repo.secrets import ALL_MACHINES, Scope
from afleet.vault import cipher, keys

VARIABLE_SECTIONS = ("env", "headers")
UTF16_BOMS = (b"\xff\xfe", b"\xfe\xff")
MAX_BASE_NAME_LENGTH = 56  # a secret's name has at most 64 characters, and may need a numeric suffix


class LiteralToken(NamedTuple):
    section: str  # one of VARIABLE_SECTIONS
    variable: str
    token: str


def find_token_line(proposal: Proposal, data: bytes) -> int | None:
    """Return the number of the first line of `data` that contains a token, or None."""
    encoding = "utf-16" if data.startswith(UTF16_BOMS) else "utf-8"
    text = data.decode(encoding, "replace")
    return next(iter(credentials.find_unmarked_lines(text, credentials.DOUBTFUL, proposal.tokens)), None)


def find_literal_tokens(value: object) -> Iterator[LiteralToken]:
    """Yield each token in the `env` and `headers` of `value`, which is a server, a hook or the settings."""
    if not isinstance(value, dict):
        return
    for section in VARIABLE_SECTIONS:
        if not isinstance(value.get(section), dict):
            continue
        for variable, text in value[section].items():
            if token := extract_credential(variable, str(text)):
                yield LiteralToken(section, variable, token)


def contains_token(proposal: Proposal, value: object) -> bool:
    # The JSON form has each label beside its value. The plain strings have a shell's quotes and backslashes.
    texts = (json.dumps(value, ensure_ascii=False), *_iter_strings(value))
    return any(find_literal_tokens(value)) or any(
        credentials.find_spans(text, credentials.DOUBTFUL, proposal.tokens) for text in texts
    )


def _iter_strings(value: object) -> Iterator[str]:
    """Yield each string in `value`, and each server's or hook's command line."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for child in value:
            yield from _iter_strings(child)
    elif isinstance(value, dict):
        if isinstance(value.get("args"), list):
            yield shlex.join(map(str, [value.get("command", ""), *value["args"]]))
        for child in value.values():
            yield from _iter_strings(child)


def find_undeliverable_field(proposal: Proposal, server: JsonObject) -> str | None:
    """Return the first field of `server` with a token that no launcher can deliver, or None."""
    deliverable_section = _get_deliverable_section(server)
    deliverable_variables = {
        literal.variable
        for literal in find_literal_tokens(server)
        if literal.section == deliverable_section and "${" not in literal.token
    }
    for field, value in server.items():
        if field == deliverable_section:
            value = {name: text for name, text in value.items() if name not in deliverable_variables}
        if field in ("url", "args") and has_random_word(json.dumps(value)):
            return field
        # Whether an option takes a credential depends on the program.
        context = {"command": server.get("command", "")} if field == "args" else {}
        if contains_token(proposal, context | {field: value}):
            return field
    return None


def _get_deliverable_section(server: JsonObject) -> str | None:
    """Return the section of `server` whose values a launcher can fill in."""
    if server.get("command"):
        return "env"
    if "headersHelper" in server:  # afleet's own helper would have to replace the user's
        return None
    return "headers"


def remove_launcher(server: JsonObject) -> JsonObject:
    """Return a deployed `server` in the fleet repo's form. This reverses what render/secrets.py does."""
    # The arguments of a launcher: secret launch CONFIG_DIR -- COMMAND ARGUMENT...
    arguments = server.get("args", [])
    if arguments[:2] == ["secret", "launch"] and len(arguments) > 4:
        env = {
            name.removeprefix(names.SET_VARIABLE_PREFIX): _restore_references(text)
            for name, text in server.get("env", {}).items()
        }
        return server | {"command": arguments[4], "args": arguments[5:], "env": env}

    # The command of a helper: afleet secret headers CONFIG_DIR NAME:TEMPLATE...
    helper_command = server.get("headersHelper", "")
    if " secret headers " in helper_command and names.PLACEHOLDER.search(helper_command):
        headers = dict(server.get("headers", {}))
        for argument in shlex.split(helper_command)[4:]:
            name, _, template = _restore_references(argument).partition(":")
            headers[name] = template
        other_fields = {field: value for field, value in server.items() if field != "headersHelper"}
        return other_fields | {"headers": headers}
    return server


def _restore_references(text: str) -> str:
    """Replace each deployed placeholder in `text` with `${secret:NAME}`."""
    return names.PLACEHOLDER.sub(r"${secret:\1}", text)


class SecretExtractor:
    """Replaces the tokens in MCP servers with secrets, and reuses a secret that has the same value."""

    def __init__(self, proposal: Proposal) -> None:
        self.proposal = proposal
        self.readable_secrets: dict[str, PlaintextSecret] = {}
        machine_key = keys.load_machine_key(proposal.paths.config)
        for name, secret in proposal.stack.secrets.items():
            if machine_key and secret.scope.includes_machine(proposal.builder.machine):
                with contextlib.suppress(AfleetError):  # the secret is pending on this machine
                    value = cipher.decrypt_value(secret.ciphertext, [machine_key], name)
                    self.readable_secrets[name] = PlaintextSecret(value, secret.scope)

    def is_same_server(self, first: JsonObject, second: JsonObject) -> bool:
        """Return whether two servers are equal once readable secrets are replaced by their values."""
        return self._resolve_references(first) == self._resolve_references(second)

    def extract_secrets(self, server_name: str, server: JsonObject, overlay: str) -> JsonObject:
        """Return `server` with `${secret:NAME}` for each token, and add new secrets to the proposal."""
        scope = self._choose_scope(overlay)
        for section, variable, token in list(find_literal_tokens(server)):
            preferred_name = variable if section == "env" else f"{server_name}_{variable}"
            name = self._get_or_add_secret(preferred_name, token.encode(), scope)
            text = server[section][variable].removesuffix(token) + f"${{secret:{name}}}"
            server = server | {section: server[section] | {variable: text}}
        return server

    def _resolve_references(self, server: JsonObject) -> JsonObject:
        def resolve_reference(match: re.Match[str]) -> str:
            secret = self.readable_secrets.get(match[1])
            return secret.value.decode(errors="replace") if secret else match[0]

        resolved = dict(server)
        for section in VARIABLE_SECTIONS:
            if server.get(section):
                resolved[section] = {
                    variable: names.REFERENCE.sub(resolve_reference, text)
                    for variable, text in server[section].items()
                }
        return resolved

    def _choose_scope(self, overlay: str) -> Scope:
        if overlay in (*PLATFORMS, "linux"):  # a platform cannot be a scope
            return ALL_MACHINES
        if overlay == self.proposal.machine_name:
            return Scope(machines=[overlay], overlays=[])
        return Scope(machines=[], overlays=[overlay])

    def _get_or_add_secret(self, preferred_name: str, value: bytes, scope: Scope) -> str:
        """Return the name of a secret that has `value` and covers `scope`, adding one if there is none."""
        for name, secret in self.readable_secrets.items():
            if secret.value == value and secret.scope in (scope, ALL_MACHINES):
                return name
        used_names = {name.upper() for name in (*self.proposal.stack.secrets, *self.readable_secrets)}
        base_name = re.sub(r"[^A-Z0-9]", "_", preferred_name.upper())[:MAX_BASE_NAME_LENGTH]
        name = base_name
        number = 1
        while name in used_names:
            number += 1
            name = f"{base_name}_{number}"
        secret = PlaintextSecret(value, scope)
        self.readable_secrets[name] = secret
        self.proposal.secrets[name] = secret
        return name
