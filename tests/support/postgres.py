"""A real, throwaway PostgreSQL server on a free loopback port."""

import glob
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg
import pytest

from afleet.ledger.postgresql_config import URL_SECRET_NAME
from afleet.pack.ledger import exchange_trigger
from tests.support.machine import skip_unless_ci


class Postgres:
    """For a `with` block. `use(machine)` makes it the server of that machine's fleet."""

    def __init__(self):
        initdb_paths = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb")) or [shutil.which("initdb")]
        self.bin = Path(initdb_paths[-1] or skip_unless_ci("PostgreSQL is not installed")).parent
        self.password = secrets.token_hex(12)
        self.process = None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"postgresql://afleet:{self.password}@127.0.0.1:{self.port}/postgres"

    def __enter__(self):
        # PostgreSQL refuses to run as root, and another user cannot enter pytest's directories.
        self.directory = Path(tempfile.mkdtemp(prefix="afleet-pg-"))
        self.options = {"cwd": self.directory, "env": {"LANG": "C.UTF-8"}, "stdout": subprocess.DEVNULL}
        if os.getuid() == 0:
            user = pwd.getpwnam("nobody")
            os.chown(self.directory, user.pw_uid, user.pw_gid)
            self.options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        (self.directory / "password").write_text(self.password)
        (self.directory / "password").chmod(0o644)
        flags = ["--no-sync", "--username=afleet", "--pwfile=password", "--auth=scram-sha-256"]
        subprocess.run([self.bin / "initdb", *flags, "data"], check=True, **self.options)
        self.start()
        return self

    def __exit__(self, *exception):
        self._terminate(signal.SIGQUIT)
        shutil.rmtree(self.directory)

    def start(self):
        command = [self.bin / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        deadline = time.monotonic() + 60
        while True:
            # After a kill it refuses to start until the last of the old processes has gone.
            if not self.process or self.process.poll() is not None:
                self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self.options)
            try:
                self.sql("SELECT 1")
                return
            except psycopg.OperationalError:
                assert time.monotonic() < deadline, "PostgreSQL did not start"
                time.sleep(0.05)

    def kill(self):
        """SIGKILL for the server and each connection's process. `start` brings it back with its data."""
        for (pid,) in self.sql("SELECT pid FROM pg_stat_activity WHERE pid != pg_backend_pid()"):
            self.process.send_signal(signal.SIGSTOP)  # or it would restart them
            try:
                os.kill(pid, signal.SIGKILL)
            except ProcessLookupError:
                pass
        self._terminate(signal.SIGKILL)

    def _terminate(self, signal_number):
        self.process.send_signal(signal_number)
        self.process.wait()

    def sql(self, statement):
        with psycopg.connect(self.url, autocommit=True, connect_timeout=10) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def use(self, machine, *others):
        """The machines need a git remote. Call `stop_live` for each when done."""
        machine.run_afleet("secret", "set", URL_SECRET_NAME, input=self.url)
        for member in (machine, *others):
            member.run_afleet("sync")


def stop_live(machine):
    """End the live loop that a send or a session started in this home, and let no other start."""
    for path in machine.repo.glob(f"secrets/{URL_SECRET_NAME}.*"):
        path.unlink()
    deadline = time.monotonic() + 30
    while exchange_trigger.wake_live_loop(str(machine.state)):
        assert time.monotonic() < deadline, "the live loop did not end"
        time.sleep(0.05)


@pytest.fixture
def postgres():
    with Postgres() as server:
        yield server
