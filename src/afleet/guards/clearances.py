"""List the clearance requests and grants of all machines, and grant, refuse or revoke them."""

import os
import sys
import time
from contextlib import closing
from typing import Literal, TypedDict

from afleet.pack.errors import AfleetError, UsageError
from afleet.pack.guards import grants, requests, sharing, symlinks, topic
from afleet.pack.guards.records import ClearanceReport, RequestSummary
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.ledger.store import Ledger
from afleet.pack.paths import get_local_paths
from afleet.pack.projects import is_within
from afleet.pack.session import is_in_agent_session
from afleet.pack.status import machines

type AnswerAction = Literal["grant", "refuse", "revoke"]

ACTION_NOUNS = {"grant": "grant", "refuse": "refusal", "revoke": "revocation"}
LIST_ADVICE = "`afleet clear --list` shows the requests and grants."


class ClearanceRequest(RequestSummary):
    machine: str
    notice: str  # why an earlier grant had no effect


class Clearance(TypedDict):
    """An active grant, or an answer that its machine has not confirmed."""

    id: str  # of the grant, or of the request that was answered
    machine: str
    path: str
    state: str  # active, grant pending, refusal pending or revocation pending
    expires: int | None  # Unix time; None unless sessions have the clearance, or will get it


class Clearances(TypedDict):
    """The output of `afleet clear --list --json`."""

    requests: list[ClearanceRequest]  # unanswered, oldest first
    grants: list[Clearance]


def list_clearances() -> Clearances:
    """Return this machine's current state, and what the others last reported."""
    with closing(ledger_connection.open_ledger()) as ledger:
        return _list_clearances(ledger)


def _list_clearances(ledger: Ledger) -> Clearances:
    removed_machines = machines.list_removed_machines(ledger)  # they cannot read an answer
    reports = {
        name: report for name, report in topic.get_reports(ledger).items() if name not in removed_machines
    }
    reports[ledger.machine] = {
        "requests": [
            item["summary"] for item in requests.load_requests(ledger.state) if requests.is_open(item)
        ],
        "grants": sharing.summarize_grants(grants.load_active_grants(ledger.state)),
    }
    clearances: Clearances = {"requests": [], "grants": []}
    for machine, report in sorted(reports.items()):
        _add_grants(clearances, ledger, machine, report)
        for request in report["requests"]:
            if time.time() < request["time"] + requests.REQUEST_DURATION_SECONDS:
                _add_request(clearances, ledger, machine, request)
    clearances["requests"].sort(key=lambda request: request["time"])
    return clearances


def _add_grants(clearances: Clearances, ledger: Ledger, machine: str, report: ClearanceReport) -> None:
    for grant in report["grants"]:
        if time.time() < grant["expires"]:
            answers = topic.list_answers(ledger, machine, grant["id"], grant["path"])
            state = "revocation pending" if sharing.find_cancellation(answers) else "active"
            clearances["grants"].append({**grant, "machine": machine, "state": state})


def _add_request(clearances: Clearances, ledger: Ledger, machine: str, request: RequestSummary) -> None:
    """Add `request` to the unanswered ones, or its unconfirmed answer to the grants."""
    is_local = machine == ledger.machine  # its files already show every answer that it accepted
    answers = [] if is_local else topic.list_answers(ledger, machine, request["id"], request["path"])
    valid_answers = [
        answer
        for answer in answers
        if sharing.is_timely(answer) and answer["id"] not in request["rejected_answers"]
    ]
    if answer := sharing.find_cancellation(answers) or next(iter(valid_answers), None):
        is_grant = answer["action"] == "grant"
        clearances["grants"].append(
            {
                "id": request["id"],
                "machine": machine,
                "path": request["path"],
                "state": f"{ACTION_NOUNS[answer['action']]} pending",
                "expires": int(answer["time"]) + grants.GRANT_DURATION_SECONDS if is_grant else None,
            }
        )
        return
    notice = ""
    if request["rejected_answers"]:
        notice = f"{machine} rejected an earlier grant: it arrived late, or the machines' clocks differ."
    elif answers:
        notice = f"{machine} did not confirm an earlier grant before it expired."
    clearances["requests"].append({**request, "machine": machine, "notice": notice})


