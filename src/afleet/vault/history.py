"""Read the versions of secrets that are stored in git commits."""

from afleet.pack.errors import AfleetError
from afleet.repo import git_index, secrets, tree
from afleet.repo.committed import BlobStore
from afleet.repo.secret_names import DIRECTORY, get_ciphertext_path, get_sidecar_path
from afleet.repo.secrets import Secret
from afleet.repo.validation import ValidationErrors
from afleet.vault import cipher, keys

SecretVersion = tuple[
    str, str, str | None
]  # a secret's name, and the tree entries of its ciphertext and sidecar


class SecretHistory:
    def __init__(self, blobs: BlobStore) -> None:
        self.blobs = blobs
        self._versions: dict[str, dict[str, SecretVersion]] = {}

    def list_versions(self, commit: str) -> dict[str, SecretVersion]:
        """Return the version of each secret in `commit`, by the secret's name."""
        if commit not in self._versions:
            entries = git_index.read_commit_entries(self.blobs.repository.root, commit)
            directory = f"{self.blobs.prefix}{DIRECTORY}/"
            names = [
                path.removeprefix(directory).removesuffix(".age")
                for path in entries
                if path.startswith(directory) and path.endswith(".age")
            ]
            self._versions[commit] = {
                name: (name, entries[f"{directory}{name}.age"], entries.get(f"{directory}{name}.json"))
                for name in names
            }
        return self._versions[commit]

    def load_secret(self, version: SecretVersion | None) -> Secret | None:
        """Return the secret at `version`, or None if it is missing or invalid."""
        if not version:
            return None
        name, ciphertext_entry, sidecar_entry = version
        if not sidecar_entry:
            return None
        problems = ValidationErrors()
        entries = {get_ciphertext_path(name): ciphertext_entry, get_sidecar_path(name): sidecar_entry}
        repo_tree = {
            path: tree.SourceFile(self.blobs.read_blob(self.blobs.prefix + path, entry), 0o644, path)
            for path, entry in entries.items()
        }
        loaded = secrets.load_secrets(repo_tree, problems)
        return None if problems.errors else loaded.get(name)


def try_decrypt(secret: Secret | None) -> bytes | None:
    """Return the value of `secret`, or None if this machine cannot decrypt it."""
    try:
        key = keys.load_machine_key()
        return cipher.decrypt_value(secret.ciphertext, [key], secret.name) if secret and key else None
    except AfleetError:
        return None
