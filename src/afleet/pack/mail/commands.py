"""Append the events that send and mark messages."""

from __future__ import annotations

from ..errors import AfleetError, UsageError
from ..ledger.events import generate_id
from .topic import AGENT_PREFIX, POOL_PREFIXES, PRIORITIES, select_by_key

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..ledger.store import Ledger

MAX_MESSAGE_BYTES = 256 * 1024


def send_message(
    ledger: Ledger,
    sender: str,
    recipient: str,
    text: str,
    *,
    priority: str = "normal",
    key: str = "",
    session: str = "",
    reply_to: str | None = None,
    arbiter: str = "local",
) -> tuple[str, bool]:
    """Store a message for the full address `recipient`. Return its id, and whether it is new.

    `key` is an idempotency key, and `reply_to` a full message id. The caller must call `schedule_exchange`.
    This does not check inventory/rules.yaml; `afleet.mail.mailbox.Mailbox` does.
    """
    from ..credentials import mask_credentials

    data = text.encode(errors="replace")
    if len(data) > MAX_MESSAGE_BYTES:
        raise AfleetError(
            "The text is over 256 KB, so nothing was sent. Put it in a file, and send the path."
        )
    if not text.strip():
        raise UsageError("The text is empty, so nothing was sent. Give the message's text.")
    text = mask_credentials(data.decode())
    if key:
        key = _hash_key(sender, recipient, key)
    # With `text` in the id, two machines that use one key for different texts store two messages.
    message_id = _hash_text(f"{key}\n{text}") if key else generate_id()
    body = {
        "id": message_id,
        "from": sender,
        "to": recipient,
        "text": text,
        "priority": PRIORITIES.index(priority),
    }
    if recipient.startswith(POOL_PREFIXES):
        body["arbiter"] = arbiter
    if key:
        body["key"] = key
    with ledger:
        existing_rows = select_by_key(ledger, key) if key else []
        for row in existing_rows:
            if row["text"] == text:
                return row["id"], False
        if existing_rows:
            raise AfleetError(
                f"Message {existing_rows[0]['id']} has this key and other text, so nothing was sent. "
                "Use a new key."
            )
        parent = ledger.db.execute("SELECT thread FROM mail WHERE id = ?", (reply_to,)).fetchone()
        if parent:
            body["thread"] = parent["thread"]
            body["reply_to"] = reply_to
        body["session"] = session
        ledger.append("mail.sent", body)
    return message_id, True


def _hash_key(sender: str, recipient: str, key: str) -> str:
    """Return the digest of `key`, scoped so that two senders who choose the same key do not collide."""
    scope = sender if sender.startswith(("project:", AGENT_PREFIX, "token:")) else ""
    return _hash_text(f"{scope}\n{recipient}\n{key}")


def _hash_text(text: str) -> str:
    import hashlib

    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:16]


def mark_message(ledger: Ledger, message_id: str, verb: str, actor: str, session: str = "") -> None:
    ledger.append(f"mail.{verb}", {"id": message_id, "by": actor, "session": session})
