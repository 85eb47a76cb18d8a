"""Pass work between a squad's roles. A hand-off is mail; one that needs approval is mail to the operator."""

import re
from contextlib import closing

from afleet.agents import backends
from afleet.agents.service import get_caller_id
from afleet.agents.squad_mail import format_role_label
from afleet.mail.mailbox import Mailbox
from afleet.pack.credentials import mask_credentials
from afleet.pack.errors import AfleetError, UsageError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import queries as mail_queries
from afleet.pack.mail.topic import OPERATOR
from afleet.pack.status import agents
from afleet.repo import machine_config, squads
lazy from afleet.pack.mail.records import MailMessage
lazy from afleet.pack.status.records import AgentRecord
lazy from afleet.squads.records import PendingHandoff

# Starts a hand-off that needs approval. Stored messages are parsed with it, so its wording must not change.
APPROVAL_HEADER = "Hand-off in squad {} from {} to {}, for `afleet squad accept` or `retry`:\n\n"
_NAME_GROUP = f"({squads.NAME_PATTERN})"
APPROVAL_PATTERN = re.compile(
    APPROVAL_HEADER.format(_NAME_GROUP, _NAME_GROUP, _NAME_GROUP) + "(.*)", re.DOTALL
)


def format_role_address(squad: str, role: str) -> str:
    return OPERATOR if role == OPERATOR else f"label:{format_role_label(squad, role)}"


def build_charter(blueprint: squads.Blueprint, role: str) -> str:
    """Return the charter of `role`, with the instructions for each of its hand-offs."""
    lines = [f"You are a {role} in squad {blueprint.name}.", blueprint.roles[role]["charter"].strip()]
    for target, needs_approval in blueprint.handoffs[role].items():
        line = f"To hand work to the {target}, run `afleet squad handoff --to {target} TEXT`, once."
        if needs_approval:
            line += " The operator accepts it, or mails you what to redo."
        lines.append(line)
    return mask_credentials("\n".join(lines))


def send_handoff(repo: str | None, text: str, target: str = "") -> tuple[MailMessage, bool]:
    """Send the calling member's work to `target`. Return the message, and whether it needs approval."""
    with closing(Mailbox(repo)) as mailbox:
        member = agents.find_agent(mailbox.ledger, get_caller_id())
        if not member or not member["squad"]:
            raise AfleetError(
                "Only a squad's member can send a hand-off. To give a squad work, use `squad up --task`."
            )
        if not text.strip():
            raise UsageError("The text is empty, so no hand-off was sent. Say what the next role needs.")
        squad = member["squad"]
        role = member["role"]
        targets = squads.load_blueprint(machine_config.find_repo(repo), squad, backends.NAMES).handoffs.get(
            role
        )
        if not targets:
            raise AfleetError(
                f"{squads.get_blueprint_path(squad)} gives {role} no hand-off. "
                f"Use `afleet send operator TEXT`."
            )
        target = target.lower()
        if not target and len(targets) == 1:
            target = next(iter(targets))
        if target not in targets:
            raise UsageError(f"A {role} hands work on with --to {' or --to '.join(targets)}.")
        needs_approval = targets[target]
        if needs_approval:
            message, _ = mailbox.send(OPERATOR, APPROVAL_HEADER.format(squad, role, target) + text, "high")
        else:
            message, _ = mailbox.send(format_role_address(squad, target), _format_handoff(squad, role, text))
        return message, needs_approval


def list_pending_handoffs(ledger: Ledger, squad: str = "") -> list[PendingHandoff]:
    """Return the hand-offs that wait for approval, oldest first: those of `squad`, or all if it is empty."""
    prefix = APPROVAL_HEADER.partition("{")[0]
    handoffs = []
    for message in mail_queries.list_open_with_prefix(ledger, OPERATOR, prefix):
        handoff = _parse_pending_handoff(ledger, message)
        if handoff and squad in ("", handoff["squad"]):
            handoffs.append(handoff)
    return handoffs


def accept_handoff(repo: str | None, message_id: str) -> PendingHandoff:
    """Forward a pending hand-off to its target role."""
    with closing(ledger_connection.open_ledger()) as ledger:
        handoff = _get_pending_handoff(ledger, message_id)
    text = _format_handoff(handoff["squad"], handoff["role"], handoff["text"])
    _resolve_handoff(repo, handoff, format_role_address(handoff["squad"], handoff["to"]), text)
    return handoff


