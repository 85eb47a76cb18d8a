"""Run a short-lived `codex app-server`, to query and change Codex's configuration."""

import contextlib
import os
import shutil
import subprocess
import threading
from collections.abc import Iterator

from afleet.codex.rpc import RpcConnection, RpcError
from afleet.pack.errors import AfleetError

TIMEOUT_SECONDS = 30


@contextlib.contextmanager
def start_app_server(codex_home: str) -> Iterator[RpcConnection]:
    """Yield an initialized connection. The server ends with the block, or after TIMEOUT_SECONDS."""
    executable = shutil.which("codex")
    if not executable:
        raise AfleetError("There is no `codex` on PATH. Install Codex, then try again.")
    with subprocess.Popen(
        [executable, "app-server"],
        cwd=codex_home,
        env={**os.environ, "CODEX_HOME": codex_home},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as server:
        eof_error = AfleetError(
            f"`codex app-server` gave no answer. Run `codex` to check {codex_home}/config.toml."
        )
        connection = RpcConnection(server, lambda: eof_error)
        timer = threading.Timer(TIMEOUT_SECONDS, server.terminate)
        timer.start()
        try:
            connection.initialize()
            yield connection
        except RpcError as error:
            raise AfleetError(f"{str(error)[:240]}\nCheck that `codex` is up to date.") from None
        finally:
            timer.cancel()
            server.terminate()
