"""Flag files from which shell scripts and the status line read mail state without opening the database."""

from __future__ import annotations

from .. import files

# These paths are below the state directory.
UNACKNOWLEDGED_COUNTS_FILE = (
    "/ledger/mail/waiting"  # a line `ADDRESS COUNT` for each address with unacknowledged mail
)
QUIET_FLAGS_DIRECTORY = (
    "/ledger/mail/quiet"  # holds an empty file for each session that has no mail to receive
)


def read_unacknowledged_counts(state_directory: str) -> dict[str, int]:
    """Return the number of unacknowledged messages for each address, such as `project:shop`."""
    lines = (files.read_file(state_directory + UNACKNOWLEDGED_COUNTS_FILE) or b"").decode().splitlines()
    return {address: int(count) for address, _, count in (line.rpartition(" ") for line in lines)}


def write_unacknowledged_counts(state_directory: str, counts: dict[str, int]) -> None:
    data = "".join(f"{address} {count}\n" for address, count in counts.items()).encode()
    if data != (files.read_file(state_directory + UNACKNOWLEDGED_COUNTS_FILE) or b""):
        files.write_private(state_directory + UNACKNOWLEDGED_COUNTS_FILE, data)
