"""Query and set Codex's trust in afleet's hooks. Codex computes the hooks' hashes, and stores them."""

import json
import os
import shutil

from afleet.codex.app_server import start_app_server
from afleet.codex.rpc import RpcConnection
from afleet.pack.converge.receipt import ReceiptStore, create_empty_receipt
from afleet.pack.errors import AfleetError
from afleet.pack.paths import get_local_paths
lazy from afleet.pack.json_types import JsonObject


def read_deployed_commands(state_directory: str) -> tuple[str, set[str]]:
    """Return CODEX_HOME and afleet's hook commands there, from the receipt. Both are empty if it has none."""
    receipt = ReceiptStore(state_directory).load() or create_empty_receipt()
    for path, target in receipt["targets"].items():
        if path.endswith("/hooks.json") and target["format"] == "json":
            return os.path.dirname(path), {slot["value"]["command"] for slot in target["slots"].values()}
    return "", set()


def query_deployed_hooks() -> tuple[str, list[JsonObject]]:
    """Return CODEX_HOME, and afleet's hooks as Codex's `hooks/list` reports them."""
    codex_home, commands = read_deployed_commands(get_local_paths().state)
    if not codex_home:
        raise AfleetError(
            "afleet has deployed no hooks for Codex here. "
            "List codex under `apps` in inventory/fleet.yaml, then run `afleet deploy`."
        )
    with start_app_server(codex_home) as connection:
        return codex_home, _list_hooks(connection, codex_home, commands)


def is_active(hook: JsonObject) -> bool:
    """Return whether Codex runs `hook`."""
    return bool(hook["enabled"] and hook["trustStatus"] == "trusted")


def set_trust(codex_home: str, hooks: list[JsonObject], *, trusted: bool) -> None:
    """Make Codex trust or distrust `hooks`, and verify the result."""
    edits = [
        {
            "keyPath": "hooks.state." + json.dumps(hook["key"], ensure_ascii=False),
            "value": {"trusted_hash": hook["currentHash"]} if trusted else None,
            "mergeStrategy": "replace",
        }
        for hook in hooks
    ]
    with start_app_server(codex_home) as connection:
        connection.call("config/batchWrite", {"edits": edits})
        updated_hooks = _list_hooks(connection, codex_home, {hook["command"] for hook in hooks})
    if any(is_active(hook) != trusted for hook in updated_hooks):
        raise AfleetError("Codex did not apply the change. Review the hooks with /hooks in a Codex session.")


def find_problem(state_directory: str) -> str | None:
    """Return why Codex skips afleet's hooks: an empty string if it runs them, None if it cannot be asked."""
    codex_home, commands = read_deployed_commands(state_directory)
    if not (codex_home and shutil.which("codex") and os.path.isdir(codex_home)):
        return None
    try:
        with start_app_server(codex_home) as connection:
            hooks = _list_hooks(connection, codex_home, commands)
    except AfleetError as error:
        return str(error)
    skipped_count = sum(not is_active(hook) for hook in hooks)
    if not skipped_count:
        return ""
    if all(hook["trustStatus"] == "untrusted" for hook in hooks):
        cause = "they are not trusted yet"
        remedy = "allow them"
    else:
        cause = "they changed, moved or were switched off"
        remedy = "renew the trust"
    return (
        f"Codex skips {skipped_count} of afleet's {len(hooks)} hooks: {cause}. "
        f"Run `afleet trust codex` to {remedy}."
    )


def _list_hooks(connection: RpcConnection, codex_home: str, commands: set[str]) -> list[JsonObject]:
    """Return the hooks of `codex_home`/hooks.json that run `commands`, without edited or added ones."""
    [listing] = connection.call("hooks/list", {"cwds": [codex_home]})["data"]
    hooks_path = os.path.realpath(codex_home + "/hooks.json")
    hooks = [
        hook
        for hook in listing["hooks"]
        if hook.get("command") in commands and os.path.realpath(hook["sourcePath"]) == hooks_path
    ]
    if {hook["command"] for hook in hooks} != commands:
        details = "".join(f"\n{problem}" for problem in (*listing["errors"], *listing["warnings"]))
        raise AfleetError(
            f"Codex does not load all of afleet's hooks from {codex_home}/hooks.json. Run `afleet deploy`, "
            f"and check that config.toml does not disable the `hooks` feature.{details}"
        )
    return hooks
