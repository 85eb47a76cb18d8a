"""Rewrite unpushed commits so that none contains ciphertext that a former member can decrypt."""

import os
from typing import NamedTuple

from afleet.pack.errors import AfleetError
from afleet.repo import formats, git, git_index, inventory, machine_config, tree
from afleet.repo.committed import BlobStore
from afleet.repo.git_index import Entry
from afleet.repo.model import Fleet
from afleet.repo.secret_names import get_ciphertext_path, get_sidecar_path
from afleet.repo.secrets import Secret
from afleet.repo.validation import ValidationErrors
from afleet.repo.workspace import open_workspace
from afleet.vault import fleet_key, store
from afleet.vault.history import SecretHistory, SecretVersion, try_decrypt


def load_unvalidated_fleet(repo_tree: tree.Tree) -> Fleet:
    """Return the inventory of `repo_tree`, ignoring validation errors."""
    return inventory.load_inventory(repo_tree, ValidationErrors(), machine_config.get_machine_name())


class RevocationResult(NamedTuple):
    commit: str
    exposed: list[str]  # the secrets whose values a former reader can still decrypt from git history
    pending: list[str]  # a message for each secret that this machine cannot rekey


def _list_former_keys(secret: Secret, fleet: Fleet) -> set[str | None]:
    """Return the keys that `secret` is encrypted to and that `fleet` no longer allows."""
    allowed_keys = {*secret.scope.get_public_keys(fleet).values(), fleet.settings.get("recovery_key")}
    return {*secret.recipients.values(), secret.recovery_key} - allowed_keys


