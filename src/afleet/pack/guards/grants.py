"""The store of clearance grants. A grant lets sessions modify one path for ten minutes."""

from __future__ import annotations

import json
import os
import time

from .. import files
from ..projects import is_within
from .allowances.store import DIRECTORY as ALLOWANCE_DIRECTORY

FORMAT_VERSION = 1
GRANTS_FILE = "/clearances.json"  # below the state directory
LOCK_FILE = "/clearances.lock"  # also covers the requests
GRANT_DURATION_SECONDS = 600


def load_active_grants(state_directory: str) -> dict[str, int]:
    """Return the unexpired grants, as path -> grant time. A corrupt file or a future time grants nothing."""
    now = time.time()
    try:
        document = json.loads(files.read_file(state_directory + GRANTS_FILE) or b'{"format": 0}')
        if document["format"] != FORMAT_VERSION:
            return {}
        return {
            path: granted_at
            for path, granted_at in document["granted"].items()
            if granted_at <= now < granted_at + GRANT_DURATION_SECONDS
        }
    except (ValueError, KeyError, TypeError, AttributeError):
        return {}


def is_granted(grants: dict[str, int], path: str) -> bool:
    """Return whether `path` is at or below a path in `grants`."""
    # Otherwise a session could renew its own grant, or give itself an allowance.
    if path.endswith("/afleet" + GRANTS_FILE) or f"/afleet{ALLOWANCE_DIRECTORY}/" in path + "/":
        return False
    return any(is_within(path, granted_path) for granted_path in grants)


def can_grant(path: str, home: str) -> bool:
    """Return whether a grant for `path` has an effect, and does not cover the whole directory `home`."""
    return is_granted({path: 0}, path) and not is_within(os.path.realpath(home), os.path.realpath(path))


def save_grants(state_directory: str, grants: dict[str, int]) -> None:
    """Replace all grants. The caller holds the lock on LOCK_FILE."""
    document = {"format": FORMAT_VERSION, "granted": grants}
    files.write_file(state_directory + GRANTS_FILE, json.dumps(document).encode())
