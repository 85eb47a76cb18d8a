"""The mail operations of an MCP or REST caller, which can read only the messages that it sent or received."""

import time
from collections.abc import Callable
from contextlib import closing

from afleet.agents import observation, supervisor_process
from afleet.gateway.caller import Caller
from afleet.mail.mailbox import Mailbox
from afleet.pack.errors import AfleetError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import queries as mail_queries
from afleet.pack.mail.records import MailMessage
from afleet.pack.status import agents
from afleet.pack.status.records import AgentRecord

MAX_WAIT_SECONDS = 45
POLL_SECONDS = 0.1
EXCHANGE_INTERVAL_SECONDS = 5
DEFAULT_INBOX_LIMIT = 10


def list_inbox(caller: Caller, limit: int = DEFAULT_INBOX_LIMIT) -> list[MailMessage]:
    with _open_mailbox(caller) as mailbox:
        return mailbox.list_inbox(None, include_all=False, limit=limit)


def list_sent(caller: Caller, limit: int) -> list[MailMessage]:
    with _open_mailbox(caller) as mailbox:
        return mailbox.list_sent(limit)


def get_message(caller: Caller, message_id: str) -> MailMessage:
    with _open_mailbox(caller) as mailbox:
        return _get_visible_message(mailbox, message_id)


def send_message(
    caller: Caller, text: str, *, to: str = "", reply_to: str = "", key: str = "", priority: str = "normal"
) -> MailMessage:
    """Send `text` as a reply to the message `reply_to`, or else to the address `to`."""
    with _open_mailbox(caller) as mailbox:
        if reply_to:
            parent = _get_visible_message(mailbox, reply_to)
            message, _ = mailbox.reply(parent["id"], text, priority, key)
        elif to:
            message, _ = mailbox.send(to, text, priority, key)
        else:
            raise AfleetError("Nothing was sent. Give `to`, or `reply_to` with a message's id.")
        _ensure_delivery(caller.repo, mailbox.ledger, message)
        return message


def acknowledge_message(caller: Caller, message_id: str) -> MailMessage:
    with _open_mailbox(caller) as mailbox:
        message = _get_visible_message(mailbox, message_id)
        return mailbox.mark([message["id"]], "acknowledged")[0]


def close_message(caller: Caller, message_id: str) -> MailMessage:
    with _open_mailbox(caller) as mailbox:
        return mailbox.mark([message_id], "done")[0]


def wait_for_replies(
    caller: Caller, agent_name: str, message_id: str, timeout: float, check_cancelled: Callable[[], None]
) -> tuple[list[MailMessage], str]:
    """Wait for the replies to `message_id`, or else to the caller's last message to `agent_name`.

    Return the replies, now closed, or an empty list and the reason. Replies that were already closed are
    returned too, so that a caller that lost the result can repeat the call. `check_cancelled` must raise
    once the caller has cancelled the request, so that no reply is closed unread.
    """
    with _open_mailbox(caller) as mailbox:
        if message_id:
            request = _get_visible_message(mailbox, message_id)
        else:
            request = _get_last_message_to(mailbox, agent_name)
        deadline = time.monotonic() + max(0, min(MAX_WAIT_SECONDS, timeout))
        last_exchange_time = 0.0
        while True:
            check_cancelled()
            # Read the request before its replies, since an agent replies first and then closes it.
            request = mail_queries.get_message(mailbox.ledger, request["id"])
            if reply_ids := _find_reply_ids(mailbox, request):
                # An open reply would wake the caller for what it has just read.
                return mailbox.mark(reply_ids, "done"), ""
            recipient = _find_recipient_agent(mailbox.ledger, request)
            if not _is_reply_possible(request, recipient) or time.monotonic() >= deadline:
                return [], _describe_missing_reply(mailbox.ledger, request, recipient)
            if time.monotonic() - last_exchange_time > EXCHANGE_INTERVAL_SECONDS:
                last_exchange_time = time.monotonic()
                _ensure_delivery(caller.repo, mailbox.ledger, request)
            time.sleep(POLL_SECONDS)


def _open_mailbox(caller: Caller) -> closing[Mailbox]:
    return closing(Mailbox(caller.repo, caller.address))


def _get_visible_message(mailbox: Mailbox, message_id: str) -> MailMessage:
    """Return the message. Raise unless the caller sent, received or claimed it."""
    message = mail_queries.get_message(mailbox.ledger, message_id)
    if mailbox.caller not in (message["from_address"], message["to_address"], message["taker_address"]):
        raise AfleetError(f"Message {message['id']} is neither from you nor for you. See `inbox`.")
    return message


def _get_last_message_to(mailbox: Mailbox, agent_name: str) -> MailMessage:
    if not agent_name:
        raise AfleetError("Give `agent`, or the `id` of the message whose answer you wait for.")
    address = "agent:" + agents.get_agent(mailbox.ledger, agent_name)["id"]
    message = mail_queries.find_last_message(mailbox.ledger, mailbox.caller, address)
    if not message:
        raise AfleetError(f'You have sent "{agent_name}" nothing to answer. Use `message` first.')
    return message


def _find_reply_ids(mailbox: Mailbox, request: MailMessage) -> list[str]:
    return [
        message["id"]
        for message in mail_queries.list_thread(mailbox.ledger, request["thread"])
        if message["reply_to"] == request["id"] and message["to_address"] in mailbox.own_addresses
    ]


def _find_recipient_agent(ledger: Ledger, message: MailMessage) -> AgentRecord | None:
    address = message["taker_address"] or message["to_address"]
    return agents.find_agent(ledger, address) if address.startswith("agent:") else None


def _is_reply_possible(request: MailMessage, recipient: AgentRecord | None) -> bool:
    if request["state"] in ("done", "dismissed"):
        return False
    if recipient is None:
        return True
    return recipient["desired"] == "running" and recipient["state"] not in agents.FAILED_STATES


def _describe_missing_reply(ledger: Ledger, request: MailMessage, recipient: AgentRecord | None) -> str:
    text = f"No answer yet to message {request['id']}, which is {request['state']}."
    if recipient:
        agent = observation.observe_agent(ledger, recipient)
        text += f" Agent {agent['name']} is {agent['state']}."
        if agent["note"]:
            text += f" Its note:\n> {agent['note']}"
    return text


def _ensure_delivery(repo: str, ledger: Ledger, message: MailMessage) -> None:
    """Exchange events with other machines or, for a local agent, restart a supervisor that has died."""
    recipient = _find_recipient_agent(ledger, message)
    if not recipient or recipient["machine"] != ledger.machine:
        ledger_connection.schedule_exchange()
    elif recipient["desired"] == "running":
        supervisor_process.ensure_supervisor_running(repo, ledger.state)
