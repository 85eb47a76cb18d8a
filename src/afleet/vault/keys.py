"""Create and read the machine key and the recovery key. Private keys are never printed."""

import binascii
import os
import re
lazy import glob
lazy import hashlib

import pyrage

from afleet.pack import files
from afleet.pack.errors import AfleetError
from afleet.pack.paths import get_local_paths

MACHINE_KEY_PATH = "keys/machine.key"  # relative to the config directory
RECOVERY_KEY_NAME_FORMAT = (
    "afleet-recovery-key{}.txt"  # relative to the home directory; {} is "", "-2", "-3"...
)
MAX_KEY_FILE_BYTES = 2**20


class Key:
    """An age key, or the Ed25519 SSH key that `machine add` creates on a host without age."""

    def __init__(self, private_key: bytes) -> None:
        if private_key.startswith(b"AGE-SECRET-KEY-1"):
            self.identity = pyrage.x25519.Identity.from_str(private_key.decode())
            self.public = str(self.identity.to_public())
        else:
            self.identity = pyrage.ssh.Identity.from_buffer(private_key)
            self.public = _extract_ssh_public_key(private_key)


def read_keys(path: str) -> list[Key]:
    """Return every key in the file at `path`: an age identity file may contain several."""
    with open(path, "rb") as file:
        data = file.read(MAX_KEY_FILE_BYTES)
    private_keys = re.findall(rb"AGE-SECRET-KEY-1[0-9A-Z]+", data) or [data]
    try:
        return [Key(private_key) for private_key in private_keys]
    except pyrage.IdentityError, ValueError:
        raise AfleetError(
            f"{path} holds no age key. Check the path; if the file is damaged, move it away."
        ) from None


def _extract_ssh_public_key(private_key: bytes) -> str:
    """Return the public key, which OpenSSH stores unencrypted near the start of `private_key`."""
    body = binascii.a2b_base64(re.sub(rb"-----.*-----", b"", private_key))
    start = body.index(b"\0\0\0\x0bssh-ed25519")
    end = start + 4 + 11 + 4 + 32  # the key type and the key, each after a 4-byte length
    return "ssh-ed25519 " + binascii.b2a_base64(body[start:end], newline=False).decode()


def load_machine_key(config_directory: str | None = None) -> Key | None:
    path = f"{config_directory or get_local_paths().config}/{MACHINE_KEY_PATH}"
    return read_keys(path)[0] if os.path.exists(path) else None


def ensure_machine_key() -> str:
    """Return this machine's public key, after generating the key if there is none."""
    return ensure_key_file(f"{get_local_paths().config}/{MACHINE_KEY_PATH}")


def ensure_key_file(path: str) -> str:
    """Return the public key for the file at `path`, after generating the file if it is missing."""
    with files.Lock(os.path.dirname(path) + "/lock"):
        if not os.path.exists(path):
            _, content = generate_key()
            # With a fixed tag, the next call replaces the temporary file of a killed process.
            files.write_file(path, content, durable=True, tag="key")
        return read_keys(path)[0].public


def choose_recovery_key_path() -> str:
    """Return an unused path in the home directory. An existing file may be another fleet's key."""
    home = get_local_paths().home
    path = os.path.join(home, RECOVERY_KEY_NAME_FORMAT.format(""))
    number = 1
    while os.path.lexists(path):
        number += 1
        path = os.path.join(home, RECOVERY_KEY_NAME_FORMAT.format(f"-{number}"))
    return path


def list_recovery_key_paths(home: str) -> list[str]:
    """Return the recovery keys that are still in the directory `home`."""
    return sorted(glob.glob(f"{glob.escape(home)}/{RECOVERY_KEY_NAME_FORMAT.format('*')}"))


def format_recovery_key_notice(path: str) -> str:
    """Return the line that tells the user about the new recovery key at `path`."""
    return f"Made the recovery key {path}. It opens every secret: move it off this machine."


def generate_key() -> tuple[str, bytes]:
    """Return a new key pair: the public key, and the content of the private key file."""
    identity = pyrage.x25519.Identity.generate()
    public_key = str(identity.to_public())
    return public_key, f"# public key: {public_key}\n{identity}\n".encode()


def format_fingerprint(public_key: str) -> str:
    """Return 128 bits of the SHA-256 of `public_key`, in groups of four hexadecimal digits."""
    return hashlib.sha256(public_key.encode()).digest()[:16].hex(" ", 2)
