"""Describe what waits for the operator in one short line."""

from collections.abc import Iterator
from typing import NamedTuple

from afleet.overview.pending_actions import PendingActions
from afleet.pack.credentials import mask_credentials

MAX_LISTED_ITEMS = 3
MAX_SUMMARY_LENGTH = 100
MAX_TEXT_LENGTH = 200


class Item(NamedTuple):
    key: str  # the same for as long as the item waits
    summary: str  # only names of agents, projects and machines
    text: str = ""  # what a session wrote; posted only with notify.include_text


def iter_items(pending: PendingActions) -> Iterator[Item]:
    for message in pending["questions"]:
        summary = f"a message from {message['from']} on {message['from_machine']}"
        yield Item(f"question {message['id']}", summary, message["text"])
    for handoff in pending["approvals"]:
        summary = f"a hand-off from {handoff['from']} in squad {handoff['squad']}"
        yield Item(f"approval {handoff['id']}", summary, handoff["text"])
    for request in pending["clearances"]:
        source = f"from {request['project']} " if request["project"] else ""
        summary = f"a clearance request {source}on {request['machine']}"
        yield Item(f"clearance {request['machine']} {request['id']}", summary, request["path"])
    for agent in (*pending["blocked"], *pending["agents"]):
        location = f" on {agent['machine']}" if agent["machine"] else ""
        summary = f"agent {agent['name']}{location} is {agent['state']}"
        yield Item(f"agent {agent['id']} {agent['run']} {agent['state']}", summary, agent["note"])
    for message in pending["stuck"]:
        yield Item(f"stuck {message['id']}", f"a message to {message['to']} is stuck", message["text"])
    for join_request in pending["joining"]:
        yield Item(f"join {join_request['fingerprint']}", f"machine {join_request['name']} asks to join")


def format_line(items: list[Item], include_text: bool) -> str:
    descriptions = []
    for item in items[:MAX_LISTED_ITEMS]:
        description = _shorten_text(item.summary, MAX_SUMMARY_LENGTH)
        if include_text and item.text:
            description += f": {_shorten_text(item.text, MAX_TEXT_LENGTH)}"
        descriptions.append(description)
    if len(items) > MAX_LISTED_ITEMS:
        descriptions.append(f"and {len(items) - MAX_LISTED_ITEMS:,} more")
    return f"afleet needs you: {'; '.join(descriptions)}"


def _shorten_text(text: str, max_length: int) -> str:
    # Masked first, because a truncated credential is not recognized.
    words = "".join(char if char.isprintable() else " " for char in mask_credentials(text)).split()
    line = " ".join(words)
    return line if len(line) <= max_length else line[: max_length - 1] + "…"
