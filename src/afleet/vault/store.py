"""Change the fleet repo's secrets inside a transaction, so that a change is committed atomically."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple
lazy import hashlib

from afleet.pack.errors import AfleetError
from afleet.repo import secrets
from afleet.repo.model import Fleet
from afleet.repo.secret_names import get_ciphertext_path, get_sidecar_path
from afleet.repo.secrets import Scope, Secret
from afleet.repo.tree import Tree
from afleet.repo.validation import ValidationErrors
lazy from afleet.repo import inventory
lazy from afleet.repo.edit import RepoEdit
lazy from afleet.vault import cipher, keys


class RekeyResult(NamedTuple):
    changed: list[str]  # the names of the re-encrypted secrets
    pending: list[str]  # a message for each secret that this machine cannot decrypt, with the next step


def load_secrets(tree: Tree) -> dict[str, Secret]:
    problems = ValidationErrors()
    secrets_by_name = secrets.load_secrets(tree, problems)
    problems.raise_if_errors()
    return secrets_by_name


def read_scope(tree: Tree, name: str) -> Scope | None:
    """Return the scope of the secret `name`, or None if there is no such secret.

    Only the sidecar is read, so that a secret with a damaged ciphertext can be set again.
    """
    if get_sidecar_path(name) not in tree:
        return None
    problems = ValidationErrors()
    sidecar = problems.load_document(tree[get_sidecar_path(name)], secrets.SIDECAR)
    problems.raise_if_errors()
    return secrets.parse_scope(sidecar)


def ensure_recovery_key(edit: RepoEdit) -> str | None:
    """Generate the recovery key if the fleet has none. Return the path of the new key file, or None."""
    if edit.validate_inventory().settings.get("recovery_key"):
        return None
    path = keys.choose_recovery_key_path()
    public_key, private_key = keys.generate_key()
    edit.write_external_file(path, private_key)
    edit.set_key(inventory.SETTINGS_PATH, ["recovery_key"], public_key)
    return path


def encrypt_secret(fleet: Fleet, name: str, value: bytes, scope: Scope, known_to: Iterable[str]) -> Secret:
    """Encrypt `value` to the machines in scope that have a key, and to the recovery key."""
    recipients = scope.get_public_keys(fleet)
    recovery_key = fleet.settings.get("recovery_key")
    if not recovery_key:
        raise AfleetError(f"{inventory.SETTINGS_PATH} has no recovery_key. `afleet secret rekey` makes one.")
    ciphertext = cipher.encrypt_value(value, {**recipients, "the recovery key": recovery_key})
    digest = hashlib.sha256(ciphertext).hexdigest()
    return Secret(name, ciphertext, scope, recipients, recovery_key, sorted({*known_to, *recipients}), digest)


def write_secret(
    edit: RepoEdit, fleet: Fleet, name: str, value: bytes, scope: Scope, known_to: Iterable[str] = ()
) -> Secret:
    """Encrypt `value`, and write the ciphertext and the sidecar of the secret `name`."""
    secret = encrypt_secret(fleet, name, value, scope, known_to)
    edit.write_file(get_ciphertext_path(name), secret.ciphertext)
    edit.write_file(get_sidecar_path(name), secret.encode_sidecar())
    return secret


def set_scope(edit: RepoEdit, secret: Secret, scope: Scope) -> None:
    """Write `scope` to the sidecar of `secret`. It takes effect at the next `rekey_secrets`."""
    if scope != secret.scope:
        edit.write_file(get_sidecar_path(secret.name), secret._replace(scope=scope).encode_sidecar())


def remove_machine_from_scopes(edit: RepoEdit, machine: str) -> list[str]:
    """Remove `machine` from every scope. Return the secrets that it can still decrypt from git history."""
    secrets_by_name = load_secrets(edit.tree)
    for secret in secrets_by_name.values():
        remaining_machines = [name for name in secret.scope.machines if name != machine]
        set_scope(edit, secret, secret.scope._replace(machines=remaining_machines))
    return [name for name, secret in secrets_by_name.items() if machine in secret.known_to]


def describe_exposure(reader: str, names: list[str]) -> list[str]:
    """Return the lines that ask the user to replace the secrets `names`, which `reader` can still decrypt."""
    if not names:
        return []
    heading = f"{reader} can still read these secrets in git history. Revoke each value, and set a new one:"
    return [heading, *(f"  afleet secret set {name}" for name in names)]


def rekey_secrets(
    edit: RepoEdit, recovery_keys: Sequence[keys.Key] = (), check_all: bool = False
) -> RekeyResult:
    """Re-encrypt each secret whose recipients differ from its scope, if this machine can decrypt it.

    With `check_all`, also verify that the other secrets are intact.
    """
    fleet = edit.validate_inventory()
    available_keys = [key for key in (keys.load_machine_key(), *recovery_keys) if key]
    result = RekeyResult(changed=[], pending=[])
    damaged_paths = []
    for name, secret in load_secrets(edit.tree).items():
        is_stale = secret.needs_rekey(fleet)
        if not is_stale and not check_all:
            continue
        try:
            value = cipher.decrypt_value(secret.ciphertext, available_keys, get_ciphertext_path(name))
        except AfleetError as error:
            recipient_keys = (*secret.recipients.values(), secret.recovery_key)
            is_listed_recipient = any(key.public in recipient_keys for key in available_keys)
            if is_listed_recipient or not isinstance(error, cipher.NotARecipientError):
                damaged_paths.append(get_ciphertext_path(name))
            elif is_stale:
                result.pending.append(f'Secret "{name}" is pending: {secret.format_rekey_advice(fleet)}.')
            continue
        if is_stale:
            write_secret(edit, fleet, name, value, secret.scope, secret.known_to)
            result.changed.append(name)
    if damaged_paths:
        raise AfleetError(
            "".join(f"{path} is damaged.\n" for path in damaged_paths)
            + "Nothing was changed. Restore each from git or set it again, then try again."
        )
    return result
