"""A backend's subprocess, which never outlives the runner."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator
from typing import IO

from afleet import json_lines
from afleet.agents.backends.protocol import Conversation
from afleet.pack.credentials import mask_credentials
from afleet.pack.errors import AfleetError
from afleet.pack.json_types import JsonObject

# Kills its own process group when stdin closes, which also happens if the runner gets SIGKILL.
# Otherwise two clients could work on one message.
WATCHDOG_SCRIPT = 'trap "" TERM; read -r _; kill -s TERM 0; sleep 2; kill -s KILL 0'
MAX_SCANNED_STDERR_BYTES = 10_000  # masked before truncation, since a truncated token is not recognized
MAX_REPORTED_STDERR_LENGTH = 1000
CLOSE_TIMEOUT_SECONDS = 3


class WatchedProcess:
    """A subprocess in the process group of a watchdog process that terminates it."""

    def __init__(self, argv: list[str], cwd: str, stdin: IO[bytes] | int) -> None:
        self._name = argv[0]
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        # It starts first, so that there is no moment in which the program runs without it.
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", WATCHDOG_SCRIPT],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            process_group=0,
        )
        try:
            self.child = subprocess.Popen(
                argv,
                cwd=cwd,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=self._stderr,
                process_group=self._watchdog.pid,
            )
        except OSError as error:
            self._watchdog.kill()
            self._watchdog.communicate()
            raise AfleetError(f"`{self._name}` could not be started in {cwd}: {error.strerror}.") from None
        assert self.child.stdout
        assert self._watchdog.stdin
        self.stdout = self.child.stdout
        self._watchdog_stdin = self._watchdog.stdin

    def read_events(self) -> Iterator[JsonObject]:
        return json_lines.parse_objects(self.stdout)

    def terminate(self) -> None:
        """Make the watchdog terminate the process group, without waiting for it."""
        self._watchdog_stdin.close()

    def wait(self) -> int:
        exit_code = self.child.wait()
        if not self._watchdog_stdin.closed:
            self._watchdog.kill()
            self._watchdog.wait()
        return exit_code

    def build_exit_error(self) -> AfleetError:
        """Wait for the process, and return an error with its exit code and the end of its stderr."""
        exit_code = self.wait()
        size = self._stderr.seek(0, os.SEEK_END)
        self._stderr.seek(max(0, size - MAX_SCANNED_STDERR_BYTES))
        stderr = mask_credentials(self._stderr.read().decode(errors="replace")).strip()
        details = stderr[-MAX_REPORTED_STDERR_LENGTH:]
        return AfleetError(f"`{self._name}` ended with status {exit_code} and no answer. {details}".strip())


class SubprocessBackend:
    """The base class of the backends that run a program."""

    def __init__(self, conversation: Conversation) -> None:
        self.conversation = conversation
        self.process: WatchedProcess | None = None

    def start_process(self, argv: list[str], stdin_text: str = "") -> WatchedProcess:
        # A pipe would block on a long text that the program does not read, so stdin is a file.
        with tempfile.TemporaryFile() as stdin:
            stdin.write(stdin_text.encode(errors="replace"))
            stdin.seek(0)
            self.process = WatchedProcess(argv, self.conversation.working_directory, stdin)
        return self.process

    def interrupt(self) -> None:
        if self.process:
            self.process.terminate()

    def close(self) -> None:
        if self.process:
            self.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.child.wait(CLOSE_TIMEOUT_SECONDS)
