"""The fleet key, which encrypts the ledger's batches. Each generation is stored as a separate secret."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

lazy import pyrage

from afleet.pack.errors import AfleetError
from afleet.repo import secret_names, secrets, tree
from afleet.repo.model import Fleet
from afleet.repo.secrets import ALL_MACHINES, Secret
from afleet.repo.validation import ValidationErrors
lazy from afleet.repo import inventory, machine_config
lazy from afleet.repo.edit import RepoEdit
lazy from afleet.vault import cipher, keys, store

# The random suffix lets two keys of one generation, created concurrently, coexist.
KEY_NAME_PATTERN = re.compile(r"afleet-ledger-(\d+)-[0-9a-f]{8}")
DIRECTORIES = ("inventory", secret_names.DIRECTORY)


class FleetKeyUnavailableError(AfleetError):
    """This machine cannot use the current fleet key, so it cannot exchange events."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"Events wait on this machine: {reason}.")


class Membership(NamedTuple):
    """The fleet keys and the inventory of one version of the fleet repo."""

    keys: list[Secret]  # oldest first
    fleet: Fleet


def is_fleet_key(name: str) -> bool:
    return bool(KEY_NAME_PATTERN.fullmatch(name))


def _parse_generation(name: str) -> int:
    return int(name.split("-")[2])


def _get_sort_key(secret: Secret) -> tuple[int, str]:
    return _parse_generation(secret.name), secret.name


def _load_keys(repo_tree: tree.Tree) -> list[Secret]:
    fleet_keys = [secret for name, secret in store.load_secrets(repo_tree).items() if is_fleet_key(name)]
    return sorted(fleet_keys, key=_get_sort_key)


def _find_current_key(fleet_keys: list[Secret], fleet: Fleet) -> Secret | None:
    """Return the newest of `fleet_keys` that no removed machine can decrypt."""
    return next((secret for secret in reversed(fleet_keys) if not secret.list_former_readers(fleet)), None)


def _load_membership(root: str) -> Membership:
    repo_tree = tree.read_tree(root)  # all of it, because the inventory refers to domains and overlays
    problems = ValidationErrors()
    fleet = inventory.load_inventory(repo_tree, problems, machine_config.get_machine_name())
    problems.discard_errors(inventory.RULES_PATH)  # the membership does not depend on the message rules
    problems.raise_if_errors()
    return Membership(_load_keys(repo_tree), fleet)


def is_new_key_due(root: str) -> bool:
    """Return whether the fleet needs a new key, and this machine is a member that may create it."""
    fleet_keys, fleet = _load_membership(root)
    local_machine = fleet.machines.get(machine_config.get_machine_name())
    machine_key = keys.load_machine_key()
    if not local_machine:
        return False
    public_key = machine_key.public if machine_key else None
    return local_machine.key in (None, public_key) and not _find_current_key(fleet_keys, fleet)


def add_key(edit: RepoEdit) -> None:
    """Generate the next fleet key, and store it as a secret for every machine."""
    generation = max((_parse_generation(secret.name) for secret in _load_keys(edit.tree)), default=0) + 1
    name = f"afleet-ledger-{generation}-{os.urandom(4).hex()}"
    identity = pyrage.x25519.Identity.generate()
    store.write_secret(edit, edit.validate_inventory(), name, str(identity).encode(), ALL_MACHINES)


def rotate_key(edit: RepoEdit) -> None:
    """Add a key if a removed machine can decrypt the current one."""
    fleet_keys = _load_keys(edit.tree)
    if fleet_keys and not _find_current_key(fleet_keys, edit.validate_inventory()):
        add_key(edit)


def parse_membership(repo_tree: tree.Tree) -> Membership:
    """Parse a remote commit's machines.yaml and fleet keys.

    Validation errors are ignored, because `repo_tree` lacks the other files.
    """
    fleet_keys = [
        secret
        for name, secret in secrets.load_secrets(repo_tree, ValidationErrors()).items()
        if is_fleet_key(name)
    ]
    return Membership(
        sorted(fleet_keys, key=_get_sort_key),
        inventory.load_inventory(repo_tree, ValidationErrors(), machine_config.get_machine_name()),
    )


