"""Shared steps of the installation tests."""

import os
import shutil
from pathlib import Path

from tests.support.machine import CHECKOUT, require_program, skip_unless_ci

VENV = ".local/share/afleet/venv"
CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "PIP_CERT", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def get_python(version):
    """Return the real path of the relocatable Python `version` that check.sh installs."""
    path = CHECKOUT / f".tools/bin/python{version}"
    if not path.exists():
        skip_unless_ci(f"{path} is missing; ./check.sh installs it")
    return path.resolve()


def copy_python(version, prefix):
    """Create a separate installation of Python `version` in `prefix`, and return its versioned executable."""
    original = get_python(version)
    library = prefix / f"lib/python{version}"
    library.mkdir(parents=True)
    for entry in (original.parents[1] / "lib").glob("*.so*"):
        (prefix / "lib" / entry.name).symlink_to(entry)
    for entry in (original.parents[1] / "lib" / library.name).iterdir():
        (library / entry.name).symlink_to(entry)
    (prefix / "bin").mkdir()
    (prefix / "bin/python3").symlink_to(original.name)
    return Path(shutil.copy(original, prefix / "bin"))


def get_certificate_variables():
    return {name: os.environ[name] for name in CERTIFICATES if name in os.environ}


def add_uv(machine):
    """Put uv on the PATH of `machine`, which spares a test the download."""
    (machine.home / "tools").mkdir()
    (machine.home / "tools/uv").symlink_to(require_program("uv"))
    machine.env["PATH"] += f":{machine.home}/tools"


def build_wheel(machine, clone):
    # uv builds the wheel from the source distribution, so this covers both.
    machine.run(require_program("uv"), "build", "--python", get_python("3.15"), "--out-dir", "dist", clone)
    return next((machine.home / "dist").glob("*.whl"))


def create_git_url(machine, clone):
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Release"]):
        machine.run_git(*step, cwd=clone)
    return f"git+{clone.as_uri()}"
