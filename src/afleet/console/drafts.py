"""Unsent form values. They are files: browser storage is per origin, and each run has a new host name."""

import hashlib
import json
import threading
from collections import deque
from pathlib import Path

from afleet.console.actions.base import Form
from afleet.pack import files
from afleet.pack.credentials import mask_credentials
from afleet.pack.paths import get_local_paths

VERSION = 1
MAX_AGE_SECONDS = 30 * 86400
CONTROL_FIELDS = ("draft", "nonce", "csrf")  # `draft` is the id that `render_form` in parts.html assigns

_lock = threading.Lock()
# The last save of a draft can arrive after its form's submission, and must not restore it.
_sent_forms: deque[tuple[str, str]] = deque(maxlen=1000)  # the draft id and the nonce of each


def save_draft(form: Form) -> bool:
    """Store the fields of `form`, or delete its draft if it has none. Return False if it was sent."""
    draft_id = form.get("draft", "")
    fields = {name: mask_credentials(value) for name, value in form.items() if name not in CONTROL_FIELDS}
    with _lock:
        if (draft_id, form.get("nonce", "")) in _sent_forms:
            return False
        if fields:
            record = {"version": VERSION, "id": draft_id, "fields": fields}
            files.write_private(_get_draft_path(draft_id), json.dumps(record).encode())
        else:
            files.remove_file(_get_draft_path(draft_id))
    return True


def delete_sent_draft(form: Form) -> None:
    draft_id = form.get("draft", "")
    with _lock:
        _sent_forms.append((draft_id, form.get("nonce", "")))
        files.remove_file(_get_draft_path(draft_id))


def load_drafts() -> dict[str, Form]:
    """Return the fields of each draft by its id, and delete the expired drafts."""
    directory = _get_directory()
    if not directory.is_dir():
        return {}
    with _lock:
        files.remove_old_files(str(directory), MAX_AGE_SECONDS, ".json")
        records = [files.read_json_object(str(path)) for path in directory.glob("*.json")]
    return {record["id"]: record["fields"] for record in records if record.get("version") == VERSION}


def delete_drafts() -> None:
    with _lock:
        for path in _get_directory().glob("*.json"):
            files.remove_file(str(path))


def _get_draft_path(draft_id: str) -> str:
    return str(_get_directory() / f"{hashlib.sha256(draft_id.encode(errors='replace')).hexdigest()}.json")


def _get_directory() -> Path:
    return Path(get_local_paths().state, "console/drafts")
