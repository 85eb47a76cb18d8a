"""Record adopted items as owned by the fleet repo, so that removing one there removes it on this machine."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

from afleet.pack import files
from afleet.pack.converge import ownership
from afleet.pack.converge.compare import is_same_file, is_same_value
from afleet.pack.converge.documents import DocumentParseError, load_document
from afleet.pack.converge.messages import Slot, Target
from afleet.pack.converge.receipt import CLAIMS_FILE, ReceiptStore, create_empty_receipt
from afleet.pack.converge.slots import ABSENT
from afleet.pack.converge.step import read_file_state
from afleet.render.builder import GENERATED_SOURCE, BundleBuilder


class Claims:
    """The claims of one adoption. They are saved before its commit, and confirmed after it."""

    def __init__(self, old_builder: BundleBuilder, new_builder: BundleBuilder, is_whole_setup: bool) -> None:
        self.state_directory = new_builder.paths.state
        self.store = ReceiptStore(self.state_directory)
        self.old_targets = old_builder.targets
        self.new_targets = new_builder.targets
        self.is_whole_setup = is_whole_setup
        self.added_claims: list[Slot] = []

    def save_unconfirmed(self) -> None:
        """Store the claims. They have no effect before `confirm`, so a crash before the commit is safe."""
        with files.Lock(self.state_directory + "/deploy.lock"):
            receipt = self.store.load() or create_empty_receipt()
            self.previous_claims = self.store.load(CLAIMS_FILE) or create_empty_receipt()
            self.updated_claims = copy.deepcopy(self.previous_claims)
            for path, target in self.new_targets.items():
                records = _get_slots(receipt["targets"], path)
                # A file that cannot be read or parsed was not adopted either.
                with contextlib.suppress(OSError, DocumentParseError):
                    for slot, claim in self._build_claims(path, target, records):
                        claim["serial"] = receipt["serial"]
                        claimed_target = self.updated_claims["targets"].setdefault(
                            path, Target(format=target["format"], slots={})
                        )
                        claimed_target["slots"][slot] = claim
                        if "checkout" in target:
                            claimed_target["needs"] = target["needs"]
                            claimed_target["checkout"] = target["checkout"]
                        self.added_claims.append(claim)
            if self.added_claims:
                self.store.save(self.updated_claims, CLAIMS_FILE)

    def confirm(self, commit: str | None) -> None:
        """Activate the saved claims by recording the adoption's `commit` in them."""
        for claim in self.added_claims:
            claim["commit"] = commit
        if self.added_claims:
            with files.Lock(self.state_directory + "/deploy.lock"):
                self.store.save(self.updated_claims, CLAIMS_FILE)

    def withdraw(self) -> None:
        """Restore the claims that were stored before this adoption."""
        if self.added_claims:
            with contextlib.suppress(OSError), files.Lock(self.state_directory + "/deploy.lock"):
                self.store.save(self.previous_claims, CLAIMS_FILE)

    def _build_claims(
        self, path: str, target: Target, records: dict[str, Slot]
    ) -> Iterator[tuple[str, Slot]]:
        """Yield each adopted slot of `target` with its claim. `records` are its slots in the receipt."""
        candidates = {
            slot: desired
            for slot, desired in target["slots"].items()
            if desired["source"] != GENERATED_SOURCE and (self._is_changed(path, slot) or self.is_whole_setup)
        }
        actual = read_file_state(path) if candidates else None
        if not actual:
            return
        document = None if target["format"] == "file" else load_document(target["format"], actual.data, [])
        earlier_claims = _get_slots(self.previous_claims["targets"], path)
        for slot, desired in candidates.items():
            value: Any = document.get(slot, desired["value"]) if document else actual.value
            if value is ABSENT:
                continue
            record = records.get(slot)
            is_changed = self._is_changed(path, slot)
            if not is_changed:
                if slot in earlier_claims:
                    continue
                if not _is_shared_with_repo(slot, desired, value, record, is_file=not document):
                    continue
            claim = Slot(value=None, source=desired["source"], commit=None)
            if is_changed or not record:
                claim["digest"] = ownership.compute_digest(value, is_file=not document)
            if not record:
                claim["original"] = value
                if not document:
                    self.store.save_copy("originals", value[0], actual.data)
            elif "original" in record:
                claim["original"] = record["original"]
            elif slot in earlier_claims and "original" in earlier_claims[slot]:
                claim["original"] = earlier_claims[slot]["original"]
            yield slot, claim

    def _is_changed(self, path: str, slot: str) -> bool:
        """Return whether the adoption adds `slot` to the fleet repo or changes its value there."""
        old_slot = _get_slots(self.old_targets, path).get(slot)
        return not old_slot or old_slot["value"] != self.new_targets[path]["slots"][slot]["value"]


def _get_slots(targets: dict[str, Target], path: str) -> dict[str, Slot]:
    return targets[path]["slots"] if path in targets else {}


def _is_shared_with_repo(
    slot: str, desired: Slot, local_value: Any, record: Slot | None, is_file: bool
) -> bool:
    """Return whether the user had the item in `slot` before afleet did, and the fleet repo has it too."""
    if record:
        return "original" in record
    if is_file:
        return is_same_file(desired["value"], local_value)
    # A server differs from the fleet repo's when its token has moved to the vault.
    return is_same_value(desired["value"], local_value) or ownership.is_server_slot(slot)
