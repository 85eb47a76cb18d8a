"""The records that `afleet squad` prints, and that the console shows."""

from typing import NamedTuple, TypedDict

from afleet.agents.records import ObservedAgent

# A hand-off that waits for the operator's approval. `from` is a keyword, hence this syntax.
PendingHandoff = TypedDict(
    "PendingHandoff",
    {
        "id": str,  # of its message to the operator
        "time": str,
        "squad": str,
        "role": str,  # the sender's
        "to": str,  # a role, or "operator"
        "agent": str,  # the sender's id
        "from": str,  # the sender's name
        "text": str,
    },
)


class SquadSummary(TypedDict):
    name: str
    state: str
    members: int
    description: str  # or the first line of the blueprint's error


class RoleStatus(TypedDict):
    role: str
    count: int  # the number of members in the blueprint
    waiting: int  # the number of unclaimed messages
    members: list[ObservedAgent]


class SquadStatus(TypedDict):
    name: str
    state: str  # up, starting, degraded, unknown, stopping or down
    project: str  # of its members
    roles: list[RoleStatus]
    former_members: list[ObservedAgent]  # those that are still retiring, or whose worktree was kept
    pending: list[PendingHandoff]


class MemberOutcome(NamedTuple):
    name: str  # of a member, or of the squad
    outcome: str
