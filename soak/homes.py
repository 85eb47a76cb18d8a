"""The soak's machines: scratch homes, here or behind a loopback sshd."""

import contextlib
import os
import shlex
import subprocess

from tests.end_to_end.install.helpers import CERTIFICATES
from tests.support.claude import CLAUDE
from tests.support.machine import BIN, GITCONFIG, Machine, require_program

COMMAND_SECONDS = 300


class Home(Machine):
    def __init__(self, name, home):
        super().__init__(name, home)
        self.env["PATH"] = f"{home}/.local/bin:{BIN}:{CLAUDE.parent}:/usr/bin:/bin"
        self.env.update(
            {name: os.environ[name] for name in (*CERTIFICATES, "UV_CACHE_DIR") if name in os.environ}
        )

    def run(self, *command, **options):
        return super().run("timeout", "--foreground", "-k5", COMMAND_SECONDS, *command, **options)

    def run_afleet(self, *arguments, **options):
        return self.run("afleet", *arguments, **options)  # from PATH, where an upgrade puts the new one

    @contextlib.contextmanager
    def shift_clock(self, offset):
        """Everything that starts meanwhile sees the time moved by `offset`, such as "-400d"."""
        library = self.run(require_program("faketime"), "-f", "+0", "printenv", "LD_PRELOAD").stdout.strip()
        original_env = self.env
        self.env = {
            **original_env,
            "LD_PRELOAD": library,
            "FAKETIME": offset,
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }
        try:
            yield
        finally:
            self.env = original_env

    @contextlib.contextmanager
    def fill_disk(self):
        """For a home that is a tmpfs."""
        disk = os.statvfs(self.home)
        used = (disk.f_blocks - disk.f_bfree) * disk.f_frsize
        resize_tmpfs(self.home, used + 2**20)
        try:
            self.run("dd", "if=/dev/zero", "of=ballast", "bs=4096", "count=4096", expected_exit_code=1)
            assert os.statvfs(self.home).f_bavail == 0, "the disk did not fill"
            yield
        finally:
            (self.home / "ballast").unlink()
            resize_tmpfs(self.home, disk.f_blocks * disk.f_frsize)


def mount_tmpfs(directory):
    directory.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1g,mode=755", "tmpfs", directory], check=True)


def resize_tmpfs(directory, size):
    subprocess.run(["mount", "-o", f"remount,size={size}", directory], check=True)


class SshHome(Home):
    """Its commands run through sshd, as its own user. It has no access to the remote."""

    def __init__(self, name, host):
        self.host = host
        super().__init__(name, host.home)
        self.write(".gitconfig", GITCONFIG)
        # Deploys install no software here, so the machine has the frozen afleet.
        self.run("sh", "-c", 'mkdir -p .local/bin && ln -s "$0" .local/bin/', BIN / "afleet")
        temporary = host.directory / "client-tmp"
        temporary.mkdir()
        os.chown(temporary, host.uid, -1)

    def write(self, path, content, mode=None):
        written = super().write(path, content, mode)
        return self.host.write(written, written.read_bytes())

    def run(self, *command, cwd=None, env=None, **options):
        variables = [f"{name}={value}" for name, value in {**self.env, **(env or {})}.items()]
        line = shlex.join(map(str, ["env", "-i", "-C", cwd or self.home, *variables, *command]))
        return super().run(
            "ssh", "-F", self.host.config, "-o", "BatchMode=yes", self.host.name, line, **options
        )
