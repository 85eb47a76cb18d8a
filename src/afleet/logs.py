"""Destinations for the `afleet` loggers: stderr with `--debug`, and a file in unattended processes.

Modules log at DEBUG and INFO, which print nothing by default. Importing `logging` takes longer than a listing
does, so the modules that listings and a deploy with nothing to do import have no logger.
"""

import contextlib
import logging
import os
from collections.abc import Iterator
from logging.handlers import RotatingFileHandler
from typing import override

from afleet.pack.credentials import mask_credentials
from afleet.pack.errors import AfleetError
from afleet.pack.paths import get_local_paths

LOG_DIRECTORY = "/logs"  # below the state directory
MAX_LOG_BYTES = 2**20  # for each of NAME.log and NAME.log.1
MAX_RECORD_LENGTH = 10_000

logger = logging.getLogger("afleet")


class MaskingFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(process)d %(levelname)s %(name)s: %(message)s")

    @override
    def format(self, record: logging.LogRecord) -> str:
        # Truncating first could cut a credential down to a form that the detector does not recognize.
        return mask_credentials(super().format(record))[:MAX_RECORD_LENGTH]


class _LogFileHandler(RotatingFileHandler):
    @override
    def handleError(self, record: logging.LogRecord) -> None:
        """Drop the record: the default prints its arguments, unmasked, to stderr."""


def enable_debug_output() -> None:
    _add_handler(logging.StreamHandler(), logging.DEBUG)


@contextlib.contextmanager
def log_to_file(name: str) -> Iterator[None]:
    """Append INFO records, and any exception that ends the block, to logs/`name`.log."""
    directory = get_local_paths().state + LOG_DIRECTORY
    with contextlib.suppress(OSError):  # the process does its work even if it cannot log
        os.makedirs(directory, 0o700, exist_ok=True)
    handler = _LogFileHandler(
        f"{directory}/{name}.log",
        maxBytes=MAX_LOG_BYTES,
        backupCount=1,
        encoding="utf-8",
        delay=True,
        errors="backslashreplace",
    )
    _add_handler(handler, logging.INFO)
    try:
        yield
    except Exception as error:
        logger.error("%s failed: %s", name, error, exc_info=not isinstance(error, AfleetError))
        raise
    finally:
        logger.removeHandler(handler)
        with contextlib.suppress(OSError):  # a full disk fails the last flush
            handler.close()


def _add_handler(handler: logging.Handler, level: int) -> None:
    handler.setFormatter(MaskingFormatter())
    handler.setLevel(level)
    logger.addHandler(handler)
    logger.setLevel(min(level, logger.getEffectiveLevel()))
    logger.propagate = False  # a library's handler on the root logger would not mask
