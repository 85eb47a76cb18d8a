"""Deliver an agent's mail: its own messages, and those that it claims from its role and labels."""

from __future__ import annotations

import sys
import time

from ..errors import AfleetError
from ..ledger import connection as ledger_connection
from . import commands, queries
from .topic import AGENT_PREFIX, CLAIMED_CONDITION, STAGE_CLOSED, STAGE_PENDING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from sqlite3 import Row
    from threading import Event

    from ..ledger.store import Ledger
    from ..status.records import AgentRecord
    from .records import MailMessage

    ClaimFunction = Callable[[str, str, str], str]  # (arbiter, key, claimant) -> the winning claimant

POLL_INTERVAL_SECONDS = 0.05
ARBITER_RETRY_SECONDS = 10  # before an unreachable arbiter is asked again
_POOL_MAIL_QUERY = "SELECT 1 FROM mail_waiting WHERE recipient GLOB 'role:*' OR recipient GLOB 'label:*'"
_IS_BUSY_QUERY = f"""SELECT 1 FROM mail WHERE recipient = ? AND stage < {STAGE_CLOSED}
    AND (pool != '' OR state = 'stored')"""


def list_pool_addresses(agent: AgentRecord) -> list[str]:
    """Return the addresses of the agent's role and labels."""
    addresses = [f"role:{agent['role']}"] if agent.get("role") else []
    addresses += [f"label:{label}" for label in agent.get("labels") or ()]
    return [address.lower() for address in addresses]


def receive_messages(ledger: Ledger, agent: AgentRecord, claim: ClaimFunction) -> list[MailMessage]:
    """Return the agent's open mail by priority, and mark it received. With none, claim a pool's message.

    A message is returned again until it is marked done, so a runner that is killed loses nothing.
    """
    address = AGENT_PREFIX + agent["id"]
    has_new_events = release_stale_claims(ledger)
    if not queries.list_inbox(ledger, [address], limit=1):
        has_new_events |= claim_pool_message(ledger, agent, claim)
    with ledger:
        messages = queries.list_inbox(ledger, [address])
        for message in messages:
            if message["state"] in ("stored", "published"):
                commands.mark_message(ledger, message["id"], "received", address)
                has_new_events = True
    if has_new_events:
        ledger_connection.schedule_exchange()
    return messages


def wait_for_mail(ledger: Ledger, agent: AgentRecord, timeout: float, stop: Event | None = None) -> bool:
    """Block until the agent has mail to receive or claim. Return False on timeout, or once `stop` is set."""
    for _ in watch_ledger(ledger, timeout, stop, POLL_INTERVAL_SECONDS):
        if release_stale_claims(ledger):
            ledger_connection.schedule_exchange()
        if queries.list_inbox(ledger, [AGENT_PREFIX + agent["id"]], limit=1) or _find_claimable_message(
            ledger, agent
        ):
            return True
    return False


def watch_ledger(ledger: Ledger, timeout: float, stop: Event | None, poll_interval: float) -> Iterator[None]:
    """Yield at once, then after each write by another connection and after each arbiter retry interval."""
    deadline = time.monotonic() + timeout
    previous_version = None
    while not (stop and stop.is_set()):
        now = time.monotonic()
        version = (ledger.db.execute("PRAGMA data_version").fetchone()[0], now // ARBITER_RETRY_SECONDS)
        if version != previous_version:
            previous_version = version
            yield
        if now >= deadline:
            return
        time.sleep(poll_interval)


def claim_for_idle_agents(ledger: Ledger, claim: ClaimFunction) -> None:
    """Release stale claims, and claim messages for this machine's idle agents that have no runner."""
    from ..status import agents

    has_new_events = release_stale_claims(ledger)
    if ledger.db.execute(_POOL_MAIL_QUERY).fetchone():
        for agent in agents.list_agents(ledger):
            if _needs_supervisor_claim(ledger, agent):
                has_new_events |= claim_pool_message(ledger, agent, claim)
    if has_new_events:
        ledger_connection.schedule_exchange()


def _needs_supervisor_claim(ledger: Ledger, agent: AgentRecord) -> bool:
    """Return whether `agent` is an idle session on this machine, with no runner to claim mail for it."""
    if agent["machine"] != ledger.machine or agent["state"] != "idle":
        return False
    if not (agent["interactive"] or agent["hand"]):
        return False
    return not ledger.db.execute(_IS_BUSY_QUERY, (AGENT_PREFIX + agent["id"],)).fetchone()


def claim_pool_message(ledger: Ledger, agent: AgentRecord, claim: ClaimFunction) -> bool:
    """Try claims until the agent wins a message or none is left. Return whether any claim was recorded."""
    address = AGENT_PREFIX + agent["id"]
    is_recorded = False
    while message := _find_claimable_message(ledger, agent):
        try:
            winner = claim(message["arbiter"], f"{message['id']}-{message['round']}", address)
        except AfleetError as error:
            ledger.set(f"arbiter down {message['arbiter']}", time.time())
            print(f"Message {message['id']} waits for its arbiter. {error}", file=sys.stderr, flush=True)
            continue
        # A loser also records the result, in case the winner dies before it records its own claim.
        with ledger:
            query = "SELECT 1 FROM mail_claims WHERE id = ? AND round = ?"
            if not ledger.db.execute(query, (message["id"], message["round"])).fetchone():
                ledger.append("mail.claimed", {"id": message["id"], "round": message["round"], "by": winner})
                is_recorded = True
        if winner == address:
            break
    return is_recorded


def _find_claimable_message(ledger: Ledger, agent: AgentRecord) -> Row | None:
    """Return the first message, by priority and age, that the agent could claim now."""
    from ..status import agents

    if not ledger.db.execute(_POOL_MAIL_QUERY).fetchone():
        return None
    current_agent = agents.find_agent(ledger, agent["id"])  # `agent` may date from the start of its runner
    if not current_agent or current_agent["desired"] != "running":
        return None
    # The arbiter "local" is the sender's machine, which other machines cannot query.
    query = """SELECT id, arbiter, round, priority, rank FROM mail
        WHERE recipient = ?1 AND stage = ?2 AND sender != ?3 AND (arbiter != 'local' OR machine = ?4)
        AND NOT EXISTS (SELECT 1 FROM meta WHERE name = 'arbiter down ' || arbiter AND abs(?5 - value) < ?6)
        ORDER BY priority, rank LIMIT 1"""
    parameters = (
        STAGE_PENDING,
        AGENT_PREFIX + agent["id"],
        ledger.machine,
        time.time(),
        ARBITER_RETRY_SECONDS,
    )
    candidates = [
        row
        for pool in list_pool_addresses(current_agent)
        for row in ledger.db.execute(query, (pool, *parameters))
    ]
    return min(candidates, key=lambda row: (row["priority"], row["rank"]), default=None)


def release_stale_claims(ledger: Ledger) -> bool:
    """Reopen the unfinished pool messages of stopped and retired agents. Return whether there were any.

    Claims do not expire, because a suspended machine cannot be distinguished from a failed one.
    """
    from ..status import agents

    query = f"SELECT id, round, recipient FROM mail INDEXED BY mail_taken WHERE {CLAIMED_CONDITION}"
    is_released = False
    for message_id, claim_round, claimant in ledger.db.execute(query).fetchall():
        agent = agents.find_agent(ledger, claimant.removeprefix(AGENT_PREFIX))
        if agent and agent["desired"] != "running":
            ledger.append("mail.freed", {"id": message_id, "round": claim_round, "by": claimant})
            is_released = True
    return is_released
