"""The bearer tokens of the console's API. Each acts as one address, and only its hash is stored."""

import hashlib
import json
import secrets
import time
from contextlib import closing
from typing import TypedDict

from afleet.agents.authorization import is_valid_name
from afleet.gateway.caller import Caller
from afleet.pack import files, session
from afleet.pack.errors import AfleetError, UsageError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.mail import queries as mail_queries
from afleet.pack.mail.topic import AGENT_PREFIX
from afleet.pack.paths import get_local_paths
from afleet.pack.status import agents

VERSION = 1


class StoredToken(TypedDict):
    address: str
    created: str  # ISO 8601
    sha256: str


class TokenSummary(TypedDict):
    name: str
    address: str
    created: str


def hash_secret(secret: str) -> str:
    """Return the SHA-256 of `secret`. A fast hash is enough, since every secret here is 256 random bits."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create_token(name: str, agent_name: str = "") -> tuple[str, str]:
    """Return a new token, which cannot be read again, and its address: the agent's, or else `token:NAME`."""
    if session.is_in_agent_session():
        raise AfleetError(
            "A token is never shown inside an agent session. Run this in a terminal of your own."
        )
    if not is_valid_name(name):
        raise UsageError(
            f'"{name}" cannot name a token. Use up to 64 letters, digits, dots, dashes and underscores.'
        )
    name = name.lower()
    address = _get_agent_address(agent_name) if agent_name else f"token:{name}"
    token = "afleet_" + secrets.token_hex(32)
    path = _get_store_path()
    with files.Lock(path + ".lock"):
        tokens = _load_tokens(path)
        if name in tokens:
            raise AfleetError(f'A token is already named "{name}". Choose another name, or revoke it first.')
        created = mail_queries.format_timestamp(time.time())
        tokens[name] = {"address": address, "created": created, "sha256": hash_secret(token)}
        _save_tokens(path, tokens)
    return token, address


def list_tokens() -> list[TokenSummary]:
    return [
        {"name": name, "address": stored["address"], "created": stored["created"]}
        for name, stored in _load_tokens(_get_store_path()).items()
    ]


def revoke_token(name: str) -> None:
    path = _get_store_path()
    with files.Lock(path + ".lock"):
        tokens = _load_tokens(path)
        if not tokens.pop(name.lower(), None):
            # `name` is not echoed, because it may be the token itself.
            raise AfleetError("No token has that name. See `afleet console token list`.")
        _save_tokens(path, tokens)


def authenticate_token(repo: str, token: str) -> Caller | None:
    """Return the caller for `token`, or None. The store is read each time, so revocation is immediate."""
    token_hash = hash_secret(token)
    stored_tokens = _load_tokens(_get_store_path()).values()
    address = next((stored["address"] for stored in stored_tokens if stored["sha256"] == token_hash), "")
    if not address:
        return None
    if not address.startswith(AGENT_PREFIX):
        return Caller(repo, address)
    with closing(ledger_connection.open_ledger()) as ledger:
        agent = agents.find_agent(ledger, address.removeprefix(AGENT_PREFIX))
    if not agent or agent["desired"] == "retired":
        return None
    return Caller(repo, address, agent["id"])


def _get_agent_address(agent_name: str) -> str:
    with closing(ledger_connection.open_ledger()) as ledger:
        agent = agents.get_agent(ledger, agent_name)
    if agent["desired"] == "retired":
        raise AfleetError(f'Agent "{agent["name"]}" is retired. See `afleet agent list`.')
    return AGENT_PREFIX + agent["id"]


def _get_store_path() -> str:
    return get_local_paths().state + "/console/tokens.json"


def _load_tokens(path: str) -> dict[str, StoredToken]:
    data = files.read_file(path)
    if data is None:
        return {}
    try:
        stored = json.loads(data)
        if stored["version"] == VERSION:
            return dict(stored["tokens"])
    except ValueError, KeyError, TypeError:
        pass
    raise AfleetError(f"{path}: damaged, or from a newer afleet. Upgrade, or delete it and add tokens again.")


def _save_tokens(path: str, tokens: dict[str, StoredToken]) -> None:
    files.write_private(path, json.dumps({"version": VERSION, "tokens": tokens}).encode(), durable=True)
