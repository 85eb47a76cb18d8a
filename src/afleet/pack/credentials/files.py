"""Classify files that contain keys or credentials. It runs before each read, so it does not import `re`."""

from __future__ import annotations

import os
import stat

AGE_KEY = "an age key"
PRIVATE_KEY = "a private key"
CREDENTIAL_FILE = "a credential file"
NAMES = (
    ".netrc",
    "_netrc",
    ".git-credentials",
    ".pgpass",
    ".credentials.json",
    ".vault-token",
    ".dev.vars",
    "credentials.tfrc.json",
    "application_default_credentials.json",
    "kubeconfig",
    ".s3cfg",
    ".htpasswd",
    ".mylogin.cnf",
    ".vault_pass",
    ".vault_password",
    ".dockercfg",
    ".authinfo",
    "pgpass.conf",
    ".boto",
)
SUFFIXES = (
    "/codex/auth.json",  # in a profile's directory
    "/.aws/credentials",
    "/.kube/config",
    "/.docker/config.json",
    "/gh/hosts.yml",
    "/glab-cli/config.yml",
    "/.cargo/credentials",
    "/.cargo/credentials.toml",
    "/.gem/credentials",
    "/git/credentials",
    "/.codex/auth.json",
    "/containers/auth.json",
    "/rclone/rclone.conf",
    "/gcloud/credentials.db",
)
DIRECTORIES = ("/.aws/sso/cache/", "/.aws/cli/cache/", "/.gnupg/private-keys-v1.d/")
SSH_KEYS = ("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_ecdsa_sk", "id_ed25519_sk")
KEY_STORE_EXTENSIONS = ("p12", "pfx", "jks", "keystore", "ppk", "p8", "kdbx", "keytab")
NON_SECRET_ENV_WORDS = (
    "example",
    "sample",
    "template",
    "dist",
    "defaults",
    "schema",
    "tpl",
    "j2",
    "md",
    "ts",
    "js",
    "py",
)
# These are secret only if they contain a credential.
SETTINGS_FILES = (".npmrc", ".yarnrc.yml", ".pypirc", ".envrc", ".my.cnf")


def classify_file(path: str) -> str:
    """Return what kind of secret the file at `path` is, or an empty string for an ordinary file."""
    if description := classify_by_name(path) or classify_by_content(path):
        return description
    return CREDENTIAL_FILE if _is_bare_value(path) else ""


def _is_bare_value(path: str) -> bool:
    """Return whether the file holds one credential and nothing else, with its path as the only label."""
    from . import values
    from .names import PASSWORD, WEAK, classify_name

    directory, name = os.path.split(path)
    name = name.removesuffix(".txt")
    if "." in name[1:] and not classify_name(name.rpartition(".")[2]):  # source code or a document
        return False
    kind = classify_name(name) or min(classify_name(os.path.basename(directory)), WEAK)
    if not kind:
        return False
    lines = read_head(path, 4096).decode("utf-8-sig", "replace").strip().splitlines()
    if len(lines) != 1:
        return False
    value = lines[0]
    if len(value) < 4 or values.is_placeholder(value) or values.is_location(value):
        return False
    if " " in value:
        is_passphrase = value.islower() and value.replace(" ", "").isalpha()
        return kind == PASSWORD and (is_passphrase or values.is_scrambled(value))
    return kind > WEAK or values.is_random(value) or values.is_scrambled(value)


def classify_by_name(path: str) -> str:
    lowercase_path = path.lower()
    name = lowercase_path.rpartition("/")[2]
    parts = name.replace("-", ".").replace("_", ".").split(".")
    if parts[-1] != "pub":
        is_recovery_key = name.startswith("afleet-recovery-key") and name.endswith(".txt")
        if is_recovery_key or "config/afleet/keys/" in path or lowercase_path.endswith("/age/keys.txt"):
            return AGE_KEY
        if name in SSH_KEYS or ("." in name and name.rpartition(".")[2] in KEY_STORE_EXTENSIONS):
            return PRIVATE_KEY
    is_environment = name.startswith((".env.", ".env-", ".env_")) or name.endswith(".env")
    if (
        (is_environment and not any(part in NON_SECRET_ENV_WORDS for part in parts))
        or name in NAMES
        or lowercase_path.endswith(SUFFIXES)
        or any(directory in lowercase_path for directory in DIRECTORIES)
    ):
        return CREDENTIAL_FILE
    if name.endswith((".key", "key.pem")) and not name.startswith("pub"):
        head = read_head(path, 64)  # a public key and a Keynote file have these names too
        return "" if b"PUBLIC KEY" in head or head.startswith(b"PK\3\4") else PRIVATE_KEY
    if name in SETTINGS_FILES and _sets_credential(read_head(path, 65536).decode("latin-1")):
        return CREDENTIAL_FILE
    return ""


def _sets_credential(text: str) -> bool:
    from . import DOUBTFUL, find_spans
    from .names import WEAK, classify_name

    for line in text.splitlines():
        name, _, value = line.partition("=") if "=" in line else line.rpartition(": ")
        is_literal = value.strip(" \t\"'")[:1] not in ("", "$", "`", "<")
        if is_literal and (classify_name(name) > WEAK or name.rstrip().lower().endswith(("_auth", "token"))):
            return True
    return bool(find_spans(text, DOUBTFUL))


def classify_by_content(path: str) -> str:
    """Detect a key file under any name. Source code that only quotes a key does not start with it."""
    is_bundle = path.lower().endswith((".pem", ".crt", ".ovpn"))  # the key may follow certificates
    head = read_head(path, 65536 if is_bundle else 1024).removeprefix(b"\xef\xbb\xbf")
    if b"PRIVATE KEY" not in head and b"AGE-SECRET-KEY-1" not in head:
        return PRIVATE_KEY if head.startswith(b"PuTTY-User-Key-File") else ""
    if b'"private_key"' in head and head.lstrip().startswith(b"{"):
        return CREDENTIAL_FILE
    for line in head.splitlines():
        if line.startswith(b"AGE-SECRET-KEY-1"):
            return AGE_KEY
        if line.startswith(b"-----BEGIN") and b"PRIVATE KEY" in line:
            return PRIVATE_KEY
        if not is_bundle and line.strip() and not line.startswith((b"#", b" ", b"Bag Attr", b"Key Attr")):
            break
    return ""


def read_head(path: str, size: int) -> bytes:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # opening a pipe would hang, or take its data
            return b""
        with open(path, "rb", buffering=0) as file:
            return file.read(size)
    except (OSError, ValueError):
        return b""
