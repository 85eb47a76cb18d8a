"""Track this machine's running sessions, and choose which one receives a message and is woken for it.

Call these functions in a ledger transaction, which also serves as the lock on the listener files.
"""

from __future__ import annotations

import json
import os
import time

from .. import files
from ..client_process import get_client_id, is_running
from ..session import sanitize_session_id
from .flags import QUIET_FLAGS_DIRECTORY
from .topic import AGENT_PREFIX, STAGE_ACKNOWLEDGED, STAGE_PENDING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

    from ..ledger.store import Ledger
    from .records import Listener


LISTENERS_DIRECTORY = (
    "/ledger/mail/listeners"  # below the state directory; not events, because they hold tokens
)
LISTENER_VERSION = 1
MAX_WAKEUPS_PER_WINDOW = 10  # for each session
WAKEUP_WINDOW_SECONDS = 3600
WAKEUP_RESPONSE_TIMEOUT_SECONDS = 60  # before another session is woken for the same address
REPLY_RESERVATION_SECONDS = 3600  # for an asking session on another machine


def load_live_listeners(state_directory: str) -> dict[str, Listener]:
    """Return the listeners by session id, and delete those whose client has exited."""
    os.makedirs(state_directory + LISTENERS_DIRECTORY, 0o700, exist_ok=True)
    listeners = {}
    for name in os.listdir(state_directory + LISTENERS_DIRECTORY):
        try:
            listener = json.loads(files.read_file(f"{state_directory}{LISTENERS_DIRECTORY}/{name}") or b"")
        except ValueError:
            listener = {}  # the session's next hook rewrites it
        if (
            listener.get("version") == LISTENER_VERSION
            and name[0] != "."
            and is_running(listener["client"]) is not False
        ):
            listeners[listener["id"]] = listener
        else:
            _remove_listener_files(state_directory, name)
    return listeners


def register_listener(
    state_directory: str,
    session_id: str,
    addresses: list[str],
    permission_mode: str,
    listeners: dict[str, Listener],
    app: str = "",
) -> Listener:
    """Record that the session whose hook is running is active now, and return its listener."""
    # A Codex that Claude Code started inherits the socket variables of that other session.
    environment = {} if app == "codex" else os.environ
    previous = listeners.get(session_id)
    listener: Listener = {
        "version": LISTENER_VERSION,
        "id": session_id,
        "wakes": previous["wakes"] if previous else [],
        "rung": previous["rung"] if previous else 0,
        "asleep": previous["asleep"] if previous else False,
        "addresses": addresses,
        "app": app,
        "client": get_client_id(),
        "bypass": permission_mode == "bypassPermissions",
        "socket": environment.get("CLAUDE_CODE_MESSAGING_SOCKET", ""),
        "token": environment.get("CLAUDE_CODE_MESSAGING_TOKEN", ""),
        "active": int(time.time() * 1000),
    }
    for other_id, other in list(listeners.items()):
        # A client or an agent has one session, but the previous one's SessionEnd may have timed out.
        same_client = other["socket"] and other["socket"] == listener["socket"]
        same_agent = addresses[0].startswith(AGENT_PREFIX) and addresses[0] in other["addresses"]
        if other_id != session_id and (same_client or same_agent):
            remove_listener(state_directory, listeners.pop(other_id)["id"])
    save_listener(state_directory, listener)
    return listener


def save_listener(state_directory: str, listener: Listener) -> None:
    files.write_private(
        f"{state_directory}{LISTENERS_DIRECTORY}/{sanitize_session_id(listener['id'])}",
        json.dumps(listener).encode(),
    )


def remove_listener(state_directory: str, session_id: str) -> None:
    _remove_listener_files(state_directory, sanitize_session_id(session_id))


def _remove_listener_files(state_directory: str, name: str) -> None:
    files.remove_file(f"{state_directory}{QUIET_FLAGS_DIRECTORY}/{name}")
    files.remove_file(f"{state_directory}{LISTENERS_DIRECTORY}/{name}")


