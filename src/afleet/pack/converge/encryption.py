"""Encrypt stored copies that contain credentials. The pack has no cipher, so it runs `afleet seal`."""

from __future__ import annotations

import os
import sys

from ..errors import AfleetError

ENCRYPTED_SUFFIX = ".age"
PENDING_SUFFIX = ".unsealed"  # contains a credential, and is encrypted once the machine has afleet


class Encryptor:
    """`afleet` is the path of the machine's afleet command, or empty if it has none."""

    def __init__(self, afleet: str = "") -> None:
        self.command: list[str] = []
        if __name__.startswith("afleet."):  # imported by a full afleet, not as the standalone pack
            self.command = [sys.executable, "-P", "-m", "afleet"]
        elif afleet:
            self.command = [afleet]
        self._plaintexts: dict[str, bytes] = {}  # by digest

    def encrypt_if_needed(self, data: bytes) -> tuple[str, bytes]:
        """Return the file name suffix for a copy of `data`, and the bytes to store in it."""
        from ..credentials import may_contain_credential

        if not may_contain_credential(data):
            return "", data
        if not self.command:
            return PENDING_SUFFIX, data
        return ENCRYPTED_SUFFIX, self._run_seal(data)

    def decrypt(self, ciphertext: bytes, digest: str) -> bytes | None:
        """Return the plaintext, or None if the machine's key or its afleet command is missing."""
        if self.command and digest not in self._plaintexts:
            try:
                self._plaintexts[digest] = self._run_seal(ciphertext, "--open", digest)
            except AfleetError:
                return None
        return self._plaintexts.get(digest)

    def _run_seal(self, data: bytes, *arguments: str) -> bytes:
        import subprocess

        process = subprocess.run([*self.command, "seal", *arguments], input=data, capture_output=True)
        if process.returncode:
            cause = os.fsdecode(process.stderr).strip()
            raise AfleetError(
                f"A copy that holds a token could not be encrypted: {cause}\n"
                "Run `afleet doctor` on the machine, then deploy again."
            )
        return process.stdout
