"""Record the fingerprints that masking uses to recognize the values of this machine's secrets."""

import contextlib
from pathlib import Path

from afleet.pack.converge.messages import Change
from afleet.pack.errors import AfleetError
from afleet.pack.paths import MachinePaths
from afleet.repo import secret_names as names
lazy from afleet.pack.credentials import fingerprints
lazy from afleet.vault.runtime import Vault


def record_fingerprints(paths: MachinePaths, request: object = None) -> list[Change]:
    """Record a fingerprint of each deployed secret. This post-deploy step reports no changes."""
    secret_paths = list(Path(paths.config, names.DIRECTORY).glob("*.age"))
    if not secret_paths:
        return []
    vault = Vault(paths.config, paths.config)
    values = {}
    for path in secret_paths:
        with contextlib.suppress(AfleetError):  # `afleet doctor` reports a secret that cannot be decrypted
            values[path.stem] = vault.read_secret(path.stem)
    fingerprints.add_values(paths.config, values)
    return []