def list_deliverable_ids(
    ledger: Ledger, address: str, session_id: str, listeners: dict[str, Listener], limit: int
) -> list[str]:
    """Return the ids of the mail to `address` that `session_id` did not send and no listener has received.

    An agent's acknowledged mail is delivered again to its next session, which has no memory of it.
    A reply is reserved for the session that asked, while that runs. On another machine, only its
    handover shows that it has ended, so that reservation expires after REPLY_RESERVATION_SECONDS.
    """
    other_session_ids = [
        other_id
        for other_id, listener in listeners.items()
        if other_id != session_id and address in listener["addresses"]
    ]
    query = f"""SELECT id FROM mail WHERE recipient = ? AND stage IN (?, ?)
        AND session != ? AND NOT EXISTS (
        SELECT 1 FROM mail_marks AS mark WHERE mark.id = mail.id AND mark.rank > mail.since
        AND verb IN ('received', 'acknowledged') AND mark.machine = ?
        AND mark.session IN ({", ".join("?" * len(listeners))})
    ) AND NOT EXISTS (
        SELECT 1 FROM mail AS question WHERE question.id = mail.reply_to AND mail.since = ''
        AND question.sender = mail.recipient AND question.sender NOT GLOB '{AGENT_PREFIX}*'
        AND question.session NOT IN ('', mail.session, ?)
        AND CASE question.machine WHEN ? THEN question.session IN ({", ".join("?" * len(other_session_ids))})
        ELSE mail.time > ? AND NOT EXISTS (
            SELECT 1 FROM memory WHERE memory.id = question.session
            AND json_extract(body, '$.state') != 'open'
        ) END
    ) ORDER BY priority, rank LIMIT ?"""
    redelivered_stage = STAGE_ACKNOWLEDGED if address.startswith(AGENT_PREFIX) else STAGE_PENDING
    parameters = (address, STAGE_PENDING, redelivered_stage, session_id, ledger.machine, *listeners)
    reservation_parameters = (
        session_id,
        ledger.machine,
        *other_session_ids,
        time.time() - REPLY_RESERVATION_SECONDS,
    )
    return [row[0] for row in ledger.db.execute(query, (*parameters, *reservation_parameters, limit))]


def route_mail(ledger: Ledger, new_mail_addresses: Collection[str]) -> None:
    """Update each session's quiet flag, and wake one session for each address with deliverable mail.

    A session that is `asleep` is woken only for `new_mail_addresses`, so that neither a backlog nor the end
    of a rate limit starts a turn.
    """
    state_directory = ledger.state
    now = int(time.time())
    listeners = load_live_listeners(state_directory)
    listeners_by_address: dict[str, list[Listener]] = {}
    for listener in sorted(listeners.values(), key=lambda listener: -listener["active"]):
        due_addresses = [
            address
            for address in listener["addresses"]
            if list_deliverable_ids(ledger, address, listener["id"], listeners, 1)
        ]
        _set_quiet_flag(state_directory, listener["id"], quiet=not due_addresses)
        if not due_addresses and (listener["rung"] or listener["asleep"]):
            save_listener(state_directory, {**listener, "rung": 0, "asleep": False})
        for address in due_addresses:
            listeners_by_address.setdefault(address, []).append(listener)
    for address, candidates in listeners_by_address.items():
        if any(0 <= now - listener["rung"] < WAKEUP_RESPONSE_TIMEOUT_SECONDS for listener in candidates):
            continue
        # In bypass mode, Claude Code by default holds a wakeup until the user approves it.
        candidates.sort(key=lambda listener: (listener["rung"], bool(listener.get("bypass"))))
        for listener in candidates:
            if (address in new_mail_addresses or not listener["asleep"]) and _try_wake_listener(
                state_directory, listener, now
            ):
                break


def _set_quiet_flag(state_directory: str, session_id: str, *, quiet: bool) -> None:
    path = f"{state_directory}{QUIET_FLAGS_DIRECTORY}/{sanitize_session_id(session_id)}"
    if not quiet:
        files.remove_file(path)
    elif not os.path.exists(path):
        files.write_private(path, b"")


def _try_wake_listener(state_directory: str, listener: Listener, now: int) -> bool:
    """Wake the session, unless it has reached its rate limit. Return whether a wakeup was sent."""
    is_codex = listener.get("app") == "codex"
    if not (listener["socket"] or is_codex):
        return False
    from .wakeup import wake_claude_session, wake_codex_session

    recent_wakeups = [
        wakeup_time for wakeup_time in listener["wakes"] if 0 <= now - wakeup_time < WAKEUP_WINDOW_SECONDS
    ]
    is_within_limit = len(recent_wakeups) < MAX_WAKEUPS_PER_WINDOW
    if is_within_limit:
        is_sent = (
            wake_codex_session(listener["id"])
            if is_codex
            else wake_claude_session(listener["socket"], listener["token"])
        )
        if not is_sent:
            return False  # for example inside a sandbox; the next hook or exchange retries
        listener["rung"] = now
        listener["wakes"] = [*recent_wakeups, now]
    listener["asleep"] = True
    save_listener(state_directory, listener)
    return is_within_limit
