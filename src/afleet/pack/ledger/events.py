"""The ledger's event type."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..json_types import JsonObject

    EventFields = tuple[str, int, str, int, float, str, str, JsonObject]

CLOCK_DIGITS = 15  # the width of the clock at the start of a rank


class Event:
    """An immutable event, keyed by (`origin`, `seq`).

    Refer to an event by `id`: a restored machine moves its events to a new origin, which changes the key.
    `body` is unvalidated JSON, because any version of afleet may have written it.
    """

    __slots__ = ("body", "clock", "id", "kind", "machine", "origin", "seq", "time")

    def __init__(
        self,
        origin: str,
        seq: int,
        event_id: str,
        clock: int,
        time: float,
        machine: str,
        kind: str,
        body: JsonObject,
    ) -> None:
        self.origin = origin
        self.seq = seq
        self.id = event_id
        self.clock = clock  # hybrid logical clock: milliseconds, and above that of every event seen before
        self.time = time  # wall clock, for display
        self.machine = machine
        self.kind = kind
        self.body = body

    @property
    def rank(self) -> str:
        """A sort key that is the same on every machine, and that puts effects after their causes."""
        return str(self.clock).zfill(CLOCK_DIGITS) + self.id

    def to_tuple(self) -> EventFields:
        """Return the fields in the order of the constructor's parameters."""
        return self.origin, self.seq, self.id, self.clock, self.time, self.machine, self.kind, self.body


def generate_id() -> str:
    return os.urandom(8).hex()
