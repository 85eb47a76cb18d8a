"""Post-deploy steps for secrets: write the secret files, and report what waits for a pending secret.

These files bypass converge, whose diffs, history and backups would hold them as plaintext.
"""

import hashlib
import json
import os
from typing import Protocol, TypedDict

from afleet.pack import files, homes
from afleet.pack.converge import compare
from afleet.pack.converge.messages import Change
from afleet.pack.converge.step import read_file_state
from afleet.pack.errors import AfleetError
from afleet.pack.paths import MachinePaths
from afleet.pack.projects import find_work_tree, iter_ancestors
from afleet.repo import git
from afleet.repo import secret_names as names
lazy from afleet.pack.converge.receipt import ReceiptStore
lazy from afleet.pack.json_types import JsonObject
lazy from afleet.vault import cipher, keys
lazy from afleet.vault.runtime import Vault

FORMAT_VERSION = 1
SECRET_FILE_MODE = 0o600


class PostDeployRequest(Protocol):
    @property
    def force(self) -> bool: ...


class WrittenFile(TypedDict):
    """The stored record of one secret file."""

    sha256: str
    found: bool  # the file had this content before afleet managed it, so afleet never removes it


def _read_section(path: str, key: str) -> JsonObject:
    """Return the mapping under `key` in the JSON file at `path`, which may be missing."""
    try:
        content = json.loads(files.read_file(path) or b'{"format": 1}')
        if content["format"] != FORMAT_VERSION:
            raise AfleetError(f"{path} comes from a newer afleet. Upgrade afleet.")
        return dict(content.get(key, {}))
    except ValueError, KeyError, TypeError:
        raise AfleetError(f"{path} is damaged. Remove it, then deploy again.") from None


def list_pending_changes(paths: MachinePaths, request: object = None) -> list[Change]:
    """Return a "pending" change for each item that the deploy omitted because its secret is pending."""
    reasons = _read_section(f"{paths.config}/{names.PENDING_REKEY_FILE}", "pending")
    return [Change(action="pending", path=item, key="", note=reason) for item, reason in reasons.items()]


def write_secret_files(paths: MachinePaths, request: PostDeployRequest) -> list[Change]:
    """Create, update and remove this machine's secret files, and return the changes."""
    if not any(
        os.path.exists(f"{directory}/{names.SECRET_FILES_MANIFEST}")
        for directory in (paths.config, paths.state)
    ):
        return []
    with files.Lock(paths.state + "/deploy.lock"):
        return SecretFiles(paths, request.force, apply=True).reconcile()


