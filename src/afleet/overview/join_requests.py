"""The join requests that wait for the operator."""

from typing import TypedDict

from afleet.membership import join
from afleet.overview import sources


class JoinRequestRow(TypedDict):
    name: str
    fingerprint: str
    replaces: bool  # the fleet already has another machine with this name
    is_unpublished: bool  # it is approved in this clone, but not on the remote


def list_join_requests(root: str) -> list[JoinRequestRow]:
    """Return the join requests, without those whose approval is both in this clone and on the remote."""
    keys = {name: machine.key for name, machine in sources.load_fleet(root).machines.items()}
    rows: list[JoinRequestRow] = []
    for request in sources.list_join_requests(root):
        is_approved = keys.get(request.name) == request.key
        if not (is_approved and request in _list_published_members(root)):
            rows.append(
                {
                    "name": request.name,
                    "fingerprint": request.fingerprint,
                    "replaces": request.name in keys and not is_approved,
                    "is_unpublished": is_approved,
                }
            )
    return rows


def _list_published_members(root: str) -> list[join.JoinRequest]:
    return sources.get_or_compute(
        "published members", sources.list_ref_paths(root), lambda: join.list_published_members(root)
    )
