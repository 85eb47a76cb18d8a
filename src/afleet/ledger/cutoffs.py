"""Cutoffs: a removed machine's events are accepted only up to the clock that was recorded at its removal.

A cutoff names the fleet key that the removal added, and applies to batches under older keys. So it lapses if
the removal is undone, and does not affect a machine that later joins under the same name.
"""

from afleet.pack.ledger.store import Ledger
from afleet.pack.status import machines
from afleet.vault.fleet_key import Keyring


def get_cutoffs(ledger: Ledger, keyring: Keyring, key_name: str) -> dict[str, int]:
    """Return each removed machine's highest accepted clock, for a batch encrypted with `key_name`."""
    newer_keys = keyring.names[keyring.names.index(key_name) + 1 :]
    cutoffs: dict[str, int] = {}
    for machine, added_key_name, clock in machines.list_removals(ledger):
        if added_key_name in newer_keys:
            cutoffs[machine] = min(clock, cutoffs.get(machine, clock))
    return cutoffs


def list_machines_without_cutoff(ledger: Ledger, keyring: Keyring) -> list[str]:
    """Return the removed machines that have no cutoff yet."""
    return [
        name
        for name, key_name in keyring.removed.items()
        if name not in get_cutoffs(ledger, keyring, key_name)
    ]


def record_cutoff(ledger: Ledger, keyring: Keyring, machine: str) -> None:
    """Append the cutoff of `machine`. Call it once the ledger has everything that the machine published."""
    cutoff = {"name": machine, "key": keyring.current_name, "clock": ledger.get_last_clock(machine)}
    ledger.append(machines.REMOVED_KIND, cutoff)
