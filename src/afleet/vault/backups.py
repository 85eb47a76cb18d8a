"""Encrypt and decrypt, with the machine key, a deploy's backups of files that contain tokens."""

import hashlib

from afleet.pack.errors import AfleetError
from afleet.vault import cipher, keys


def encrypt_backup(data: bytes) -> bytes:
    return cipher.encrypt_value(data, {"this machine": keys.ensure_machine_key()})


def decrypt_backup(ciphertext: bytes, expected_digest: str) -> bytes:
    """Return the plaintext of `ciphertext` if its SHA-256 is `expected_digest`.

    The caller must know the digest, so this cannot be used to read the vault's secrets.
    """
    key = keys.load_machine_key()
    data = cipher.decrypt_value(ciphertext, [key] if key else [], "The backup")
    if hashlib.sha256(data).hexdigest() != expected_digest:
        raise AfleetError("The SHA-256 of the backup differs from the digest in the receipt.")
    return data