def answer_from_terminal(action: AnswerAction, path: str, machine: str | None) -> str:
    """Answer for `path` on `machine`, by default this one, and return the confirmation.

    On this machine, a grant needs no request. The process must have a terminal, outside any agent session.
    """
    if is_in_agent_session() or not sys.stdin.isatty():
        raise AfleetError(
            "Only the operator grants, refuses or revokes clearance, so nothing was changed. "
            "Run `afleet clear` in a terminal of your own, outside any agent session."
        )
    with closing(ledger_connection.open_ledger()) as ledger:
        if machine not in (None, ledger.machine):
            return _answer_listed_item(ledger, action, str(machine), os.path.normpath(path), None)
        path = os.path.abspath(os.path.expanduser(path))
        paths = {symlinks.resolve_parent(path), symlinks.get_real_path(path)}
        if action == "grant" and is_within(os.path.realpath(get_local_paths().home), os.path.realpath(path)):
            raise UsageError(
                f"{path} includes your whole home directory. Name the file or directory to change."
            )
        return _answer_locally(ledger, action, path, paths, "`afleet clear`")


def answer_from_console(action: AnswerAction, machine: str, path: str, item_id: str) -> str:
    """Answer the listed request or grant `item_id`, and return the confirmation.

    The caller must have authenticated the operator. `machine` and `path` are what the operator was shown.
    """
    with closing(ledger_connection.open_ledger()) as ledger:
        return _answer_listed_item(ledger, action, machine, path, item_id)


def _answer_listed_item(
    ledger: Ledger, action: AnswerAction, machine: str, path: str, item_id: str | None
) -> str:
    clearances = _list_clearances(ledger)
    revocable = [item for item in clearances["grants"] if item["state"] in ("active", "grant pending")]
    item_ids = [
        item["id"]
        for item in (revocable if action == "revoke" else clearances["requests"])
        if (item["machine"], item["path"]) == (machine, path)
    ]
    # The id of a pending grant changes when its machine confirms it, which must not defeat a revocation.
    if not item_ids or (action != "revoke" and item_id not in (None, *item_ids)):
        raise _create_missing_item_error(action, machine, path)
    if machine == ledger.machine:
        # Symlinks are not resolved again: one that was created after the request would redirect the grant.
        return _answer_locally(ledger, action, path, {path}, "the console")
    with ledger:
        for subject in item_ids:
            ledger.append(
                topic.ANSWERED_KIND, {"machine": machine, "subject": subject, "path": path, "action": action}
            )
    ledger_connection.schedule_exchange()
    return f"The {ACTION_NOUNS[action]} for {path} on {machine} is pending until {machine} confirms it."


def _answer_locally(
    ledger: Ledger, action: AnswerAction, path: str, resolved_paths: set[str], author: str
) -> str:
    location = f"{path} on {ledger.machine}"
    with requests.ClearanceStore(ledger.state) as store:
        if action == "grant":
            store.grant(resolved_paths, time.time(), author, path)
            confirmation = f"Sessions may change {location} for ten minutes."
        elif action == "refuse":
            requested_paths = resolved_paths & {
                item["summary"]["path"] for item in store.requests if requests.is_open(item)
            }
            if not requested_paths:
                raise _create_missing_item_error(action, ledger.machine, path)
            for requested_path in requested_paths:
                store.refuse(requested_path, author)
            confirmation = f"Refused clearance for {location}."
        else:
            if not (granted_paths := resolved_paths & store.grants.keys()):
                raise _create_missing_item_error(action, ledger.machine, path)
            store.revoke(granted_paths, author)
            confirmation = f"Revoked clearance for {location}."
            if ancestors := [
                other for other in store.grants if any(is_within(item, other) for item in resolved_paths)
            ]:
                confirmation += f" The grant for {ancestors[0]} still covers it."
    ledger_connection.schedule_exchange()
    return confirmation


def _create_missing_item_error(action: AnswerAction, machine: str, path: str) -> AfleetError:
    item = "grant" if action == "revoke" else "open request"
    return AfleetError(
        f"There is no {item} for exactly {path} on {machine}, so nothing was changed. "
        f"It may have expired or been answered. {LIST_ADVICE}"
    )
