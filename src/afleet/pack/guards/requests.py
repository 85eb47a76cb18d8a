"""This machine's clearance requests, and the changes that an answer makes to them and to the grants."""

from __future__ import annotations

import json
import os
import time

from .. import files
from . import audit, grants

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

    from ..hook_protocol import HookRequest
    from .records import PromptedCall, StoredRequest

FORMAT_VERSION = 1
# Below the state directory.
REQUESTS_FILE = "/clearance-requests.json"
POLLER_LOCK = "/clearance-poller.lock"
REQUEST_DURATION_SECONDS = 3600
MIN_RENEWAL_INTERVAL_SECONDS = 300  # each renewal is published
MAX_OPEN_REQUESTS = 30
MAX_OPEN_REQUESTS_PER_SESSION = 10
MAX_TRANSCRIPT_BYTES = 1024 * 1024  # read after the offset of a call
# Claude Code records who decided, but older versions do not. A headless run's denial has neither prefix.
ANSWERED_ERROR_PREFIXES = ("Exit code ", "The user doesn't want to proceed")


def load_requests(state_directory: str) -> list[StoredRequest]:
    """Return the unexpired requests, oldest first. A corrupt file has none."""
    document = files.read_json_object(state_directory + REQUESTS_FILE)
    try:
        return list(filter(_is_current, document["requests"])) if document["format"] == FORMAT_VERSION else []
    except (KeyError, TypeError):
        return []


def _is_current(request: StoredRequest) -> bool:
    duration = REQUEST_DURATION_SECONDS if request["state"] == "open" else grants.GRANT_DURATION_SECONDS
    return 0 <= time.time() - request["changed"] < duration


def is_open(request: StoredRequest) -> bool:
    """Return whether the operator has answered `request` neither through afleet nor at the prompt."""
    return request["state"] == "open" and not (request["prompt"] and _is_answered(request["prompt"]))


def expects_answer(request: StoredRequest) -> bool:
    """Return whether another machine can still grant, refuse or revoke `request`."""
    return request["is_shared"] and (request["state"] == "granted" or is_open(request))


def ensure_poller_running(request: HookRequest) -> None:
    """Start the process that fetches answers, if a request expects one and no such process is running."""
    state_directory = request.paths["state"]
    if request.is_probe or not request.config.get("syncs"):
        return
    if not any(map(expects_answer, load_requests(state_directory))):
        return
    from ..background import run_afleet

    lock_fd = files.try_lock(state_directory + POLLER_LOCK)
    if lock_fd is not None:
        os.close(lock_fd)
        run_afleet(request.config, "clearances", ["ledger", "sync", "--poll-clearances"], 0)


def list_refused_paths(state_directory: str) -> list[str]:
    return [item["summary"]["path"] for item in load_requests(state_directory) if item["state"] == "refused"]


def _is_answered(call: PromptedCall) -> bool:
    """Return whether the transcript shows that a person approved or rejected `call`."""
    try:
        with open(call["transcript"], "rb") as transcript:
            transcript.seek(call["offset"])
            lines = transcript.read(MAX_TRANSCRIPT_BYTES).splitlines()
    except OSError:
        return False
    for line in lines:
        if call["tool_use_id"].encode() not in line:
            continue
        try:
            record = json.loads(line)
            for block in record["message"]["content"]:
                if block.get("tool_use_id") == call["tool_use_id"]:
                    if record.get("permissionDecision", {}).get("source", "").startswith("user"):
                        return True
                    return not block.get("is_error") or block["content"].startswith(ANSWERED_ERROR_PREFIXES)
        except (ValueError, KeyError, TypeError, AttributeError):
            continue  # a partial line, or another kind of record
    return False


