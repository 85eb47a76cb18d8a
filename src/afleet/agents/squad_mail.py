"""Keep a squad's mail in the project for which it was written.

A role's address outlives the squad's members, and a message from another machine can arrive after the squad
has moved to another project.
"""

from collections.abc import Collection
from sqlite3 import Row

from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import commands as mail_commands
from afleet.pack.mail.topic import AGENT_PREFIX, CLAIMED_CONDITION, STAGE_CLOSED
from afleet.pack.status import agents
from afleet.pack.status.records import AgentRecord


def format_role_label(squad: str, role: str) -> str:
    """Return the mail label of a role's members. It includes `squad`, since squads can share role names."""
    return f"{squad}.{role}"


def list_open_messages(ledger: Ledger, members: Collection[AgentRecord]) -> list[Row]:
    """Return the `id` and `sender` of the open messages to the roles of `members`, claimed or not."""
    query = f"""SELECT id, sender FROM mail WHERE recipient = ?1 AND stage < {STAGE_CLOSED}
        UNION SELECT id, sender FROM mail INDEXED BY mail_taken WHERE {CLAIMED_CONDITION} AND pool = ?1"""
    labels = {format_role_label(member["squad"], member["role"]) for member in members}
    return [row for label in sorted(labels) for row in ledger.db.execute(query, (f"label:{label}",))]


def dismiss_foreign_messages(ledger: Ledger, member: AgentRecord) -> None:
    """Dismiss the open mail to the role of `member` that is for another project."""
    if member["squad"]:
        for message in list_open_messages(ledger, [member]):
            dismiss_if_foreign(ledger, member, message["id"], message["sender"])


def dismiss_if_foreign(ledger: Ledger, member: AgentRecord, message_id: str, sender: str) -> bool:
    """Dismiss a task or hand-off that is not for the project of `member`. Return whether it was one."""
    if not member["squad"]:
        return False
    project_id = agents.find_task_project_id(ledger, message_id)
    if not project_id and sender.startswith(AGENT_PREFIX):
        author = agents.find_agent(ledger, sender)
        project_id = author["project_id"] if author and author["squad"] == member["squad"] else ""
    if project_id in ("", member["project_id"]):
        return False
    mail_commands.mark_message(ledger, message_id, "dismissed", f"machine:{ledger.machine}")
    return True
