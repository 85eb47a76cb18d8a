"""Choose and run the importer for a path."""

import logging
import os

from afleet.importers.report import ImportReport
from afleet.pack.errors import AfleetError, UsageError
lazy from afleet.importers import fleet_yaml
lazy from afleet.importers.agent_fleet import service as agent_fleet_service
lazy from afleet.importers.agent_fleet.openssl_vault import PassphraseCallback

MAX_PBKDF2_ROUNDS = 100_000_000

logger = logging.getLogger(__name__)


def import_path(
    root: str, path: str, get_passphrase: PassphraseCallback, rounds: int, dry_run: bool
) -> ImportReport:
    """Import `path`, a fleet.yaml or the directory of an Agent Fleet repo, into the fleet repo at `root`.

    `get_passphrase` and the PBKDF2 `rounds` apply to the vault of an Agent Fleet repo.
    """
    if os.path.isfile(path):
        report = fleet_yaml.import_fleet_yaml(root, path, dry_run)
    elif os.path.isdir(path):
        if not 0 < rounds <= MAX_PBKDF2_ROUNDS:
            raise UsageError(f"--rounds is {rounds}, but must be from 1 to {MAX_PBKDF2_ROUNDS:,}.")
        report = agent_fleet_service.import_agent_fleet(root, path, get_passphrase, rounds, dry_run)
    else:
        raise AfleetError(f"{path} is not a directory or a file. Name an Agent Fleet repo, or a fleet.yaml.")
    counts = {kind: len(names) for kind, names in report.added.items()}
    logger.info("import of %s (dry_run=%s): added %s, skipped %d", path, dry_run, counts, len(report.skipped))
    return report
