"""The record that `afleet profile` prints."""

from typing import TypedDict


class Profile(TypedDict):
    name: str
    current: bool
    repo: str | None
    machine: str | None
    claude: str
    config: str
    state: str
