"""Open this machine's ledger, and schedule the exchange of its events."""

from __future__ import annotations

from ..paths import get_local_paths
from .store import Ledger

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..hook_config import HookConfig

HOOK_BUSY_TIMEOUT_SECONDS = 3  # the wait for another writer must end before the hook's deadline


def open_ledger_for_hook(config: HookConfig) -> Ledger:
    return Ledger(config["places"]["state"], config["machine"], timeout=HOOK_BUSY_TIMEOUT_SECONDS)


def open_ledger() -> Ledger:
    from .. import machine_config

    return Ledger(get_local_paths().state, machine_config.get_machine_name())


def schedule_exchange(config: HookConfig | None = None) -> None:
    """Publish and fetch events in a background process. Call it after the ledger commit."""
    from . import exchange_trigger

    exchange_trigger.start_exchange_process(config)


def is_published(ledger: Ledger, origin: str, seq: int) -> bool:
    """Return whether the event (`origin`, `seq`) has left the machine that created it."""
    return origin != ledger.get("origin") or 0 < seq <= get_published_seq(ledger, origin)


def get_published_seq(ledger: Ledger, origin: str) -> int:
    """Return the highest sequence number of `origin` that a transport or a relaying machine has received."""
    return int(max(ledger.get(f"published {origin}", 0), ledger.get(f"relayed {origin}", 0)))
