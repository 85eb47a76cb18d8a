"""Read the inbox. An item's recipient is its bold prefix, a heading above it, or the name of its file."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from afleet.importers.agent_fleet.markdown import CHECKBOX, ChecklistItem, Page, make_name_key
from afleet.importers.agent_fleet.reader import SourceReader
from afleet.importers.report import Location

BOLD_NAME = re.compile(r"\*\*([^*\n]+?):?\*\*\s*:?\s*")
NAME_SEPARATOR = r"\s*(?:[,;/+&]|\band\b)\s*"
# `[P1] **shop** / **blog**: `
ADDRESS_PREFIX = re.compile(
    r"(?P<tags>(?:(?:\[[\w -]+\]|\([Pp]\d\)|[Pp]\d\b)[:\s]*)*)"
    rf"(?P<names>\*\*[^*\n]+\*\*(?:(?<!:\*\*)(?:{NAME_SEPARATOR})+\*\*[^*\n]+\*\*)*)\s*:?\s*"
)
ARROW = re.compile(r"(?:->|<-|[\u2190\u2192])\s*\*\*")
# `[work] (P1 — TLS; from infra laptop 2026-11-02):`
METADATA_PREFIX = re.compile(
    r"(?i)(?P<tags>(?:(?:\[[\w -]+\]|\(P\d\)|P\d\b)\s*)*)(?:\((?P<details>[^\n]*?)\)\s*:)?"
)
SENDER_IN_DETAILS = re.compile(r"(?i)\bfrom:?\s+([^\s,;]+)")
SENDER_LINE = re.compile(r"(?im)^[\s*-]*from\**:\**\s*([^\s,;]+)")
PRIORITIES = {"0": "urgent", "1": "high", "2": "normal"}
MAX_EXCERPT_LENGTH = 60
NOT_AN_ITEM = "This is part of no item. Start it with `- [ ]`."


class ImportedMessage(NamedTuple):
    to: str
    text: str
    location: Location
    priority: str = "normal"
    sender: str = ""
    is_done: bool = False


class _AddressedText(NamedTuple):
    recipients: list[str]  # full addresses
    unknown_names: list[str]  # the other names in the item's prefix
    text: str


def read_inbox(
    reader: SourceReader, addresses: dict[str, str], removed_keys: set[str]
) -> Iterator[ImportedMessage]:
    """Yield a message for each item and recipient, and report what cannot be delivered.

    `addresses` maps the key of each name to a full address. Those in `removed_keys` map to a parent project.
    """
    if page := reader.read_page(reader.root, "cross-project/inbox.md"):
        yield from _parse_inbox_page(reader, page, "", addresses, removed_keys)
    directory = reader.find_path(reader.root, "cross-project/inbox")
    for path in reader.list_directory(directory):
        if path.suffix.lower() != ".md" or path.stem.lower() == "readme":
            continue
        if page := reader.read_page(directory, path.name):
            yield from _parse_inbox_page(reader, page, path.stem, addresses, removed_keys)


def _parse_inbox_page(
    reader: SourceReader,
    page: Page,
    default_recipient: str,
    addresses: dict[str, str],
    removed_keys: set[str],
) -> Iterator[ImportedMessage]:
    items = list(page.iter_checklist_items())
    for item in items:
        recipients, unknown_names, text = _parse_recipients(item, default_recipient, addresses, removed_keys)
        location = Location(page.name, item.line)
        is_done = item.mark == "x"
        if text:
            priority, sender_name = _parse_metadata(text)
            sender = addresses.get(make_name_key(sender_name), "")
            for recipient in recipients:
                yield ImportedMessage(recipient, text, location, priority, sender, is_done)
        is_delivered = recipients and text and not unknown_names
        if item.text and not is_done and not is_delivered:
            excerpt = reader.redact_secrets(item.text).splitlines()[0][:MAX_EXCERPT_LENGTH]
            subject = f'the recipient "{unknown_names[0]}"' if unknown_names else "this item's recipient"
            reader.report.add_skipped(*location, f"No project or machine is {subject}: {excerpt}")
    for line_number in _find_stray_lines(page, items, default_recipient, addresses):
        reader.report.add_skipped(page.name, line_number, NOT_AN_ITEM)


def _parse_recipients(
    item: ChecklistItem, default_recipient: str, addresses: dict[str, str], removed_keys: set[str]
) -> _AddressedText:
    prefix = ADDRESS_PREFIX.match(item.text)
    names = _split_names(prefix["names"], addresses) if prefix else []
    recipients = [addresses[make_name_key(name)] for name in names if make_name_key(name) in addresses]
    if not prefix or not recipients:
        # A bold prefix with no known name is the item's title.
        enclosing_names = (*item.heading_titles, default_recipient)
        recipients = [
            addresses[make_name_key(name)] for name in enclosing_names if make_name_key(name) in addresses
        ]
        return _AddressedText(recipients[:1], [], item.text)

    text = item.text[prefix.end() :]
    if ARROW.match(text):  # either name may be the sender
        return _AddressedText([], [], text)
    if any(make_name_key(name) in removed_keys for name in names):
        text = item.text  # the parent project must see which removed project the item was for
    elif text:
        text = prefix["tags"] + text
    unknown_names = [name for name in names if make_name_key(name) not in addresses]
    return _AddressedText(list(dict.fromkeys(recipients)), unknown_names, text)


def _split_names(bold_names: str, addresses: dict[str, str]) -> list[str]:
    """Return the names in `bold_names`. A bold span is split at separators unless it is a known name."""
    names = []
    for span in BOLD_NAME.findall(bold_names):
        names += [span] if make_name_key(span) in addresses else re.split(NAME_SEPARATOR, span)
    return [name for name in names if make_name_key(name)]


def _parse_metadata(text: str) -> tuple[str, str]:
    """Return the priority and the sender's name, which may be empty, of the message `text`."""
    prefix = ADDRESS_PREFIX.match(text)
    metadata = METADATA_PREFIX.match(prefix["tags"] + text[prefix.end() :] if prefix else text)
    assert metadata  # the pattern matches the empty string
    tags = metadata["tags"]
    details = metadata["details"] or ""
    level = re.search(r"(?i)\bP(\d)\b", tags) or re.match(r"(?i)\s*P(\d)", details)
    if level:
        priority = PRIORITIES.get(level[1], "low")
    elif "[fyi]" in tags.lower():
        priority = "low"
    else:
        priority = "normal"
    sender = SENDER_IN_DETAILS.search(details) or SENDER_LINE.search(text)
    return priority, sender[1] if sender else ""


def _find_stray_lines(
    page: Page, items: list[ChecklistItem], default_recipient: str, addresses: dict[str, str]
) -> Iterator[int]:
    """Yield the number of each line that looks like a message but is not part of `items`.

    Such a line is under a recipient's heading or after an item, has a checkbox, or is an addressed bullet.
    """
    item_indexes = {index for item in items for index in item.line_indexes}
    for section in page.list_sections():
        expects_messages = section.level > 1 and make_name_key(section.title) in addresses
        for index, line in page.iter_content_lines(section.start + 1, section.end):
            if index in item_indexes:
                expects_messages = True
                continue
            if CHECKBOX.match(line) or not any(map(str.isalnum, line)):
                continue
            bold_name = BOLD_NAME.search(line)
            has_recipient = default_recipient or (bold_name and make_name_key(bold_name[1]) in addresses)
            is_bullet = line.lstrip().startswith(("- ", "* "))
            has_checkbox = "[ ]" in re.sub("`.*?`", "", line)
            if expects_messages or has_checkbox or (is_bullet and has_recipient):
                yield index + 1
