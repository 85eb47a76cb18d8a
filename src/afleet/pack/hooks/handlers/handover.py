"""Supply the handover at session start, checkpoint it on Stop and on compaction, and rotate it at the end."""

from __future__ import annotations

import os
import time

from ... import files, session
from ...hook_protocol import HookRequest, HookResponse
from . import masking_notice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...memory.records import SessionActivity
    from ...session_record import SessionRecord

MAX_BRIEFING_UNITS = 6000  # leaves the remainder of the hook's context for mail
GIT_TIMEOUT_SECONDS = 1.0


def handle_event(request: HookRequest, response: HookResponse) -> None:
    if not request.session_id:
        return
    if request.event == "SessionStart":
        _start_session(request, response)
    elif request.event == "SessionEnd":
        _end_session(request)
    else:
        _save_checkpoint(request, response)


def _start_session(request: HookRequest, response: HookResponse) -> None:
    from ...memory import briefing, handover, late_handovers
    from ...memory import topic as memory_topic

    ledger = request.ledger
    record = _build_session_record(request)
    late_handovers.mark_briefed(ledger, record)
    handover.open_session(ledger, record)
    response.context.append(f"Your context file: {session.get_context_path(ledger.state, record['id'])}")
    handover.checkpoint_if_stale(ledger, request.config, record)
    response.failures += [
        ("recovering a session", error) for error in handover.recover_sessions(ledger, record["id"])
    ]

    project = handover.get_memory_scope(record)
    own_handover = memory_topic.get_entry(ledger, record["id"])
    if request.payload.get("source") == "clear" and record["client"]:
        # /clear gives the same client process a new session id.
        recent = memory_topic.list_handovers(ledger, project, briefing.MAX_CANDIDATE_HANDOVERS)
        own_handover = next((entry for entry in recent if entry.get("client") == record["client"]), None)
    elif own_handover:
        own_handover.pop("summary", None)  # the conversation already contains it
    max_units = min(MAX_BRIEFING_UNITS, response.get_remaining_units())
    if text := briefing.compose_briefing(ledger, project, own_handover, max_units):
        response.context.append(text)


def _save_checkpoint(request: HookRequest, response: HookResponse) -> None:
    from ...memory.git_status import GitStatusQuery

    record = _build_session_record(request)
    git_query = GitStatusQuery(record["checkout"], GIT_TIMEOUT_SECONDS)  # git runs during the imports below
    from ...memory import handover

    ledger = request.ledger
    if record != session.load_record(ledger.state, record["id"]):
        handover.open_session(ledger, record)
    answer = request.payload.get("last_assistant_message")
    activity: SessionActivity = {**handover.collect_activity(request.config, record, has_answer=bool(answer))}
    if answer:
        activity["answer"] = answer
    if summary := request.payload.get("compact_summary"):
        activity["summary"] = summary
    activity.update(git_query.wait_for_result())
    activity["time"] = time.time()
    handover.save_checkpoint(ledger, request.config, record, activity)

    notice = handover.get_notice(ledger, record["id"])
    if notice and notice != record.get("masking_notice"):
        masking_notice.post_notice(request, response, notice)
        handover.open_session(ledger, {**record, "masking_notice": notice})


def _end_session(request: HookRequest) -> None:
    record = session.load_record(request.paths["state"], request.session_id)
    if not record:
        return
    # Claude Code allows little time here. With this flag stored, `recover_sessions` can finish the rotation.
    record["ended"] = True
    session.save_record(request.paths["state"], record)
    masking_notice.discard_notice(request)
    from ...memory import handover, late_handovers

    files.remove_file(late_handovers.get_flag_path(request.paths["state"], request.session_id))
    handover.rotate_session(request.ledger, request.config, record)


def _build_session_record(request: HookRequest) -> SessionRecord:
    """Return the session's stored record, updated from `request`, or a new record."""
    from ... import client_process

    stored = session.load_record(request.paths["state"], request.session_id)
    project = request.project
    directory = project.root if project else os.path.realpath(request.start_directory)
    checkout_root = directory
    if project and request.cwd != request.start_directory:
        # A session can move into a worktree of its project.
        checkout = request.projects.find(request.cwd)
        if checkout and checkout.name == project.name:
            checkout_root = checkout.root
    record: SessionRecord = {
        "started": stored["started"] if stored else int(time.time()),
        "id": request.session_id,
        "project": request.project_id,
        "folder": directory,
        "checkout": checkout_root,
        "transcript": str(request.payload.get("transcript_path") or ""),
        "client": client_process.get_client_id(),
        "plugin": request.paths["plugin"],
        "ended": False,
    }
    return {**stored, **record} if stored else record
