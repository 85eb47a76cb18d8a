"""Post each new pending item once. Only `afleet notify` posts, so a slow webhook delays no other command."""

import logging
import os
import sqlite3
import time
from collections.abc import Container
from typing import NoReturn

from afleet.agents import daemons
from afleet.notifications import webhook
from afleet.notifications.items import format_line, iter_items
from afleet.notifications.state import load_state, save_state
from afleet.overview.pending_actions import get_pending_actions
from afleet.pack import files
from afleet.pack.errors import AfleetError
from afleet.pack.paths import get_local_paths
from afleet.render.services import NOTIFY_SERVICE_LOCK
from afleet.repo import inventory, machine_config, settings
from afleet.sync import remote_access
lazy from afleet.repo.settings_types import NotifySection

POST_LOCK = "/notifications.lock"  # below the state directory
POLL_SECONDS = 5
FETCH_INTERVAL_SECONDS = 60
MAX_RETRY_SECONDS = 900
MAX_MESSAGES = 2000  # of each kind; those beyond it are posted as earlier ones are closed
# An item that leaves and returns, such as a blocked agent, is not posted again sooner than this.
RETENTION_SECONDS = 600

logger = logging.getLogger(__name__)


def load_settings(root: str) -> NotifySection:
    """Return the `notify` section. An error elsewhere in the fleet repo does not stop notifications."""
    section: NotifySection | None = settings.read_setting(root, "notify", inventory.NOTIFY)
    if not section:
        raise AfleetError(
            "Notifications are off. Add a `notify` section with machine, url and format to "
            f"{root}/{inventory.SETTINGS_PATH}."
        )
    return section


def post_test_line(root: str) -> None:
    line = f"afleet: a test notification from {machine_config.get_machine_name()}"
    with files.Lock(get_local_paths().state + POST_LOCK):
        webhook.post_line(root, load_settings(root), line)
        save_state(load_state() | {"error": ""})


def post_new_items(root: str) -> int:
    """Post one line about the pending items that no earlier line covered, and return their number."""
    section = load_settings(root)
    if section["machine"] != machine_config.get_machine_name():
        raise AfleetError(
            f'Only "{section["machine"]}" posts notifications. Run this there, or change notify.machine in '
            f"{inventory.SETTINGS_PATH}."
        )
    with files.Lock(get_local_paths().state + POST_LOCK):
        pending = get_pending_actions(root, MAX_MESSAGES)
        items = {item.key: item for item in iter_items(pending)}
        state = load_state()
        # After a read error, an absent item may still be pending.
        present_keys = {*items, *state["posted"]} if pending["problems"] else items.keys()
        state["posted"] = expire_keys(state["posted"], present_keys, time.time())
        new_items = [item for key, item in items.items() if key not in state["posted"]]
        if new_items:
            try:
                webhook.post_line(root, section, format_line(new_items, bool(section.get("include_text"))))
            except AfleetError as error:
                save_state(state | {"error": str(error)})
                raise
            logger.info("Posted a notification: item_count=%d", len(new_items))
            state["error"] = ""
        save_state(state | {"posted": dict.fromkeys(items) | state["posted"]})
    return len(new_items)


def expire_keys(
    posted: dict[str, float | None], present_keys: Container[str], now: float
) -> dict[str, float | None]:
    """Return `posted` without the keys that left RETENTION_SECONDS ago, even if they have since returned."""
    return {
        key: since or (None if key in present_keys else now)
        for key, since in posted.items()
        if now - (since or now) < RETENTION_SECONDS
    }


def fetch_pending_items(root: str) -> str | None:
    """Fetch the other machines' events and the join requests, if there is a remote. Return any error."""
    url = settings.read_remote_url(root)
    return remote_access.fetch_reports(root, url) if url else None


def watch_pending_items(root: str) -> NoReturn:
    """Fetch and post until the process is stopped. After an error, retry with exponential backoff."""
    lock_fd = files.try_lock(get_local_paths().state + NOTIFY_SERVICE_LOCK)
    if lock_fd is None:
        raise AfleetError("`afleet notify watch` is already running on this machine.")
    daemons.write_lock_holder(lock_fd, os.getpid())
    next_fetch_time = 0.0
    delay = POLL_SECONDS
    while True:
        try:
            if time.monotonic() >= next_fetch_time:
                if fetch_error := fetch_pending_items(root):
                    logger.info("The fetch failed: %s", fetch_error)
                next_fetch_time = time.monotonic() + FETCH_INTERVAL_SECONDS
            post_new_items(root)
            delay = POLL_SECONDS
        except (AfleetError, OSError, sqlite3.Error) as error:
            delay = min(2 * delay, MAX_RETRY_SECONDS)
            logger.info("Retrying in %d s: %s", delay, error)
        time.sleep(delay)
