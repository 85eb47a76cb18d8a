"""Wake an idle session through its app. The prompt hook then delivers the mail."""

from __future__ import annotations

import json
import os
import socket

# The placeholder takes a random value, because the client drops a repeat of the same text.
WAKEUP_TEXT = "afleet: mail has arrived (ring {}). If none is shown here, it is in other hands; do nothing."
SOCKET_TIMEOUT_SECONDS = 0.25


def _create_wakeup_text() -> str:
    return WAKEUP_TEXT.format(os.urandom(3).hex())


def wake_claude_session(socket_path: str, token: str) -> bool:
    """Send a wakeup to Claude Code's messaging socket. Return whether it was sent."""
    messages = (
        {"type": "auth", "token": token},
        {"type": "user", "message": {"role": "user", "content": _create_wakeup_text()}},
    )
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(SOCKET_TIMEOUT_SECONDS)
        connection.connect(socket_path)
        connection.sendall("".join(json.dumps(message) + "\n" for message in messages).encode())
    except OSError:
        return False
    finally:
        connection.close()
    return True


def wake_codex_session(thread_id: str) -> bool:
    """Start `codex queue` with a wakeup, without waiting for it. Return whether it was started.

    A sandboxed Codex can write listener files, so neither the program nor CODEX_HOME is read from one.
    """
    from .. import background, files
    from ..paths import get_local_paths

    if os.environ.get("CODEX_SANDBOX") or os.environ.get("CODEX_SANDBOX_NETWORK_DISABLED"):
        return False  # CODEX_HOME is read-only in the sandbox; the sender's Stop hook sends the wakeup
    paths = get_local_paths()
    program = _find_codex(paths.home)
    if not program:
        return False
    config = json.loads(files.read_file(paths.plugin + "/machine.json") or b"{}")
    codex_home = config.get("apps", {}).get("codex")
    argv = [program, "queue", f"--thread={thread_id}", f"--message={_create_wakeup_text()}"]
    background.start_detached(argv, {"CODEX_HOME": codex_home} if codex_home else {})
    return True


def _find_codex(home: str) -> str | None:
    for directory in (*os.get_exec_path(), home + "/.local/bin"):
        path = directory + "/codex"
        if os.path.isabs(directory) and os.access(path, os.X_OK):
            return path
    return None
