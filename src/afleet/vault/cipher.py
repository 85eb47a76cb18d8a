"""Encrypt and decrypt values in the age format."""

from collections.abc import Iterable, Mapping

import pyrage

from afleet.pack.errors import AfleetError
from afleet.vault.keys import Key


class NotARecipientError(AfleetError):
    """The ciphertext is intact, but is not encrypted to any of the supplied keys."""


def encrypt_value(value: bytes, recipients: Mapping[str, str]) -> bytes:
    """Encrypt `value` to `recipients`, which maps an owner's name, used in errors, to a public key."""
    parsed_recipients = [_parse_recipient(owner, public_key) for owner, public_key in recipients.items()]
    return bytes(pyrage.encrypt(value, parsed_recipients))


def _parse_recipient(owner: str, public_key: str) -> object:
    key_type = pyrage.ssh if public_key.startswith("ssh-") else pyrage.x25519
    try:
        return key_type.Recipient.from_str(public_key)
    except pyrage.RecipientError:
        raise AfleetError(f"The public key of {owner} is not valid. Correct it in inventory/.") from None


def decrypt_value(ciphertext: bytes, keys: Iterable[Key], path: str) -> bytes:
    """Return the complete plaintext of `ciphertext`, or raise an error that names `path`."""
    try:
        return bytes(pyrage.decrypt(ciphertext, [key.identity for key in keys]))
    except (pyrage.DecryptError, OSError) as error:
        if "No matching keys" in str(error):
            raise NotARecipientError(
                f"{path} is not encrypted to this machine's key. `afleet secret list` shows who can read it."
            ) from None
        raise AfleetError(f"{path} is damaged. Restore it from git, or set the secret again.") from None
