"""The forms that send, answer and close mail."""

from contextlib import closing

from afleet.console.actions.base import Action, Form, Outcome, compute_idempotency_key
from afleet.mail.mailbox import Mailbox
from afleet.pack.errors import UsageError
from afleet.pack.mail.topic import OPERATOR, PRIORITIES


def _open_mailbox(repo: str) -> closing[Mailbox]:
    return closing(Mailbox(repo, OPERATOR))


def _send_message(repo: str, form: Form) -> Outcome:
    priority = form["priority"] or "normal"
    if priority not in PRIORITIES:
        raise UsageError(f"The priority must be one of {', '.join(PRIORITIES)}.")
    with _open_mailbox(repo) as mailbox:
        message, _ = mailbox.send(form["to"].strip(), form["text"], priority, compute_idempotency_key(form))
    return Outcome(next_path=f"/mail/{message['id']}")


def _send_reply(repo: str, form: Form) -> None:
    with _open_mailbox(repo) as mailbox:
        mailbox.reply(form["subject"], form["text"], key=compute_idempotency_key(form))


def _resend_message(repo: str, form: Form) -> None:
    with _open_mailbox(repo) as mailbox:
        mailbox.mark([form["subject"]], "resent")


def _close_message(repo: str, form: Form) -> None:
    with _open_mailbox(repo) as mailbox:
        mailbox.mark([form["subject"]], "done")


def _dismiss_message(repo: str, form: Form) -> None:
    with _open_mailbox(repo) as mailbox:
        mailbox.mark([form["subject"]], "dismissed")


ACTIONS = {
    "send": Action(_send_message, "The message is sent.", stores_text=True),
    "answer": Action(_send_reply, "Your answer is sent.", stores_text=True),
    "reply": Action(_send_reply, "Your reply is sent.", stores_text=True),
    "resend": Action(_resend_message, "The message is waiting again."),
    "close": Action(_close_message, "The message is done."),
    "dismiss": Action(_dismiss_message, "The message is dismissed."),
}
