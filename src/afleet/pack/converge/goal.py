"""Derive from a request the receipt that it aims for, and the policy under which it is planned."""

from __future__ import annotations

from ..errors import AfleetError
from .excludes import build_exclude_targets
from .messages import Request
from .ownership import Policy
from .receipt import Receipt, ReceiptStore, create_empty_receipt, get_history_name


def build_goal(request: Request, store: ReceiptStore, receipt: Receipt, journal: Receipt | None) -> Receipt:
    """Return the receipt that `request` aims for, with the desired targets in place of the records."""
    undo_kind = request.get("undo", "")
    if undo_kind in ("rollback", "revert"):
        return _load_previous_receipt(undo_kind, store, receipt, journal)
    goal = create_empty_receipt()
    if not undo_kind:
        bundle = request["bundle"]
        goal["machine"] = bundle["machine"]
        goal["pack"] = bundle["pack"]
        goal["python"] = bundle["python"]
        goal["origin"] = request["origin"]
        goal["serial"] = receipt["serial"]
        goal["targets"] = {**bundle["targets"], **build_exclude_targets(bundle)}
    return goal


def _load_previous_receipt(
    undo_kind: str, store: ReceiptStore, receipt: Receipt, journal: Receipt | None
) -> Receipt:
    # A killed deploy's journal has the serial that it started from; a killed rollback's has its goal's.
    serial = journal["serial"] if journal else receipt["serial"] - 1
    previous = store.load(get_history_name(serial))
    if not previous:
        raise AfleetError("There is no earlier deploy to go back to. `afleet uninstall` removes everything.")
    if "moved_from" in previous:
        raise AfleetError(
            f"The earlier deploy was made for the home {previous['moved_from']}, so its files would "
            "not work here. Revert the change in the fleet repo, and deploy."
        )
    if undo_kind == "rollback":  # not for a revert: a sync retries that commit and reports it again
        origin = (journal or receipt)["origin"]
        previous["undone"] = [
            *receipt.get("undone", []),
            origin["commit"] if origin else None,
        ]
    return previous


def build_policy(request: Request, receipt: Receipt, goal: Receipt) -> Policy:
    undo_kind = request.get("undo", "")
    undo_serial = None
    if undo_kind:
        undo_serial = -1 if undo_kind == "uninstall" else goal["serial"]
    return Policy(
        force=request.get("force", False),
        replace_links=request.get("replace_links", False),
        unattended=request.get("unattended", False),
        keep_originals=request.get("keep_originals", False),
        serial=receipt["serial"],
        undo_serial=undo_serial,
    )
