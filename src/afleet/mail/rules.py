"""Enforce inventory/rules.yaml. Without an `allow` list there, anyone may message anyone."""

from functools import cache, cached_property, partial
from typing import TypedDict

from afleet.cache import get_or_compute
from afleet.mail.addresses import AddressResolver
from afleet.pack import files
from afleet.pack.errors import AfleetError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.ledger.events import generate_id
from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import agent_inbox
from afleet.pack.mail import queries as mail_queries
from afleet.pack.mail.topic import OPERATOR, POOL_PREFIXES
lazy from afleet.pack.mail.records import MailRefusal
lazy from afleet.repo import git, inventory, tree
lazy from afleet.repo.validation import MAX_REPORTED_ERRORS, ValidationErrors

RULES_FILE = "inventory/rules.yaml"
# Each rule is its sender patterns and its recipient patterns. None means that every message is allowed.
Rules = list[tuple[list[str], list[str]]] | None
# A sender and a recipient for which an edit of the rules changes the result; `becomes` is allowed or refused.
RuleChange = TypedDict("RuleChange", {"from": str, "to": str, "becomes": str, "open_messages": int})


def parse_rules(data: bytes | None, origin: str = RULES_FILE) -> Rules:
    errors = ValidationErrors()
    document = errors.load_document(
        tree.SourceFile(data or b"", 0o644, origin), inventory.VALIDATORS[RULES_FILE]
    )
    if errors.errors:  # without the usual "Nothing was changed", which a page would show beside sent mail
        raise AfleetError("\n".join(list(errors.errors)[:MAX_REPORTED_ERRORS]))
    if "allow" not in document:
        return None
    return [
        (_normalize_patterns(rule["from"]), _normalize_patterns(rule["to"]))
        for rule in document["allow"] or ()
    ]


def _normalize_patterns(value: str | list[str]) -> list[str]:
    """Return the lowercase patterns in a rule's `from` or `to`. A bare name is a label."""
    names = [value] if isinstance(value, str) else value
    return [(name if name == "*" or ":" in name else f"label:{name}").lower() for name in names]


def load_rules(root: str) -> Rules:
    data = files.read_file(f"{root}/{RULES_FILE}")
    return None if data is None else get_or_compute("rules", data, lambda: parse_rules(data))


class RuleMatcher:
    """Applies `rules` to the addresses of `resolver`. It computes each address's patterns once."""

    def __init__(self, rules: Rules, resolver: AddressResolver) -> None:
        self.rules = rules
        self._resolver = resolver
        self._format_address = cache(resolver.format_address)
        self._get_patterns = cache(partial(_get_matching_patterns, resolver))

    @cached_property
    def addresses(self) -> list[str]:
        """Every address that can receive mail now."""
        resolver = self._resolver
        tokens = mail_queries.list_token_senders(resolver.ledger)
        return [*resolver.list_addresses(), *resolver.pools, *tokens]

    def select_allowed(self, sender: str, recipients: list[str]) -> list[str]:
        """Return those of `recipients` that `sender` may message."""
        if self.rules is None or sender == OPERATOR:
            return recipients
        allowed_patterns = {
            pattern
            for sender_patterns, recipient_patterns in self.rules
            if not self._get_patterns(sender).isdisjoint(sender_patterns)
            for pattern in recipient_patterns
        }
        return [recipient for recipient in recipients if self._is_covered(recipient, allowed_patterns)]

    def list_reachable_addresses(self, sender: str) -> list[str]:
        """Return the addresses that `sender` may message, sorted, in the form that users write."""
        return sorted(map(self._format_address, self.select_allowed(sender, self.addresses)))

    def _is_covered(self, recipient: str, patterns: set[str]) -> bool:
        if recipient == OPERATOR or not patterns.isdisjoint(self._get_patterns(recipient)):
            return True
        # Any member of a role or label may claim the message, so all of them must be allowed.
        members = self._resolver.list_members(recipient) if recipient.startswith(POOL_PREFIXES) else []
        return bool(members) and all(self._is_covered(member, patterns) for member in members)

    def list_unmatched_patterns(self) -> list[str]:
        """Return the patterns in the rules that match no current address."""
        patterns = {pattern for senders, recipients in self.rules or () for pattern in senders + recipients}
        return sorted(patterns.difference(*map(self._get_patterns, self.addresses)))


