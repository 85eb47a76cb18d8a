"""Find the fleet's PostgreSQL server, whose URL is stored as a secret."""

import os

from afleet.pack.errors import AfleetError
from afleet.pack.paths import get_local_paths
from afleet.repo import secret_names
lazy from afleet.ledger.transports.postgresql import PostgresTransport
lazy from afleet.repo import secrets, tree
lazy from afleet.vault import cipher, keys, runtime, store

URL_SECRET_NAME = "afleet-postgresql"


def is_configured(root: str) -> bool:
    return os.path.exists(f"{root}/{secret_names.get_ciphertext_path(URL_SECRET_NAME)}")


def read_server_url(root: str) -> bytes | None:
    """Return the URL, or None if the fleet has no server or this machine cannot decrypt the secret."""
    if not is_configured(root):
        return None
    try:
        return (
            runtime.Vault(root, get_local_paths().config).read_secret(URL_SECRET_NAME)
            if keys.load_machine_key()
            else None
        )
    except cipher.NotARecipientError:
        return None


def is_shared_with_all_machines(root: str) -> bool:
    return (
        is_configured(root)
        and store.read_scope(tree.read_tree(root), URL_SECRET_NAME) == secrets.ALL_MACHINES
    )


def create_transport(root: str) -> PostgresTransport:
    server_url = read_server_url(root)
    if not server_url:
        raise AfleetError(f'This machine cannot read the secret "{URL_SECRET_NAME}". Run `afleet sync`.')
    try:
        # psycopg is optional, and a lazy import would raise ImportError at its first use instead.
        from afleet.ledger.transports import postgresql  # noqa: PLC0415 (psycopg is optional)
    except ImportError:
        raise AfleetError(
            "The fleet has a PostgreSQL server, but this machine lacks psycopg, so mail goes by git. "
            "Run `afleet ledger install-driver`."
        ) from None
    try:
        return postgresql.PostgresTransport(server_url)
    except postgresql.InvalidUrlError as error:
        raise AfleetError(
            f'The secret "{URL_SECRET_NAME}" {error}. Run `afleet secret set {URL_SECRET_NAME}`.'
        ) from None
