"""Which interpreter scripts/bootstrap.sh builds an environment on, and what that environment survives."""

import hashlib
import platform
import shutil
import sys
import tarfile

import pytest

from tests.end_to_end.install.helpers import add_uv, copy_python, get_python
from tests.support.machine import CHECKOUT

SCRIPT = 'set -eu; . "$1/scripts/bootstrap.sh"; ensure_uv "$HOME/uv"; ensure_venv "$HOME/venv"'


@pytest.fixture
def account(clean_machine):
    add_uv(clean_machine)
    del clean_machine.env["AFLEET_PYTHON"]
    return clean_machine


def create_venv(machine, python=None, expected_exit_code=0):
    env = {"AFLEET_PYTHON": str(python)} if python else {}
    return machine.run("sh", "-c", SCRIPT, "sh", CHECKOUT, env=env, expected_exit_code=expected_exit_code)


def query_venv(machine, expression):
    code = f"import os, ssl, sys; print({expression})"
    return machine.run(machine.home / "venv/bin/python", "-c", code).stdout.strip()


def test_venv_survives_the_replacement_of_python3(account, tmp_path):
    python3 = copy_python("3.15", tmp_path / "usr").with_name("python3")
    create_venv(account, python3)
    python3.unlink()
    python3.symlink_to(get_python("3.11"))
    assert query_venv(account, "sys.version_info[:2]") == "(3, 15)"


def test_venv_survives_a_homebrew_patch_upgrade(account, tmp_path):
    cellar = tmp_path / "brew/Cellar/python@3.15"
    link = tmp_path / "brew/opt/python@3.15"
    python = copy_python("3.15", cellar / "3.15.0")
    link.parent.mkdir()
    link.symlink_to(cellar / "3.15.0")
    create_venv(account, python)
    (cellar / "3.15.0").rename(cellar / "3.15.1")
    link.unlink()
    link.symlink_to(cellar / "3.15.1")
    assert query_venv(account, "os.path.realpath(sys.base_prefix)") == str(cellar / "3.15.1")


def test_venv_survives_a_shim_that_selects_another_version(account):
    shim = account.write("shims/python3.15", f'#!/bin/sh\nexec "{get_python("3.15")}" "$@"\n', 0o755)
    create_venv(account, shim)
    shim.write_text("#!/bin/sh\nexit 127\n")
    assert query_venv(account, "sys.version_info[:2]") == "(3, 15)"


def test_old_venv_is_replaced_only_once_a_suitable_python_is_found(account):
    account.run("uv", "venv", "--python", get_python("3.11"), "venv")
    assert "is not a Python 3.15" in create_venv(account, get_python("3.9"), expected_exit_code=1).stderr
    assert query_venv(account, "sys.version_info[:2]") == "(3, 11)"
    create_venv(account, get_python("3.15"))
    assert query_venv(account, "sys.version_info[:2]") == "(3, 15)"


def test_installed_python_is_the_fallback_when_the_download_fails(account):
    account.env["PATH"] += f":{get_python('3.15').parent}"
    assert "python3.15, which must stay installed" in create_venv(account).stderr
    assert query_venv(account, "sys.version_info[:2]") == "(3, 15)"


def publish_python(machine, archive, patch):
    """Make `archive` the only download that uv knows, as Python 3.15.`patch`."""
    entry = {
        "name": "cpython",
        "arch": {"family": platform.machine(), "variant": None},
        "os": "linux",
        "libc": "gnu",
        "major": 3,
        "minor": 15,
        "patch": patch,
        "prerelease": "",
        "url": archive.as_uri(),
        "sha256": hashlib.sha256(archive.read_bytes()).hexdigest(),
        "variant": None,
    }
    downloads = machine.write("downloads.json", {f"cpython-3.15.{patch}": entry})
    machine.env |= {"UV_PYTHON_DOWNLOADS_JSON_URL": str(downloads), "UV_PYTHON_DOWNLOADS": "automatic"}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the mirror describes a Linux build")
def test_downloaded_python_is_preferred_and_the_venv_follows_its_patch_upgrade(account, tmp_path):
    prefix = get_python("3.15").parents[1]
    archive = tmp_path / "python.tar.gz"
    with tarfile.open(archive, "w:gz", compresslevel=0, dereference=True) as tar:
        libraries = [*prefix.glob("lib/libssl.so.*"), *prefix.glob("lib/libcrypto.so.*")]
        for path in (prefix / "bin/python3.15", prefix / "lib/python3.15", *libraries):
            tar.add(
                path,
                f"python/{path.relative_to(prefix)}",
                filter=lambda entry: None if entry.name.endswith(("__pycache__", "site-packages")) else entry,
            )
    managed = account.home / ".local/share/uv/python"
    account.env |= {"PATH": f"{account.env['PATH']}:{prefix}/bin", "UV_CACHE_DIR": str(tmp_path / "cache")}
    publish_python(account, archive, patch=0)
    create_venv(account)
    [first] = managed.glob("cpython-3.15.0-*")
    assert query_venv(account, "os.path.realpath(sys.base_prefix)") == str(first)

    publish_python(account, archive, patch=1)
    account.run("uv", "python", "upgrade", "3.15")
    shutil.rmtree(first)
    assert "/cpython-3.15.1-" in query_venv(account, "os.path.realpath(sys.base_prefix)")