class RecipientFilter:
    """Rewrites the commits in `remote_commit..local_commit` for the recipients in `fleet`."""

    def __init__(
        self, root: str, blobs: BlobStore, fleet: Fleet, remote_commit: str | None, local_commit: str
    ) -> None:
        self.root = root
        self.blobs = blobs
        self.fleet = fleet
        self.local_commit = local_commit
        self.repository_root = blobs.repository.root
        self.revisions = git.make_revision_range(local_commit, remote_commit)
        self.history = SecretHistory(blobs)
        self.changed_names: set[str] = set()
        self._published_commits: set[str] = set()
        self._replacements: dict[SecretVersion, tuple[Entry, Entry] | None] = {}

    def rewrite_commits(self) -> str:
        """Return the commit that replaces `local_commit`. A commit that needs no change keeps its id."""
        object_lines = git.run_git(
            self.repository_root, "rev-list", "--objects", *self.revisions, "--"
        ).splitlines()
        outgoing_ids = {line.split()[0] for line in object_lines if line.endswith(".age")}
        if not outgoing_ids:
            return self.local_commit
        parents_by_commit = self._read_parents()
        all_parents = {parent for parents in parents_by_commit.values() for parent in parents}
        self._published_commits = all_parents - parents_by_commit.keys()
        rewritten: dict[str, str] = {}
        for commit, old_parents in parents_by_commit.items():
            new_parents = [rewritten.get(parent, parent) for parent in old_parents]
            entries = self._compute_replacement_entries(commit, new_parents, outgoing_ids)
            if entries or new_parents != old_parents:
                rewritten[commit] = self._copy_commit(commit, new_parents, entries)
        return rewritten.get(self.local_commit, self.local_commit)

    def _read_parents(self) -> dict[str, list[str]]:
        """Return the parents of each unpushed commit, oldest commit first."""
        output = git.run_git(
            self.repository_root, "rev-list", "--topo-order", "--reverse", "--parents", *self.revisions, "--"
        )
        return {commit: parents for commit, *parents in map(str.split, output.splitlines())}

    def _compute_replacement_entries(
        self, commit: str, parents: list[str], outgoing_ids: set[str]
    ) -> dict[str, Entry]:
        """Return the entries to change in `commit`, for the ciphertext blobs in `outgoing_ids`."""
        entries: dict[str, Entry] = {}
        for name, version in self.history.list_versions(commit).items():
            _, ciphertext_entry, _ = version
            if ciphertext_entry.split()[1] not in outgoing_ids:
                continue
            if replacement := self._get_replacement(version, commit, parents):
                paths = (
                    self.blobs.prefix + get_ciphertext_path(name),
                    self.blobs.prefix + get_sidecar_path(name),
                )
                entries.update(zip(paths, replacement, strict=True))
                self.changed_names.add(name)
        return entries

    def rekey_published_secrets(self, tip: str, remote_fleet: Fleet) -> RevocationResult:
        """Commit, on top of `tip`, the rekeys that an unpublished removal missed because its clone was stale.

        Only a difference from `remote_fleet` counts, so the remote's commits alone never cause a rekey.
        """
        entries: dict[str, Entry] = {}
        exposed = []
        pending = []
        removed_machines = remote_fleet.machines.keys() - self.fleet.machines.keys()
        for name, version in self.history.list_versions(tip).items():
            secret = self.history.load_secret(version)
            if not secret:
                continue
            former_readers = set(secret.list_former_readers(self.fleet)) - set(
                secret.list_former_readers(remote_fleet)
            )
            if former_readers and not fleet_key.is_fleet_key(name):
                exposed.append(name)
            new_secret = secret._replace(scope=secret.scope.restrict_to(self.fleet))
            if _list_former_keys(secret, self.fleet) - _list_former_keys(secret, remote_fleet):
                value = try_decrypt(secret)
                if value is None:
                    pending.append(f'Secret "{name}" is pending: {secret.format_rekey_advice(self.fleet)}.')
                else:
                    new_secret = store.encrypt_secret(
                        self.fleet, name, value, new_secret.scope, secret.known_to
                    )
            elif removed_machines.isdisjoint(secret.scope.machines):
                continue
            if new_secret != secret:
                entries[self.blobs.prefix + get_ciphertext_path(name)] = self._store_blob(
                    new_secret.ciphertext
                )
                entries[self.blobs.prefix + get_sidecar_path(name)] = self._store_blob(
                    new_secret.encode_sidecar()
                )
        if entries:
            tip = self._commit_tree(self._write_tree(tip, entries), [tip], "Rekey the merged secrets", {})
        return RevocationResult(tip, exposed, pending)

    def _get_replacement(
        self, version: SecretVersion, commit: str, parents: list[str]
    ) -> tuple[Entry, Entry] | None:
        """Return the entries that replace the two files of `version`, or None if it may be published."""
        if version in self._replacements:
            return self._replacements[version]
        name = version[0]
        secret = self.history.load_secret(version)
        if secret and secret.is_intact and not _list_former_keys(secret, self.fleet):
            self._replacements[version] = None
        elif secret and (value := try_decrypt(secret)) is not None:
            scope = secret.scope.restrict_to(self.fleet)
            readers = self._list_readers(secret, value, commit)
            new_secret = store.encrypt_secret(self.fleet, name, value, scope, readers)
            self._replacements[version] = (
                self._store_blob(new_secret.ciphertext),
                self._store_blob(new_secret.encode_sidecar()),
            )
        elif version == self.history.list_versions(self.local_commit).get(name):
            raise AfleetError(
                f'Secret "{name}" is encrypted to a key that has left the fleet or its scope, and this '
                f"machine cannot read it to rekey it. No commit was pushed.\nRun `afleet secret set {name}` "
                "or `afleet secret rekey --recovery-key FILE`, then `afleet sync`."
            )
        else:  # a later commit supersedes this version, so the parent's version can replace it
            previous = self.history.list_versions(parents[0]).get(name) if parents else None
            return previous[1:] if previous else (None, None)
        return self._replacements[version]

    def _list_readers(self, secret: Secret, value: bytes, commit: str) -> list[str]:
        """Return the machines that may have `value` although this version of `secret` is never pushed."""
        for published in self._published_commits:
            published_secret = self.history.load_secret(
                self.history.list_versions(published).get(secret.name)
            )
            if published_secret and try_decrypt(published_secret) in (None, value):
                return secret.known_to
        # A deploy may have delivered it to a machine that has `ssh:`.
        try:
            data = git.read_output(
                self.repository_root,
                "cat-file",
                "blob",
                f"{commit}:{self.blobs.prefix}{inventory.MACHINES_PATH}",
            )
            machines = formats.parse_yaml(data)["machines"]
            return [
                name for name in secret.known_to if name not in machines or (machines[name] or {}).get("ssh")
            ]
        except AfleetError, formats.ParseError, LookupError, TypeError, AttributeError:
            return secret.known_to

    def _store_blob(self, data: bytes) -> str:
        return "100644 " + git.run_git(
            self.repository_root, "hash-object", "-w", "--no-filters", "--stdin", stdin_data=data
        )

    def _write_tree(self, commit: str, entries: dict[str, Entry]) -> str:
        with open_workspace(self.root) as workspace:
            index = workspace.path + "/index"
            git_index.run_with_index(self.repository_root, index, "read-tree", commit)
            git_index.set_entries(self.blobs.repository, index, entries)
            return git_index.run_with_index(self.repository_root, index, "write-tree")

    def _copy_commit(self, commit: str, parents: list[str], entries: dict[str, Entry]) -> str:
        details = git.run_git(
            self.repository_root,
            "log",
            "-1",
            "--no-show-signature",
            "--format=%an%x00%ae%x00%aI%x00%B",
            commit,
            "--",
        )
        *author, message = details.split("\0", 3)
        extra_env = dict(zip(("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"), author, strict=True))
        return self._commit_tree(self._write_tree(commit, entries), parents, message, extra_env)

    def _commit_tree(self, new_tree: str, parents: list[str], message: str, extra_env: dict[str, str]) -> str:
        options = [option for parent in parents for option in ("-p", parent)]
        if git.try_run_git(self.repository_root, "config", "--type=bool", "commit.gpgSign") == "true":
            options.append("--gpg-sign")
        arguments = [*git.get_identity_options(self.repository_root), "commit-tree", *options, new_tree]
        return git.run_git(
            self.repository_root, *arguments, stdin_data=os.fsencode(message + "\n"), extra_env=extra_env
        )
