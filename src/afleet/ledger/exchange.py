"""Exchange events with the git remote: immediately for a command, and rate-limited in the background."""

import logging
import os
import time
from contextlib import closing
from typing import TypedDict

from afleet.ledger import live_delivery, postgresql_config, redaction
from afleet.ledger.membership import RemoteMembership, load_offline_keyring
from afleet.ledger.transfer import Transfer
from afleet.ledger.transports.git import ORIGIN_REF_PREFIX, GitTransport
from afleet.memory import erasure, search
from afleet.pack import files
from afleet.pack.auto_memory import service as auto_memory
from afleet.pack.errors import AfleetError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.ledger import exchange_trigger
from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import topic as mail_topic
from afleet.pack.memory import handover
from afleet.pack.paths import get_local_paths
from afleet.progress import ProgressCallback
from afleet.repo import git, settings
from afleet.vault import fleet_key
lazy from afleet.pack.guards.sharing import sync_guard_records

MIN_PUSH_INTERVAL_SECONDS = 10  # for background pushes: GitHub advises at most six a minute
MIN_FETCH_INTERVAL_SECONDS = 1  # between the rounds of the background process
# Keys in the ledger's meta table.
LAST_ERROR_KEY = "trouble"
LAST_PUSH_TIME_KEY = "pushed"
LAST_EXCHANGE_TIME_KEY = "exchanged"

logger = logging.getLogger(__name__)


class LedgerStatus(TypedDict):
    """The output of `afleet ledger status --json`."""

    origin: str
    events: int
    unpublished: int
    bytes: int
    has_remote: bool
    exchanged: float | None  # Unix time of the last exchange with the remote
    trouble: str  # the last exchange's error, or else an unfinished erasure
    has_server: bool
    live: bool  # whether the live loop is running
    live_trouble: str  # the live loop's last error


def exchange_with_remote(
    root: str,
    url: str,
    report_progress: ProgressCallback,
    interactive: bool = True,
    *,
    is_rate_limited: bool = False,
) -> None:
    """Fetch events from the remote `url`, and publish this machine's.

    A missing fleet key is reported and stored for `afleet doctor`, but not raised: the events stay queued.
    """
    with closing(ledger_connection.open_ledger()) as ledger:
        files.write_private(ledger.state + exchange_trigger.HAS_REMOTE_FLAG, b"")
        if live_delivery.update_server_flag(root) and live_delivery.has_local_recipient(ledger):
            exchange_trigger.ensure_live_loop_running(None)
        recover_interrupted_work(ledger)
        transport = GitTransport(ledger.state, root, url, interactive)
        try:
            while delay := _try_exchange(ledger, transport, report_progress, is_rate_limited):
                logger.debug("Waiting %.1f s for the push rate limit", delay)
                time.sleep(delay)
        except AfleetError as error:
            ledger.set(LAST_ERROR_KEY, str(error))
            if not isinstance(error, fleet_key.FleetKeyUnavailableError):
                raise
            logger.info("Events stay queued: %s", error)
            report_progress(str(error))
        finally:
            _finish_erasure(ledger, report_progress)
        search.update_indexes(ledger)


def _finish_erasure(ledger: Ledger, report_progress: ProgressCallback) -> None:
    if remainder := erasure.finish_erasure(ledger):
        report_progress(remainder)


def recover_interrupted_work(ledger: Ledger) -> None:
    """Recover from a killed session or sync: rotate open handovers, reroute mail and send pending wakeups."""
    for error in handover.recover_sessions(ledger):
        logger.info("Could not recover a session: %s", error)
    mail_topic.run_post_commit_effects(ledger, [])


def fetch_events(root: str, report_progress: ProgressCallback) -> bool:
    """Fetch without publishing, and return whether that worked. After a removal, it records the cutoff."""
    url = settings.read_remote_url(root)
    if not url:
        return False
    try:
        receive_events(root, url, report_progress)
    except AfleetError as error:
        logger.info("Continuing without the remote's events: %s", error)
        return False
    return True


def receive_events(root: str, url: str, report_progress: ProgressCallback) -> None:
    """Fetch from `url` without publishing or prompting."""
    with (
        closing(ledger_connection.open_ledger()) as ledger,
        GitTransport(ledger.state, root, url, interactive=False) as transport,
    ):
        _fetch_events(ledger, transport, report_progress)


def _fetch_events(ledger: Ledger, transport: GitTransport, report_progress: ProgressCallback) -> Transfer:
    membership = RemoteMembership(ledger, transport.root, transport.url)

    def load_keyring() -> fleet_key.Keyring:
        membership.fetch(transport.interactive)
        return membership.load_keyring()

    transfer = Transfer(ledger, transport, load_keyring)
    transfer.fetch()
    auto_memory.sync_projects(ledger)  # also captures local edits, for the publish that follows
    sync_guard_records(ledger)
    if transfer.received_count:
        report_progress(f"Received {format_event_count(transfer.received_count)}.")
    for machine, event_count in transfer.refused_counts.items():
        report_progress(f'Refused {format_event_count(event_count)} from the removed machine "{machine}".')
    if transfer.has_new_cutoff:
        # A batch under the new key signals the removal to machines that reach only the PostgreSQL server.
        exchange_trigger.ensure_live_loop_running(None)
    return transfer


