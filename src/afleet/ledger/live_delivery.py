"""Exchange events with the PostgreSQL server continuously, woken by its notifications and by local writes."""

import logging
import os
import random
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from afleet.ledger import postgresql_config
from afleet.pack import files
from afleet.pack.auto_memory import service as auto_memory
from afleet.pack.errors import AfleetError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.ledger import exchange_trigger
from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import routing
from afleet.pack.paths import get_local_paths
from afleet.pack.status import agents
from afleet.repo import inventory, secret_names, settings
lazy from afleet.ledger.membership import RemoteMembership
lazy from afleet.ledger.transfer import Transfer
lazy from afleet.memory import erasure
lazy from afleet.pack.guards.sharing import sync_clearances
lazy from afleet.vault.fleet_key import Keyring

LAST_ERROR_KEY = "live trouble"  # a key in the ledger's meta table
STOP_CHECK_INTERVAL_SECONDS = 1  # does not delay messages
TAKEOVER_INTERVAL_SECONDS = 5  # between attempts of the supervisor or the console to replace a missing loop
MIN_RECONNECT_DELAY_SECONDS = 0.25
MAX_RECONNECT_DELAY_SECONDS = 30
IDLE_TIMEOUT_SECONDS = 600  # after the last wakeup, a standalone loop exits unless it has a recipient

type StatSignature = tuple[int, int]  # inode, and mtime in nanoseconds

logger = logging.getLogger(__name__)


def run_in_supervisor(root: str, stop: threading.Event) -> None:
    """Run the loop in the supervisor's thread until `stop` is set. Stand by while another process runs it."""
    if not update_server_flag(root):
        return
    while postgresql_config.is_configured(root) and not stop.is_set():
        _run_loop_if_unlocked(root, stop)
        stop.wait(TAKEOVER_INTERVAL_SECONDS)
    with closing(ledger_connection.open_ledger()) as ledger:
        if postgresql_config.is_configured(root) and has_running_session(ledger):
            logger.info("Handing live delivery over to a standalone process")
            exchange_trigger.ensure_live_loop_running(None)


def run_standalone(root: str) -> None:
    """Run the loop in this process until it is idle. A session or a send starts `afleet ledger live`."""
    if not update_server_flag(root):
        raise AfleetError(
            f"This machine has no PostgreSQL server. "
            f"Run `afleet secret set {postgresql_config.URL_SECRET_NAME}`."
        )
    _run_loop_if_unlocked(root, None)


@contextmanager
def keep_loop_running() -> Iterator[None]:
    """During the block, start the loop whenever it is missing, and keep it from exiting as idle."""
    stop = threading.Event()
    thread = threading.Thread(target=_watch_loop, args=(stop,), name="live-loop-watch")
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _watch_loop(stop: threading.Event) -> None:
    next_wakeup_time = 0.0
    while not stop.is_set():
        payload = b""  # a wakeup costs a query, so most rounds only check
        if time.time() >= next_wakeup_time:  # the clock of the idle timeout, which includes suspensions
            next_wakeup_time = time.time() + IDLE_TIMEOUT_SECONDS / 2
            payload = b"."
        try:
            exchange_trigger.ensure_live_loop_running(None, payload)
        except (OSError, ValueError) as error:  # for example, machine.json is damaged
            logger.info("Could not start the live loop: %s", error)
        stop.wait(TAKEOVER_INTERVAL_SECONDS)


def update_server_flag(root: str) -> bool:
    """Return whether this machine has a server, and record that for hooks, which cannot read secrets."""
    flag_path = get_local_paths().state + exchange_trigger.HAS_SERVER_FLAG
    try:
        has_server = bool(postgresql_config.read_server_url(root))
    except AfleetError:  # the loop reports a damaged secret, which must not block the git exchange
        has_server = True
    if has_server:
        files.write_private(flag_path, b"")
    else:
        files.remove_file(flag_path)
    return has_server


