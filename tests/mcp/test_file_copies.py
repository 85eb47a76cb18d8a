"""The file tools refuse to copy a file that contains a credential."""

import bz2
import gzip
import io
import lzma
import random
import tarfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from afleet.gateway import agents, files
from afleet.pack.credentials import contents, fingerprints
from afleet.pack.errors import AfleetError
from afleet.pack.paths import get_local_paths

PASSWORD = "Kx9mQ2" + "vL7pZq"
TEXT = f"host: db\npassword: {PASSWORD}\n"
CALLER = SimpleNamespace(agent_id="kid1")


def create_zip(data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("member", data)
    return buffer.getvalue()


def create_tar(data):
    buffer = io.BytesIO()
    entry = tarfile.TarInfo("member")
    entry.size = len(data)
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


ENCODERS = {
    "text": str.encode,
    "utf-16": lambda text: text.encode("utf-16"),
    "binary": lambda text: b"\0\xff" + text.encode() + b"\0",
    "chunk boundary": lambda text: b"\n" * (contents.CHUNK_SIZE - 22) + text.encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode(), preset=0),
    "gzip in tar": lambda text: create_tar(gzip.compress(text.encode())),
    "gzip in zip": lambda text: create_zip(gzip.compress(text.encode())),
}


@pytest.fixture
def source_path(tmp_path, monkeypatch):
    monkeypatch.setattr(agents, "get_agent_directory", lambda caller, agent: str(tmp_path))
    return tmp_path / "report"


def assert_copy_is_refused(source_path, reason):
    with pytest.raises(AfleetError, match=reason) as error:
        files.copy_to_exchange(CALLER, "kid", source_path.name, overwrite=False)
    with pytest.raises(AfleetError, match=reason):
        files.send_file(CALLER, "", "copy", text=None, source=source_path.name, overwrite=False)
    assert PASSWORD not in str(error.value)
    assert list(Path(get_local_paths().exchange).iterdir()) == []


@pytest.mark.parametrize("encoding", ENCODERS)
def test_file_with_a_credential_is_not_copied(source_path, encoding):
    source_path.write_bytes(ENCODERS[encoding](TEXT))
    assert_copy_is_refused(source_path, "looks like a credential")


@pytest.mark.parametrize("encoding", ENCODERS)
def test_file_without_a_credential_is_copied_unchanged(source_path, encoding):
    data = ENCODERS[encoding]("host: db\npassword: ${DB_PASSWORD}\n")
    source_path.write_bytes(data)
    copy_path = files.copy_to_exchange(CALLER, "kid", source_path.name, overwrite=False)
    assert Path(copy_path).read_bytes() == data


def test_random_bytes_are_no_credential():
    assert not contents.has_credential(random.Random(0).randbytes(500_000))


def test_short_vault_value_in_a_binary_file_is_not_copied(source_path):
    fingerprints.add_values(get_local_paths().config, {"db": b"otter42"})
    source_path.write_bytes(b"\0otter42\0")
    assert_copy_is_refused(source_path, "looks like a credential")


@pytest.mark.parametrize("data", [gzip.compress(TEXT.encode())[:-9], b"PK\3\4\0", b"7z\xbc\xaf\x27\x1c\0"])
def test_unreadable_archive_is_not_copied(source_path, data):
    source_path.write_bytes(data)
    assert_copy_is_refused(source_path, "cannot be checked")


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_EXPANDED_BYTES", 99), ("TIMEOUT_SECONDS", -1), ("MAX_ARCHIVE_DEPTH", 0)]
)
def test_file_over_a_scan_limit_is_not_copied(source_path, monkeypatch, limit, value):
    monkeypatch.setattr(contents, limit, value)
    source_path.write_bytes(gzip.compress(b"a" * 100))
    assert_copy_is_refused(source_path, "cannot be checked")