def _get_matching_patterns(resolver: AddressResolver, address: str) -> set[str]:
    """Return the patterns that match `address`: itself, `*`, and an agent's name, role and labels."""
    # Rules name a project, while its address has its id.
    own_pattern = resolver.format_address(address) if address.startswith("project:") else address
    patterns = {"*", own_pattern.lower()}
    if agent := resolver.agents.get(address):
        patterns.add(f"agent:{agent['name']}".lower())
        patterns.update(agent_inbox.list_pool_addresses(agent))
    return patterns


def enforce_rules(resolver: AddressResolver, sender: str, recipient: str) -> None:
    """If no rule lets `sender` message `recipient`, record the refusal and raise."""
    if recipient == OPERATOR:  # even if the rules are invalid, so that a session can report that
        return
    if RuleMatcher(load_rules(resolver.root), resolver).select_allowed(sender, [recipient]):
        return
    resolver.ledger.append("mail.refused", {"id": generate_id(), "from": sender, "to": recipient})
    ledger_connection.schedule_exchange()
    raise AfleetError(
        f"{RULES_FILE}: no rule lets {resolver.format_address(sender)} "
        f"message {resolver.format_address(recipient)}, "
        "so nothing was sent. Ask for one with `afleet send operator`."
    )


def _get_allowed_pairs(rules: Rules, resolver: AddressResolver, senders: list[str]) -> set[tuple[str, str]]:
    matcher = RuleMatcher(rules, resolver)
    return {
        (sender, recipient)
        for sender in senders
        for recipient in matcher.select_allowed(sender, matcher.addresses)
    }


def list_reachable_addresses(repo: str | None, sender: str) -> list[str]:
    """Return the addresses that `sender`, an agent or any other address, may message."""
    resolver = AddressResolver(repo)
    matcher = RuleMatcher(load_rules(resolver.root), resolver)
    return matcher.list_reachable_addresses(resolver.resolve_sender(sender))


def preview_changes(
    repo: str | None, proposed: bytes | None = None, origin: str = RULES_FILE
) -> list[RuleChange]:
    """Return what the rules in `proposed` would change, or without those, what the uncommitted edit does."""
    resolver = AddressResolver(repo)
    current_rules = load_rules(resolver.root)
    if proposed is None:
        committed_data, _ = git.start_git(resolver.root, "show", f"HEAD:./{RULES_FILE}").communicate()
        old_rules = parse_rules(committed_data)
        new_rules = current_rules
    else:
        old_rules = current_rules
        new_rules = parse_rules(proposed, origin)
    senders = resolver.list_addresses() + mail_queries.list_token_senders(resolver.ledger)
    old_pairs = _get_allowed_pairs(old_rules, resolver, senders)
    new_pairs = _get_allowed_pairs(new_rules, resolver, senders)
    changes: list[RuleChange] = [
        {
            "from": resolver.format_address(sender),
            "to": resolver.format_address(recipient),
            "becomes": "allowed" if (sender, recipient) in new_pairs else "refused",
            "open_messages": mail_queries.count_open_messages(resolver.ledger, sender, recipient),
        }
        for sender, recipient in old_pairs ^ new_pairs
    ]
    return sorted(changes, key=lambda change: (change["becomes"], change["from"], change["to"]))


def preview_file(repo: str | None, path: str) -> list[RuleChange]:
    if not path:
        return preview_changes(repo)
    data = files.read_file(path)
    if data is None:
        raise AfleetError(f"{path} does not exist. Give a file in the format of {RULES_FILE}.")
    return preview_changes(repo, data, path)


def list_refusals(
    repo: str | None, limit: int = 50, after: str = "", ledger: Ledger | None = None
) -> list[MailRefusal]:
    """Return refusals, newest first. `after` is the `cursor` of the previous page's last row."""
    resolver = AddressResolver(repo, ledger)
    rows = mail_queries.list_refusals(resolver.ledger, limit, after)
    for row in rows:
        row["from"] = resolver.format_address(row["from"])
        row["to"] = resolver.format_address(row["to"])
    return rows
