"""Apply other machines' answers to this machine's clearances, and copy its guard records to the ledger."""

from __future__ import annotations

import hashlib
import time

from .. import files
from ..paths import get_local_paths
from ..projects import Projects
from . import audit, grants, requests, topic

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..ledger.store import Ledger
    from .records import AuditEntry, ClearanceAnswer, ClearanceReport, GrantSummary, StoredRequest

LOG_CURSOR_KEY = "guard log cursor"  # meta key: the id of the last audit entry that was published or omitted
MAX_ENTRIES_PER_HOUR = 60
SECONDS_PER_HOUR = 3600


def sync_guard_records(ledger: Ledger) -> None:
    """Call it between a fetch and a publish."""
    try:
        sync_clearances(ledger)
        _publish_log_entries(ledger)
    except OSError:  # a sandboxed `afleet ledger sync` can write only the ledger; the next exchange retries
        return


def sync_clearances(ledger: Ledger) -> bool:
    """Apply the received answers, and record this machine's report. Return whether the report changed."""
    if requests.load_requests(ledger.state) or grants.load_active_grants(ledger.state):
        with requests.ClearanceStore(ledger.state) as store:
            _apply_answers(ledger, store)
    elif not any(topic.get_reports(ledger).get(ledger.machine, {}).values()):
        return False
    # Built in the transaction, so that a concurrent process cannot store an older report after a newer one.
    with ledger:
        report = _build_report(ledger.state)
        if report == topic.get_reports(ledger).get(ledger.machine, {"requests": [], "grants": []}):
            return False
        ledger.write_checkpoint(topic.REPORTED_KIND, ledger.machine, report)
        ledger.request_publishing()
    return True


def summarize_grants(active_grants: dict[str, int]) -> list[GrantSummary]:
    return [
        {
            "id": hashlib.sha256(f"{start_time} {path}".encode(errors="replace")).hexdigest()[:16],
            "path": path,
            "expires": int(start_time) + grants.GRANT_DURATION_SECONDS,
        }
        for path, start_time in active_grants.items()
    ]


def is_timely(answer: ClearanceAnswer) -> bool:
    """Return whether `answer` is dated within a grant's duration of this machine's clock."""
    return abs(time.time() - answer["time"]) < grants.GRANT_DURATION_SECONDS


def find_cancellation(answers: list[ClearanceAnswer]) -> ClearanceAnswer | None:
    """Return a refusal or revocation among `answers`. It overrides every grant, in any order of arrival."""
    return next((answer for answer in answers if answer["action"] != "grant"), None)


def _apply_answers(ledger: Ledger, store: requests.ClearanceStore) -> None:
    for grant in summarize_grants(store.grants):
        answers = topic.list_answers(ledger, ledger.machine, grant["id"], grant["path"])
        if cancellation := find_cancellation(answers):
            store.revoke([grant["path"]], _describe_author(cancellation))
    for request in store.requests:
        if requests.expects_answer(request):
            summary = request["summary"]
            _answer_request(
                store, request, topic.list_answers(ledger, ledger.machine, summary["id"], summary["path"])
            )


def _answer_request(
    store: requests.ClearanceStore, request: StoredRequest, answers: list[ClearanceAnswer]
) -> None:
    summary = request["summary"]
    cancellation = find_cancellation(answers)
    if cancellation and cancellation["action"] == "refuse":
        store.refuse(summary["path"], _describe_author(cancellation))
    elif cancellation:
        store.revoke([summary["path"]], _describe_author(cancellation))
    for answer in answers:
        if request["state"] != "open" or answer["id"] in summary["rejected_answers"]:
            continue
        if is_timely(answer):
            store.grant([summary["path"]], min(time.time(), answer["time"]), _describe_author(answer))
        else:
            # Otherwise a grant that is dated in the future would take effect when that time comes.
            summary["rejected_answers"].append(answer["id"])


def _describe_author(answer: ClearanceAnswer) -> str:
    return f"the operator on {answer['sender']}"


def _build_report(state_directory: str) -> ClearanceReport:
    stored_requests = requests.load_requests(state_directory)
    private_paths = {item["summary"]["path"] for item in stored_requests if not item["is_shared"]}
    private_paths -= {item["summary"]["path"] for item in stored_requests if item["is_shared"]}
    shared_grants = [
        grant
        for grant in summarize_grants(grants.load_active_grants(state_directory))
        if grant["path"] not in private_paths
        and audit.mask_and_truncate(grant["path"]) == grant["path"]
        and not _is_in_private_project(grant["path"])
    ]
    return {
        "requests": [
            item["summary"] for item in stored_requests if item["is_shared"] and requests.is_open(item)
        ],
        "grants": shared_grants[-topic.MAX_REPORT_ITEMS :],
    }


def _is_in_private_project(path: str) -> bool:
    projects = files.read_json_object(get_local_paths().plugin + "/machine.json").get("projects", {})
    directories = {
        name: project["path"] for name, project in projects.items() if not project.get("share", True)
    }
    return bool(directories and Projects(directories).find(path))


def _publish_log_entries(ledger: Ledger) -> None:
    """Append the new shared audit entries, without repeats, and only the newest if they exceed the rate."""
    entries = [entry for entry in audit.read_entries(ledger.state) if "id" in entry]
    if not entries or entries[-1]["id"] == ledger.get(LOG_CURSOR_KEY):
        return
    with ledger:
        entry_ids = [entry["id"] for entry in entries]
        cursor = ledger.get(LOG_CURSOR_KEY)
        new_entries = entries[entry_ids.index(cursor) + 1 :] if cursor in entry_ids else entries
        recent_entries = topic.list_published_entries(ledger, time.time() - SECONDS_PER_HOUR)
        remaining_count = MAX_ENTRIES_PER_HOUR - len(recent_entries)
        if remaining_count <= 0:
            return
        seen_keys = set(map(_get_repeat_key, recent_entries))
        distinct_entries = []
        for entry in new_entries:
            if _get_repeat_key(entry) not in seen_keys:
                seen_keys.add(_get_repeat_key(entry))
                distinct_entries.append(entry)
        omitted_count = max(0, len(distinct_entries) - remaining_count)
        for index, entry in enumerate(distinct_entries[omitted_count:]):
            body = {**entry, "omitted": 0 if index else omitted_count}
            if topic.is_valid_entry(body):
                ledger.append(topic.LOGGED_KIND, body)
        ledger.set(LOG_CURSOR_KEY, entry_ids[-1])


def _get_repeat_key(entry: AuditEntry) -> tuple[str | None, ...]:
    if entry["verdict"] not in ("ask", "deny"):  # each of the operator's answers is a separate decision
        return (entry["id"],)
    return entry["guard"], entry["verdict"], entry["subject"], entry["reason"], entry.get("project")
