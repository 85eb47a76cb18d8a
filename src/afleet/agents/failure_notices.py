"""The mail with which a supervisor reports that it has stopped restarting an agent."""

from collections.abc import Iterable

from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import commands as mail_commands
from afleet.pack.mail import queries as mail_queries
from afleet.pack.mail.topic import OPERATOR
from afleet.pack.status.records import AgentRecord

PREFIX = 'Agent "'


def send_notices(ledger: Ledger, agent: AgentRecord, state: str, note: str) -> None:
    """Notify the operator and the agent's parent."""
    text = f'{PREFIX}{agent["name"]}" is {state}. {note}\n{_format_last_line(agent)}'
    recipients = [OPERATOR, "agent:" + agent["parent"]] if agent["parent"] else [OPERATOR]
    for recipient in recipients:
        mail_commands.send_message(ledger, f"machine:{ledger.machine}", recipient, text, priority="high")


def list_open_notice_ids(ledger: Ledger, failed_agents: Iterable[AgentRecord]) -> list[str]:
    """Return the ids of the operator's open notices about `failed_agents`."""
    notices = {(f"machine:{agent['machine']}", _format_last_line(agent)) for agent in failed_agents}
    messages = mail_queries.list_open_with_prefix(ledger, OPERATOR, PREFIX) if notices else []
    return [
        message["id"]
        for message in messages
        if (message["from_address"], message["text"].rpartition("\n")[2]) in notices
    ]


def dismiss_notices(ledger: Ledger, agent: AgentRecord) -> None:
    for message_id in list_open_notice_ids(ledger, [agent]):
        mail_commands.mark_message(ledger, message_id, "dismissed", f"machine:{ledger.machine}")


def _format_last_line(agent: AgentRecord) -> str:
    return f"Its mail waits. To try again: afleet agent start {agent['name']}"
