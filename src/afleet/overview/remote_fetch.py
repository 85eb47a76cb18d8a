"""Fetch from the remote in the background, for a server whose requests must not wait for the network."""

import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from afleet.pack.credentials import mask_credentials
from afleet.pack.errors import AfleetError
from afleet.repo import settings
lazy from afleet.repo_exchange import commits

MIN_INTERVAL_SECONDS = 2  # from the end of one fetch to the start of a requested one
IDLE_INTERVAL_SECONDS = 60


class FetchState(NamedTuple):
    is_enabled: bool = False  # whether this process fetches, and has a remote to fetch from
    succeeded_at: float | None = None  # a Unix timestamp
    error: str | None = None  # of the last attempt


_state = FetchState()
_is_requested = threading.Event()


def get_fetch_state() -> FetchState:
    return _state


def request_fetch() -> None:
    """Have a fetch start soon. Requests that arrive before it starts share it."""
    _is_requested.set()


@contextmanager
def fetch_in_background(root: str) -> Iterator[None]:
    """Fetch for the fleet repo `root` until the block exits, which also terminates a running fetch."""
    fetcher = _Fetcher(root)
    threading.Thread(target=fetcher.run_loop, name="remote-fetch", daemon=True).start()
    try:
        yield
    finally:
        fetcher.stop_loop()


class _Fetcher:
    """Runs each fetch in a child process, which does not hold this one's GIL and can be terminated."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._lock = threading.Lock()  # no process starts after `stop_loop`
        self._is_stopped = threading.Event()
        self._process: subprocess.Popen[bytes] | None = None

    def run_loop(self) -> None:
        global _state
        while not self._is_stopped.is_set():
            _is_requested.clear()
            try:
                url = settings.read_remote_url(self._root)
                if url and not commits.is_delivered_only(self._root):
                    _state = _state._replace(is_enabled=True)
                    self._run_fetch(url)
                    _state = FetchState(is_enabled=True, succeeded_at=time.time())
                else:
                    _state = FetchState()
            except (AfleetError, OSError) as error:
                _state = _state._replace(is_enabled=True, error=mask_credentials(str(error)))
            self._is_stopped.wait(MIN_INTERVAL_SECONDS)
            _is_requested.wait(IDLE_INTERVAL_SECONDS)

    def stop_loop(self) -> None:
        with self._lock:
            self._is_stopped.set()
        if self._process:
            self._process.terminate()
            self._process.wait()

    def _run_fetch(self, url: str) -> None:
        with self._lock:
            if self._is_stopped.is_set():
                return
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "afleet.sync.fetch_process", self._root, url],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                start_new_session=True,  # Ctrl-C reaches only the server, which then sends one SIGTERM
            )
        stderr = self._process.communicate()[1].decode(errors="replace").strip()
        if self._process.returncode:
            raise AfleetError(stderr or f"The fetch exited with status {self._process.returncode}.")