def _try_exchange(
    ledger: Ledger, transport: GitTransport, report_progress: ProgressCallback, is_rate_limited: bool
) -> float:
    """Fetch and publish once. Return 0, or the seconds until the rate limit allows the push.

    The caller does the waiting, so that the transport's lock is not held meanwhile.
    """
    with transport:
        transfer = _fetch_events(ledger, transport, report_progress)
        if transfer.prepare_publish():
            elapsed = time.time() - float(ledger.get(LAST_PUSH_TIME_KEY, 0))
            if is_rate_limited and 0 <= elapsed < MIN_PUSH_INTERVAL_SECONDS:
                return MIN_PUSH_INTERVAL_SECONDS - elapsed
            ledger.set(LAST_PUSH_TIME_KEY, time.time())
            transfer.publish()
            report_progress(f"Published {format_event_count(transfer.published_count)}.")
        transfer.delete_replaced_origins()
        redaction.clean_cache(ledger, transport)
    with ledger:
        ledger.set(LAST_EXCHANGE_TIME_KEY, time.time())
        ledger.set(LAST_ERROR_KEY, "")
    if transfer.unreadable_origins:
        raise AfleetError(_describe_unreadable_batches(transfer.unreadable_origins))
    logger.info(
        "Exchange finished: %d received, %d published", transfer.received_count, transfer.published_count
    )
    return 0


def _describe_unreadable_batches(reasons: dict[str, str]) -> str:
    lines = [f"A batch in {ORIGIN_REF_PREFIX}{origin} {reason}." for origin, reason in reasons.items()]
    advice = (
        "All other events were exchanged. Run `afleet sync` where a machine was last removed or "
        "approved, then here. If that does not help, delete the ref with `git push REMOTE :REF`; "
        "its machine then publishes it again."
    )
    return "\n".join([*lines, advice])


def format_event_count(event_count: int) -> str:
    return "1 event" if event_count == 1 else f"{event_count:,} events"


def sync_events(root: str, report_progress: ProgressCallback, interactive: bool = True) -> None:
    """Exchange events, but no commits, with the remote in inventory/fleet.yaml, if it names one."""
    if url := settings.read_remote_url(root, committed=not interactive):
        exchange_with_remote(root, url, report_progress, interactive, is_rate_limited=not interactive)
        return
    files.remove_file(get_local_paths().state + exchange_trigger.HAS_REMOTE_FLAG)
    with closing(ledger_connection.open_ledger()) as ledger:
        recover_interrupted_work(ledger)
        _finish_erasure(ledger, report_progress)
    logger.info("No remote is configured, so no events were exchanged")
    report_progress("inventory/fleet.yaml names no remote, so events stay on this machine.")


def run_background_exchange(root: str, report_progress: ProgressCallback) -> None:
    """Exchange events until no request is pending, unless another process is already doing so.

    After a network or file error the request flag stays set, so that the next hook starts a retry.
    """
    with closing(ledger_connection.open_ledger()) as ledger:  # creates the lock's directory
        state_directory = ledger.state
    request_flag = state_directory + exchange_trigger.EXCHANGE_REQUEST_FLAG
    while (lock_fd := exchange_trigger.try_acquire_lock(state_directory)) is not None:
        try:
            files.remove_file(request_flag)
            sync_events(root, report_progress, interactive=False)
            if os.path.exists(request_flag):
                time.sleep(MIN_FETCH_INTERVAL_SECONDS)
        except (AfleetError, OSError) as error:
            if not os.path.exists(request_flag):
                if isinstance(error, git.GitRemoteError | OSError):
                    open(request_flag, "wb").close()
                raise
            logger.info("Retrying for a newer request, after: %s", error)
        finally:
            os.close(lock_fd)
        if not os.path.exists(request_flag):
            return
    logger.debug("Another process holds the exchange lock")


def get_ledger_status(root: str) -> LedgerStatus:
    with closing(ledger_connection.open_ledger()) as ledger:
        has_remote = bool(settings.read_remote_url(root))
        last_error = _get_last_error(ledger, root) if has_remote else ""
        if not last_error and erasure.has_pending_erasure(ledger):
            last_error = "A forgotten entry is not erased from this machine yet. Run `afleet ledger sync`."
        has_server = postgresql_config.is_configured(root)
        origin = ledger.origin
        return {
            "origin": origin,
            "events": ledger.count_events(),
            "unpublished": ledger.count_events_after(
                origin, ledger_connection.get_published_seq(ledger, origin)
            ),
            "bytes": os.path.getsize(ledger.path),
            "has_remote": has_remote,
            "exchanged": ledger.get(LAST_EXCHANGE_TIME_KEY),
            "trouble": last_error,
            "has_server": has_server,
            "live": exchange_trigger.wake_live_loop(ledger.state, b""),
            "live_trouble": ledger.get(live_delivery.LAST_ERROR_KEY, "") if has_server else "",
        }


def _get_last_error(ledger: Ledger, root: str) -> str:
    """Return the message for a missing fleet key, or else the error that the last exchange stored."""
    try:
        load_offline_keyring(ledger, root)
    except fleet_key.FleetKeyUnavailableError as error:
        return str(error)
    return str(ledger.get(LAST_ERROR_KEY, ""))
