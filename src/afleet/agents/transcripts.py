"""The transcripts of headless agents: JSON Lines files, with credentials masked and a bounded size."""

import contextlib
import json
import os
import time

from afleet.pack import files
from afleet.pack.credentials import mask_credentials
from afleet.pack.mail.queries import format_timestamp
from afleet.pack.session import sanitize_session_id
lazy from afleet.agents.records import TranscriptEntry

VERSION = 1
MAX_ENTRY_LENGTH = 32_000
MAX_FILE_BYTES = 2_000_000  # one rotated file is kept too
ROTATED_SUFFIX = ".1"
MASKING_OVERLAP_LENGTH = 10_000  # scanned beyond the limit, since a truncated token is not recognized


def get_transcript_path(state_directory: str, agent_id: str) -> str:
    return f"{state_directory}/transcripts/{sanitize_session_id(agent_id)}.jsonl"


def mask_and_truncate(text: str, max_length: int = MAX_ENTRY_LENGTH) -> str:
    """Return `text` with credentials masked, truncated to `max_length` characters and a notice."""
    scanned_length = max_length + MASKING_OVERLAP_LENGTH
    masked = mask_credentials(text[:scanned_length])
    if len(masked) <= max_length and len(text) <= scanned_length:
        return masked
    return f"{masked[:max_length]}\n[Cut short, from {len(text):,} characters.]"


def append_entry(state_directory: str, agent_id: str, kind: str, text: str) -> None:
    path = get_transcript_path(state_directory, agent_id)
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    with contextlib.suppress(FileNotFoundError):
        if os.path.getsize(path) > MAX_FILE_BYTES:
            os.replace(path, path + ROTATED_SUFFIX)
    entry: TranscriptEntry = {
        "time": format_timestamp(time.time()),
        "kind": kind,
        "text": mask_and_truncate(text),
    }
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    with open(descriptor, "w") as file:
        # The newline comes first, to terminate a line that a killed process left incomplete.
        file.write("\n" + json.dumps({"version": VERSION, **entry}))


def read_entries(state_directory: str, agent_id: str, limit: int = 50) -> list[TranscriptEntry]:
    """Return the last `limit` entries, oldest first."""
    current_path = get_transcript_path(state_directory, agent_id)
    entries: list[TranscriptEntry] = []
    for path in (current_path + ROTATED_SUFFIX, current_path):
        for line in (files.read_file(path) or b"").splitlines():
            with contextlib.suppress(ValueError):
                entry = json.loads(line)
                if entry.pop("version", None) == VERSION:
                    entries.append(entry)
    return entries[-limit:] if limit > 0 else []
