"""A session's handover, from its first checkpoint to its rotation into the ledger.

An open session has a record and a context file. Both are deleted only after the ledger holds their content,
so `recover_sessions` can complete any step that a kill interrupted.
"""

from __future__ import annotations

import json
import os
import time

from .. import client_process, files, session
from ..paths import get_local_paths
from ..projects import get_project_id
from . import topic as memory_topic
from .topic import ENDED, OPEN, UNFINISHED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..hook_config import HookConfig
    from ..ledger.store import Ledger
    from .records import MemoryEntry, SessionActivity, SessionRecord

MAX_TEXT_BYTES = 1 << 20  # of a context file, a note or a decision
MAX_ACTIVITY_TEXT_LENGTH = 20_000  # of each string in a SessionActivity
MAX_TASK_COUNT = 100
INACTIVITY_TIMEOUT_SECONDS = (
    7 * 24 * 3600
)  # after this, a session whose client cannot be checked counts as dead
GIT_TIMEOUT_SECONDS = 0.3
RECOVERY_GIT_BUDGET_SECONDS = 1  # a recovery starts no git query after this
FORGOTTEN_NOTICE = (
    "The operator erased it with `afleet forget`. This session keeps no handover from now on, and its "
    "context file is deleted after each turn. `afleet note` still adds project notes; do not repeat the "
    "erased text."
)


def get_memory_scope(record: SessionRecord) -> str:
    """Return the session's project, or else its directory, so that unrelated work stays separate."""
    return sanitize_text(record["project"] or record["folder"], masked=False)


def sanitize_text(text: str, *, masked: bool = True) -> str:
    """Return `text` as valid UTF-8 with LF line ends, stripped, and if `masked`, without credentials."""
    text = text.encode(errors="replace").decode().replace("\r\n", "\n").strip()
    if not (masked and text):
        return text
    from ..credentials import mask_credentials

    return mask_credentials(text)


def is_shared(config: HookConfig, project_id: str) -> bool:
    return any(
        get_project_id(config, name) == project_id and project.get("share", True)
        for name, project in config["projects"].items()
    )


def open_session(ledger: Ledger, record: SessionRecord) -> None:
    """Save the record of a started or resumed session, and restore a resumed session's context file."""
    path = session.get_context_path(ledger.state, record["id"])
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    with ledger:  # the transaction keeps a concurrent recovery from rotating the session
        record["start_clock"] = ledger.get("clock", 0)
        session.save_record(ledger.state, record)
        previous = memory_topic.get_entry(ledger, record["id"])
        if previous and previous["text"] and not os.path.exists(path):
            files.write_file(path, previous["text"].encode() + b"\n")


def save_checkpoint(
    ledger: Ledger, config: HookConfig, record: SessionRecord, activity: SessionActivity, state: str = OPEN
) -> None:
    """Merge the context file and `activity` into the session's handover, unless the session is empty.

    `activity` has `time` only if the session is active now.
    A session whose handover was forgotten stores nothing more, because it may repeat the erased text.
    """
    from .markdown import get_first_line

    with ledger:
        previous = memory_topic.get_entry(ledger, record["id"])
        if not previous and ledger.is_forgotten(record["id"]):
            files.remove_file(session.get_context_path(ledger.state, record["id"]))
            return
        body = _get_event_body(previous)
        _merge_context_file(body, session.get_context_path(ledger.state, record["id"]))
        body = {**body, **_sanitize_activity(activity)}
        has_model_output = body.pop("worked", False)
        if not (has_model_output or previous or body["text"] or body.get("answer") or body.get("tasks")):
            return
        body["session"] = record["id"]
        body["project"] = get_memory_scope(record)
        body["client"] = record["client"]
        body["state"] = state
        body["time"] = max(body.get("time", 0), _get_last_active_time(ledger.state, record))
        body["clock"] = _get_activity_clock(ledger, record, previous, body["time"], "time" in activity)
        body["first_line"] = get_first_line(body)
        ledger.write_checkpoint(
            "memory.handover", record["id"], body, share=is_shared(config, record["project"])
        )


