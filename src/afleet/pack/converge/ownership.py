"""Determine who owns a file, key or list entry, and therefore what a deploy may do with it.

User-owned   afleet has no record of it. If the fleet repo replaces it, it is restored on removal.
Repo-owned   the receipt has its value, or `afleet adopt` claimed it. Removal from the repo removes it.
Local edit   repo-owned, but changed or deleted on the machine.

A claim is a slot in adopted.json. Its `original` is the adopted value, which only an undo restores.
"""

from __future__ import annotations

import hashlib
import json
from typing import TYPE_CHECKING, Any, NamedTuple

from .compare import (
    EDITED,
    PENDING,
    REPLACE,
    RESTORE,
    Decision,
    decide_action,
    is_in_managed_directory,
    is_same_file,
    is_same_value,
)
from .messages import Slot, Target
from .receipt import Receipt
from .slots import ABSENT, parse_slot

if TYPE_CHECKING:
    from ..json_types import JsonObject

# Restoring one of these can only restrict a session. Every other key may grant access.
RESTRICTING_KEY_PATHS = (
    ["permissions", "deny"],
    ["permissions", "ask"],
    ["permissions", "disableBypassPermissionsMode"],
    ["disabledMcpjsonServers"],
    ["sandbox", "filesystem", "denyRead"],
    ["sandbox", "filesystem", "denyWrite"],
    ["sandbox", "network", "deniedDomains"],
    ["afleet block"],
)
RESTRICTING_SANDBOX_VALUES = {"enabled": True, "failIfUnavailable": True, "allowUnsandboxedCommands": False}
APPROVING_EVENTS = ("PermissionRequest", "PreToolUse")
SERVER_MAPS = ("mcpServers", "mcp_servers", "servers", "context_servers")
# The keys that determine which MCP server runs. Apps add others, such as approvals, to a server's entry.
SERVER_KEYS = {
    "command",
    "args",
    "env",
    "env_vars",
    "cwd",
    "type",
    "transport",
    "url",
    "serverUrl",
    "httpUrl",
    "headers",
    "http_headers",
    "headersHelper",
}


class Policy(NamedTuple):
    force: bool = False
    replace_links: bool = False
    unattended: bool = False  # nobody reviews the plan, so values that widen access are not restored
    keep_originals: bool = False  # nobody has agreed to replace user-owned values
    serial: int = 0  # the serial of the current receipt
    undo_serial: int | None = None  # the serial that an undo returns to; -1 for an uninstall

    def is_fresh(self, claim: Slot) -> bool:
        """Return whether no deploy has written since `claim`. After that, the receipt decides ownership."""
        return self.undo_serial is None and self.serial <= claim["serial"]

    def is_undone(self, claim: Slot) -> bool:
        """Return whether this run is an undo to a state from before `claim` was made."""
        return self.undo_serial is not None and self.undo_serial <= claim["serial"]

    def needs_step(self, claim: Slot) -> bool:
        """Return whether `claim` affects a slot that is in neither the bundle nor the receipt."""
        return self.is_undone(claim) or (self.is_fresh(claim) and bool(claim.get("commit")))


class SlotState(NamedTuple):
    name: str  # the path of a whole file, or the name of a slot
    is_file: bool
    desired: Slot | None
    deployed: Slot | None
    claim: Slot | None
    actual: Any
    may_grant: bool


