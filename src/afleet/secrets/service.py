"""Set, read, list, remove and rekey secrets, and register the keys of machines.

`secret list` and `secret headers` import this module, so whatever only a change needs is imported lazily.
"""

import codecs
import os
from typing import NamedTuple

from afleet.pack.errors import AfleetError, UsageError
from afleet.pack.paths import get_local_paths
from afleet.pack.session import is_in_agent_session
from afleet.repo.secret_names import get_ciphertext_path, get_sidecar_path
lazy from afleet.deploy import validation
lazy from afleet.deploy.remote import machine_key
lazy from afleet.inventory.service import ensure_machine_entries, require_name
lazy from afleet.pack.credentials import fingerprints
lazy from afleet.repo import inventory, machine_config, schema, tree
lazy from afleet.repo.edit import RepoEdit, open_edit
lazy from afleet.repo.inventory import MACHINES_PATH
lazy from afleet.repo.loader import load_cached_fleet
lazy from afleet.repo.model import PLATFORMS, Fleet
lazy from afleet.repo.secrets import ALL_MACHINES, Scope, Secret
lazy from afleet.secrets.records import SecretState, SecretSummary
lazy from afleet.vault import fleet_key, keys, runtime, store

MAX_SECRET_BYTES = 2**20


class SecretUpdateResult(NamedTuple):
    names: list[str]  # for `set`, the machines that can read it; for `rekey`, the secrets that changed
    pending: list[str]
    recovery_file: str | None  # the path of the recovery key, if this update generated it


def admit_machine(edit: RepoEdit, name: str, public_key: str) -> list[str]:
    """Add machine `name` with `public_key` to the inventory, and rekey. Return the pending messages."""
    ensure_machine_entries(edit, name)
    edit.set_key(MACHINES_PATH, ["machines", name, "key"], public_key)
    return store.rekey_secrets(edit).pending


def register_machine_key(root: str, name: str) -> list[str]:
    """Record the public key of machine `name`, generating it there if needed. Return as `admit_machine`."""
    machines = RepoEdit(root).fleet.machines
    require_name("machine", name, machines)
    if name == machine_config.get_machine_name():
        public_key = keys.ensure_machine_key()
    elif machines[name].ssh:
        public_key = machine_key.ensure_public_key(root, machines[name])
    else:
        raise AfleetError(f'Machine "{name}" has no `ssh:`. Run this command there, or `afleet join URL`.')
    with open_edit(root, f"List the key of machine {name}") as edit:
        return admit_machine(edit, name, public_key)


def strip_typed_line(value: bytes) -> bytes:
    """Remove the BOM and line ending that `echo` or an editor adds, if `value` is one line of text."""
    line = value.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")
    is_text = line.decode(errors="surrogateescape").isprintable()
    return line if is_text and len(value) <= MAX_SECRET_BYTES else value


def read_secret_for_output(repo: str | None, name: str) -> bytes:
    """Return the value of the secret `name` for printing, which is refused inside an agent's session."""
    _refuse_in_agent_session()
    return runtime.open_local_vault(repo).read_secret(name)


def build_headers_for_output(config_directory: str, templates: list[str]) -> dict[str, str]:
    """Return an MCP server's headers for printing. In a session, only a headers helper may have them."""
    # Claude Code sets this variable for a headers helper, and not for the Bash tool.
    if "CLAUDE_CODE_MCP_SERVER_NAME" not in os.environ:
        _refuse_in_agent_session()
    return runtime.build_mcp_headers(config_directory, templates)


def _refuse_in_agent_session() -> None:
    if is_in_agent_session():
        raise AfleetError(
            "A secret printed in an agent's session stays in its transcript. Use a terminal of your own, "
            "or `afleet secret exec NAME -- COMMAND`."
        )


def set_secret(root: str, name: str, value: bytes, scope: Scope | None) -> SecretUpdateResult:
    """Encrypt and commit `value`. The default `scope` is the existing one, or else every machine."""
    _require_user_secret(name)
    if not value.strip():
        raise UsageError(f"The value is empty. Pipe it in, as in `afleet secret set {name} < FILE`.")
    if len(value) > MAX_SECRET_BYTES:
        raise UsageError("The value is over 1 MB. Store a key as the secret, and encrypt the data with that.")
    with open_edit(root, f"Set secret {name}", validation.list_problems if scope else None) as edit:
        for path in edit.tree:
            if path != get_ciphertext_path(name) and path.lower() == get_ciphertext_path(name).lower():
                raise AfleetError(f'{path} differs from "{name}" only in letter case. Use that name.')
        if scope:
            _validate_scope(edit, scope)
        else:
            scope = store.read_scope(edit.tree, name) or ALL_MACHINES
        recovery_file = ensure_keys(edit)
        fleet = edit.validate_inventory()
        secret = store.write_secret(edit, fleet, name, value, scope)
    fingerprints.add_values(get_local_paths().config, {name: value})
    pending = [
        f'Machine "{machine.name}" has no key yet: run `afleet machine key {machine.name}`.'
        if machine.ssh or machine.name == machine_config.get_machine_name()
        else f'Machine "{machine.name}" has no key yet: run `afleet join URL --machine {machine.name}` there.'
        for machine in fleet.machines.values()
        if scope.includes_machine(machine) and not machine.key
    ]
    return SecretUpdateResult(list(secret.recipients), pending, recovery_file)


