"""Format a message so that its text cannot pass for afleet's or the user's."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .records import MailMessage

# Control characters and bidirectional overrides, which can change how the surrounding text is displayed.
UNSAFE_CODE_POINTS = (
    *range(9),
    *range(11, 32),
    *range(127, 160),
    *range(0x202A, 0x202F),
    *range(0x2066, 0x206A),
)
ESCAPES = {code: f"\\u{code:04x}" for code in UNSAFE_CODE_POINTS}


def format_heading(message: MailMessage) -> str:
    sender = _format_party(message["from_address"], message["from"])
    recipient = _format_party(message["to_address"], message["to"])
    priority = "" if message["priority"] == "normal" else f", {message['priority']} priority"
    reply_note = f", in reply to {message['reply_to']}" if message["reply_to"] else ""
    conflicts = ", ".join(message.get("conflicts_with", ()))
    warning = f" It conflicts with {conflicts}: same key, different text." if conflicts else ""
    return (
        f"Message {message['id']} from {sender} on {message['from_machine']} to {recipient}, "
        f"{message['time']}{priority}{reply_note}.{warning}"
    )


def _format_party(address: str, display_name: str) -> str:
    """Return the kind of `address` followed by `display_name`, such as "project shop"."""
    return " ".join([*address.split(":")[:-1], display_name])


def quote_text(text: str) -> str:
    """Prefix each line with `> `, for every kind of line break, and escape unsafe characters."""
    return "\n".join(f"> {line.translate(ESCAPES)}" for line in text.splitlines())


def escape_tags(text: str) -> str:
    """Escape each `<` that starts a tag, since Claude Code wraps a hook's output in tags of its own."""
    prefix, *parts = text.split("<")
    return prefix + "".join(("&lt;" if _is_tag_start(part) else "<") + part for part in parts)


def _is_tag_start(part: str) -> bool:
    """Return whether `part`, the text after a `<`, could make it a tag."""
    return part[:1].isalpha() or part.lstrip()[:1] == "/" or part[:1] in ("!", "?", "|")