def get_notice(ledger: Ledger, session_id: str) -> str:
    """Return how the session's stored handover differs from its context file, or "" if it does not."""
    if entry := memory_topic.get_entry(ledger, session_id):
        return entry.get("notice", "")
    return FORGOTTEN_NOTICE if ledger.is_forgotten(session_id) else ""


def _get_event_body(entry: MemoryEntry | None) -> MemoryEntry:
    """Return a copy of `entry` without the keys that a query adds, or an empty body for None."""
    if entry is None:
        return {"text": ""}
    body = entry.copy()
    del body["id"], body["kind"], body["machine"]
    return body


def _merge_context_file(body: MemoryEntry, path: str) -> None:
    """Update `body` from the context file at `path`, if that changed since `body` was stored."""
    signature = _get_stat_signature(path)
    if signature == body.get("stamp"):
        return
    body["stamp"] = signature
    text, notice, _ = _read_context(path)
    if text:  # a power loss can leave the file empty, which must not erase the stored text
        body["text"] = text
        body.pop("notice", None)
    if notice:
        body["notice"] = notice


def _get_activity_clock(
    ledger: Ledger,
    record: SessionRecord,
    previous: MemoryEntry | None,
    active_time: float,
    is_active_now: bool,
) -> float:
    """Return the hybrid logical clock at `active_time`, which during a recovery precedes stored events."""
    if is_active_now:
        return float(max(active_time * 1000, ledger.get("clock", 0) + 1))
    previous_clock = previous["clock"] if previous else 0
    minimum = max(previous_clock, record.get("start_clock", 0) + 1)
    # If this machine's clock is fast, `active_time` would overtake the session that continued the work.
    if previous and memory_topic.has_skewed_successor(ledger, previous):
        return float(minimum)
    return float(max(active_time * 1000, minimum))


def collect_activity(
    config: HookConfig, record: SessionRecord, *, has_answer: bool = False
) -> SessionActivity:
    """Read the session's last test run, its open tasks and, unless `has_answer`, its last answer."""
    from ..guards.test_first.state import get_last_test_run
    from . import transcripts

    paths = config["places"]
    activity = transcripts.read_activity(
        paths["claude"], record["id"], record["transcript"], has_answer=has_answer
    )
    if test_run := get_last_test_run(paths["state"], record["id"]):
        activity["tests"] = f"{test_run['outcome']}: `{test_run['command']}` {test_run['summary']}"
    return activity


def rotate_session(
    ledger: Ledger, config: HookConfig, record: SessionRecord, *, query_git: bool = True
) -> None:
    """Store the final checkpoint, as ended or else as unfinished, then delete the session's files."""
    from .git_status import GitStatusQuery

    git_query = GitStatusQuery(record["checkout"], GIT_TIMEOUT_SECONDS) if query_git else None
    activity = collect_activity(config, record)
    if git_query:
        activity.update(git_query.wait_for_result())
    path = session.get_context_path(ledger.state, record["id"])
    with ledger:
        if session.load_record(ledger.state, record["id"]) != record:
            return  # it was resumed, or another process rotated it
        save_checkpoint(ledger, config, record, activity, ENDED if record["ended"] else UNFINISHED)
    with ledger:  # a second transaction, so that the files are deleted only after the commit
        if session.load_record(ledger.state, record["id"]) == record:
            if _is_fully_stored(path):
                files.remove_file(path)
            session.remove_record(ledger.state, record["id"])


def _is_fully_stored(context_path: str) -> bool:
    """Return whether a checkpoint holds all that must be kept of the file at `context_path`."""
    _, size = _get_stat_signature(context_path)
    if not 0 < size <= MAX_TEXT_BYTES:
        return False
    _, _, must_keep_file = _read_context(context_path)
    return not must_keep_file


def recover_sessions(ledger: Ledger, skipped_session_id: str = "") -> list[Exception]:
    """Rotate this machine's dead sessions, and checkpoint the running ones whose context file changed.

    A session whose files cannot be read is skipped until the next call. Return the errors of those.
    """
    git_deadline = time.monotonic() + RECOVERY_GIT_BUDGET_SECONDS
    errors: list[Exception] = []
    configs: dict[str, HookConfig] = {}
    for record in session.list_open_sessions(ledger.state):
        if record["id"] == skipped_session_id:
            continue
        is_running = client_process.is_running(record["client"])
        if is_running is None:
            is_running = (
                time.time() - _get_last_active_time(ledger.state, record) < INACTIVITY_TIMEOUT_SECONDS
            )
        try:
            # Read now, because the project's `share` may have changed since the session began.
            plugin = record["plugin"]
            if plugin not in configs:
                configs[plugin] = _load_config(ledger, plugin)
            if record["ended"] or not is_running:
                rotate_session(ledger, configs[plugin], record, query_git=time.monotonic() < git_deadline)
            else:
                checkpoint_if_stale(ledger, configs[plugin], record)
        except (OSError, ValueError) as error:
            errors.append(error)
    return errors


