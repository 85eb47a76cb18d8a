"""The HTTP server, together with the background fetch."""

import socket
from contextlib import ExitStack
from typing import override

import uvicorn

from afleet.overview.remote_fetch import fetch_in_background
from afleet.repo import git


class ConsoleServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self._remote_work = ExitStack()

    def run_until_signal(self, listener: socket.socket, fetched_repo: str | None) -> None:
        """Serve on `listener`, and fetch in the background for `fetched_repo` unless it is None."""
        with self._remote_work:
            self._remote_work.callback(git.cancel_remote_commands)
            if fetched_repo:
                self._remote_work.enter_context(fetch_in_background(fetched_repo))
            self.run([listener])

    @override
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._remote_work.close()  # first, because the shutdown waits for a form that uses the remote
        await super().shutdown(sockets)