def _find_removed_machines(memberships: list[Membership]) -> set[str]:
    """Return the machines that one of `memberships` has removed and no other has approved again."""
    removed = set()
    for fleet_keys, fleet in memberships:
        current = _find_current_key(fleet_keys, fleet)
        approved = {
            name
            for other in memberships
            for secret in other.keys
            if current and secret.name == current.name
            for name in secret.known_to
        }
        removed |= {name for secret in fleet_keys for name in secret.list_former_readers(fleet)} - approved
    return removed


class Keyring:
    """The fleet keys that this machine can decrypt, which must include the current one.

    `remote_trees` are commits that the clone has not merged. Their keys and removals also apply.
    """

    def __init__(self, root: str, remote_trees: Iterable[tree.Tree] = ()) -> None:
        local = _load_membership(root)
        memberships = [local, *map(parse_membership, remote_trees)]
        # A key that several memberships have is listed once for each, with their recipients.
        fleet_keys = sorted(
            (secret for membership in memberships for secret in membership.keys), key=_get_sort_key
        )
        removed = _find_removed_machines(memberships)
        exposed = {secret.name for secret in fleet_keys if removed.intersection(secret.known_to)}
        current = next((secret for secret in reversed(fleet_keys) if secret.name not in exposed), None)
        name = machine_config.get_machine_name()
        key = keys.load_machine_key()
        local_machine = local.fleet.machines.get(name)
        if not local_machine or (local_machine.key and key and local_machine.key != key.public):
            raise FleetKeyUnavailableError(
                f"it is not in the fleet. Run `afleet join URL`, then `afleet machine approve {name}`"
            )
        if name in removed:
            raise FleetKeyUnavailableError("it was removed from the fleet. Run `afleet sync`")
        if not current:
            raise FleetKeyUnavailableError(
                "there is no fleet key yet. Run `afleet sync`, which creates one if inventory/ and secrets/ "
                "have no uncommitted changes"
            )
        if not (local_machine.key and key):
            raise FleetKeyUnavailableError(f"it has no key. Run `afleet machine key {name}`")
        self._identities = {
            secret.name: _decrypt_identity(secret, key)
            for secret in fleet_keys
            if secret.is_readable_by(local_machine)
        }
        if current.name not in self._identities:
            raise FleetKeyUnavailableError(
                f"it cannot open the fleet key. To finish, {current.format_rekey_advice(local.fleet)}"
            )
        self.names = list(self._identities)  # oldest first
        self.current_name = current.name
        # For each removed machine, the name of the newest key that it can decrypt.
        self.removed = {
            machine: secret.name
            for secret in fleet_keys
            if secret.name in self.names
            for machine in removed.intersection(secret.known_to)
        }

    def encrypt(self, data: bytes, key_name: str = "") -> bytes:
        """Encrypt `data` with the key `key_name`, by default the current one."""
        return bytes(pyrage.encrypt(data, [self._identities[key_name or self.current_name].to_public()]))

    def decrypt(self, ciphertext: bytes) -> tuple[str, bytes] | None:
        """Return the key's name and the plaintext, or None if `ciphertext` is damaged or for another key."""
        for name, identity in reversed(self._identities.items()):
            with suppress(pyrage.DecryptError, OSError):
                return name, bytes(pyrage.decrypt(ciphertext, [identity]))
        return None


def _decrypt_identity(secret: Secret, machine_key: keys.Key) -> pyrage.x25519.Identity:
    path = secret_names.get_ciphertext_path(secret.name)
    try:
        return pyrage.x25519.Identity.from_str(
            cipher.decrypt_value(secret.ciphertext, [machine_key], path).decode()
        )
    except pyrage.IdentityError, ValueError:
        raise AfleetError(f"{path} holds no fleet key. Restore it from git.") from None
