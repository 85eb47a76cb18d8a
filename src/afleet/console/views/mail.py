"""The data of the mail, thread and compose pages."""

from contextlib import closing
from typing import TypedDict

from afleet.mail import rules as message_rules
from afleet.mail.addresses import AddressResolver
from afleet.pack.credentials import mask_credentials
from afleet.pack.errors import AfleetError, UsageError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import queries as mail_queries
from afleet.pack.mail.queries import PAGE_SIZE
from afleet.pack.mail.records import MailMessage


class AddressBook(TypedDict):
    addresses: list[str]  # in the form that a person types
    inventory_error: str  # why no mail can be sent
    rules_error: str  # why only the mail that needs no rule can be sent


class MessagePage(AddressBook):
    messages: list[MailMessage]
    next_cursor: str  # empty on the last page


class MailPage(MessagePage):
    address: str  # the value of the filter
    filter_error: str


class ThreadPage(MessagePage):
    thread_id: str
    has_earlier_messages: bool


def get_address_book(repo: str | None = None) -> AddressBook:
    with closing(ledger_connection.open_ledger()) as ledger:
        return _load_address_book(repo, ledger)


def get_mail_page(repo: str | None, query: dict[str, str]) -> MailPage:
    """Return a page of mail, newest first. Filters: `project` or `address`, `direction` and `state`."""
    project = query.get("project", "").strip().removeprefix("project:")
    address = f"project:{project}" if project else query.get("address", "").strip()
    direction = query.get("direction", "")
    messages = []
    filter_error = ""
    with closing(ledger_connection.open_ledger()) as ledger:
        address_book = _load_address_book(repo, ledger)
        try:
            if direction and direction not in mail_queries.ADDRESS_CONDITIONS:
                raise UsageError("The direction must be sent or received.")
            if direction and not address:
                raise UsageError(f"Give the address that {direction} the mail, such as `operator`.")
            messages = mail_queries.list_timeline(
                ledger,
                AddressResolver(repo, ledger).resolve_current_or_former(address) if address else None,
                PAGE_SIZE + 1,
                query.get("after", ""),
                direction=direction,
                include_closed=query.get("state") != "open",
            )
        except AfleetError as error:
            filter_error = mask_credentials(str(error))
    return {**_build_page(address_book, messages), "address": address, "filter_error": filter_error}


def get_thread(repo: str | None, message_id: str, cursor: str = "") -> ThreadPage:
    """Return the page of a thread after `cursor`, or without that, a page that contains `message_id`."""
    with closing(ledger_connection.open_ledger()) as ledger:
        address_book = _load_address_book(repo, ledger)
        message = mail_queries.get_message(ledger, message_id)
        messages = mail_queries.list_thread(ledger, message["thread"], PAGE_SIZE + 1, cursor)
        is_beyond_first_page = not cursor and all(row["id"] != message["id"] for row in messages[:PAGE_SIZE])
        if is_beyond_first_page:
            messages = [
                message,
                *mail_queries.list_thread(ledger, message["thread"], PAGE_SIZE, message["cursor"]),
            ]
    return {
        **_build_page(address_book, messages),
        "thread_id": message["thread"],
        "has_earlier_messages": bool(cursor) or is_beyond_first_page,
    }


def _build_page(address_book: AddressBook, messages: list[MailMessage]) -> MessagePage:
    next_cursor = messages[PAGE_SIZE - 1]["cursor"] if len(messages) > PAGE_SIZE else ""
    return {**address_book, "messages": messages[:PAGE_SIZE], "next_cursor": next_cursor}


def _load_address_book(repo: str | None, ledger: Ledger) -> AddressBook:
    """Return errors as values, so that the page keeps its forms. This also updates `ledger.project_names`."""
    try:
        resolver = AddressResolver(repo, ledger)
    except AfleetError as error:
        return {"addresses": [], "inventory_error": mask_credentials(str(error)), "rules_error": ""}
    rules_error = ""
    try:
        message_rules.load_rules(resolver.root)
    except AfleetError as error:
        rules_error = mask_credentials(str(error))
    addresses = [*map(resolver.format_address, resolver.list_addresses()), *sorted(resolver.pools)]
    return {"addresses": addresses, "inventory_error": "", "rules_error": rules_error}