def retry_handoff(repo: str | None, message_id: str, note: str) -> PendingHandoff:
    """Return a pending hand-off with `note` to its sender, or to the sender's role if that is retired."""
    with closing(ledger_connection.open_ledger()) as ledger:
        handoff = _get_pending_handoff(ledger, message_id)
        member = agents.get_agent(ledger, handoff["agent"])
    if not note.strip():
        raise UsageError("The note is empty, so nothing was sent. Say what should change.")
    if member["desired"] == "retired":
        recipient = format_role_address(handoff["squad"], handoff["role"])
    else:
        recipient = f"agent:{member['id']}"
    text = f"Redo this hand-off, then hand it off again.\n\n{handoff['text']}\n\nWhat to change: {note}"
    _resolve_handoff(repo, handoff, recipient, text)
    return handoff


def _resolve_handoff(repo: str | None, handoff: PendingHandoff, recipient: str, text: str) -> None:
    """Send `text` to `recipient` as the operator, and close the approval request."""
    # By default the sender would be the current directory's project.
    with closing(Mailbox(repo, OPERATOR)) as mailbox:
        sender = agents.get_agent(mailbox.ledger, handoff["agent"])
        members = list_members(mailbox.ledger, handoff["squad"])
        if recipient != OPERATOR and members and members[0]["project_id"] != sender["project_id"]:
            mailbox.mark([handoff["id"]], "dismissed")
            raise AfleetError(
                f"Hand-off {handoff['id']} is from the project {sender['project']}, and squad "
                f"{handoff['squad']} now works in {members[0]['project']}. It was dismissed, and not sent."
            )
        if recipient != OPERATOR:
            # The key deduplicates an answer that is repeated, after a crash or on two machines.
            send_task(mailbox, recipient, text, sender["project_id"], key=f"hand-off {handoff['id']}")
        mailbox.mark([handoff["id"]], "done")


def send_task(mailbox: Mailbox, recipient: str, text: str, project_id: str, key: str = "") -> None:
    """Send `text`, which only a member in the project `project_id` may process."""
    with mailbox.ledger:
        message, is_new = mailbox.send(recipient, text, key=key)
        if is_new:
            agents.record_task_project(mailbox.ledger, message["id"], project_id)
    ledger_connection.schedule_exchange()


def list_members(ledger: Ledger, squad: str, *, include_retired: bool = False) -> list[AgentRecord]:
    """Return the members of `squad`, oldest first."""
    records = agents.list_agents(ledger, include_retired=include_retired)
    return [agent for agent in records if agent["squad"] == squad]


def _get_pending_handoff(ledger: Ledger, message_id: str) -> PendingHandoff:
    """Return the hand-off that `message_id` requests. Raise if the caller is an agent."""
    if get_caller_id():
        raise AfleetError("Only the operator answers a hand-off. Ask them with `afleet send operator TEXT`.")
    message = mail_queries.get_message(ledger, message_id)
    handoff = _parse_pending_handoff(ledger, message)
    if not handoff:
        raise AfleetError(f"Message {message['id']} is not a pending hand-off. See `afleet squad pending`.")
    return handoff


def _parse_pending_handoff(ledger: Ledger, message: MailMessage) -> PendingHandoff | None:
    """Return None unless `message` is an open approval request from a member of the role that it names."""
    match = APPROVAL_PATTERN.fullmatch(message["text"])
    if not match or message["to_address"] != OPERATOR or message["state"] in ("done", "dismissed"):
        return None
    squad, role, target, text = match.groups()
    sender = message["from_address"]
    member = agents.find_agent(ledger, sender) if sender.startswith("agent:") else None
    if not member or member["squad"] != squad or member["role"] != role:
        return None
    return {
        "id": message["id"],
        "time": message["time"],
        "squad": squad,
        "role": role,
        "to": target,
        "agent": member["id"],
        "from": member["name"],
        "text": text,
    }


def _format_handoff(squad: str, role: str, text: str) -> str:
    return f"From the {role} of squad {squad}:\n\n{text}"
