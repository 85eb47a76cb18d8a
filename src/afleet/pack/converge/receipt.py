"""Store the record of what afleet last wrote on this machine, and the copies needed to undo it.

In the deploy/ directory below the state directory:

receipt.json      the last completed deploy
spare.json        a copy of the receipt, used if that is damaged or missing
adopted.json      the claims of `afleet adopt`; see ownership.py. It also has a spare
journal.json      the receipt that a running or killed deploy would end with
originals/SHA     content that existed before afleet replaced it
originals/.names  a second copy of the receipt, so that the originals' paths are stored beside them
history/N/        receipt number N, and the content that the next deploy replaced
digests           the targets' digests by stat signature; see digest_cache.py
../released.json  the digests of the adopted values that an uninstall restored; see released.py
../backups/TIME/  local edits that --force replaced, and originals whose receipt was lost

Each record stores its home directory, and its paths are relocated if that directory moves.
A copy that contains a token is encrypted and ends in .age. A receipt value that contains a token is
replaced by a reference to such a copy in originals/.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import hashlib
import json
import os
import time
from collections.abc import Iterator
from typing import Any, Literal, TypedDict

from .. import files, homes
from ..errors import AfleetError
from ..paths import get_local_paths
from . import relocation
from .encryption import ENCRYPTED_SUFFIX, PENDING_SUFFIX, Encryptor
from .messages import Origin, Slot, Target
from .slots import parse_slot

FORMAT_VERSION = 1
MAX_HISTORY_LENGTH = 10
RECEIPT_FILE = "receipt.json"
JOURNAL_FILE = "journal.json"
CLAIMS_FILE = "adopted.json"
RELEASED_FILE = "released.json"
SPARE_FILES = {RECEIPT_FILE: "spare.json", CLAIMS_FILE: "adopted.spare.json"}
# The leading dot is required: every version of afleet treats other names in originals/ as originals.
ORIGINALS_INDEX_FILE = "originals/.names"
REFERENCE_KEY = "afleet:kept"  # {REFERENCE_KEY: digest} replaces a value that is stored in originals/

UserValueField = Literal["original", "edit"]
USER_VALUE_FIELDS: tuple[UserValueField, ...] = ("original", "edit")


class _OptionalReceiptFields(TypedDict, total=False):
    undone: list[str | None]  # the commits rolled back since the last deploy, which no timer may redeploy
    moved_from: str  # the home directory that the content was rendered for, if it is not the current one


class Receipt(_OptionalReceiptFields):
    format: int
    serial: int
    machine: str | None
    origin: Origin | None
    pack: str
    python: str
    targets: dict[str, Target]
    folders: list[str]  # the directories that afleet created


def create_empty_receipt() -> Receipt:
    return Receipt(
        format=FORMAT_VERSION, serial=0, machine=None, origin=None, pack="", python="", targets={}, folders=[]
    )


def get_history_name(serial: int) -> str:
    """Return the name under which the history stores receipt number `serial`."""
    return f"history/{serial}/{RECEIPT_FILE}"


def get_referenced_digest(value: object) -> str:
    """Return the digest if `value` is a reference to a stored copy, and otherwise an empty string."""
    return str(value.get(REFERENCE_KEY, "")) if isinstance(value, dict) else ""


@functools.lru_cache(maxsize=1)
def _parse_json_cached(data: bytes) -> Any:
    return json.loads(data)


def _parse_receipt(data: bytes) -> Any:
    """Parse `data`, or copy the last result if `data` is the same. A deploy loads its receipt repeatedly."""
    return {key: copy.copy(value) for key, value in {**_parse_json_cached(data)}.items()}


class ReceiptStore:
    def __init__(self, state_directory: str, afleet: str = "") -> None:
        self.encryptor = Encryptor(afleet)
        self.state_directory = state_directory
        self.root = state_directory + "/deploy"
        self.backup_directory = state_directory + "/backups"
        self.home = get_local_paths().home
        recorded_home, _ = homes.read_identity(state_directory)
        if homes.is_same_directory(recorded_home, self.home):
            self.home = recorded_home  # keep the recorded spelling, as probe.sh does
        self.is_receipt_lost = False  # whether `load` found neither the receipt nor its spare

    def get_path(self, name: str) -> str:
        # An uninstall removes the root directory, and RELEASED_FILE has to outlive that.
        directory = self.state_directory if name == RELEASED_FILE else self.root
        return f"{directory}/{name}"

    def load(self, name: str = RECEIPT_FILE) -> Receipt | None:
        """Return the record `name`, from a redundant copy if it is missing. Return None if there is none.

        Calls can share the values in the "targets" of RECEIPT_FILE, so copy a target before changing it.
        """
        receipt = self._read_record(name)
        if not receipt and name in SPARE_FILES:
            receipt = self._try_read_record(SPARE_FILES[name])
        if not receipt and name == RECEIPT_FILE:
            receipt = self._find_lost_receipt()
            if receipt:
                self.is_receipt_lost = True
        return receipt

    def _find_lost_receipt(self) -> Receipt | None:
        serials = self.list_serials()
        receipt = self._try_read_record(ORIGINALS_INDEX_FILE)
        # After an earlier afleet version or a killed deploy, this copy can be older than the history.
        if receipt and (not serials or receipt["serial"] == serials[-1] + 1):
            return receipt
        for serial in reversed(serials):
            receipt = self._try_read_record(get_history_name(serial))
            # A killed first deploy leaves an empty receipt in the history.
            if receipt and receipt["targets"]:
                receipt["serial"] = serial + 1
                return receipt
        return None

    def _try_read_record(self, name: str) -> Receipt | None:
        with contextlib.suppress(AfleetError):
            return self._read_record(name)
        return None

    def _read_record(self, name: str) -> Receipt | None:
        path = self.get_path(name)
        data = files.read_file(path)
        if data is None:
            return None
        try:
            stored = _parse_receipt(data) if name == RECEIPT_FILE else json.loads(data)
            version = stored["format"]
            if version == FORMAT_VERSION and create_empty_receipt().keys() - stored.keys():
                raise KeyError
        except (ValueError, KeyError, TypeError):
            raise AfleetError(
                f"{path} is damaged, so afleet cannot tell its files from yours.\n"
                "Move it away and deploy again. afleet then continues from its other records."
            ) from None
        if version != FORMAT_VERSION:
            raise AfleetError(f"{path} has format {version}, from a newer afleet. Upgrade afleet.")
        old_home = stored.pop("home", "") or relocation.infer_home(stored, self.home)
        receipt: Receipt = stored
        if homes.is_same_directory(old_home, self.home):
            return receipt
        receipt.setdefault("moved_from", old_home)
        return relocation.map_paths(receipt, lambda path: homes.relocate_path(path, old_home, self.home))

    def save(self, receipt: Receipt, name: str = RECEIPT_FILE) -> None:
        """Write `receipt` as the record `name`, followed by its redundant copies."""
        targets = dict(receipt["targets"])
        for path, target in receipt["targets"].items():
            if target["format"] != "file":  # a whole file's record contains only digests
                slots = {slot: self._extract_tokens(slot, record) for slot, record in target["slots"].items()}
                targets[path] = {**target, "slots": slots}
        data = json.dumps({**receipt, "home": self.home, "targets": targets}, check_circular=False).encode()
        files.write_private(self.get_path(name), data, durable=True)
        if name in SPARE_FILES:
            files.write_private(self.get_path(SPARE_FILES[name]), data)
        if name == RECEIPT_FILE:
            files.write_private(self.get_path(ORIGINALS_INDEX_FILE), data)

    def _extract_tokens(self, slot: str, record: Slot) -> Slot:
        """Return a copy of `record` in which each user value with a token is a reference to a stored copy."""
        if not slot:
            return record
        record = record.copy()
        for field in USER_VALUE_FIELDS:
            if (
                field not in record
                or record[field] == record["value"]
                or get_referenced_digest(record[field])
            ):
                continue
            from ..credentials import may_contain_credential

            # Include the key, because its name can be the only sign that the value is a token.
            _, key_path, _ = parse_slot(slot)
            key = key_path[-1] if key_path else ""
            data = json.dumps({key: record[field]}).encode()
            if may_contain_credential(data):
                digest = hashlib.sha256(data).hexdigest()
                record[field] = {REFERENCE_KEY: digest}
                self.save_copy("originals", digest, data)
        return record

    def resolve_reference(self, record: Slot, field: UserValueField, force: bool) -> Slot:
        """Return a copy of `record` in which a reference in `field` is replaced by its value.

        If the value cannot be read, raise OSError, or with `force` omit the field.
        """
        record = record.copy()
        if digest := get_referenced_digest(record.get(field)):
            del record[field]
            data = self.read_copy(digest)
            if data is not None:
                (record[field],) = json.loads(data).values()
            elif not force:
                raise OSError(0, "Its earlier value needs afleet and this machine's key (--force drops it)")
        return record

    def save_copy(
        self,
        directory: str,
        digest: str,
        data: bytes,
        *,
        is_user_content: bool = True,
        is_optional: bool = False,
    ) -> None:
        """Store `data` as `directory`/`digest`, unless that copy exists.

        Only user content is checked for tokens; other content came from the fleet repo. With `is_optional`,
        the data also exists elsewhere, and is skipped if a token in it would be stored in plaintext.
        """
        path = f"{self.root}/{directory}/{digest}"
        if any(os.path.exists(path + suffix) for suffix in ("", ENCRYPTED_SUFFIX, PENDING_SUFFIX)):
            return
        suffix = ""
        if is_user_content:
            suffix, data = self.encryptor.encrypt_if_needed(data)
        if not (is_optional and suffix == PENDING_SUFFIX):
            files.write_private(path + suffix, data, durable=directory == "originals")

    def back_up(self, path: str, data: bytes) -> str:
        """Store `data` as a backup of the file `path`, and return the backup's path."""
        suffix, data = self.encryptor.encrypt_if_needed(data)
        return self.write_backup(path + suffix, data)

    def write_backup(self, path: str, data: bytes) -> str:
        """Write `data` to `path` below a timestamped backup directory. No earlier backup is replaced."""
        timestamp = time.strftime("%Y%m%d-%H%M%S")
        backup_path = f"{self.backup_directory}/{timestamp}{path}"
        attempt = 1
        while os.path.lexists(backup_path):
            attempt += 1
            backup_path = f"{self.backup_directory}/{timestamp}-{attempt}{path}"
        os.makedirs(self.backup_directory, 0o700, exist_ok=True)
        files.write_private(backup_path, data, durable=True)
        return backup_path

    def encrypt_pending_copies(self) -> None:
        """Encrypt the copies that were made before afleet was installed on the machine."""
        if not self.encryptor.command:
            return
        for root in (self.root, self.backup_directory):
            for directory, _, names in os.walk(root):
                for name in names:
                    if name.endswith(PENDING_SUFFIX):
                        path = f"{directory}/{name}"
                        suffix, data = self.encryptor.encrypt_if_needed(files.read_file(path) or b"")
                        files.write_private(path.removesuffix(PENDING_SUFFIX) + suffix, data, durable=True)
                        files.remove_file(path)

    def list_serials(self) -> list[int]:
        """Return the serials of the receipts in the history, in ascending order."""
        directory = self.root + "/history"
        if not os.path.isdir(directory):
            return []
        return sorted(int(name) for name in os.listdir(directory) if name.isdigit())

    def _iter_copies(self, digest: str) -> Iterator[str]:
        history_directories = [f"history/{serial}" for serial in reversed(self.list_serials())]
        for directory in ["originals", *history_directories]:
            for suffix in ("", PENDING_SUFFIX, ENCRYPTED_SUFFIX):
                path = f"{self.root}/{directory}/{digest}{suffix}"
                if os.path.exists(path):
                    yield path

    def find_copy(self, digest: str) -> str | None:
        return next(self._iter_copies(digest), None)

    def read_copy(self, digest: str) -> bytes | None:
        """Return the plaintext of the first intact copy of `digest`, or None if there is none."""
        for path in self._iter_copies(digest):
            data = files.read_file(path)
            if data is not None and path.endswith(ENCRYPTED_SUFFIX):
                data = self.encryptor.decrypt(data, digest)
            if data is not None and hashlib.sha256(data).hexdigest() == digest:
                return data
        return None

    def back_up_unrecorded_originals(self, *receipts: Receipt) -> None:
        """Back up the originals that none of `receipts` refers to, as happens after a receipt was lost."""
        directory = self.root + "/originals"
        if not os.path.isdir(directory):
            return
        recorded_digests = {digest for receipt in receipts for digest in _iter_original_digests(receipt)}
        for name in os.listdir(directory):
            if name.partition(".")[0] not in recorded_digests and not name.startswith("."):
                self.write_backup("/originals/" + name, files.read_file(f"{directory}/{name}") or b"")

    def remove_all(self) -> None:
        """Remove all records and copies, except for the backups and RELEASED_FILE."""
        import shutil

        if os.path.isdir(self.root):
            # Rename first, so that a kill cannot leave only some of the records in effect.
            discarded_root = self.root + ".discarded"
            shutil.rmtree(discarded_root, ignore_errors=True)
            os.rename(self.root, discarded_root)
            shutil.rmtree(discarded_root, ignore_errors=True)

    def trim_history(self, current_serial: int) -> None:
        """Remove all history except for the MAX_HISTORY_LENGTH receipts before `current_serial`."""
        for serial in self.list_serials():
            if not current_serial - MAX_HISTORY_LENGTH <= serial < current_serial:
                import shutil

                shutil.rmtree(f"{self.root}/history/{serial}", ignore_errors=True)


def _iter_original_digests(receipt: Receipt) -> Iterator[str]:
    for target in receipt["targets"].values():
        if original := target.get("original"):
            yield original[0]
        for slot, record in target["slots"].items():
            if "original" in record:
                yield get_referenced_digest(record["original"]) if slot else record["original"][0]
