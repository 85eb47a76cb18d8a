import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import markers
from tests.support.machine import CHECKOUT, Machine
from tests.support.processes import kill_processes_in
from tests.support.setup_cache import CachedSetup, UncachedSetup, can_mount_overlay

pytest_plugins = [f"tests.support.fixtures.{name}" for name in ("fleet", "install", "sessions")]

SETUP_KEY = pytest.StashKey()
SYSTEM_PYTHON = "/usr/bin/python3"
REAL_HOME = Path(os.path.expanduser("~"))
WATCHED = (".claude/skills/fleet", ".claude/rules/fleet", ".config/afleet", ".local/state/afleet")


def stat_real_setup():
    return [(path, path.stat().st_mtime_ns) for name in WATCHED if (path := REAL_HOME / name).exists()]


def pytest_sessionstart(session):
    """Compile the pack once for the hooks' interpreter, so that each local deploy can copy the bytecode."""
    if not hasattr(session.config, "workerinput") and os.path.exists(SYSTEM_PYTHON):
        subprocess.run([SYSTEM_PYTHON, "-I", "-m", "compileall", "-qq", CHECKOUT / "src/afleet/pack"])


@pytest.hookimpl(tryfirst=True)  # before -m deselects by marker
def pytest_collection_modifyitems(items):
    for item in items:
        if markers.SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    # The longest test starts first, so that the others run beside it.
    items.sort(key=lambda item: item.path.name != "test_bare_debian.py")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    with markers.track_test(item):
        return (yield)


@pytest.fixture(autouse=True)
def protect_real_home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("in-process-home")))
    for name in list(os.environ):
        if name.startswith(("XDG_", "CLAUDE", "AFLEET_", "ANTHROPIC_")) and not name.startswith(
            "AFLEET_TEST_"
        ):
            monkeypatch.delenv(name)
    before = stat_real_setup()
    yield
    assert stat_real_setup() == before, "the test touched the real home"


@pytest.fixture(scope="session")
def setup_templates(tmp_path_factory):
    """The directory of each set-up that was built, or None if this user cannot mount an overlay."""
    return {} if can_mount_overlay(tmp_path_factory.mktemp("overlay-check")) else None


@pytest.fixture
def tmp_path(tmp_path, request, tmp_path_factory):
    """pytest's directory, except that all tests which use `setup_cache` get the same path."""
    templates = request.getfixturevalue("setup_templates") if "setup_cache" in request.fixturenames else None
    if templates is None:
        request.node.stash[SETUP_KEY] = UncachedSetup()
        yield tmp_path
        return
    setup = CachedSetup(tmp_path_factory.getbasetemp() / "cached-setup", tmp_path, templates)
    request.node.stash[SETUP_KEY] = setup
    yield setup.directory
    setup.close()


@pytest.fixture
def setup_cache(tmp_path, request):
    """A fixture passes its expensive steps to `setup_cache.run_step`, and later tests reuse the result."""
    return request.node.stash[SETUP_KEY]


@pytest.fixture
def new_machine(tmp_path):
    """Create an empty home in which afleet has never run."""
    homes = []

    def make(name, directory_name=None):
        homes.append(tmp_path.resolve() / (directory_name or name))
        return Machine(name, homes[-1])

    yield make
    kill_processes_in(homes)


@pytest.fixture(scope="session")
def initialized_home(tmp_path_factory):
    """A home after `afleet init`, for `machine` to copy."""
    laptop = Machine("laptop", tmp_path_factory.mktemp("initialized") / "laptop")
    laptop.run_afleet("init", laptop.repo, "--machine", "laptop")
    return laptop.home


@pytest.fixture
def machine(new_machine, initialized_home, request):
    """The machine `laptop`, with a new fleet repo at ~/fleet and nothing deployed."""

    def copy_home():
        laptop = new_machine("laptop")
        shutil.copytree(initialized_home, laptop.home, copy_function=shutil.copy, dirs_exist_ok=True)
        # This is the only file in which `afleet init` writes the home's path.
        config_path = laptop.home / ".config/afleet/machine.json"
        config = json.loads(config_path.read_text()) | {"repo": str(laptop.repo), "home": str(laptop.home)}
        config_path.write_text(json.dumps(config))
        laptop.run_git("update-index", "--refresh")

    request.node.stash[SETUP_KEY].run_step(copy_home)
    return new_machine("laptop")