def rekey_secrets(
    root: str, name: str | None, scope: Scope | None, recovery_file: str | None
) -> SecretUpdateResult:
    """Re-encrypt the secrets to their scopes, after setting the scope of the secret `name` to `scope`.

    `recovery_file` supplies the key for secrets that this machine cannot decrypt.
    """
    if scope and not name:
        raise UsageError("Name the secret whose scope is to change.")
    if scope and name:
        _require_user_secret(name)
    recovery_keys = keys.read_keys(recovery_file) if recovery_file else []
    with open_edit(root, "Rekey the secrets", validation.list_problems if scope else None) as edit:
        secrets_by_name = store.load_secrets(edit.tree)
        if name:
            require_name("secret", name, secrets_by_name)
            if scope:
                _validate_scope(edit, scope)
                store.set_scope(edit, secrets_by_name[name], scope)
        new_recovery_file = ensure_keys(edit) if secrets_by_name else None
        result = store.rekey_secrets(edit, recovery_keys, check_all=True)
        if recovery_keys and result.pending:
            raise AfleetError(
                f"{recovery_file} is not the recovery key of every secret. Nothing was changed."
            )
    return SecretUpdateResult(result.changed, result.pending, new_recovery_file)


def remove_secret(root: str, name: str) -> None:
    _require_user_secret(name)
    with open_edit(root, f"Remove secret {name}", validation.list_problems) as edit:
        paths = [path for path in (get_ciphertext_path(name), get_sidecar_path(name)) if path in edit.tree]
        if not paths:
            require_name("secret", name, store.load_secrets(edit.tree))
        for path in paths:
            edit.remove_file(path)


def list_secrets(root: str) -> list[SecretSummary]:
    fleet = load_cached_fleet(root)
    secrets_by_name = store.load_secrets(tree.read_directories(root, ("secrets",)))
    return [
        {
            "name": name,
            "machines": secret.scope.machines,
            "overlays": secret.scope.overlays,
            "readers": secret.list_readers(fleet),
            "state": _get_state(secret, fleet),
            "internal": fleet_key.is_fleet_key(name),
        }
        for name, secret in secrets_by_name.items()
    ]


def set_word_allowed(word: str, is_allowed: bool) -> None:
    """Record on this machine whether the vault value `word` may appear in text that is no credential."""
    # The messages omit `word`, which may be a real credential.
    if not fingerprints.is_plain_word(word):
        raise UsageError(
            f"Only a word of up to {fingerprints.MAX_WORD_LENGTH} letters, with no digit, symbol or inner "
            "capital, can be allowed. Remove any other value from the text."
        )
    if not fingerprints.set_word_allowed(get_local_paths().config, word, is_allowed):
        raise AfleetError("No secret on this machine has had that value. Check its spelling and letter case.")


def _require_user_secret(name: str) -> None:
    """Raise if `name` is invalid, or is the name of a fleet key."""
    runtime.validate_secret_name(name)
    if fleet_key.is_fleet_key(name):
        raise AfleetError(
            f'"{name}" is a fleet key, which encrypts mail and handovers. Only afleet may change it.'
        )


def _get_state(secret: Secret, fleet: Fleet) -> SecretState:
    if secret.list_former_readers(fleet) and not fleet_key.is_fleet_key(secret.name):
        return "replace"
    has_keyless_machine = any(
        secret.scope.includes_machine(machine) and not machine.key for machine in fleet.machines.values()
    )
    return "pending" if has_keyless_machine or secret.needs_rekey(fleet) else "ok"


def ensure_keys(edit: RepoEdit) -> str | None:
    """Ensure that this machine's key and the recovery key exist. Return the path of a new recovery key."""
    local_machine = edit.fleet.machines.get(machine_config.get_machine_name())
    if local_machine and not local_machine.key:
        ensure_machine_entries(edit, local_machine.name)
        edit.set_key(MACHINES_PATH, ["machines", local_machine.name, "key"], keys.ensure_machine_key())
    return store.ensure_recovery_key(edit)


def _validate_scope(edit: RepoEdit, scope: Scope) -> None:
    """Raise if `scope` is empty, or names a platform or an unknown machine or overlay."""
    machines = edit.fleet.machines
    if not scope.machines and not scope.overlays:
        raise UsageError("The scope names no machine and no overlay. For every machine, use --overlays all.")
    for name in scope.machines:
        require_name("machine", name, machines)
    inventory_overlays = {
        "all",
        *machines,
        *(name for machine in machines.values() for name in machine.overlays),
    }
    overlays = (inventory.list_entry_names(edit.tree, "overlays/") - set(PLATFORMS)) | inventory_overlays
    for name in scope.overlays:
        if name in PLATFORMS and name not in inventory_overlays:
            # Otherwise a machine could widen its own access by what it reports.
            raise AfleetError(f'A machine reports "{name}" about itself, so it is no scope. Use --machines.')
        if name not in overlays:
            raise AfleetError(
                f'There is no overlay "{name}".{schema.format_suggestion(name, overlays)} See overlays/.'
            )
