"""One-time sign-in links. Their hashes are stored on disk, so that another process can create one."""

import json
import os
import secrets
import time
from pathlib import Path

from afleet.gateway.tokens import hash_secret
from afleet.pack import files, session
from afleet.pack.errors import AfleetError
from afleet.pack.paths import get_local_paths

VERSION = 1
LINK_LIFETIME_SECONDS = 600
LINK_WITHHELD_MESSAGE = (
    "A sign-in link is never shown inside an agent session. "
    "Run `afleet console link` in a terminal of your own."
)


def create_links(origins: list[str]) -> list[str]:
    """Create one code, and return its link at each of `origins`. Also delete the expired codes."""
    for path in _get_console_directory().glob("links/*"):
        if not _is_unexpired(path):
            files.remove_file(str(path))
    code = secrets.token_urlsafe(32)
    files.write_private(str(_get_code_path(code)), b"")
    return [f"{origin}/signin?code={code}" for origin in origins]


def redeem_code(code: str) -> bool:
    """Delete `code`, and return whether it was valid."""
    path = _get_code_path(code)
    is_valid = _is_unexpired(path)
    try:
        path.unlink()  # of two concurrent requests, only one succeeds
    except FileNotFoundError:
        return False
    return is_valid


def register_console(port: int, origins: list[str]) -> None:
    """Record this process for `afleet console link`, with a lock that it holds until it exits."""
    path = _get_console_directory() / f"running/{port}.json"
    files.write_private(str(path), json.dumps({"version": VERSION, "origins": origins}).encode())
    files.try_lock(f"{path}.lock")


def create_links_for_running_consoles() -> list[list[str]]:
    if session.is_in_agent_session():
        raise AfleetError(LINK_WITHHELD_MESSAGE)
    links = []
    for path in sorted(_get_console_directory().glob("running/*.json")):
        lock_fd = files.try_lock(f"{path}.lock")
        if lock_fd is None:
            links.append(create_links(json.loads(path.read_bytes())["origins"]))
        else:  # that console has exited
            os.close(lock_fd)
    if not links:
        raise AfleetError("No console is running. Start one with `afleet console`.")
    return links


def format_instructions(links: list[str]) -> str:
    minutes = LINK_LIFETIME_SECONDS // 60
    lines = [f"Sign in with this link. It works once, within {minutes} minutes:", f"  {links[0]}"]
    if len(links) > 1:
        lines += ["If your browser cannot find that name:", f"  {links[1]}"]
    return "\n".join(lines)


def _is_unexpired(code_path: Path) -> bool:
    try:
        return time.time() - code_path.stat().st_mtime < LINK_LIFETIME_SECONDS
    except FileNotFoundError:
        return False


def _get_code_path(code: str) -> Path:
    return _get_console_directory() / "links" / hash_secret(code)


def _get_console_directory() -> Path:
    return Path(get_local_paths().state, "console")