class SecretFiles:
    """Compares the declared secret files with those last written, and updates them if `apply` is set."""

    def __init__(self, paths: MachinePaths, force: bool = False, apply: bool = False) -> None:
        self.config_directory = paths.config
        self.home = paths.home
        self.force = force
        self.apply = apply
        self.record_path = f"{paths.state}/{names.SECRET_FILES_MANIFEST}"
        # By path. The template is None while its secret is pending.
        self.templates: dict[str, str | None] = _read_section(
            f"{paths.config}/{names.SECRET_FILES_MANIFEST}", "files"
        )
        written = _read_section(self.record_path, "files")
        recorded_home = files.read_json_object(self.record_path).get("home")
        self.written: dict[str, WrittenFile] = {
            homes.relocate_path(path, recorded_home or self._infer_home(path), self.home): entry
            for path, entry in written.items()
        }
        self._is_home_recorded = recorded_home == self.home

    def _infer_home(self, path: str) -> str:
        """Return the home directory in which `path` was written, for a record without a "home" key."""
        if path in self.templates:
            return self.home
        for directory in iter_ancestors(path):
            is_expected = self.home + path[len(directory) :] in self.templates
            if is_expected or os.path.isdir(directory + "/.local/state/afleet"):
                return directory
        return self.home

    def reconcile(self) -> list[Change]:
        """Return the change for each file that differs from its declaration."""
        changes = []
        for path in sorted(self.templates.keys() | self.written.keys()):
            try:
                action, note = self._write_file(path) if path in self.templates else self._remove_file(path)
            except (AfleetError, OSError) as error:
                action = compare.ERROR
                note = getattr(error, "strerror", str(error))
            if action:
                changes.append(Change(action=action, path=path, key="", source="secrets.yaml", note=note))
        return changes

    def _write_file(self, path: str) -> tuple[str, str]:
        """Bring the declared file at `path` up to date. Return the action, empty for none, and a note."""
        template = self.templates[path]
        if template is None:
            return "", ""
        content = Vault(self.config_directory, self.config_directory).fill_placeholders(template)
        actual = read_file_state(path)
        previous = self.written.get(path)
        if actual and actual.data == content:
            existed_before = previous["found"] if previous else True
            self._update_record(path, WrittenFile(sha256=_compute_digest(content), found=existed_before))
            return self._restrict_mode(path, actual.mode)

        is_edited = actual is not None and (
            not previous or _compute_digest(actual.data) != previous["sha256"]
        )
        if is_edited and not self.force:
            return (
                compare.EDITED,
                "this is not what afleet wrote; --force replaces it, and backs it up encrypted",
            )
        real_path = os.path.realpath(path)
        _require_git_ignored(real_path)
        note = "a secret file"
        if self.apply:
            if actual and is_edited:
                backup_path = self._back_up_file(path, actual.data)
                note = f"the local file is saved as {backup_path}"
            os.makedirs(os.path.dirname(real_path), 0o700, exist_ok=True)
            files.write_file(real_path, content, SECRET_FILE_MODE, durable=True, tag="secret")
            self._update_record(path, WrittenFile(sha256=_compute_digest(content), found=False))
        if is_edited:
            return compare.OVERWRITE, note
        if actual:
            return compare.UPDATE, note
        return compare.CREATE, note

    def _restrict_mode(self, path: str, mode: int) -> tuple[str, str]:
        """Remove group and other access from `path`. Return the action, empty for none, and a note."""
        if not mode & 0o077:
            return "", ""
        if self.apply:
            os.chmod(path, SECRET_FILE_MODE)
        return compare.UPDATE, "made private"

    def _remove_file(self, path: str) -> tuple[str, str]:
        """Remove the file at `path`, which is no longer declared. Return the action and a note."""
        actual = read_file_state(path)
        previous = self.written[path]
        action = ""
        if actual and not previous["found"]:
            if _compute_digest(actual.data) != previous["sha256"]:
                if not self.force:
                    return compare.EDITED, "it may still hold the secret; remove it, or use --force"
                if self.apply:
                    self._back_up_file(path, actual.data)
            if self.apply:
                files.remove_file(os.path.realpath(path))
            action = compare.REMOVE
        self._update_record(path, None)
        return action, "a secret file"

    def _back_up_file(self, path: str, data: bytes) -> str:
        """Save `data` encrypted as a backup of `path`, and return the backup's path."""
        ciphertext = cipher.encrypt_value(data, {"this machine": keys.ensure_machine_key()})
        return ReceiptStore(os.path.dirname(self.record_path)).write_backup(path + ".age", ciphertext)

    def _update_record(self, path: str, entry: WrittenFile | None) -> None:
        """Store `entry` for `path`, or delete the stored entry if `entry` is None."""
        if not self.apply or (self._is_home_recorded and self.written.get(path) == entry):
            return
        if entry:
            self.written[path] = entry
        else:
            self.written.pop(path, None)
        if self.written:
            record = {"format": FORMAT_VERSION, "home": self.home, "files": self.written}
            files.write_private(self.record_path, json.dumps(record).encode())
        else:
            files.remove_file(self.record_path)


def _compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _require_git_ignored(path: str) -> None:
    """Raise if `path` is in a git work tree that does not ignore it."""
    repository_root = find_work_tree(path)
    if repository_root and git.try_run_git(repository_root, "check-ignore", "--quiet", "--", path) is None:
        raise AfleetError(
            f"git could commit this secret file. Add it to .gitignore in {repository_root}, then deploy again"
        )
