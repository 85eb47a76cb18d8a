"""`afleet agent supervise`: the supervisor's main loop, as a service or for as long as it has agents."""

import logging
import os
import signal
import sys
import threading
import time

from afleet.agents import daemons, local_state
from afleet.agents.supervisor import Supervisor
from afleet.deploy.post_deploy import search_path
from afleet.pack import files
from afleet.pack.errors import AfleetError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.paths import get_local_paths
from afleet.pack.status.agents import SUPERVISOR_SERVICE_LOCK
lazy from afleet.ledger import live_delivery
lazy from afleet.mail import claims
lazy from afleet.repo import loader
lazy from afleet.repo.model import Fleet

POLL_SECONDS = 0.2
IDLE_EXIT_SECONDS = 2  # for a supervisor that was started on demand
EXCHANGE_INTERVAL_SECONDS = 60  # an exchange over git fetches other machines' requests
ERROR_RETRY_SECONDS = 5

logger = logging.getLogger(__name__)


def run_supervisor(root: str, *, on_demand: bool) -> None:
    """Supervise until SIGTERM or, with `on_demand`, until no agent needs it or the service takes over."""
    ledger = ledger_connection.open_ledger()
    base_path = os.environ.get("PATH", os.defpath)

    def prepare_agent_start() -> Fleet:
        """Read PATH and the inventory again, because a deploy can have changed both."""
        search_path.export_search_path(get_local_paths(), base_path)
        return loader.load_fleet(root)

    search_path.export_search_path(get_local_paths(), base_path)
    supervisor = Supervisor(ledger, prepare_agent_start)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    if not on_demand and (
        service_fd := daemons.acquire_lock(ledger.state + SUPERVISOR_SERVICE_LOCK, wait=True)
    ):
        daemons.write_lock_holder(service_fd, os.getpid())  # held until this process exits
    lock_path = ledger.state + local_state.SUPERVISOR_LOCK
    while (lock_fd := daemons.acquire_lock(lock_path, wait=not on_demand)) is not None:
        _record_ssh_origin(ledger.state)
        daemons.write_lock_holder(lock_fd, os.getpid())
        logger.info("Supervisor started %s", "on demand" if on_demand else "as a service")
        stop_event = threading.Event()
        for target in (live_delivery.run_in_supervisor, claims.run_claim_loop):
            threading.Thread(target=target, args=(root, stop_event), daemon=True).start()
        try:
            _poll_until_idle(supervisor, on_demand=on_demand)
        finally:
            stop_event.set()
            os.close(lock_fd)
            logger.info("Supervisor stopped")
        if on_demand and _is_service_running(ledger.state):
            return
        # A command that committed while the lock was held has not started another supervisor.
        if not os.path.exists(ledger.path) or not supervisor.has_ledger_changed():
            return


def _poll_until_idle(supervisor: Supervisor, *, on_demand: bool) -> None:
    """Poll until the ledger is deleted or, with `on_demand`, until the supervisor is idle."""
    last_needed_time = time.monotonic()
    last_exchange_time = time.monotonic()
    while not on_demand or time.monotonic() - last_needed_time < IDLE_EXIT_SECONDS:
        if not os.path.exists(supervisor.ledger.path):
            logger.info("%s was deleted", supervisor.ledger.path)
            return
        if on_demand and _is_service_running(supervisor.ledger.state):
            logger.info("The service takes over")
            return
        try:
            supervisor.poll()
        except AfleetError as error:  # such as a locked ledger, or a full disk
            print(error, file=sys.stderr, flush=True)
            logger.info("Pass failed; retrying in %d s: %s", ERROR_RETRY_SECONDS, error)
            supervisor.next_pass_time = time.time() + ERROR_RETRY_SECONDS
        if supervisor.is_needed:
            last_needed_time = time.monotonic()
        if time.monotonic() - last_exchange_time > EXCHANGE_INTERVAL_SECONDS:
            last_exchange_time = time.monotonic()
            ledger_connection.schedule_exchange()
        time.sleep(POLL_SECONDS)


def _is_service_running(state_directory: str) -> bool:
    return daemons.get_lock_holder(state_directory + SUPERVISOR_SERVICE_LOCK) is not None


def _record_ssh_origin(state_directory: str) -> None:
    """Record for doctor whether this process descends from sshd, where macOS keeps the Keychain locked."""
    flag_path = state_directory + local_state.SSH_SUPERVISOR_FLAG
    if "SSH_CONNECTION" in os.environ:
        files.write_private(flag_path, b"")
    else:
        files.remove_file(flag_path)
