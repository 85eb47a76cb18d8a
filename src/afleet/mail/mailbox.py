"""Send, list and mark mail as one caller. The CLI, the MCP server and the console all use this."""

from afleet.mail import rules
from afleet.mail.addresses import AddressResolver
from afleet.pack import session
from afleet.pack.credentials import describe_masking
from afleet.pack.errors import AfleetError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.mail import commands as mail_commands
from afleet.pack.mail import queries as mail_queries
from afleet.pack.mail.topic import AGENT_PREFIX, APPROVAL_PREFIX, OPERATOR, POOL_PREFIXES
lazy from afleet.ledger.arbiter import select_arbiter
lazy from afleet.pack.mail.records import MailMessage

# For each verb, the message states in which marking has no effect.
NO_OP_STATES = {
    "acknowledged": ("acknowledged", "done", "dismissed"),
    "done": ("done",),
    "dismissed": ("done", "dismissed"),
    "resent": (),
}


class Mailbox:
    def __init__(self, repo: str | None, sender: str = "") -> None:
        """Act as the full address `sender`, such as `operator` or `token:NAME`, or else as this process."""
        self.ledger = ledger_connection.open_ledger()
        self.resolver = AddressResolver(repo, self.ledger)
        if sender:
            self.caller = sender
            self.session = ""
            self.is_operator = sender == OPERATOR
            self.own_addresses = [sender]
        else:
            self.caller, self.session = self.resolver.identify_caller()
            self.is_operator = not (session.is_in_agent_session() or self.caller.startswith(AGENT_PREFIX))
            self.own_addresses = self._list_process_addresses()

    def _list_process_addresses(self) -> list[str]:
        """Return the addresses whose mail this process may answer and acknowledge."""
        addresses = [self.caller, f"machine:{self.resolver.machine}"]
        if self.is_operator:
            addresses.append(OPERATOR)
        elif self.caller.startswith(AGENT_PREFIX) and (agent := self.resolver.agents.get(self.caller)):
            addresses.append(f"project:{agent['project_id']}")
        return addresses

    def close(self) -> None:
        self.ledger.close()

    def send(
        self, recipient: str, text: str, priority: str = "normal", key: str = ""
    ) -> tuple[MailMessage, bool]:
        """Return the stored message, with a `notice` if its text was masked, and whether it is new."""
        return self._send_checked(self.resolver.resolve(recipient), text, priority, key)

    def reply(
        self, message_id: str, text: str, priority: str = "normal", key: str = ""
    ) -> tuple[MailMessage, bool]:
        """Answer `message_id`. A reply to one's own message is a follow-up, and goes to its recipient."""
        parent = mail_queries.get_message(self.ledger, message_id)
        is_follow_up = parent["from_address"] == self.caller and not self._is_answer(parent)
        recipient = _get_current_recipient(parent) if is_follow_up else parent["from_address"]
        if not self.resolver.is_known(recipient):
            raise AfleetError(
                f"{self.resolver.format_address(recipient)} is no longer in the fleet, "
                f"so nobody would get the "
                f"reply, and it was not stored. To close the message, run `afleet done {parent['id']}`."
            )
        return self._send_checked(recipient, text, priority, key, parent)

    def _is_answer(self, parent: MailMessage) -> bool:
        """Return whether the caller replies to `parent` as its recipient."""
        recipient = _get_current_recipient(parent)
        if recipient not in self.own_addresses:
            return False
        if recipient == OPERATOR or parent["from_address"] != self.caller:
            return True
        # All sessions of a project have one address.
        return mail_queries.get_sending_session(self.ledger, parent["id"]) != self.session

    def _send_checked(
        self, recipient: str, text: str, priority: str, key: str, parent: MailMessage | None = None
    ) -> tuple[MailMessage, bool]:
        """Enforce the rules, from which answers and the operator are exempt, then store the message."""
        question = parent if parent and self._is_answer(parent) else None
        if not (question or self.is_operator):
            rules.enforce_rules(self.resolver, self.caller, recipient)
        # The operator answers as such in a project's directory too.
        sender = OPERATOR if question and question["to_address"] == OPERATOR else self.caller
        arbiter = select_arbiter(self.resolver.root) if recipient.startswith(POOL_PREFIXES) else "local"
        with self.ledger:
            message_id, is_new = mail_commands.send_message(
                self.ledger,
                sender,
                recipient,
                text,
                priority=priority,
                key=key,
                session=self.session,
                reply_to=parent["id"] if parent else None,
                arbiter=arbiter,
            )
            if question:
                self._mark_answered(question, mail_queries.get_message(self.ledger, message_id))
        ledger_connection.schedule_exchange()
        message = mail_queries.get_message(self.ledger, message_id)
        if notice := describe_masking(text):
            message["notice"] = notice
        return message, is_new

    def _mark_answered(self, question: MailMessage, answer: MailMessage) -> None:
        """Close a question to the operator. Acknowledge any other, since its recipient may have work left."""
        # An approval request stays open until its hand-off is accepted or sent back.
        if question["to_address"] != OPERATOR or question["text"].startswith(APPROVAL_PREFIX):
            self._mark_message(question, "acknowledged")
        else:
            self._mark_message(question, "done")
        if answer["from_address"] == answer["to_address"] == OPERATOR:  # or it would be a new question
            self._mark_message(answer, "done")

    def mark(self, message_ids: list[str], verb: str) -> list[MailMessage]:
        """Mark the messages with `verb` in one transaction, and return them in their new state."""
        with self.ledger:
            messages = [mail_queries.get_message(self.ledger, message_id) for message_id in message_ids]
            for message in messages:
                self._validate_mark(message, verb)
                self._mark_message(message, verb)
        ledger_connection.schedule_exchange()
        return [mail_queries.get_message(self.ledger, message["id"]) for message in messages]

    def list_inbox(self, recipient: str | None, *, include_all: bool, limit: int) -> list[MailMessage]:
        """Return the mail to `recipient` or else the caller. The operator outside a project gets all mail."""
        default_addresses = [] if include_all or self.caller == OPERATOR else self.own_addresses
        addresses = [self.resolver.resolve_current_or_former(recipient)] if recipient else default_addresses
        return mail_queries.list_inbox(
            self.ledger, addresses or None, include_closed=include_all, limit=limit
        )

    def list_sent(self, limit: int, sender: str | None = None) -> list[MailMessage]:
        """Return the mail from `sender` or else the caller, newest first."""
        address = self.resolver.resolve_current_or_former(sender) if sender else self.caller
        return mail_queries.list_sent(self.ledger, address, limit)

    def get_messages(self, message_id: str, *, include_thread: bool) -> list[MailMessage]:
        message = mail_queries.get_message(self.ledger, message_id)
        return mail_queries.list_thread(self.ledger, message["thread"]) if include_thread else [message]

    def _validate_mark(self, message: MailMessage, verb: str) -> None:
        message_id = message["id"]
        recipient = _get_current_recipient(message)
        if verb == "resent" and message["state"] == "done":
            raise AfleetError(
                f"Message {message_id} is done. To ask again, use `afleet send` or `afleet reply`."
            )
        if verb in ("acknowledged", "done") and not self.is_operator and recipient not in self.own_addresses:
            raise AfleetError(
                f"Message {message_id} is for {self.resolver.format_address(recipient)}, "
                f"and not for this session. "
                "Leave it to its recipient."
            )

    def _mark_message(self, message: MailMessage, verb: str) -> None:
        if message["state"] not in NO_OP_STATES[verb]:
            actor = OPERATOR if self.is_operator else self.caller
            mail_commands.mark_message(self.ledger, message["id"], verb, actor, self.session)


def _get_current_recipient(message: MailMessage) -> str:
    return message["taker_address"] or message["to_address"]
