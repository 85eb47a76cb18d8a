"""Build an expensive set-up once, and give each test a copy-on-write view of it.

A copy would not do: afleet records absolute paths, inodes and change times, and treats a copied ledger as a
new origin. An overlay mount at the path where the set-up was built preserves all three.
"""

import gc
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.machine import build_environment
from tests.support.processes import list_processes_in
from tests.support.waiting import wait_until


def mount_overlay(template, layer_parent, mount_point):
    """Mount `template` at `mount_point`, and return the new directory that receives the changes."""
    layer = Path(tempfile.mkdtemp(dir=layer_parent))
    for name in ("upper", "work"):
        (layer / name).mkdir()
    # redirect_dir allows renaming a directory. index preserves hard links, which a local `git clone` checks.
    options = f"lowerdir={template},upperdir={layer}/upper,workdir={layer}/work,redirect_dir=on,index=on"
    command = ["mount", "-t", "overlay", "-o", options, "overlay", mount_point]
    subprocess.run(command, check=True, capture_output=True)
    return layer / "upper"


def unmount(mount_point):
    subprocess.run(["umount", "--lazy", mount_point], check=True)


def can_mount_overlay(directory):
    """Return whether this user can mount an overlay in `directory` that preserves a changed file's inode."""
    template, mount_point = directory / "template", directory / "mount"
    for path in (template, mount_point):
        path.mkdir()
    (template / "file").touch()
    (template / "link").hardlink_to(template / "file")
    try:
        mount_overlay(template, directory, mount_point)
    except OSError, subprocess.CalledProcessError:
        return False
    try:
        (mount_point / "file").write_text("changed")
        return (mount_point / "file").stat().st_ino == (template / "file").stat().st_ino
    finally:
        unmount(mount_point)


class UncachedSetup:
    """Runs each step of a set-up in every test."""

    def run_step(self, step, *machines):
        step()


class CachedSetup:
    """The set-up of one test in `directory`. All tests share `directory` and the `templates` dictionary."""

    def __init__(self, directory, layer_parent, templates):
        self.directory = directory
        self._layer_parent = layer_parent
        self._templates = templates
        self._steps = []
        self._changes_directory = directory
        self._is_cacheable = True
        # Closing an earlier test's SQLite connection later would delete this test's -wal file, by its path.
        gc.collect()
        directory.mkdir()

    def run_step(self, step, *machines):
        """Call `step`, or mount its earlier result if the test has changed nothing between the steps.

        `step` takes no arguments, does the same in every test, and writes only below `directory`.
        `machines` are the existing machines on which it runs commands.
        """
        has_custom_environment = any(machine.env != build_environment(machine.home) for machine in machines)
        if has_custom_environment or any(self._changes_directory.iterdir()):
            self._is_cacheable = False
        if not self._is_cacheable:
            step()
            return
        self._steps.append(step)
        self._unmount()
        key = tuple(step.__code__ for step in self._steps)
        if key not in self._templates:
            self._templates[key] = self._build_template()
        self._changes_directory = mount_overlay(self._templates[key], self._layer_parent, self.directory)

    def close(self):
        """Free `directory` for the next test. This test's changes stay in `layer_parent`."""
        self._unmount()
        shutil.move(self.directory, self._layer_parent)

    def _build_template(self):
        # All steps run again, because a file in a stack of layers would change its inode.
        for step in self._steps:
            step()
        wait_until(lambda: not list_processes_in(self.directory.iterdir()))
        template = self.directory.rename(self.directory.with_name(f"template{len(self._templates)}"))
        self.directory.mkdir()
        return template

    def _unmount(self):
        if self._changes_directory != self.directory:
            unmount(self.directory)
            self._changes_directory = self.directory
