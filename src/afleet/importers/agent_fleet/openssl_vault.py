"""Import vault.json.enc, the output of `openssl enc -aes-256-cbc -pbkdf2`. No plaintext is written."""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from cryptography.hazmat.primitives import ciphers, padding

from afleet.importers.agent_fleet.reader import MAX_FILE_BYTES, SourceReader
from afleet.importers.agent_fleet.repo_writer import RepoWriter, compute_short_digest
from afleet.pack.credentials.fingerprints import is_maskable
from afleet.pack.errors import AfleetError
from afleet.pack.json_types import JsonObject
from afleet.repo import formats
from afleet.repo.secrets import ALL_MACHINES
from afleet.secrets.service import ensure_keys
from afleet.vault import store
from afleet.vault.history import try_decrypt

VAULT_DIRECTORIES = ("setup/secrets", "secrets")  # the newer first
SALT_MAGIC = b"Salted__"
BASE64_MAGIC = b"U2FsdGVkX1"  # `openssl enc -a`
HEADER_BYTES = 16  # the magic and the salt
BLOCK_BYTES = 16  # also the size of the initialization vector
KEY_BYTES = 32
MAX_SECRET_NAME_LENGTH = 64

# Returns the passphrase for the named vault file, or b"" to skip that file.
PassphraseCallback = Callable[[str], bytes]


class VaultEntry(NamedTuple):
    value: bytes
    file: str


def decrypt_vault(data: bytes, passphrase: bytes, rounds: int, file: str) -> JsonObject:
    """Return the JSON object that `data` decrypts to. `file` is the name for error messages."""
    if data.startswith(BASE64_MAGIC):
        try:
            data = base64.b64decode(data)
        except ValueError:
            data = b""
    ciphertext = data[HEADER_BYTES:]
    if not data.startswith(SALT_MAGIC) or not ciphertext or len(ciphertext) % BLOCK_BYTES:
        raise AfleetError(f"{file} is not complete `openssl enc` output. Restore it, or add --no-vault.")
    salt = data[len(SALT_MAGIC) : HEADER_BYTES]
    key_material = hashlib.pbkdf2_hmac("sha256", passphrase, salt, rounds, KEY_BYTES + BLOCK_BYTES)
    algorithm = ciphers.algorithms.AES(key_material[:KEY_BYTES])
    decryptor = ciphers.Cipher(algorithm, ciphers.modes.CBC(key_material[KEY_BYTES:])).decryptor()
    unpadder = padding.PKCS7(BLOCK_BYTES * 8).unpadder()
    try:
        # The format has no checksum, so only valid JSON shows that the key was correct.
        content = formats.parse_json(unpadder.update(decryptor.update(ciphertext)) + unpadder.finalize())
    except ValueError, formats.ParseError:
        content = None
    if not isinstance(content, dict):
        raise AfleetError(
            f"{file} does not decrypt to a JSON object. Nothing was changed.\nThe passphrase is wrong, the "
            f"file is damaged, or it was not made with {rounds:,} rounds: see --rounds, or add --no-vault."
        )
    return content


def read_vault(
    reader: SourceReader, get_passphrase: PassphraseCallback, rounds: int
) -> dict[str, VaultEntry]:
    """Return the values in the imported repo's vault, by secret name."""
    path = _find_vault(reader)
    if not path:
        return {}
    file = reader.format_path(path)
    passphrase = get_passphrase(file)
    if not passphrase:
        reader.report_skipped(path, "Not opened. To import its secrets, run this again with the passphrase.")
        return {}
    reader.mark_handled(path)
    with path.open("rb") as stream:
        content = decrypt_vault(stream.read(MAX_FILE_BYTES), passphrase, rounds, file)
    entries: dict[str, VaultEntry] = {}
    for key_path, value in _iter_leaves(content, ()):
        dotted_path = ".".join(key_path)
        if key_path[0] == "_meta" or key_path[-1] == "deploy_to":
            continue
        if value in (None, "") or str(value).startswith("PASTE_"):
            reader.report_skipped(path, f"{dotted_path} is empty or a placeholder.")
            continue
        name = re.sub(r"[^A-Z0-9]+", "_", dotted_path.upper()).strip("_")
        if not name or name in entries or len(name) > MAX_SECRET_NAME_LENGTH:
            suffix = "_" + compute_short_digest(ascii(key_path).encode())[:8].upper()
            name = name[: MAX_SECRET_NAME_LENGTH - len(suffix)] + suffix
        text = value if isinstance(value, str) else json.dumps(value)
        entries[name] = VaultEntry(text.encode(errors="surrogatepass"), file)
    return entries


