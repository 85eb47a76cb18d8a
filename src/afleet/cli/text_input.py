"""Text from arguments and standard input, which must be UTF-8 so that it is stored unchanged."""

import codecs
import os
import sys

from afleet.pack.errors import AfleetError, UsageError
lazy from afleet.pack.mail.commands import MAX_MESSAGE_BYTES


def read_stdin_text(byte_limit: int) -> str:
    """Longer input is truncated to more than `byte_limit` bytes, so that the caller refuses its size."""
    read_size = byte_limit + 8  # a BOM and an incomplete last character do not count
    data = sys.stdin.buffer.read(read_size)
    return _decode_text(data, "Standard input", is_complete=len(data) < read_size).removeprefix("\ufeff")


def join_arguments(arguments: list[str], label: str = "The text") -> str:
    text = " ".join(arguments)
    return _decode_text(os.fsencode(text), label) if _has_surrogates(text) else text


def _has_surrogates(text: str) -> bool:
    """Python maps each undecodable byte of an argument to a lone surrogate."""
    return any("\udc80" <= character <= "\udcff" for character in text)


def _decode_text(data: bytes, label: str, is_complete: bool = True) -> str:
    try:
        return codecs.getincrementaldecoder("utf-8")().decode(data, final=is_complete)
    except UnicodeDecodeError as error:
        raise AfleetError(
            f"{label} is not UTF-8 (byte {data[error.start]:#04x} at offset {error.start}), so nothing was "
            "stored. Convert it, as with `iconv -f latin1 -t utf-8`."
        ) from None


def read_message_text(arguments: list[str]) -> str:
    """Return a message's text from `arguments`, or from standard input if they are `-` or empty."""
    if arguments not in ([], ["-"]):
        return join_arguments(arguments)
    if not arguments and sys.stdin.isatty():
        raise UsageError("There is no text. Give it in quotes, or pipe it in.")
    return read_stdin_text(MAX_MESSAGE_BYTES)
