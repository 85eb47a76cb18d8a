"""The data of the rules page."""

from contextlib import closing
from typing import TypedDict

from afleet.mail import rules as message_rules
from afleet.mail.addresses import AddressResolver
from afleet.pack.credentials import mask_credentials
from afleet.pack.errors import AfleetError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.mail.queries import PAGE_SIZE
from afleet.pack.mail.records import MailRefusal


class AgentReach(TypedDict):
    id: str
    name: str
    reach: list[str]  # the addresses that it may message


class RulesPage(TypedDict):
    file: str
    problem: str  # why `file` cannot be loaded
    rules: message_rules.Rules
    unmatched_patterns: list[str]
    agents: list[AgentReach]  # one page
    next_offset: int  # of the next page of `agents`, or 0
    sender: str  # in the form that a person types
    sender_error: str  # why `sender` has no reach
    reach: list[str]  # the addresses that `sender` may message
    refusals: list[MailRefusal]  # a page, and one more if there is a next page


def get_rules_page(repo: str | None = None, sender: str = "", offset: int = 0, cursor: str = "") -> RulesPage:
    """Return the rules and the reach of `sender`. `offset` pages the agents, and `cursor` the refusals."""
    with closing(ledger_connection.open_ledger()) as ledger:
        resolver = AddressResolver(repo, ledger)
        page: RulesPage = {
            "file": message_rules.RULES_FILE,
            "problem": "",
            "rules": None,
            "unmatched_patterns": [],
            "agents": [],
            "next_offset": 0,
            "sender": sender,
            "sender_error": "",
            "reach": [],
            "refusals": message_rules.list_refusals(repo, PAGE_SIZE + 1, cursor, ledger),
        }
        try:
            matcher = message_rules.RuleMatcher(message_rules.load_rules(resolver.root), resolver)
        except AfleetError as error:
            page["problem"] = mask_credentials(str(error))
            return page
        page["rules"] = matcher.rules
        page["unmatched_patterns"] = matcher.list_unmatched_patterns()
        end = offset + PAGE_SIZE
        page["next_offset"] = end if len(resolver.agents) > end else 0
        page["agents"] = [
            {"id": agent["id"], "name": agent["name"], "reach": matcher.list_reachable_addresses(address)}
            for address, agent in list(resolver.agents.items())[offset:end]
        ]
        if sender:
            try:
                page["sender"] = resolver.format_address(sender)
                page["reach"] = matcher.list_reachable_addresses(resolver.resolve_sender(sender))
            except AfleetError as error:
                page["sender_error"] = mask_credentials(str(error))
        return page
