"""A deploy copies the installed pack's bytecode where it is valid, and compiles the rest."""

import os
import py_compile
import shutil
import sys
from importlib.util import cache_from_source
from pathlib import Path

import pytest

from afleet.pack import files
from afleet.pack.converge import bytecode
from tests.support.machine import CHECKOUT

SOURCE = "def fail():\n    raise ValueError\n"
INVALID_NAMES = ("edited", "stale", "other_magic", "uncompiled", "not_installed")


def test_only_valid_bytecode_of_identical_source_is_copied(new_machine, monkeypatch):
    machine = new_machine("laptop")
    installed, deployed = {}, {}
    for name in ("same", *INVALID_NAMES):
        installed[name] = machine.write(f"installed/{name}.py", SOURCE)
        os.utime(installed[name], (1, 1))
        py_compile.compile(installed[name], invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
        deployed[name] = machine.write(f"pack/{name}.py", SOURCE, 0o640)
    deployed["edited"].write_text(SOURCE.replace("fail", "stop"))
    os.utime(installed["stale"], (2, 2))
    other_magic = Path(cache_from_source(installed["other_magic"]))
    other_magic.write_bytes(b"\0\0" + other_magic.read_bytes()[2:])
    os.unlink(cache_from_source(installed["uncompiled"]))
    installed["not_installed"].unlink()
    monkeypatch.setattr(files, "__file__", str(machine.home / "installed/files.py"))
    pack, paths = str(machine.home / "pack"), list(map(str, deployed.values()))

    assert bytecode.copy_installed_bytecode("/no/such/python", pack, paths) == paths
    assert bytecode.copy_installed_bytecode(sys.executable, pack, paths) == paths[1:]

    [copy] = (machine.home / "pack/__pycache__").iterdir()
    assert copy.stat().st_mode & 0o777 == 0o640
    result = machine.run(sys.executable, "-SBvc", "import same; same.fail()", cwd=pack, expected_exit_code=1)
    assert f"{copy} matches {deployed['same']}" in result.stderr
    assert f'File "{deployed["same"]}", line 2, in fail' in result.stderr


@pytest.mark.slow
def test_damaged_installed_bytecode_fails_the_deploy_until_forced(machine):
    installation = machine.home / "installation"
    for name in ("src", "hooks", "layers", "overlays"):
        if (CHECKOUT / name).exists():
            shutil.copytree(CHECKOUT / name, installation / name)
    # Only the hooks import this module.
    for path in installation.glob("src/afleet/pack/hooks/__pycache__/probe.*.pyc"):
        path.write_bytes(path.read_bytes()[:40])
    machine.env["PYTHONPATH"] = str(installation / "src")
    output = machine.run_afleet("deploy", expected_exit_code=1).stdout
    assert "EOFError" in output
    assert "deploy --force" in output
    machine.run_afleet("deploy", "--force")
    machine.run_afleet("status")