def has_running_session(ledger: Ledger) -> bool:
    with ledger:
        return bool(routing.load_live_listeners(ledger.state))


def has_local_recipient(ledger: Ledger) -> bool:
    """Return whether a session or an agent on this machine can receive mail now."""
    local_agents = (agent for agent in agents.list_agents(ledger) if agent["machine"] == ledger.machine)
    return has_running_session(ledger) or any(agent["desired"] == "running" for agent in local_agents)


def _run_loop_if_unlocked(root: str, stop: threading.Event | None) -> None:
    with closing(ledger_connection.open_ledger()) as ledger:
        lock_fd = exchange_trigger.try_acquire_lock(ledger.state, exchange_trigger.LIVE_LOOP_LOCK)
        if lock_fd is None:
            logger.debug("Another process runs the live loop")
            return
        try:
            os.ftruncate(lock_fd, 0)
            os.write(lock_fd, b"%d\n" % os.getpid())
            LiveLoop(root, ledger, stop).run()
        finally:
            os.close(lock_fd)


class LiveLoop:
    """Exchanges events over one connection, and reconnects after errors. Without `stop`, exits when idle."""

    def __init__(self, root: str, ledger: Ledger, stop: threading.Event | None) -> None:
        self._root = root
        self._ledger = ledger
        self._is_standalone = stop is None
        self._stop = stop or threading.Event()
        self._last_activity_time = time.time()
        self._reconnect_delay = MIN_RECONNECT_DELAY_SECONDS
        # Events that a power failure loses are fetched again, because a cursor is stored after its events.
        ledger.db.execute("PRAGMA synchronous = NORMAL")

    def run(self) -> None:
        fifo_path = self._ledger.state + exchange_trigger.WAKEUP_FIFO
        with suppress(FileExistsError):
            os.mkfifo(fifo_path, 0o600)
        self._ledger_inode, _ = _get_stat_signature(self._ledger.path)
        # Opened for writing too, because a FIFO without a writer always reads as end of file.
        self._wakeup_fd = os.open(fifo_path, os.O_RDWR | os.O_NONBLOCK)
        logger.info("Live loop started")
        try:
            while not (stop_reason := self._get_stop_reason()):
                config_signature = self._get_config_signature()
                try:
                    self._exchange_until_changed(config_signature)
                except (AfleetError, OSError, sqlite3.Error) as error:
                    self._record_failure(error)
                    self._wait_before_reconnect(config_signature)
            logger.info("Live loop stopped: %s", stop_reason)
        finally:
            os.close(self._wakeup_fd)

    def _get_stop_reason(self) -> str | None:
        """Return why the loop must exit, or None while it should continue."""
        inode, _ = _get_stat_signature(self._ledger.path)
        if inode != self._ledger_inode:
            return "a repair or an uninstall replaced the ledger file"
        if self._stop.is_set():
            return "the supervisor is exiting"
        if not postgresql_config.is_configured(self._root):
            return "the server's secret was removed"
        if self._is_standalone and time.time() - self._last_activity_time > IDLE_TIMEOUT_SECONDS:
            if not has_local_recipient(self._ledger):
                return "no session or agent is running"
            self._last_activity_time = time.time()
        return None

    def _get_config_signature(self) -> list[StatSignature]:
        """Return a value that changes with the server's URL, the fleet keys and the list of machines.

        The loop reconnects when it changes, so that it never encrypts with a key that a removed machine has.
        """
        paths = (
            secret_names.DIRECTORY,
            secret_names.get_ciphertext_path(postgresql_config.URL_SECRET_NAME),
            inventory.MACHINES_PATH,
        )
        return [_get_stat_signature(f"{self._root}/{path}") for path in paths]

    def _wait_before_reconnect(self, config_signature: list[StatSignature]) -> None:
        """Back off exponentially, with jitter. Return early if the loop must stop or the config changes."""
        deadline = time.monotonic() + self._reconnect_delay * random.uniform(0.5, 1)
        self._reconnect_delay = min(self._reconnect_delay * 2, MAX_RECONNECT_DELAY_SECONDS)
        while (remaining_time := deadline - time.monotonic()) > 0:
            if self._get_stop_reason() or config_signature != self._get_config_signature():
                return
            self._stop.wait(min(remaining_time, STOP_CHECK_INTERVAL_SECONDS))
            self._consume_wakeups()

    def _consume_wakeups(self) -> bool:
        """Empty the wakeup FIFO, and return whether it held anything."""
        try:
            os.read(self._wakeup_fd, 2**16)
        except BlockingIOError:
            return False
        self._last_activity_time = time.time()
        return True

    def _exchange_until_changed(self, config_signature: list[StatSignature]) -> None:
        """Connect, then exchange events until the loop must stop, or the config or the keys change."""
        membership = RemoteMembership(self._ledger, self._root, settings.read_remote_url(self._root) or "")
        keyrings: dict[tuple[str, ...], Keyring] = {}  # by the remote's heads; the signature covers the clone
        has_unreadable_batch = False

        def load_keyring() -> Keyring:
            if not membership.try_fetch() and has_unreadable_batch:
                raise AfleetError(
                    "The server has a batch under an unknown key, so a machine may have been removed. "
                    "Events wait until the git remote answers."
                )
            heads = tuple(membership.get_heads())
            if heads not in keyrings:
                keyrings[heads] = membership.load_keyring()
            return keyrings[heads]

        with postgresql_config.create_transport(self._root) as transport:
            transport.listen()
            logger.info("Connected to the PostgreSQL server")
            transfer = Transfer(self._ledger, transport, load_keyring, is_durable=False)
            has_server_changed = True
            is_first_round = True
            while not self._get_stop_reason():
                was_woken = self._consume_wakeups()
                if config_signature != self._get_config_signature():
                    logger.info("Reconnecting, because the secrets or the machines changed")
                    return
                if has_server_changed:
                    transfer.fetch()
                    has_unreadable_batch = bool(transfer.unreadable_origins)
                    if has_unreadable_batch and load_keyring() is not transfer.keyring:
                        logger.info("Reconnecting, to read a batch with the git remote's newer keys")
                        return
                if is_first_round or was_woken or (has_server_changed and transfer.has_unpublished_events()):
                    transfer.publish()
                    transfer.delete_replaced_origins()
                if has_server_changed:
                    erasure.finish_erasure(self._ledger)
                    auto_memory.apply_received(self._ledger)
                    sync_clearances(self._ledger)
                    self._store_last_error(_describe_unreadable_batches(transfer.unreadable_origins))
                is_first_round = False
                self._reconnect_delay = MIN_RECONNECT_DELAY_SECONDS
                has_server_changed = transport.wait_for_change(
                    transfer.heads, STOP_CHECK_INTERVAL_SECONDS, self._wakeup_fd
                )

    def _record_failure(self, error: Exception) -> None:
        logger.info("Live delivery failed, retrying within %g s: %s", self._reconnect_delay, error)
        with suppress(AfleetError, sqlite3.Error):  # the ledger itself may be what failed
            self._store_last_error(str(error))

    def _store_last_error(self, message: str) -> None:
        if self._ledger.get(LAST_ERROR_KEY, "") != message:
            self._ledger.set(LAST_ERROR_KEY, message)


def _describe_unreadable_batches(reasons: dict[str, str]) -> str:
    if not reasons:
        return ""
    sentences = [f"A batch of origin {origin} on the server {reason}." for origin, reason in reasons.items()]
    return " ".join([*sentences, "Run `afleet sync`, and give each fleet a database of its own."])


def _get_stat_signature(path: str) -> StatSignature:
    """Return the inode and the mtime of `path`, or zeros if it is missing. Other errors are raised."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return 0, 0
    return status.st_ino, status.st_mtime_ns
