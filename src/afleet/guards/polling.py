"""Exchange events at short intervals while another machine can answer one of this machine's requests."""

import logging
import os
import time
from contextlib import closing

from afleet.ledger import exchange
from afleet.pack import files
from afleet.pack.errors import AfleetError
from afleet.pack.guards import requests, sharing
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.paths import get_local_paths
from afleet.progress import ProgressCallback

CHECK_INTERVAL_SECONDS = 1  # for local changes, and for answers that the live loop received
FETCH_INTERVAL_SECONDS = 10
IDLE_FETCH_INTERVAL_SECONDS = 30
IDLE_AFTER_SECONDS = 600  # since the last change of a request

logger = logging.getLogger(__name__)


def poll_for_answers(root: str, report_progress: ProgressCallback) -> None:
    """Poll until no request expects an answer, unless another process is already doing so."""
    state_directory = get_local_paths().state
    # Checked again after the lock is released, because a hook starts no process while it is held.
    while _expects_answer(state_directory):
        lock_fd = files.try_lock(state_directory + requests.POLLER_LOCK)
        if lock_fd is None:
            return
        try:
            _run_poll_loop(root, state_directory, report_progress)
        finally:
            os.close(lock_fd)


def _expects_answer(state_directory: str) -> bool:
    return any(map(requests.expects_answer, requests.load_requests(state_directory)))


def _run_poll_loop(root: str, state_directory: str, report_progress: ProgressCallback) -> None:
    next_fetch_time = change_time = time.monotonic()
    while os.path.exists(state_directory + requests.REQUESTS_FILE):
        is_last_round = not _expects_answer(state_directory)
        with closing(ledger_connection.open_ledger()) as ledger:
            if sharing.sync_clearances(ledger):
                next_fetch_time = change_time = time.monotonic()
        if is_last_round or time.monotonic() >= next_fetch_time:
            try:
                exchange.run_background_exchange(root, report_progress)
            except (AfleetError, OSError) as error:
                logger.info("Could not poll for clearance answers: %s", error)
            is_idle = time.monotonic() - change_time > IDLE_AFTER_SECONDS
            next_fetch_time = time.monotonic() + (
                IDLE_FETCH_INTERVAL_SECONDS if is_idle else FETCH_INTERVAL_SECONDS
            )
        if is_last_round:
            return
        time.sleep(CHECK_INTERVAL_SECONDS)