def decide_slot(state: SlotState, policy: Policy) -> Decision:
    """Run the three-way comparison for `state`, adjusted for its claim and for `policy`."""
    name, is_file, desired, deployed, claim, actual, may_grant = state
    if claim and not desired and policy.is_undone(claim) and "original" in claim:
        adopted = claim["original"]
        if deployed:
            deployed = {"original": adopted, **deployed}
        elif actual is ABSENT:
            return Decision(RESTORE, adopted, None)
        else:
            is_unchanged = is_same_file(adopted, actual) if is_file else is_same_value(adopted, actual)
            return Decision(None, actual, None, ABSENT if is_unchanged else adopted)

    is_claimed = claim and policy.is_fresh(claim) and (desired or claim["commit"]) and actual is not ABSENT
    if claim and is_claimed and claim.get("digest") == compute_digest(actual, is_file):
        # Treat the adopted value as if afleet had deployed it.
        deployed = {**(deployed or {"source": claim["source"], "original": actual}), "value": actual}
    if claim and deployed and not desired and not policy.is_undone(claim):
        # Drop the original, so that removal from the fleet repo does not restore the adopted value.
        deployed = {"value": deployed["value"], "source": deployed["source"]}

    decision = decide_action(name, desired, deployed, actual, force=policy.force, is_file=is_file)
    if decision.action == RESTORE and policy.unattended and may_grant:
        return Decision(EDITED, ABSENT, deployed)
    if decision.action == REPLACE and policy.keep_originals and not is_in_managed_directory(name):
        return Decision(PENDING, actual, None)
    return decision


def compute_digest(value: Any, is_file: bool) -> str:
    """Return the SHA-256 of a slot's `value`. A whole file's value is [sha256, mode]."""
    if is_file:
        return str(value[0])
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def is_server_slot(slot: str) -> bool:
    """Return whether `slot` is the entry of an MCP server."""
    kind, key_path, _ = parse_slot(slot)
    if key_path[:1] == ["projects"]:  # an entry of ~/.claude.json
        key_path = key_path[2:]
    return kind == "key" and len(key_path) == 2 and key_path[0] in SERVER_MAPS


def may_grant_access(slot: str, value: object) -> bool:
    """Return whether writing `value` to `slot` could widen what a session may do."""
    kind, key_path, _ = parse_slot(slot)
    if kind == "hook":
        return key_path[1] in APPROVING_EVENTS and not is_in_managed_directory(slot)
    if key_path[:1] == ["sandbox"] and key_path[-1] in RESTRICTING_SANDBOX_VALUES:
        return value is not RESTRICTING_SANDBOX_VALUES[key_path[-1]]
    return kind not in ("line", "container", "default") and key_path not in RESTRICTING_KEY_PATHS


def split_app_keys(slot: str, actual: object, *records: Slot | None) -> tuple[object, JsonObject]:
    """Split the MCP server entry `actual` into the managed keys and those that its app added."""
    if not is_server_slot(slot) or not isinstance(actual, dict):
        return actual, {}
    managed_keys = SERVER_KEYS.union(*(record["value"] for record in records if record))
    managed = {key: value for key, value in actual.items() if key in managed_keys}
    added = {key: value for key, value in actual.items() if key not in managed_keys}
    return managed, added


def add_claim(claims: dict[str, Target], path: str, file_format: str, slot: str, claim: Slot) -> None:
    """Add `claim` to `claims`, unless `slot` in `path` is claimed already."""
    target = claims.setdefault(path, Target(format=file_format, slots={}))
    target["slots"].setdefault(slot, claim)


def update_claims(claims: dict[str, Target], records: dict[str, Target]) -> None:
    """Copy each record's original to its claim, which outlives the record."""
    for path in claims.keys() & records.keys():
        for slot, claim in claims[path]["slots"].items():
            record = records[path]["slots"].get(slot, {})
            if "original" in record:
                claim["original"] = record["original"]


def renew_claims(claims: dict[str, Target], serial: int) -> None:
    """Set every claim to `serial`, so that the values an interrupted uninstall restored stay repo-owned."""
    for target in claims.values():
        for claim in target["slots"].values():
            claim["serial"] = serial


def claim_granting_originals(claims: dict[str, Target], receipt: Receipt, desired: dict[str, Target]) -> None:
    """Claim each original that could widen access, so that only an undo restores it."""
    for path, target in receipt["targets"].items():
        desired_slots = desired[path]["slots"] if path in desired else {}
        for slot, record in target["slots"].items():
            if not slot or slot in desired_slots:
                continue
            original = record.get("original", record["value"])
            if original != record["value"] and may_grant_access(slot, original):
                claim = Slot(value=None, source=record["source"], serial=receipt["serial"], commit=None)
                add_claim(claims, path, target["format"], slot, claim)
