"""Resolve the API URL and the credentials that a tick uses.

Any session can run a tick, with any environment. A secret from the vault is therefore sent only to the
default URL or to one that the fleet repo configures, and never to one that comes from a variable alone.
"""

import logging
import os
import re
import subprocess

lazy from anthropic import Anthropic

from afleet.health.slugs import DEFAULT_API_URL, get_web_host
from afleet.pack.errors import AfleetError
from afleet.pack.paths import MachinePaths
from afleet.repo import inventory, secret_names
from afleet.vault import cipher, keys, runtime

GITHUB_TOKEN_SECRET = "github-token"
ANTHROPIC_KEY_SECRET = "anthropic-api-key"
GH_TIMEOUT_SECONDS = 30
ANTHROPIC_TIMEOUT_SECONDS = 120

logger = logging.getLogger(__name__)


def resolve_api_url(configured_url: str | None) -> str:
    """Return GITHUB_API_URL, `configured_url` (tick.api_url in fleet.yaml) or the default, in that order."""
    url = os.environ.get("GITHUB_API_URL") or configured_url or DEFAULT_API_URL
    if not re.fullmatch(inventory.API_URL_PATTERN, url):
        raise AfleetError(
            f"GITHUB_API_URL is not an https URL, such as {DEFAULT_API_URL}. Correct it, or unset it."
        )
    return url.rstrip("/")


def resolve_github_token(paths: MachinePaths, root: str, api_url: str, configured_url: str | None) -> str:
    """Return the token for `api_url` from the vault, GH_TOKEN or the gh CLI, in that order."""
    is_trusted_url = api_url == (configured_url or DEFAULT_API_URL).rstrip("/")
    token = _read_secret(paths, root, GITHUB_TOKEN_SECRET) if is_trusted_url else ""
    token = token or os.environ.get("GH_TOKEN", "").strip() or _read_gh_token(api_url)
    if not token:
        message = (
            "There is no GitHub token, so nothing could be checked. "
            f"Run `afleet secret set {GITHUB_TOKEN_SECRET}` or `gh auth login`, or set GH_TOKEN."
        )
        if not is_trusted_url:
            message += f" The vault's token goes to {api_url} only if it is tick's `api_url` in fleet.yaml."
        raise AfleetError(message)
    _validate_credential(token, "The GitHub token")
    return token


def create_anthropic_client(paths: MachinePaths, root: str) -> Anthropic:
    """Return a client with the key from the vault or ANTHROPIC_API_KEY, in that order."""
    is_trusted_url = "ANTHROPIC_BASE_URL" not in os.environ
    api_key = _read_secret(paths, root, ANTHROPIC_KEY_SECRET) if is_trusted_url else ""
    api_key = api_key or os.environ.get("ANTHROPIC_API_KEY", "").strip()
    if not api_key:
        raise AfleetError(
            f"--triage needs an API key. Run `afleet secret set {ANTHROPIC_KEY_SECRET}`, "
            "or set ANTHROPIC_API_KEY."
        )
    _validate_credential(api_key, "The Anthropic API key")
    return Anthropic(api_key=api_key, timeout=ANTHROPIC_TIMEOUT_SECONDS)


def _validate_credential(credential: str, description: str) -> None:
    if not re.fullmatch(r"[!-~]+", credential):
        raise AfleetError(f"{description} contains whitespace or a non-ASCII character. Set it again.")


def _read_secret(paths: MachinePaths, root: str, name: str) -> str:
    """Return the secret `name`, or "" if it does not exist or is not encrypted to this machine."""
    if not os.path.exists(f"{root}/{secret_names.get_ciphertext_path(name)}") or not keys.load_machine_key(
        paths.config
    ):
        return ""
    try:
        value = runtime.Vault(root, paths.config).read_secret(name)
    except cipher.NotARecipientError:
        logger.info("secret %s is not encrypted to this machine", name)
        return ""
    return value.decode("utf-8-sig", "replace").strip()


def _read_gh_token(api_url: str) -> str:
    """Return the token of the gh CLI for the host of `api_url`, or "" if it has none."""
    command = ["gh", "auth", "token", "--hostname", get_web_host(api_url)]
    try:
        process = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=GH_TIMEOUT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        logger.info("`gh auth token` failed: %s", type(error).__name__)
        return ""
    if process.returncode:
        logger.info("`gh auth token` exited with status %d", process.returncode)
        return ""
    return process.stdout.strip()