def _load_config(ledger: Ledger, plugin_directory: str) -> HookConfig:
    """Read the plugin's machine.json. Without one, return a config in which no project is shared."""
    if data := files.read_file(plugin_directory + "/machine.json"):
        config: HookConfig = json.loads(data)
        return config
    from ..ledger.minimal_config import create_minimal_config

    return create_minimal_config({"state": ledger.state, "claude": get_local_paths().claude})


def checkpoint_if_stale(ledger: Ledger, config: HookConfig, record: SessionRecord) -> None:
    """Checkpoint a running session if its context file changed, or if the ledger has it as closed."""
    stored = memory_topic.get_entry(ledger, record["id"]) or {"stamp": [0, 0], "state": OPEN}
    signature = _get_stat_signature(session.get_context_path(ledger.state, record["id"]))
    if stored.get("stamp") != signature or stored.get("state") != OPEN:
        with ledger:
            if session.load_record(ledger.state, record["id"]) == record:
                save_checkpoint(ledger, config, record, {})


def _sanitize_activity(activity: SessionActivity) -> SessionActivity:
    """Return a copy of `activity` with its strings masked and truncated."""
    result = activity.copy()
    for text_key in ("answer", "summary", "tests", "branch"):
        if isinstance(result.get(text_key), str):
            result[text_key] = _mask_and_truncate(result[text_key])
    if "tasks" in result:
        result["tasks"] = result["tasks"][:MAX_TASK_COUNT]
    for list_key in ("tasks", "changed"):
        if list_key in result:
            result[list_key] = [_mask_and_truncate(item).replace("\n", " ") for item in result[list_key]]
    return result


def _mask_and_truncate(text: str) -> str:
    # Mask before the final truncation, which could leave part of a token that no pattern matches.
    return sanitize_text(text[: 2 * MAX_ACTIVITY_TEXT_LENGTH])[:MAX_ACTIVITY_TEXT_LENGTH]


def _read_context(path: str) -> tuple[str, str, bool]:
    """Return the text to store, the notice of what was masked, and whether the file must be kept."""
    if not os.path.isfile(path):
        return "", "", False
    from .. import credentials

    with open(path, "rb") as file:
        data = file.read(MAX_TEXT_BYTES + 1)
    original = data.decode("utf-8-sig", "replace")
    spans = credentials.find_spans(original)
    text = sanitize_text(credentials.mask_spans(original, spans), masked=False)
    notice = credentials.format_notice(credentials.get_line_numbers(original, spans))
    # A value that only its context identifies may not be a credential, so its only exact copy is kept.
    is_kept = any(confidence < credentials.CERTAIN for _, _, confidence in spans)
    if is_kept:
        notice += f" The unmasked file stays at {path}."
    if len(data) > MAX_TEXT_BYTES:
        whole_lines = text.rpartition("\n")[0]
        text = f"{whole_lines}\n\n[Cut at 1 MB. The whole file stays at {path}.]"
    return text, notice, is_kept


def _get_stat_signature(path: str) -> list[int]:
    """Return the mtime in nanoseconds and the size of `path`, or zeros if it does not exist."""
    try:
        status = os.stat(path)
    except OSError:
        return [0, 0]
    return [status.st_mtime_ns, status.st_size if os.path.isfile(path) else 0]


def _get_last_active_time(state_directory: str, record: SessionRecord) -> float:
    """Return when the session last wrote a file, so that a late recovery does not date it to now."""
    paths = (session.get_context_path(state_directory, record["id"]), record["transcript"])
    return float(max(record["started"], *(_get_stat_signature(path)[0] / 1e9 for path in paths)))
