"""The audit log, in JSON Lines. Import it only when needed: compiling the credential patterns is slow."""

from __future__ import annotations

import json
import os
import time

from .. import files
from ..credentials import mask_credentials

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..hook_protocol import HookRequest
    from .records import AuditEntry

FORMAT_VERSION = 1
LOG_FILE = "/audit.log"  # below the state directory
ROTATED_LOG_FILE = LOG_FILE + ".1"
MAX_LOG_BYTES = 512 * 1024  # in each of the two files
MAX_FIELD_LENGTH = 600


def append_entry(
    origin: HookRequest | str,
    guard: str,
    verdict: str,
    subject: str,
    reason: str,
    session_id: str = "",
    *,
    is_shared: bool = False,
) -> None:
    """Append an entry to the log. `origin` is the hook's request or, outside a hook, the state directory.

    With `is_shared`, the next exchange may publish the entry.
    """
    entry: AuditEntry = {
        "format": FORMAT_VERSION,
        "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "guard": guard,
        "verdict": verdict,
        "subject": mask_and_truncate(subject),
        "reason": mask_and_truncate(reason),
    }
    if is_shared:
        entry["id"] = os.urandom(8).hex()
    if isinstance(origin, str):
        state_directory = origin
        if session_id:
            entry["session"] = session_id
    elif origin.is_probe:
        return
    else:
        state_directory = origin.paths["state"]
        entry["project"] = origin.project.name if origin.project else None
        entry["tool"] = origin.payload.get("tool_name")
        entry["session"] = origin.payload.get("session_id")
    log_path = state_directory + LOG_FILE
    with files.Lock(state_directory + "/audit.lock"):
        with open(os.open(log_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as log:
            log.write(json.dumps(entry).encode() + b"\n")
            is_full = log.tell() > MAX_LOG_BYTES
        if is_full:
            os.replace(log_path, state_directory + ROTATED_LOG_FILE)


def read_entries(state_directory: str, limit: int = 0) -> list[AuditEntry]:
    """Return the entries of the rotated and the current log, oldest first: the last `limit`, or all."""
    lines = []
    for name in (ROTATED_LOG_FILE, LOG_FILE):
        lines += (files.read_file(state_directory + name) or b"").splitlines()
    log_entries = []
    for line in reversed(lines):
        try:
            log_entries.append(json.loads(line))
        except ValueError:
            continue  # a partial line, left by a full disk
        if len(log_entries) == limit:
            break
    return log_entries[::-1]


def mask_and_truncate(text: str) -> str:
    # Masking comes first and covers much more than is kept, because a truncated token is not recognized.
    masked = mask_credentials(text[: MAX_FIELD_LENGTH * 20]).encode(errors="replace").decode()
    return masked if len(masked) <= MAX_FIELD_LENGTH else masked[:MAX_FIELD_LENGTH] + "..."
