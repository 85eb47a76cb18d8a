"""Classify credential files, with the additions and exemptions in the policy of the secrets guard."""

from __future__ import annotations

import os

from ...credentials import files as credential_files
from ...credentials import find_spans
from ...credentials.files import AGE_KEY, CREDENTIAL_FILE, classify_by_content, classify_by_name, read_head
from ...projects import get_file_id, is_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ...hook_config import GuardPolicy

# A dotfiles manager often makes these symlinks to files with other names.
OFTEN_LINKED_FILES = (
    ".netrc",
    ".git-credentials",
    ".aws/credentials",
    ".kube/config",
    ".config/gh/hosts.yml",
)
PROJECT_ENV_FILES = (".env", ".env.local")
SNAPSHOT_OBJECTS = "/snapshots/objects"  # below the state directory
SNAPSHOT_OBJECT = "a snapshot's copy of a file, which may hold credentials"
TEMPLATE_WORDS = ("example", "sample", "template", "dist", "default")
MAX_COMPARED_BYTES = 65_536


class SecretClassifier:
    """Identifies secret files by afleet's rules and by the `paths` and `allow` lists of `policy`."""

    def __init__(self, paths: dict[str, str], policy: GuardPolicy, cwd: str) -> None:
        self._home = os.path.realpath(paths["home"])
        self._key_directory = os.path.realpath(paths["config"] + "/keys")
        self._secret_patterns = policy.get("paths") or []
        self._allowed_patterns = policy.get("allow") or []
        self._snapshot_directory = os.path.realpath(paths["state"] + SNAPSHOT_OBJECTS)
        known_paths = [f"{cwd}/{name}" for name in PROJECT_ENV_FILES]
        known_paths += [f"{self._home}/{name}" for name in OFTEN_LINKED_FILES]
        self._known_file_sizes = {path: os.path.getsize(path) for path in known_paths if os.path.isfile(path)}
        self._linked_file_ids = {get_file_id(path) for path in self._known_file_sizes}

    def is_secret_directory(self, path: str) -> bool:
        """Return whether any file below the directory `path` may be secret, regardless of its name."""
        return (
            self.is_credential_store(path)
            or "/.ssh/" in path
            or any(directory in path.lower() + "/" for directory in credential_files.DIRECTORIES)
            or self._matches_any(path, self._secret_patterns)
        )

    def is_credential_store(self, path: str) -> bool:
        return (
            self.is_in_key_directory(path)
            or is_within(path, self._snapshot_directory)
            or os.path.basename(path) in (".ssh", ".aws")
        )

    def build_name_filter(self) -> Callable[[str], bool]:
        """Return a fast test that accepts each lowercase name that can make a file or directory secret."""
        names = {
            *credential_files.NAMES,
            *credential_files.SSH_KEYS,
            *credential_files.SETTINGS_FILES,
            *(os.path.basename(suffix) for suffix in credential_files.SUFFIXES),
            *(os.path.basename(directory[:-1]) for directory in credential_files.DIRECTORIES),
            *(os.path.basename(os.path.realpath(path)).lower() for path in self._known_file_sizes),
            *(".ssh", "keys", "keys.txt", "objects"),
        }
        suffixes = (".env", ".key", ".pem", *("." + name for name in credential_files.KEY_STORE_EXTENSIONS))
        prefixes: tuple[str, ...] = (".env", "afleet-recovery-key")
        for pattern in self._secret_patterns:
            from ..path_patterns import normalize_pattern

            name = os.path.basename(normalize_pattern(pattern, self._home)).lower()
            if "*" not in name:
                names.add(name)
            elif name.endswith("*"):
                prefixes += (name.partition("*")[0],)
            else:
                suffixes += (name.rpartition("*")[2],)
        return lambda name: name in names or name.endswith(suffixes) or name.startswith(prefixes)

    def is_in_key_directory(self, path: str) -> bool:
        """Return whether `path` is in afleet's key directory for this or another profile."""
        return is_within(path, self._key_directory) or "config/afleet/keys/" in path + "/"

    def is_allowed(self, path: str) -> bool:
        return self._matches_any(path, self._allowed_patterns)

    def classify_file(self, path: str, read_content: bool = True) -> str:
        """Return a description of the kind of secret in the file `path`, or "" for an ordinary file."""
        description = self._classify_by_path(path)
        if not description and read_content:
            description = classify_by_content(path) or self._classify_copy(path)
        return description if description and not self.is_allowed(path) else ""

    def _classify_copy(self, path: str) -> str:
        """Detect a copy that an earlier call made of a well-known credential file."""
        if not self._known_file_sizes or not os.path.isfile(path):
            return ""
        size = os.path.getsize(path)
        for original, original_size in self._known_file_sizes.items():
            if size != original_size or self.is_allowed(original):
                continue
            content = read_head(path, MAX_COMPARED_BYTES)
            # A .env file often starts as a copy of its template.
            is_template = any(word in os.path.basename(path).lower() for word in TEMPLATE_WORDS)
            is_copy = not is_template and content == read_head(original, MAX_COMPARED_BYTES)
            if is_copy and find_spans(content.decode(errors="replace")):
                return f"a copy of {original}"
        return ""

    def _classify_by_path(self, path: str) -> str:
        if is_within(path, self._snapshot_directory):
            return SNAPSHOT_OBJECT
        if self.is_in_key_directory(path) and not path.lower().endswith(".pub"):
            return AGE_KEY
        if description := classify_by_name(path):
            return description
        if self._matches_any(path, self._secret_patterns):
            return CREDENTIAL_FILE
        return CREDENTIAL_FILE if self._linked_file_ids and get_file_id(path) in self._linked_file_ids else ""

    def _matches_any(self, path: str, patterns: list[str]) -> bool:
        if not patterns:
            return False
        from ..path_patterns import matches_pattern, normalize_pattern

        return any(matches_pattern(path, normalize_pattern(pattern, self._home)) for pattern in patterns)