class ClearanceStore:
    """The requests and grants, locked for a `with` block and saved at its end."""

    def __init__(self, state_directory: str) -> None:
        self._state_directory = state_directory
        self._lock = files.Lock(state_directory + grants.LOCK_FILE)

    def __enter__(self) -> ClearanceStore:
        self._lock.__enter__()
        self.requests = load_requests(self._state_directory)
        self.grants = grants.load_active_grants(self._state_directory)
        self._loaded_requests = self._encode_requests()
        self._loaded_grants = dict(self.grants)
        return self

    def __exit__(self, error_type: object, *exception: object) -> None:
        try:
            if error_type:
                return
            # In this order, a crash between the writes can neither apply a grant twice nor lose a revocation.
            kept_grants = {path: start for path, start in self._loaded_grants.items() if path in self.grants}
            if kept_grants != self._loaded_grants:
                grants.save_grants(self._state_directory, kept_grants)
            if (encoded_requests := self._encode_requests()) != self._loaded_requests:
                files.write_file(self._state_directory + REQUESTS_FILE, encoded_requests)
            if self.grants != kept_grants:
                grants.save_grants(self._state_directory, self.grants)
        finally:
            self._lock.__exit__()

    def _encode_requests(self) -> bytes:
        return json.dumps({"format": FORMAT_VERSION, "requests": self.requests}).encode()

    def add_request(self, new: StoredRequest) -> None:
        """Store `new`, unless it repeats an open or refused request, or too many are open."""
        self.requests = [item for item in self.requests if item["state"] != "open" or is_open(item)]
        summary = new["summary"]
        same_path = [item for item in self.requests if item["summary"]["path"] == summary["path"]]
        if any(item["state"] == "refused" for item in same_path):
            return
        for item in same_path:
            is_repeat = (
                item["summary"]["project"] == summary["project"] and item["is_shared"] == new["is_shared"]
            )
            if item["state"] == "open" and is_repeat:
                item["prompt"] = new["prompt"]
                if new["changed"] - item["changed"] >= MIN_RENEWAL_INTERVAL_SECONDS:
                    summary["id"] = item["summary"]["id"]
                    summary["rejected_answers"] = item["summary"]["rejected_answers"]
                    item.update(new)
                return
        # A new request never evicts an older one, so a looping session cannot hide another's.
        sessions = [item["session"] for item in self.requests if item["state"] == "open"]
        if (
            len(sessions) < MAX_OPEN_REQUESTS
            and sessions.count(new["session"]) < MAX_OPEN_REQUESTS_PER_SESSION
        ):
            self.requests.append(new)

    def grant(self, paths: Collection[str], start_time: float, author: str, subject: str = "") -> None:
        """Grant `paths` for ten minutes from `start_time`, and close the requests that they cover."""
        for path in paths:
            self.grants[path] = max(int(start_time), self.grants.get(path, 0))
        covering_grants = dict.fromkeys(paths, 0)
        covered = [
            item for item in self.requests if grants.is_granted(covering_grants, item["summary"]["path"])
        ]
        # Reopening a closed request would apply its refusal or revocation to this grant.
        cancelled = [item for item in covered if item["state"] in ("refused", "revoked")]
        self.requests = [item for item in self.requests if item not in cancelled]
        self._close_requests(
            [item for item in covered if item not in cancelled],
            "granted",
            subject or min(paths),
            f"For ten minutes, by {author}.",
        )

    def refuse(self, path: str, author: str) -> None:
        """Close the requests for `path`. For ten minutes, the guard reports the refusal and stores none."""
        self.grants.pop(path, None)
        matching = [item for item in self.requests if item["summary"]["path"] == path]
        self._close_requests(matching, "refused", path, f"By {author}.")

    def revoke(self, paths: Collection[str], author: str) -> None:
        """Remove the grants of `paths`, and close their requests."""
        for path in paths:
            self.grants.pop(path, None)
        matching = [item for item in self.requests if item["summary"]["path"] in paths]
        self._close_requests(matching, "revoked", min(paths), f"By {author}.")

    def _close_requests(self, requests: list[StoredRequest], state: str, subject: str, reason: str) -> None:
        for request in requests:
            request["state"] = state
            request["changed"] = int(time.time())
        is_shared = any(item["is_shared"] and item["summary"]["path"] == subject for item in requests)
        audit.append_entry(self._state_directory, "clearance", state, subject, reason, is_shared=is_shared)
