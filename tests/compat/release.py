"""Install the released commit, and read its files."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from functools import cache

from tests.support.machine import CHECKOUT, require_program, skip_unless_ci

COMMIT = "1487161"
# Library releases after COMMIT must not break its installation, so each dependency has an exact version.
CONSTRAINTS = CHECKOUT / "tests/compat/constraints.txt"


def run_git(*arguments):
    result = subprocess.run(["git", "-C", CHECKOUT, *arguments], capture_output=True)
    if result.returncode:
        skip_unless_ci(f"commit {COMMIT} is not readable; fetch the full history: {result.stderr.decode()}")
    return result.stdout


def read_released_file(path):
    return run_git("show", f"{COMMIT}:{path}").decode()


@cache
def install_release():
    """Return the bin directory of a cached installation of COMMIT, which does not run on Python 3.15."""
    python = os.path.realpath(require_program("python3.11"))
    digest = hashlib.sha256(CONSTRAINTS.read_bytes() + os.fsencode(python)).hexdigest()[:12]
    directory = (CHECKOUT / ".tools").resolve() / "releases" / f"{COMMIT}-{digest}"
    directory.parent.mkdir(parents=True, exist_ok=True)
    # xdist workers share the cache.
    with open(f"{directory}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (directory / ".complete").exists():
            shutil.rmtree(directory, ignore_errors=True)
            build_environment(directory, python)
            (directory / ".complete").touch()
    return directory / "venv/bin"


def build_environment(directory, python):
    source, venv, uv = directory / "source", directory / "venv", require_program("uv")
    source.mkdir(parents=True)
    subprocess.run(["tar", "-x", "-C", source], input=run_git("archive", COMMIT), check=True)
    install = ["pip", "install", "--python", venv, "--compile-bytecode", "--constraints", CONSTRAINTS, source]
    for arguments in (["venv", "--no-project", "--python", python, venv], install):
        environment = {"UV_SYSTEM_CERTS": "true", **os.environ}
        result = subprocess.run([uv, *arguments], cwd=source, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, f"cannot install commit {COMMIT}:\n{result.stderr}"
