"""Search all of a file's bytes for a credential: text, the strings of a binary, an archive's members.

`may_contain_credential` is unsuitable for refusing a file, because it is true for most large binaries.
"""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import re
import tarfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

from . import CERTAIN, find_spans

CHUNK_SIZE = 256 * 1024  # characters between two checks of the deadline
OVERLAP_SIZE = 8 * 1024  # characters; more than a private key block
MAX_EXPANDED_BYTES = 100_000_000  # bytes, over all members
MAX_ARCHIVE_DEPTH = 4  # archives inside archives
TIMEOUT_SECONDS = 30  # seconds; the MCP server ends a call after 49
MIN_LABELLED_LENGTH = 12  # a shorter string in a binary matches a label by chance
_STRING = re.compile(r"[^\x00-\x08\x0e-\x1a\x1c-\x1f\ufffd]{6,}")
_UNSUPPORTED_SIGNATURES = (b"7z\xbc\xaf\x27\x1c", b"Rar!\x1a\x07", b"\x28\xb5\x2f\xfd", b"\x04\x22\x4d\x18")
# zipfile raises RuntimeError for an encrypted member and for an unknown compression method.
_ARCHIVE_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
)


class ScanError(Exception):
    """Part of the data was not scanned. The message gives the reason."""


def has_credential(data: bytes) -> bool:
    """Return whether `data` contains a value that masking would replace, or raise `ScanError`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    for member in _expand_archives(data):
        text = member.decode("utf-16" if member[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8", "replace")
        is_binary = "\0" in text
        for offset in range(0, len(text), CHUNK_SIZE):
            if time.monotonic() > deadline:
                raise ScanError(f"the scan takes over {TIMEOUT_SECONDS} seconds")
            chunk = text[offset : offset + CHUNK_SIZE + OVERLAP_SIZE]
            has_match = _scan_strings(chunk) if is_binary else bool(find_spans(chunk))
            if has_match:
                return True
    return False


def _scan_strings(chunk: str) -> bool:
    strings = _STRING.findall(chunk)
    long_strings = [string for string in strings if len(string) >= MIN_LABELLED_LENGTH]
    return bool(find_spans("\n".join(strings), CERTAIN) or find_spans("\n".join(long_strings)))


def _expand_archives(data: bytes) -> Iterator[bytes]:
    """Yield `data` and, recursively, the decompressed members in it."""
    pending = [(data, 0)]
    remaining_size = MAX_EXPANDED_BYTES
    while pending:
        data, depth = pending.pop()
        if depth > MAX_ARCHIVE_DEPTH:
            raise ScanError(f"it nests over {MAX_ARCHIVE_DEPTH} archives")
        yield data
        try:
            for stream in _open_members(data):
                with stream:
                    member = stream.read(remaining_size + 1)
                remaining_size -= len(member)
                if remaining_size < 0:
                    raise ScanError(f"it expands to over {MAX_EXPANDED_BYTES:,} bytes")
                pending.append((member, depth + 1))
        except _ARCHIVE_ERRORS as error:
            raise ScanError("it is a damaged or encrypted archive") from error


def _open_members(data: bytes) -> Iterator[IO[bytes] | io.BufferedIOBase]:
    stream = io.BytesIO(data)
    if data.startswith(_UNSUPPORTED_SIGNATURES):
        raise ScanError("its compression format is none of gzip, bzip2, xz and zip")
    if data.startswith(b"\x1f\x8b"):
        yield gzip.GzipFile(fileobj=stream)
    elif re.match(rb"BZh\d1AY&SY", data):
        yield bz2.BZ2File(stream)
    elif data.startswith(b"\xfd7zXZ\0"):
        yield lzma.LZMAFile(stream)  # noqa: SIM115 (the caller closes it)
    elif data.startswith(b"PK\3\4"):
        with zipfile.ZipFile(stream) as archive:
            yield from map(archive.open, archive.infolist())
    elif data[257:262] == b"ustar" and b"\0" in data[:257]:
        with tarfile.open(fileobj=stream, mode="r:") as tar_archive:
            streams = (tar_archive.extractfile(entry) for entry in tar_archive if entry.isfile())
            yield from filter(None, streams)
