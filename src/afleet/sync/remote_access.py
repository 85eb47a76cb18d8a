"""The lock on the remote's refs, and use of the remote outside `sync`, with a timeout on every wait."""

import contextlib
import logging
import time
from collections.abc import Iterator

from afleet.pack import files
from afleet.pack.errors import AfleetError
from afleet.pack.paths import get_local_paths
from afleet.repo import git, machine_config, remote_refs
lazy from afleet.deploy import status
lazy from afleet.ledger import exchange
lazy from afleet.membership.join import REQUEST_REF_PREFIX
lazy from afleet.progress import ProgressCallback
lazy from afleet.repo import settings
lazy from afleet.repo_exchange import commits

LOCK_FILE = "/sync.lock"  # below the state directory
QUEUE_LOCK_FILE = "/sync-queue.lock"  # held by the one unattended sync that waits for LOCK_FILE
LOCK_POLL_SECONDS = 0.1
FETCH_TIMEOUT_SECONDS = 10

logger = logging.getLogger(__name__)


def acquire_sync_lock(
    stack: contextlib.ExitStack, report_progress: ProgressCallback, interactive: bool
) -> bool:
    """Hold the sync lock until `stack` closes. Return False if a queued sync makes this one redundant.

    The lock's holder may have fetched before the newest commit, or may only be fetching, so a sync waits.
    """
    state_directory = get_local_paths().state
    with contextlib.suppress(BlockingIOError):
        stack.enter_context(files.Lock(state_directory + LOCK_FILE, blocking=False))
        return True
    with contextlib.ExitStack() as queue:
        if not interactive:
            try:
                queue.enter_context(files.Lock(state_directory + QUEUE_LOCK_FILE, blocking=False))
            except BlockingIOError:
                logger.info("Sync skipped: another sync is queued")
                report_progress("Another sync is already waiting to run.")
                return False
        logger.info("Waiting for another sync")
        report_progress("Another sync is running. Waiting for it.")
        stack.enter_context(files.Lock(state_directory + LOCK_FILE))
    return True


@contextlib.contextmanager
def hold_sync_lock(report_progress: ProgressCallback) -> Iterator[None]:
    """Lock out a sync and a background fetch for an interactive command, which waits without a timeout."""
    with contextlib.ExitStack() as stack:
        acquire_sync_lock(stack, report_progress, interactive=True)
        yield


@contextlib.contextmanager
def open_remote(timeout: int) -> Iterator[None]:
    """Lock out a sync, which updates the same refs. `timeout` limits that wait, and each git command."""
    deadline = time.monotonic() + timeout
    with contextlib.ExitStack() as stack:
        while True:
            try:
                stack.enter_context(files.Lock(get_local_paths().state + LOCK_FILE, blocking=False))
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise AfleetError(f"A sync is still running after {timeout} s.") from None
                time.sleep(LOCK_POLL_SECONDS)
        stack.enter_context(git.network_timeout.set(timeout))
        yield


def fetch_reports(root: str, url: str) -> str | None:
    """Fetch the branches, join requests and events from `url`, without a merge. Return any error."""
    if commits.is_delivered_only(root):
        return None
    prefixes = {"refs/heads/": remote_refs.FETCHED_REF_PREFIX, REQUEST_REF_PREFIX: REQUEST_REF_PREFIX}
    try:
        with open_remote(FETCH_TIMEOUT_SECONDS):
            commits.fetch_refs(root, url, prefixes, interactive=False)
            exchange.receive_events(root, url, lambda line: None)
    except (AfleetError, OSError) as error:
        return str(error)
    return None


def publish_local_report(repo: str | None) -> str | None:
    """Publish the local status report, if the fleet repo `repo` has a remote. Return any error."""
    try:
        root = machine_config.find_repo(repo)
        url = settings.read_remote_url(root, committed=True)
    except AfleetError:
        return None  # a rollback and an uninstall need no fleet repo
    try:
        if url and status.has_unpublished_status() and not commits.is_delivered_only(root):
            with open_remote(FETCH_TIMEOUT_SECONDS):
                exchange.exchange_with_remote(root, url, lambda line: None)
    except (AfleetError, OSError) as error:
        return str(error)
    return None