def _find_vault(reader: SourceReader) -> Path | None:
    """Return the path of the newest vault, and report the older and the unencrypted ones."""
    vault_paths = []
    for directory in VAULT_DIRECTORIES:
        plaintext_path = reader.find_path(reader.root, f"{directory}/vault.json")
        if plaintext_path.exists():
            reader.report_skipped(
                plaintext_path, "These secrets are in plaintext, and were not read. Delete the file."
            )
        path = reader.find_path(reader.root, f"{directory}/vault.json.enc")
        if path.is_file():
            vault_paths.append(path)
    if not vault_paths:
        return None
    newest_path, *older_paths = vault_paths
    for path in older_paths:
        reader.report_skipped(
            path, f"{reader.format_path(newest_path)} is the newer vault, so this one was not read."
        )
    return newest_path


def _iter_leaves(value: object, key_path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], object]]:
    """Yield the key path and value of each scalar in the JSON `value`, which is at `key_path`."""
    if isinstance(value, dict):
        for name, child in value.items():
            yield from _iter_leaves(child, (*key_path, str(name)))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from _iter_leaves(child, (*key_path, str(index)))
    else:
        yield key_path, value


def list_values_to_redact(writer: RepoWriter, entries: dict[str, VaultEntry]) -> list[str]:
    """Return the values to redact from imported text: those of `entries` and of earlier imports."""
    existing_secrets = store.load_secrets(writer.edit.tree)
    values = [
        (name, try_decrypt(existing_secrets[name]))
        for name in writer.record["secrets"]
        if name in existing_secrets
    ]
    values += [(name, entry.value) for name, entry in entries.items()]
    texts = [(name, value.decode(errors="replace")) for name, value in values if value]
    return [text for name, text in texts if is_maskable(name, text)]


def write_secrets(writer: RepoWriter, entries: dict[str, VaultEntry], dry_run: bool) -> None:
    """Store `entries` as secrets, except those that the user changed or removed after an earlier import."""
    edit = writer.edit
    report = writer.report
    # These are digests of the ciphertext, because a digest of the value could confirm a guess.
    imported_digests = writer.record["secrets"]
    existing_secrets = {name.upper(): secret for name, secret in store.load_secrets(edit.tree).items()}
    names_to_write = []
    for name, entry in entries.items():
        if secret := existing_secrets.get(name):
            existing_value = try_decrypt(secret)
            if existing_value == entry.value:
                continue
            if existing_value is None or imported_digests.get(name) != compute_short_digest(
                secret.ciphertext
            ):
                report.add_skipped(
                    entry.file, None, f'Secret "{secret.name}" keeps the value that it has in the fleet.'
                )
                continue
        elif name in imported_digests:  # the user removed it
            continue
        names_to_write.append(name)
        report.add_imported("secrets", name)
    if not names_to_write or dry_run:
        return
    report.recovery_file = ensure_keys(edit)
    fleet = edit.validate_inventory()
    for name in names_to_write:
        scope = existing_secrets[name].scope if name in existing_secrets else ALL_MACHINES
        secret = store.write_secret(edit, fleet, name, entries[name].value, scope)
        imported_digests[name] = compute_short_digest(secret.ciphertext)
