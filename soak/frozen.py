"""An installed wheel, so that edits to the checkout cannot reach a run."""

import subprocess
import sys
import sysconfig

from tests.support.machine import CHECKOUT, require_program

NEXT_VERSION = "99.0"
# libfaketime 0.9.10 breaks the absolute deadline that Python's sleep uses.
SLEEP = (
    "import os, time; 'FAKETIME' in os.environ and "
    "setattr(time, 'sleep', lambda seconds: __import__('select').select([], [], [], seconds))\n"
)


def run_uv(*arguments):
    subprocess.run([require_program("uv"), "--quiet", *arguments], check=True)


def install_wheel(base, source, with_next):
    """Return the new environment's Python. `with_next` also builds a later release, in base/next."""
    head = base / "head"
    venv = base / "venv"
    head.mkdir()
    archive = subprocess.check_output(["git", "archive", "HEAD"], cwd=CHECKOUT)
    subprocess.run(["tar", "-x", "-C", head], input=archive, check=True)
    run_uv("build", "--wheel", "--out-dir", base / "now", source or head)
    run_uv("venv", "--python", sys.executable, venv)
    [wheel] = base.glob("now/*.whl")
    run_uv("pip", "install", "--python", venv, "--no-deps", "--compile-bytecode", "--link-mode=copy", wheel)
    # Reuse this environment's dependencies. Python reads no .pth files in a directory that one names.
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib") + "\n")
    (packages / "sleep.pth").write_text(SLEEP)
    if with_next:
        (head / "src/afleet/__init__.py").write_text(f'__version__ = "{NEXT_VERSION}"\n')
        run_uv("build", "--wheel", "--out-dir", base / "next", head)
    return venv / "bin/python"
