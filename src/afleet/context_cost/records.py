"""The records that `afleet context --json` prints and the console shows."""

from typing import TypedDict


class Cost(TypedDict):
    name: str
    always: int  # the bytes that every session loads
    on_demand: int  # the bytes that a session loads when it needs them


class FileCost(Cost):
    """The cost of one file, whose `name` is its path."""

    source: str | None  # its source in the fleet repo; None if afleet does not manage the file


class GroupCost(Cost):
    """The totals of a layer or a project."""

    files: list[FileCost]


class ContextCost(TypedDict):
    machine: str
    always: int  # for a session outside any project, as is `on_demand`
    on_demand: int
    layers: list[GroupCost]  # the layer "project" is that of the largest project
    projects: list[GroupCost]  # largest first
