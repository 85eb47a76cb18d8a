"""Record a call that the guards denied or asked about.

The hook writes only files: waiting for the ledger could exceed its timeout, which would discard the verdict.
"""

from __future__ import annotations

import os
import time

from .. import files
from . import audit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..effects import Effects
    from ..hook_protocol import HookRequest
    from .records import PromptedCall

MAX_CHECKED_PATHS = 200  # finding the project of more could exceed the hook's timeout


def record_refusal(request: HookRequest, effects: Effects, decision: str, reasons: dict[str, str]) -> None:
    """Log `reasons`, which are by guard name, and store a request for each path that needs clearance."""
    if request.is_probe:
        return
    subject = _format_audit_subject(effects)
    is_shared = _is_shared(request, effects)
    for name, reason in reasons.items():
        audit.append_entry(request, name, decision, subject, reason, is_shared=is_shared)
    if "clearance" in reasons and request.uncleared_paths:
        _store_requests(request, decision, subject, is_shared)


def _is_shared(request: HookRequest, effects: Effects) -> bool:
    """Return whether neither the session nor the call is in a project that has `share: false`."""
    projects = request.config["projects"]
    private_names = {name for name, project in projects.items() if not project.get("share", True)}
    if not private_names:
        return True
    paths = {request.start_directory, *effects.writes, *effects.trees, *effects.builds, *effects.reads}
    for command in effects.commands:
        paths.add(command.cwd)
        if "/" in command.argv[0]:
            paths.add(os.path.join(command.cwd, command.argv[0]))
    if len(paths) > MAX_CHECKED_PATHS:
        return False
    return not any(
        checkout and checkout.name in private_names for checkout in map(request.projects.find, paths)
    )


def _store_requests(request: HookRequest, decision: str, subject: str, is_shared: bool) -> None:
    from . import grants, requests

    now = int(time.time())
    prompt = _locate_call(request) if decision == "ask" else None
    with requests.ClearanceStore(request.paths["state"]) as store:
        for path, reason in request.uncleared_paths.items():
            # The operator must be able to read exactly the path that a grant would cover.
            is_displayable = path.isprintable() and audit.mask_and_truncate(path) == path
            if not (is_displayable and grants.can_grant(path, request.paths["home"])):
                continue
            store.add_request(
                {
                    "summary": {
                        "id": os.urandom(8).hex(),
                        "path": path,
                        "project": request.project.name if request.project else "",
                        "tool": audit.mask_and_truncate(str(request.payload.get("tool_name"))),
                        "call": audit.mask_and_truncate(subject),
                        "reason": audit.mask_and_truncate(reason),
                        "verdict": decision,
                        "time": now,
                        "rejected_answers": [],
                    },
                    "state": "open",
                    "changed": now,
                    "session": request.session_id,
                    "is_shared": is_shared,
                    "prompt": prompt,
                }
            )
    requests.ensure_poller_running(request)


def _locate_call(request: HookRequest) -> PromptedCall | None:
    tool_use_id = request.payload.get("tool_use_id")
    transcript = request.payload.get("transcript_path")
    if request.app != "claude" or not (isinstance(tool_use_id, str) and isinstance(transcript, str)):
        return None
    if agent_id := request.payload.get("agent_id"):
        transcript = f"{transcript.removesuffix('.jsonl')}/subagents/agent-{agent_id}.jsonl"
    signature = files.get_stat_signature(transcript)
    return {"tool_use_id": tool_use_id, "transcript": transcript, "offset": signature[1] if signature else 0}


def _format_audit_subject(effects: Effects) -> str:
    """Return only programs and paths: no masking detects the secret in `echo hunter2 | afleet secret set`."""
    programs = " ".join(dict.fromkeys(command.argv[0] for command in effects.commands))
    modified_paths = effects.writes + effects.trees + effects.builds
    paths = " ".join(dict.fromkeys(modified_paths or effects.reads))
    return ": ".join(filter(None, (programs, paths)))
