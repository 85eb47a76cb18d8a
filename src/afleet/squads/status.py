"""Compute the state that every interface shows for a squad."""

import time
from collections.abc import Mapping

from afleet.agents import observation
from afleet.agents.records import ObservedAgent
from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import topic as mail_topic
from afleet.repo.squads import Blueprint
from afleet.squads import handoffs
from afleet.squads.records import RoleStatus, SquadStatus

MISSING_BLUEPRINT = "Its blueprint no longer exists."
KEPT_WORK_NOTICE_SECONDS = 30 * 86400  # only the member's own machine can see that its worktree is gone


def list_squad_statuses(ledger: Ledger, blueprints: Mapping[str, Blueprint | None]) -> list[SquadStatus]:
    """Return the squads in `blueprints`, where None is an invalid one, and the others that have members."""
    members_by_squad: dict[str, list[ObservedAgent]] = {name: [] for name in blueprints}
    for agent in observation.list_agents(ledger, include_retired=True):
        if agent["squad"] and (agent["state"] != "retired" or _has_kept_work(agent)):
            members_by_squad.setdefault(agent["squad"], []).append(agent)
    waiting_counts = mail_topic.count_unacknowledged(ledger)
    pending_handoffs = handoffs.list_pending_handoffs(ledger)
    statuses: list[SquadStatus] = []
    for name, members in sorted(members_by_squad.items()):
        active = [member for member in members if member["desired"] != "retired"]
        former = [member for member in members if member["desired"] == "retired"]
        roles = _build_role_statuses(name, blueprints.get(name), active, waiting_counts)
        statuses.append(
            {
                "name": name,
                "state": _compute_state(roles, active, former),
                "project": active[0]["project"] if active else "",
                "roles": roles,
                "former_members": former,
                "pending": [handoff for handoff in pending_handoffs if handoff["squad"] == name],
            }
        )
    return statuses


def count_members(status: SquadStatus) -> int:
    return sum(len(role["members"]) for role in status["roles"])


def _has_kept_work(agent: ObservedAgent) -> bool:
    is_recent = time.time() - (agent["heartbeat"] or 0) < KEPT_WORK_NOTICE_SECONDS
    return bool(agent["note"]) and (agent["measured"] or is_recent)


def _compute_state(roles: list[RoleStatus], active: list[ObservedAgent], former: list[ObservedAgent]) -> str:
    if not active:
        return "stopping" if any(member["state"] == "retiring" for member in former) else "down"
    other_states = {member["state"] for member in active} - set(observation.READY_STATES)
    if other_states - {"starting", "unknown"} or any(len(role["members"]) != role["count"] for role in roles):
        return "degraded"
    if "unknown" in other_states:
        return "unknown"
    return "starting" if other_states else "up"


def _build_role_statuses(
    name: str, blueprint: Blueprint | None, members: list[ObservedAgent], waiting_counts: Mapping[str, int]
) -> list[RoleStatus]:
    """Return the roles of `blueprint`, then those that only members have. `waiting_counts` is by address."""
    roles = blueprint.roles if blueprint else {}
    role_names = dict.fromkeys([*roles, *(member["role"] for member in members)])
    return [
        {
            "role": role,
            "count": roles[role]["count"] if role in roles else 0,
            "waiting": waiting_counts.get(handoffs.format_role_address(name, role), 0),
            "members": [member for member in members if member["role"] == role],
        }
        for role in role_names
    ]
